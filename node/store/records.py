"""The registry's records as last read, each with what became of its evidence."""

import sqlite3
from collections.abc import Iterable
from typing import Literal

from chain.records import Record, Verdict
from node.ledger.entries import cid_text
from node.store.database import transaction
from node.store.reports import Reports

Status = Literal["verified", "pending", "invalid"]

_UPSERT = """
    INSERT INTO records (
        auditor, cid, id, block, recorded_at,
        subject, verdict, series_id, number, answers, retracted
    ) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)
    ON CONFLICT DO UPDATE SET
        status = iif(
            (block, subject, verdict, series_id, number, answers) IS (excluded.block,
                excluded.subject, excluded.verdict, excluded.series_id, excluded.number,
                excluded.answers),
            status, 'pending'),
        id = excluded.id, block = excluded.block, recorded_at = excluded.recorded_at,
        subject = excluded.subject, verdict = excluded.verdict, series_id = excluded.series_id,
        number = excluded.number, answers = excluded.answers, retracted = excluded.retracted
"""


class Records:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        self._reports = Reports(database)

    def note(self, records: Iterable[Record]) -> None:
        """A record that a reorg has changed is examined again."""
        with transaction(self._database):
            for record in records:
                entry, cid = record.entry, cid_text(record.entry.cid)
                verdict = None if entry.verdict is Verdict.NONE else entry.verdict.name
                answers = cid_text(entry.answers) if entry.answers else None
                place = (record.auditor, cid, record.id, record.block, record.time)
                claims = (entry.subject, verdict, entry.series, entry.number, answers)
                self._database.execute(_UPSERT, (*place, *claims, record.retracted))
                self._reports.set_retracted(cid, record.auditor, record.retracted)
                self._note_gateway(record.auditor, record.gateway)

    def status(self, cid: str, auditor: str) -> tuple[Status, str | None]:
        """With the problem, if it is not verified."""
        query = "SELECT status, problem FROM records WHERE cid = ? AND auditor = ?"
        rows = self._database.execute(query, (cid, auditor)).fetchall()
        return (rows[0][0], rows[0][1]) if rows else ("pending", None)

    def set_status(self, cid: str, auditor: str, status: Status, problem: str | None) -> None:
        self._database.execute(
            "UPDATE records SET status = ?, problem = ? WHERE cid = ? AND auditor = ?",
            (status, problem, cid, auditor),
        )

    def gateways(self, auditors: Iterable[str]) -> list[str]:
        query = "SELECT url FROM gateways WHERE auditor = ?"
        return [url for each in auditors for (url,) in self._database.execute(query, (each,))]

    def _note_gateway(self, auditor: str, url: str | None) -> None:
        if url:
            self._database.execute("INSERT OR REPLACE INTO gateways VALUES (?, ?)", (auditor, url))
        else:
            self._database.execute("DELETE FROM gateways WHERE auditor = ?", (auditor,))
