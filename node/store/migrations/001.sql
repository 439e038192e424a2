-- Times are seconds since 1970. A released migration never changes; add the next number instead.

-- Small things worth remembering, such as switches and cursors, as JSON.
CREATE TABLE notes (
    topic TEXT NOT NULL,
    key TEXT NOT NULL,
    value TEXT NOT NULL,
    PRIMARY KEY (topic, key)
) WITHOUT ROWID;

-- Everything in blocks is public: the gateway serves it.
CREATE TABLE blocks (cid BLOB PRIMARY KEY, data BLOB NOT NULL);
CREATE TABLE files (
    cid TEXT PRIMARY KEY,
    size INTEGER NOT NULL,
    worth INTEGER NOT NULL, -- 0 a stranger's, 1 a trusted auditor's, 2 our own
    kept_at REAL NOT NULL
) WITHOUT ROWID;
CREATE INDEX files_by_worth ON files (worth, kept_at, size);
CREATE TABLE file_blocks (
    file TEXT NOT NULL REFERENCES files ON DELETE CASCADE,
    block BLOB NOT NULL,
    PRIMARY KEY (file, block)
) WITHOUT ROWID;
CREATE INDEX file_blocks_by_block ON file_blocks (block);

-- A summary of each piece of evidence that passed verification. It outlives the bytes.
CREATE TABLE reports (
    cid TEXT PRIMARY KEY,
    kind TEXT NOT NULL,
    auditor TEXT NOT NULL,
    subject TEXT NOT NULL,
    model TEXT NOT NULL,
    endpoint TEXT NOT NULL,
    ran_at REAL NOT NULL,
    headline TEXT NOT NULL,
    verdict TEXT,
    reference_id TEXT,
    reference_cid TEXT,
    mismatches INTEGER,
    scored INTEGER,
    self_mismatches INTEGER,
    self_scored INTEGER,
    tentative INTEGER NOT NULL,
    adopted INTEGER NOT NULL,
    official INTEGER NOT NULL,
    committed INTEGER NOT NULL,
    rechecks TEXT,
    retracted INTEGER NOT NULL,
    up INTEGER,
    latency_ms REAL
);
CREATE INDEX reports_by_endpoint ON reports (subject, endpoint, kind, ran_at);
CREATE INDEX reports_by_voter ON reports (subject, endpoint, auditor, ran_at)
    WHERE verdict IN ('SAME', 'DIFF') AND NOT retracted;
CREATE INDEX reports_by_official ON reports (reference_id, auditor, ran_at)
    WHERE official AND verdict IN ('SAME', 'DIFF') AND NOT retracted;
CREATE INDEX reports_by_rechecked ON reports (rechecks) WHERE rechecks IS NOT NULL;

-- Each auditor's newest SAME or DIFF on each endpoint, so that standings need not read history.
CREATE TABLE votes (
    auditor TEXT NOT NULL,
    subject TEXT NOT NULL,
    endpoint TEXT NOT NULL,
    model TEXT NOT NULL,
    cid TEXT NOT NULL,
    verdict TEXT NOT NULL,
    ran_at REAL NOT NULL,
    reference_id TEXT NOT NULL,
    tentative INTEGER NOT NULL,
    repeated_at REAL, -- when the audit before it ran, if that gave the same verdict on the same reference
    PRIMARY KEY (auditor, subject, endpoint)
) WITHOUT ROWID;

-- The probes of sealed references that published audits have made public.
CREATE TABLE revealed_probes (
    reference_id TEXT NOT NULL,
    probe INTEGER NOT NULL,
    PRIMARY KEY (reference_id, probe)
) WITHOUT ROWID;

-- Our own evidence on its way to the pinning services and the registry.
CREATE TABLE outbox (
    cid TEXT PRIMARY KEY,
    queued_at REAL NOT NULL,
    pinned_by TEXT NOT NULL DEFAULT '[]',
    transaction_hash TEXT,
    recorded_at REAL, -- when the record was first seen in recorded_block
    recorded_block INTEGER,
    problem TEXT,
    settled INTEGER NOT NULL DEFAULT 0
) WITHOUT ROWID;
CREATE INDEX outbox_unsettled ON outbox (queued_at) WHERE NOT settled;

-- Our own series. The secret is written before its commitment is sent.
CREATE TABLE series (
    commitment BLOB PRIMARY KEY,
    auditor TEXT NOT NULL,
    terms_id TEXT NOT NULL,
    secret BLOB NOT NULL,
    size INTEGER NOT NULL,
    next_number INTEGER NOT NULL DEFAULT 0,
    chain_id INTEGER NOT NULL,
    registry TEXT NOT NULL,
    series_id INTEGER,
    block_number INTEGER,
    block_hash BLOB
) WITHOUT ROWID;
CREATE INDEX series_by_terms ON series (terms_id);

-- The registry's records as last read, and what became of their evidence.
CREATE TABLE records (
    auditor TEXT NOT NULL,
    cid TEXT NOT NULL,
    id INTEGER NOT NULL,
    block INTEGER NOT NULL,
    recorded_at REAL NOT NULL,
    subject BLOB NOT NULL,
    verdict TEXT,
    series_id INTEGER,
    number INTEGER NOT NULL,
    answers TEXT,
    retracted INTEGER NOT NULL,
    status TEXT NOT NULL DEFAULT 'pending',
    problem TEXT,
    attempts INTEGER NOT NULL DEFAULT 0,
    retry_at REAL NOT NULL DEFAULT 0,
    followed INTEGER NOT NULL DEFAULT 0, -- 1 read in order, 0 looked up, -1 unseen since a reorg
    sifted INTEGER NOT NULL DEFAULT 0, -- whether the daemon has weighed re-checking it
    PRIMARY KEY (cid, auditor)
) WITHOUT ROWID;
CREATE INDEX records_by_id ON records (id);
CREATE INDEX records_pending ON records (retry_at, id DESC)
    WHERE status = 'pending' AND NOT retracted;
CREATE INDEX records_pending_by_auditor ON records (auditor, retry_at, id DESC)
    WHERE status = 'pending' AND NOT retracted;
CREATE INDEX records_unfollowed ON records (followed) WHERE followed < 1;
CREATE INDEX records_unsifted ON records (id) WHERE status = 'verified' AND NOT sifted;
CREATE INDEX records_by_series ON records (auditor, series_id, number) WHERE series_id IS NOT NULL;
CREATE INDEX records_by_answered ON records (answers) WHERE answers IS NOT NULL;

CREATE TABLE gateways (auditor TEXT PRIMARY KEY, url TEXT NOT NULL) WITHOUT ROWID;

-- Others' audits that we mean to re-check, or lately did: one for each claim about an endpoint.
CREATE TABLE rechecks (
    endpoint TEXT NOT NULL,
    auditor TEXT NOT NULL,
    verdict TEXT NOT NULL,
    cid TEXT NOT NULL,
    ran_at REAL NOT NULL,
    done_at REAL,
    PRIMARY KEY (endpoint, auditor, verdict)
) WITHOUT ROWID;

-- What the daemon has spent, by the hour.
CREATE TABLE spending (
    hour INTEGER NOT NULL,
    purse TEXT NOT NULL,
    endpoint TEXT NOT NULL,
    host TEXT NOT NULL,
    tokens INTEGER NOT NULL,
    requests INTEGER NOT NULL,
    PRIMARY KEY (hour, purse, endpoint, host)
) WITHOUT ROWID;

-- Changes of standing that the webhook has yet to accept.
CREATE TABLE alerts (id INTEGER PRIMARY KEY AUTOINCREMENT, body TEXT NOT NULL);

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
