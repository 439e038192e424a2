"""Publishing, retracting and deploying."""

import asyncio

from chain.deploy import deploy
from chain.errors import ChainError
from kbf.audit.evidence import AuditEvidence
from kbf.errors import InputError, UnavailableError
from kbf.evidence.verify import verify_evidence
from kbf.ipfs.sources import IpfsSource, parse_source
from kbf.reference.document import Reference
from node.cids import cid_bytes
from node.home import Home, required
from node.publishing.outbox import Delivery, Outbox
from node.publishing.staging import stage
from node.sources import read_evidence, reference_behind
from node.terminal.report import EXIT_ERROR, Report, note

# IPFS never says that it lacks a file, and this machine holds the references of its own audits.
_REFERENCE_SEARCH_SECONDS = 3


async def publish(source: str | None, reference_source: str | None) -> Report:
    home = Home()
    if source is None:
        return await _flush(home)
    async with home.fetcher() as fetcher:
        found = await read_evidence(home, fetcher, source)
        evidence, reference = verify_evidence(found.data).verified(), None
        if isinstance(evidence, AuditEvidence) and evidence.reference_cid:
            try:
                async with asyncio.timeout(None if reference_source else _REFERENCE_SEARCH_SECONDS):
                    reference = await reference_behind(
                        home, fetcher, evidence, found, reference_source
                    )
            except (UnavailableError, TimeoutError):
                if reference_source:
                    raise
                note(
                    "warning: this audit's reference was not found, so nobody can re-check with it;"
                    " publish again with --reference FILE"
                )
    return await deliver(home, found.data, reference)


async def deliver(home: Home, data: bytes, reference: Reference | None) -> Report:
    cid = stage(home, data, reference)
    async with home.registry() as registry:
        outbox = Outbox(home, home.writer(registry) if registry else None)
        await outbox.flush()
    delivery = outbox.delivery(cid)
    gateway = home.settings.public_url
    command = f"kbf verify ipfs://{cid}" + (f" --ipfs-gateway {gateway}" if gateway else "")
    pinned = ", ".join(delivery.pinned_by) or (
        "nowhere: only this machine holds the bytes, and `kbf node run` serves them"
    )
    lines = [
        f"Published  {cid}",
        f"Pinned     {pinned}",
        f"Recorded   {_record_state(delivery, has_chain=registry is not None)}",
        *([f"Problem    {delivery.problem}"] if delivery.problem else []),
        f"Anyone can verify it with: {command}",
    ]
    if delivery.problem:
        note(f"publishing is not finished: {delivery.problem}")
    return Report(_delivery_json(delivery), lines, EXIT_ERROR if delivery.problem else 0)


async def _flush(home: Home) -> Report:
    async with home.registry() as registry:
        outbox = Outbox(home, home.writer(registry) if registry else None)
        waiting = [
            each.cid
            for each in outbox.unsettled()
            if each.problem or each.retracted or not each.recorded_at
        ]
        await outbox.flush()
    deliveries = [outbox.delivery(cid) for cid in waiting]
    lines = [
        f"{each.cid}  {each.problem or _record_state(each, has_chain=registry is not None)}"
        for each in deliveries
    ]
    return Report(
        {"deliveries": [_delivery_json(each) for each in deliveries]},
        lines or ["Nothing waits to be published."],
        EXIT_ERROR if any(each.problem for each in deliveries) else 0,
    )


def _delivery_json(delivery: Delivery) -> dict[str, object]:
    return {
        "cid": delivery.cid,
        "transaction": delivery.transaction,
        "recorded": delivery.recorded_at is not None,
        "pinnedBy": delivery.pinned_by,
        "problem": delivery.problem,
    }


def _record_state(delivery: Delivery, *, has_chain: bool) -> str:
    if delivery.retracted:
        return "retracted" if has_chain else "retracted here; no chain is set"
    if delivery.recorded_at:
        return f"in transaction {delivery.transaction}" if delivery.transaction else "on the chain"
    cause = "" if has_chain else "no chain is set, so "
    return f"not yet: {cause}the record waits for `kbf publish` or the node to try again"


async def retract(text: str) -> Report:
    home, source = Home(), parse_source(text)
    if not isinstance(source, IpfsSource):
        raise InputError("give the CID of the audit to retract")
    cid, own = str(source.cid.as_v1()), home.signer.address
    summary = home.reports.get(cid)
    query = "SELECT recorded_at FROM outbox WHERE cid = ?"
    queued = home.database.execute(query, (cid,)).fetchall()
    is_ours = bool(queued and summary and summary.auditor == own)
    async with home.registry() as registry:
        if not is_ours and not await required(registry).find(own, [cid_bytes(cid)]):
            raise InputError(f"your key, {own}, has not recorded {cid}")
        if is_ours and queued[0]["recorded_at"]:
            required(registry)
        try:
            sent = await Outbox(home, home.writer(registry) if registry else None).retract(cid)
        except ChainError as error:
            raise UnavailableError(
                f"{error}; the retraction waits for `kbf publish` or the node to try again"
            ) from None
    line = f"Retracted {cid}" + (f" in transaction {sent}" if sent else "")
    return Report({"cid": cid, "transaction": sent}, [line])


async def deploy_registry() -> Report:
    home = Home()
    async with home.registry() as registry:
        done = await deploy(home.writer(required(registry)).wallet)
    state = "is now" if done.transaction else "was already"
    return Report(
        {"registry": done.address, "chainId": done.chain_id, "transaction": done.transaction},
        [f"The registry {state} at {done.address} on chain {done.chain_id}."],
    )
