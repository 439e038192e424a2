-- What pages list, newest first. The columns past ran_at let a filter run without the table.
CREATE INDEX reports_by_time ON reports (kind, ran_at, auditor, verdict, subject);
CREATE INDEX reports_by_identity ON reports (endpoint, kind, ran_at, auditor);
CREATE INDEX records_unverified ON records (recorded_at, auditor, status)
    WHERE status != 'verified' AND NOT retracted;

-- Each SAME or DIFF by which one auditor re-checked another's, for the same model and endpoint.
CREATE TABLE bearings (
    original TEXT NOT NULL,
    recheck TEXT NOT NULL UNIQUE,
    auditor TEXT NOT NULL, -- of the original
    checker TEXT NOT NULL,
    agrees INTEGER NOT NULL,
    PRIMARY KEY (original, recheck)
) WITHOUT ROWID;
CREATE INDEX bearings_by_auditor ON bearings (auditor, agrees, original, checker);

-- Running counts of each auditor's reports, by verdict or companion kind, and of its records, by
-- status. REPLACE fires no delete trigger, so neither table may be written with it.
CREATE TABLE tallies (
    auditor TEXT NOT NULL,
    outcome TEXT NOT NULL,
    count INTEGER NOT NULL,
    PRIMARY KEY (auditor, outcome)
) WITHOUT ROWID;
CREATE TRIGGER report_added AFTER INSERT ON reports BEGIN
    INSERT INTO tallies VALUES (new.auditor, coalesce(new.verdict, new.kind), 1)
        ON CONFLICT DO UPDATE SET count = count + 1;
END;
CREATE TRIGGER report_removed AFTER DELETE ON reports BEGIN
    UPDATE tallies SET count = count - 1
        WHERE auditor = old.auditor AND outcome = coalesce(old.verdict, old.kind);
END;
CREATE TRIGGER record_added AFTER INSERT ON records BEGIN
    INSERT INTO tallies VALUES (new.auditor, iif(new.retracted, 'retracted', new.status), 1)
        ON CONFLICT DO UPDATE SET count = count + 1;
END;
CREATE TRIGGER record_changed AFTER UPDATE OF status, retracted ON records BEGIN
    UPDATE tallies SET count = count - 1
        WHERE auditor = old.auditor AND outcome = iif(old.retracted, 'retracted', old.status);
    INSERT INTO tallies VALUES (new.auditor, iif(new.retracted, 'retracted', new.status), 1)
        ON CONFLICT DO UPDATE SET count = count + 1;
END;
CREATE TRIGGER record_removed AFTER DELETE ON records BEGIN
    UPDATE tallies SET count = count - 1
        WHERE auditor = old.auditor AND outcome = iif(old.retracted, 'retracted', old.status);
END;
