"""What every kind of evidence has in common, and how it is signed."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, Literal, TypeVar

from kbf.canonical import bytes_id, canonical_bytes, join_members
from kbf.ipfs.unixfs import file_cid
from kbf.records import Address, ContentId, Name, Record, Signature, Timestamp, timestamp
from kbf.signing import Signer

EVIDENCE_FORMAT: Literal["kbf-evidence/1"] = "kbf-evidence/1"


class ProtocolStamp(Record):
    id: Name
    hash: ContentId
    """Of the prompts, thresholds and parsing cases that the id stands for."""


class Envelope(Record):
    format: Literal["kbf-evidence/1"]
    protocol: ProtocolStamp
    auditor: Address
    started_at: Timestamp
    completed_at: Timestamp
    signature: Signature | None = None
    """Absent only before signing."""


Kind = TypeVar("Kind", bound=Envelope)


@dataclass(frozen=True)
class Signed(Generic[Kind]):
    """Fresh evidence, signed and hashed when first asked for."""

    evidence: Kind
    """The record that `data` holds, without its signature."""
    _signer: Signer

    @cached_property
    def data(self) -> bytes:
        """The signed evidence, exactly as it is written and published."""
        members = canonical_members(self.evidence.to_json())
        signature = self._signer.sign(signed_statement(members))
        return join_members({**members, "signature": canonical_bytes(signature)})

    @cached_property
    def cid(self) -> str:
        return str(file_cid(self.data))


def envelope_fields(protocol: ProtocolStamp, signer: Signer, started_at: str) -> dict[str, Any]:
    """For the evidence of a run that ends now."""
    return {
        "format": EVIDENCE_FORMAT,
        "protocol": protocol,
        "auditor": signer.address,
        "started_at": started_at,
        "completed_at": max(started_at, timestamp()),
    }


def canonical_members(document: Mapping[str, Any]) -> dict[str, bytes]:
    """One pass that serves both the signature and the CID."""
    return {key: canonical_bytes(value) for key, value in document.items()}


def signed_statement(members: Mapping[str, bytes]) -> str:
    unsigned = {key: value for key, value in members.items() if key != "signature"}
    return f"kbf evidence {bytes_id(join_members(unsigned))}"
