"""The newest audits of one model, read from the registry and verified."""

import asyncio
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from chain.records import Record, Verdict
from chain.registry import Registry
from kbf.ipfs.fetch import Fetcher
from node.home import Home
from node.ledger.entries import cid_text, subject_hash
from node.ledger.examiner import Examiner
from node.standings import LIFETIME_SECONDS
from node.store.records import Records, Status
from node.store.reports import Summary

# Four audits a day of seventy endpoints, for as long as an audit counts.
MAX_RECORDS_PER_AUDITOR = 2000
_PAGE = 256
_RECHECKS_SHOWN = 10


@dataclass(frozen=True)
class Listing:
    cid: str
    auditor: str
    status: Status
    problem: str | None
    record: Record | None
    """None for our own audit whose record still waits."""
    summary: Summary | None
    """Present once verified."""

    @property
    def date(self) -> float:
        return self.summary.ran_at if self.summary else self.record.time if self.record else 0

    @property
    def answers(self) -> str | None:
        if self.summary:
            return self.summary.rechecks
        answered = self.record and self.record.entry.answers
        return cid_text(answered) if answered else None

    @property
    def retracted(self) -> bool:
        return bool(self.record and self.record.retracted)


async def latest_audits(
    home: Home,
    registry: Registry | None,
    fetcher: Fetcher,
    subject: str,
    trusted: Collection[str],
    limit: int,
    verify_strangers: bool = True,
) -> list[Listing]:
    """Newest first: all that can bear on a standing, and up to `limit` records of anyone."""
    records: list[Record] = []
    if registry:
        records = await _read(registry, subject_hash(subject), trusted, limit)
        examiner = Examiner(home, registry, fetcher, trusted)
        examiner.records.note(records)
        due = [each for each in records if verify_strangers or each.auditor in trusted]
        await asyncio.gather(*(examiner.examine(each) for each in due if not each.retracted))
        home.trim()
    listings = [_listing(home, record) for record in records]
    recorded = {(each.cid, each.auditor) for each in listings}
    listings += [
        Listing(summary.cid, summary.auditor, "verified", None, None, summary)
        for summary in _waiting(home, subject)
        if (summary.cid, summary.auditor) not in recorded
    ]
    return sorted(listings, key=lambda each: (each.date, (each.record and each.record.id) or 0))[
        ::-1
    ]


async def _read(
    registry: Registry, subject: bytes, trusted: Collection[str], limit: int
) -> list[Record]:
    oldest = time.time() - LIFETIME_SECONDS
    found: list[Record] = []
    for auditor, page in (await registry.by_subject_from(subject, trusted, limit=_PAGE)).items():
        own = list(page.items)
        while page.next and own[-1].time > oldest and len(own) < MAX_RECORDS_PER_AUDITOR:
            page = await registry.by_subject(subject, auditor, start=page.next, limit=_PAGE)
            own += page.items
        found += [each for n, each in enumerate(own) if n < limit or each.time > oldest]
    newest = await registry.by_subject(subject, limit=limit)
    found += newest.items
    if newest.next:
        # Later records may have buried an accused provider's answer.
        accusations = [each for each in found if _accuses(each, trusted)][:limit]
        for cid in {each.entry.cid for each in accusations}:
            found += (await registry.answering(cid, limit=_RECHECKS_SHOWN)).items
    return list({record.id: record for record in found}.values())


def _accuses(record: Record, trusted: Collection[str]) -> bool:
    return record.auditor in trusted and record.entry.verdict is Verdict.DIFF


def _listing(home: Home, record: Record) -> Listing:
    cid = cid_text(record.entry.cid)
    status, problem = Records(home.database).status(cid, record.auditor)
    summary = home.reports.get(cid) if status == "verified" else None
    return Listing(cid, record.auditor, status, problem, record, summary)


def _waiting(home: Home, subject: str) -> Sequence[Summary]:
    rows = home.database.execute(
        "SELECT reports.* FROM outbox CROSS JOIN reports USING (cid)"
        " WHERE NOT settled AND recorded_at IS NULL AND subject = ? AND kind = 'audit'",
        (subject,),
    )
    return [Summary(*row) for row in rows]
