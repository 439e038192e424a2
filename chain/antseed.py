"""Antseed's audits of a model. Its contract has no getter, so they are read from event logs."""

import re
from dataclasses import dataclass, replace
from typing import Any, Literal

from eth_abi.abi import decode
from eth_utils.crypto import keccak
from pydantic import TypeAdapter, ValidationError

from chain.contract import checksummed
from chain.errors import NoRegistryError, RpcRefusedError, RpcUnavailableError
from chain.rpc import Rpc, data, quantity

# AntseedKbfAudits on Base.
ANTSEED_ADDRESS = "0x86b92dc48ef7c5a12de6e44409e83c8ef36657ff"
ANTSEED_FIRST_BLOCK = 53_514_467

_TOPIC = "0x" + keccak(text="ModelAudited(bytes32,address,uint256,bytes32,string,uint256)").hex()
_FIRST_SPAN = 50_000
_TOO_WIDE = re.compile(r"range|too large|size exceeded|more than [\d,]+ results|HTTP 413", re.I)
_STATED_SPAN = re.compile(r"(?:limited to an?|up to an?|exceeds limit of) (\d[\d,]*)(k?)", re.I)


@dataclass(frozen=True, slots=True)
class AntseedAudit:
    block: int
    log_index: int
    auditor: str
    epoch: int
    evidence_hash: str
    evidence_uri: str
    """Unchecked text, which need not start with ipfs://."""
    result_count: int
    transaction: str


@dataclass(frozen=True, slots=True)
class AntseedScan:
    audits: tuple[AntseedAudit, ...]
    """The newest found by this call and those before it, newest first."""
    complete: bool
    """False if unread blocks may hold an audit that belongs among them: call again."""
    unread_blocks: int
    cursor: str
    """JSON to keep and pass to the next call for this model."""


@dataclass(frozen=True, slots=True)
class _Progress:
    source: str
    top: int
    unread: tuple[tuple[int, int], ...] = ()
    """The first and last block of each stretch up to `top` not yet read, oldest first."""
    audits: tuple[AntseedAudit, ...] = ()
    version: Literal[1] = 1

    def holds_newest(self, count: int) -> bool:
        if not self.unread:
            return True
        return len(self.audits) >= count and self.audits[count - 1].block > self.unread[-1][1]

    def after_reading(self, first: int, found: list[AntseedAudit]) -> "_Progress":
        """Having read the newest unread stretch from its end down to `first`."""
        low = self.unread[-1][0]
        rest = ((low, first - 1),) if low < first else ()
        audits = sorted({*self.audits, *found}, key=lambda a: (-a.block, -a.log_index))
        return replace(self, unread=self.unread[:-1] + rest, audits=tuple(audits))


_CURSOR = TypeAdapter(_Progress)


async def scan_antseed(
    rpc: Rpc,
    model: str,
    cursor: str | None = None,
    *,
    limit: int = 20,
    max_requests: int = 60,
    trail: int = 150,
    address: str = ANTSEED_ADDRESS,
    first_block: int = ANTSEED_FIRST_BLOCK,
) -> AntseedScan:
    """Read backwards until the newest `limit` audits are known or `max_requests` are spent.

    The last `trail` blocks are left for later, since a lagging provider omits logs silently.
    """
    address, chain_id = checksummed(address), await rpc.chain_id()
    if not await rpc.code(address):
        raise NoRegistryError(f"Antseed's contract is not at {address} on chain {chain_id}")
    topics = [_TOPIC, "0x" + keccak(text=model.strip().lower()).hex()]
    progress = _resume(cursor, f"{chain_id}/{address}/{first_block}/{topics[1]}", first_block)
    top = (await rpc.block()).number - trail
    if top > progress.top:
        progress = replace(progress, top=top, unread=(*progress.unread, (progress.top + 1, top)))
    progress = await _read(
        rpc, {"address": address, "topics": topics}, progress, limit, max_requests
    )
    return AntseedScan(
        audits=progress.audits[:limit],
        complete=progress.holds_newest(limit),
        unread_blocks=sum(last - first + 1 for first, last in progress.unread),
        cursor=_CURSOR.dump_json(progress).decode(),
    )


def _resume(cursor: str | None, source: str, first_block: int) -> _Progress:
    """A cursor is only a cache, so one that is damaged or meant for another source is dropped."""
    fresh = _Progress(source, first_block - 1)
    try:
        progress = _CURSOR.validate_json(cursor or "")
    except ValidationError:
        return fresh
    return progress if progress.source == source else fresh


async def _read(
    rpc: Rpc, query: dict[str, Any], start: _Progress, limit: int, max_requests: int
) -> _Progress:
    progress, span, growth = start, _FIRST_SPAN, 2
    for _ in range(max_requests):
        if progress.holds_newest(limit):
            break
        low, last = progress.unread[-1]
        first = max(low, last - span + 1)
        window = {"fromBlock": hex(first), "toBlock": hex(last)}
        try:
            found = await rpc.request("eth_getLogs", [query | window], _audits)
        except RpcRefusedError as refusal:
            if first == last or not _TOO_WIDE.search(str(refusal)):
                raise
            span, growth = _narrower(last - first + 1, str(refusal)), 1
        except RpcUnavailableError:
            if progress is start:
                raise
            break
        else:
            progress, span = progress.after_reading(first, found), span * growth
    return progress


def _narrower(span: int, refusal: str) -> int:
    match = _STATED_SPAN.search(refusal)
    stated = int(match[1].replace(",", "")) * (1000 if match[2] else 1) if match else 0
    return stated if 0 < stated < span else span // 2


def _audits(logs: list[dict[str, Any]]) -> list[AntseedAudit]:
    return [_audit(log) for log in logs if not log.get("removed")]


def _audit(log: dict[str, Any]) -> AntseedAudit:
    # Read as bytes: a Solidity string need not be UTF-8.
    evidence_hash, uri, result_count = decode(["bytes32", "bytes", "uint256"], data(log["data"]))
    return AntseedAudit(
        block=quantity(log["blockNumber"]),
        log_index=quantity(log["logIndex"]),
        auditor=checksummed("0x" + data(log["topics"][2])[-20:].hex()),
        epoch=quantity(log["topics"][3]),
        evidence_hash="0x" + evidence_hash.hex(),
        evidence_uri=uri.decode(errors="replace"),
        result_count=result_count,
        transaction="0x" + data(log["transactionHash"]).hex(),
    )
