"""An audit and its reference as one CAR file, for checks far from any network."""

from pathlib import Path

from kbf.audit.evidence import AuditEvidence
from kbf.evidence.verify import verify_evidence
from kbf.ipfs.blocks import MemoryBlockStore, store_file
from kbf.ipfs.car import export_car
from node.files import check_writable, write_file
from node.home import Home
from node.sources import read_evidence, reference_behind
from node.store.files import Worth
from node.terminal.report import Report


async def export_archive(
    source: str, out: Path, reference_source: str | None, force: bool, gateway: str | None
) -> Report:
    check_writable(out, replace=force)
    files = await _verified_files(Home(), source, reference_source, gateway)
    store = MemoryBlockStore()
    roots = [store_file(store, data) for data in files]
    write_file(out, export_car(store, roots), replace=force)
    return _report([str(root) for root in roots], f"Wrote to {out}")


async def import_archive(source: str) -> Report:
    home = Home()
    files = await _verified_files(home, source, None, None)
    # What the operator brought in by hand is never dropped for the quota.
    return _report([home.files.keep(data, Worth.OWN) for data in files], "Now holding")


async def _verified_files(
    home: Home, source: str, reference_source: str | None, gateway: str | None
) -> list[bytes]:
    async with home.fetcher(gateway) as fetcher:
        loaded = await read_evidence(home, fetcher, source)
        verification = verify_evidence(loaded.data)
        evidence = verification.verified()
        if not isinstance(evidence, AuditEvidence) or evidence.reference_cid is None:
            return [verification.data]
        reference = await reference_behind(home, fetcher, evidence, loaded, reference_source)
        return [verification.data, reference.data]


def _report(cids: list[str], action: str) -> Report:
    cid, reference = cids[0], next(iter(cids[1:]), None)
    line = f"{action}: {cid}" + (f" and its reference, {reference}" if reference else "")
    return Report({"cid": cid, "referenceCid": reference}, [line])
