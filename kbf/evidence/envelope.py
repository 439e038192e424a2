"""What every kind of evidence has in common, and how it is signed."""

from collections.abc import Mapping
from typing import Any, Literal

from kbf.canonical import bytes_id, canonical_bytes, join_members
from kbf.records import Address, ContentId, Name, Record, Signature, Timestamp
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


def sign_evidence(evidence: Envelope, signer: Signer) -> bytes:
    """The bytes that get written and published."""
    members = canonical_members(evidence.to_json())
    signature = signer.sign(signed_statement(members))
    return join_members({**members, "signature": canonical_bytes(signature)})


def canonical_members(document: Mapping[str, Any]) -> dict[str, bytes]:
    """One pass that serves both the signature and the CID."""
    return {key: canonical_bytes(value) for key, value in document.items()}


def signed_statement(members: Mapping[str, bytes]) -> str:
    unsigned = {key: value for key, value in members.items() if key != "signature"}
    return f"kbf evidence {bytes_id(join_members(unsigned))}"
