"""The index of verified evidence, each auditor's current votes, and who disputes whom."""

import sqlite3
from dataclasses import astuple, dataclass, fields

from kbf.records import Verdict
from node.store.database import transaction

DECISIVE = "verdict IN ('SAME', 'DIFF') AND NOT retracted"

# Retracting an audit does not wipe out the disputes of it.
_BEARINGS = """
    INSERT INTO bearings
    SELECT original.cid, recheck.cid, original.auditor, recheck.auditor,
        original.verdict = recheck.verdict
    FROM reports AS recheck CROSS JOIN reports AS original ON original.cid = recheck.rechecks
    WHERE (recheck.cid = :cid OR recheck.rechecks = :cid) AND NOT recheck.retracted
        AND (original.subject, original.endpoint) = (recheck.subject, recheck.endpoint)
        AND original.auditor != recheck.auditor
        AND original.verdict != 'UNDETERMINED' AND recheck.verdict != 'UNDETERMINED'
"""


@dataclass(frozen=True)
class Summary:
    cid: str
    kind: str
    auditor: str
    subject: str
    """The `model_key` of the model."""
    model: str
    endpoint: str
    ran_at: float
    headline: str
    verdict: Verdict | None = None
    reference_id: str | None = None
    reference_cid: str | None = None
    mismatches: int | None = None
    scored: int | None = None
    self_mismatches: int | None = None
    self_scored: int | None = None
    tentative: bool = False
    """Whether it rests on borrowed calibration, an adopted reference or changed conditions."""
    adopted: bool = False
    """Whether its auditor took the reference from a stranger's audit."""
    official: bool = False
    committed: bool = False
    """Whether the chain was found to hold the commitment behind its seed."""
    rechecks: str | None = None
    retracted: bool = False
    up: bool | None = None
    latency_ms: float | None = None
    """Of a health report: whether any request was answered, and their median time."""


class Reports:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def get(self, cid: str) -> Summary | None:
        rows = self._database.execute("SELECT * FROM reports WHERE cid = ?", (cid,)).fetchall()
        return Summary(*rows[0]) if rows else None

    def add(self, summary: Summary) -> None:
        marks = ", ".join("?" * len(fields(Summary)))
        with transaction(self._database):
            self._database.execute("DELETE FROM reports WHERE cid = ?", (summary.cid,))
            self._database.execute(f"INSERT INTO reports VALUES ({marks})", astuple(summary))
            self._recount(summary)
            self._relink(summary.cid)

    def set_retracted(self, cid: str, auditor: str, retracted: bool) -> None:
        self._change("UPDATE reports SET retracted = ?", (retracted,), cid, auditor)

    def remove(self, cid: str, auditor: str) -> None:
        self._change("DELETE FROM reports", (), cid, auditor)

    def _change(self, statement: str, values: tuple[object, ...], cid: str, auditor: str) -> None:
        # Anyone can record anyone's CID, but only the signer's record bears on the evidence.
        with transaction(self._database):
            if (summary := self.get(cid)) and summary.auditor == auditor:
                self._database.execute(f"{statement} WHERE cid = ?", (*values, cid))
                self._recount(summary)
                self._relink(cid)

    def _relink(self, cid: str) -> None:
        stale = "DELETE FROM bearings WHERE original = :cid OR recheck = :cid"
        self._database.execute(stale, {"cid": cid})
        self._database.execute(_BEARINGS, {"cid": cid})

    def _recount(self, changed: Summary) -> None:
        voter = "auditor = ? AND subject = ? AND endpoint = ?"
        key = (changed.auditor, changed.subject, changed.endpoint)
        # A DIFF wins a tie, and the CID any other, so that every node picks the same audit.
        rows = self._database.execute(
            f"SELECT * FROM reports WHERE {voter} AND {DECISIVE}"
            " ORDER BY ran_at DESC, verdict, cid LIMIT 2",
            key,
        ).fetchall()
        self._database.execute(f"DELETE FROM votes WHERE {voter}", key)
        if not rows:
            return
        newest, *earlier = (Summary(*row) for row in rows)
        repeats = [
            each.ran_at
            for each in earlier
            if (each.verdict, each.reference_id) == (newest.verdict, newest.reference_id)
        ]
        self._database.execute(
            "INSERT INTO votes VALUES (:auditor, :subject, :endpoint, :model, :cid, :verdict,"
            " :ran_at, :reference_id, :tentative, :repeated_at)",
            {**vars(newest), "repeated_at": max(repeats, default=None)},
        )
