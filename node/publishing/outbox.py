"""Pinning staged evidence, then recording it, until both have held for good.

The registry ignores a repeated record, so every step here may be repeated after a crash or a
reorg, and each audit still ends up recorded exactly once.
"""

import json
import time
from collections.abc import Sequence
from dataclasses import dataclass

from chain.errors import ChainError, RpcUnavailableError
from chain.records import Entry
from chain.writer import Writer
from kbf.errors import InputError, KbfError
from kbf.evidence.verify import Evidence, verify_evidence
from kbf.ipfs.blocks import read_stored_file
from kbf.ipfs.cid import Cid
from kbf.ipfs.kubo import Kubo
from kbf.ipfs.pinning import Pinner, PinningService
from node.home import Home
from node.ledger.checks import Commitments, series_of
from node.ledger.entries import cid_bytes, cid_text, entry_for
from node.store.database import transaction
from node.store.records import Records
from node.summaries import summarise

# Longer than Ethereum, and the chains that settle on it, take to finalise a block.
FINAL_SECONDS = 3600
_RECORDS_PER_TRANSACTION = 50


@dataclass(frozen=True)
class Delivery:
    cid: str
    queued_at: float
    pinned_by: Sequence[str]
    transaction: str | None
    recorded_at: float | None
    problem: str | None


class Outbox:
    """With no writer there is no chain, and records wait."""

    def __init__(self, home: Home, writer: Writer | None) -> None:
        self._home = home
        self._database = home.database
        self._writer = writer
        self._pinners = _pinners(home)

    def delivery(self, cid: str) -> Delivery:
        return self._select("cid = ?", cid)[0]

    def unsettled(self) -> list[Delivery]:
        return self._select("NOT settled ORDER BY queued_at")

    async def flush(self) -> None:
        """Take every delivery as far as it will go. What stops one is kept as its `problem`."""
        pin_problems = await self._pin_all()
        ready = [each for each in self.unsettled() if each.pinned_by or not self._pinners]
        problems: dict[str, str] = {}
        for first in range(0, len(ready) if self._writer else 0, _RECORDS_PER_TRANSACTION):
            try:
                problems |= await self._record(ready[first : first + _RECORDS_PER_TRANSACTION])
            except ChainError as error:
                problems |= {each.cid: str(error) for each in ready[first:]}
                break
        with transaction(self._database):
            for each in self.unsettled():
                problem = problems.get(each.cid) or pin_problems.get(each.cid)
                final = each.recorded_at and time.time() - each.recorded_at > FINAL_SECONDS
                self._database.execute(
                    "UPDATE outbox SET problem = ?, settled = ? WHERE cid = ?",
                    (problem, bool(final and self._writer and not problem), each.cid),
                )

    async def _pin_all(self) -> dict[str, str]:
        problems: dict[str, str] = {}
        for pinner in self._pinners:
            due = [each for each in self.unsettled() if pinner.name not in each.pinned_by]
            for position, delivery in enumerate(due):
                try:
                    await self._pin(pinner, delivery)
                except KbfError as error:
                    # A service that is down would make each of the rest wait in turn.
                    problems |= {each.cid: str(error) for each in due[position:]}
                    break
        return problems

    async def _pin(self, pinner: Pinner, delivery: Delivery) -> None:
        summary, files = self._home.reports.get(delivery.cid), self._home.files
        if summary and summary.reference_cid and files.holds(summary.reference_cid):
            await pinner.pin(Cid.parse(summary.reference_cid), files)
        await pinner.pin(Cid.parse(delivery.cid), files)
        pinned_by = json.dumps([*delivery.pinned_by, pinner.name])
        query = "UPDATE outbox SET pinned_by = ? WHERE cid = ?"
        self._database.execute(query, (pinned_by, delivery.cid))

    async def _record(self, deliveries: Sequence[Delivery]) -> dict[str, str]:
        """Return what kept single deliveries out. A fault of the chain is raised."""
        assert self._writer is not None
        registry, address = self._writer.registry, self._writer.wallet.address
        found = await registry.find(address, [cid_bytes(each.cid) for each in deliveries])
        missing = [each.cid for each in deliveries if cid_bytes(each.cid) not in found]
        commitments, entries, problems = Commitments(registry), [], {}
        for cid in missing:
            self._database.execute(
                "UPDATE outbox SET recorded_at = NULL, recorded_block = NULL WHERE cid = ?", (cid,)
            )
            try:
                entries.append(await self._entry(cid, commitments))
            except KbfError as error:
                problems[cid] = str(error)
        sent = await self._writer.record(entries) if entries else None
        with transaction(self._database):
            for record in (*found.values(), *(sent.records if sent else ())):
                fresh = sent.transaction if sent and record.entry.cid not in found else None
                self._database.execute(
                    "UPDATE outbox SET recorded_at = ?1, recorded_block = ?2,"
                    " transaction_hash = coalesce(?3, transaction_hash)"
                    " WHERE cid = ?4 AND recorded_block IS NOT ?2",
                    (time.time(), record.block, fresh, cid_text(record.entry.cid)),
                )
                Records(self._database).note([record])
        return problems

    async def _entry(self, cid: str, commitments: Commitments) -> Entry:
        evidence = verify_evidence(read_stored_file(self._home.files, Cid.parse(cid))).verified()
        if evidence.auditor != self._home.address:
            raise InputError(f"an earlier key, {evidence.auditor}, signed it")
        if (indexed := self._home.reports.get(cid)) and indexed.retracted:
            raise InputError("it was retracted, so it is not recorded again")
        holds = await self._commitment_holds(evidence, commitments)
        return entry_for(summarise(cid, evidence), series_of(evidence) if holds else None)

    async def _commitment_holds(self, evidence: Evidence, commitments: Commitments) -> bool:
        opening = series_of(evidence)
        if opening is None or self._writer is None:
            return False
        try:
            return (await commitments.check(evidence, None, opening.block_number)).status == "pass"
        except RpcUnavailableError:
            # A provider that answers, yet never reaches that block, is on a shorter chain.
            if (await self._writer.registry.rpc.block()).number < opening.block_number:
                return False
            raise

    def _select(self, condition: str, *values: str) -> list[Delivery]:
        rows = self._database.execute(
            "SELECT cid, queued_at, pinned_by, transaction_hash, recorded_at, problem"
            f" FROM outbox WHERE {condition}",
            values,
        )
        return [Delivery(cid, at, json.loads(pins), *rest) for cid, at, pins, *rest in rows]


def _pinners(home: Home) -> list[Pinner]:
    settings = home.settings
    kubo = Kubo(settings.kubo_api) if settings.kubo_api else None
    pinners: list[Pinner] = [kubo] if kubo else []
    for service in settings.pinning:
        token = home.environment.get(service.token_env or "")
        if service.token_env and not token:
            raise InputError("pinning: the variable that token_env names is not set")
        pinners.append(PinningService(service.url, token or "", kubo=kubo))
    return pinners
