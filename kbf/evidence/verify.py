"""Verifying evidence from its bytes alone, with no network."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, Union

from kbf.audit.checks import AUDIT_CHECKS, check_audit
from kbf.audit.evidence import AuditEvidence
from kbf.audit.protocol import audit_protocol
from kbf.canonical import canonical_bytes, join_members, parse_document
from kbf.errors import InvalidDataError
from kbf.evidence.checks import Check, failed, passed, require, run_check, skipped
from kbf.evidence.envelope import (
    EVIDENCE_FORMAT,
    ProtocolStamp,
    canonical_members,
    signed_statement,
)
from kbf.ipfs.unixfs import file_cid
from kbf.records import Verdict
from kbf.signing import check_signature

if TYPE_CHECKING:
    from kbf.companions.behaviour_evidence import BaselineEvidence, BehaviourEvidence
    from kbf.companions.health_evidence import HealthEvidence

Evidence = Union[AuditEvidence, "HealthEvidence", "BaselineEvidence", "BehaviourEvidence"]

_LATER_RELEASE = "; a later release may be able to verify it"


@dataclass(frozen=True)
class _Kind:
    record: type[Evidence]
    protocol: Callable[[], ProtocolStamp]
    check: Callable[[Any], Iterator[Check]]
    check_names: Sequence[str]


def _audit() -> _Kind:
    return _Kind(AuditEvidence, audit_protocol, check_audit, AUDIT_CHECKS)


def _health() -> _Kind:
    from kbf.companions.controls import health_protocol
    from kbf.companions.health_evidence import HEALTH_CHECKS, HealthEvidence, check_health_evidence

    return _Kind(HealthEvidence, health_protocol, check_health_evidence, HEALTH_CHECKS)


def _baseline() -> _Kind:
    from kbf.companions.behaviour_evidence import BASELINE_CHECKS, BaselineEvidence, check_baseline
    from kbf.companions.behaviour_protocol import behaviour_protocol

    return _Kind(BaselineEvidence, behaviour_protocol, check_baseline, BASELINE_CHECKS)


def _behaviour() -> _Kind:
    from kbf.companions import behaviour_evidence as kind
    from kbf.companions.behaviour_protocol import behaviour_protocol

    return _Kind(
        kind.BehaviourEvidence, behaviour_protocol, kind.check_behaviour, kind.BEHAVIOUR_CHECKS
    )


# The companions are imported on first use, so that verifying an audit does not pay for them.
_KINDS = {"audit": _audit, "health": _health, "baseline": _baseline, "behaviour": _behaviour}


@dataclass(frozen=True)
class Verification:
    checks: Sequence[Check]
    data: bytes
    """The evidence in its one published form, whatever spacing it arrived with."""
    cid: str
    claimed: Evidence | None = None
    """What the document says, whether or not it passed; None if it could not be read."""

    @property
    def ok(self) -> bool:
        return not self.failures

    @property
    def failures(self) -> list[Check]:
        return [check for check in self.checks if check.status == "fail"]

    @property
    def needs_later_release(self) -> bool:
        """Whether it failed as a format or protocol that this release cannot judge either way."""
        return any(check.detail.endswith(_LATER_RELEASE) for check in self.failures)

    @property
    def verdict(self) -> Verdict | None:
        """The recomputed verdict of an audit that passed every check."""
        return self.claimed.verdict if self.ok and isinstance(self.claimed, AuditEvidence) else None

    def verified(self) -> Evidence:
        """The evidence, if it passed. Otherwise raises an error that names the check."""
        for check in self.checks:
            check.raise_if_failed()
        assert self.claimed is not None
        return self.claimed


def verify_evidence(data: bytes, *, cid: str | None = None) -> Verification:
    """Run every offline check. `cid` is the name under which the bytes were published."""
    try:
        document = parse_document(data, "the evidence")
        kind = _kind_of(document)
        evidence = kind.record.from_json(document, "the evidence")
        require(evidence.started_at <= evidence.completed_at, "the run ends before it starts")
        members = canonical_members(evidence.to_json())
        canonical = join_members(members)
        # Else we would hash a header or a probe otherwise than a verifier that takes it as written.
        require(
            canonical == data or canonical == canonical_bytes(document),
            "the evidence writes null for an unset field, or leaves out a field that has a default",
        )
    except InvalidDataError as error:
        unread = [skipped("cid", "the evidence is unreadable"), failed("schema", str(error))]
        later = ("signature", "protocol", *AUDIT_CHECKS)
        return Verification(_completed(unread, later), data, cid or str(file_cid(data)))

    own_cid = str(file_cid(canonical))
    checks = [
        run_check("cid", partial(_cid, cid, own_cid))
        if cid
        else skipped("cid", "no CID was given to compare with"),
        passed("schema", f"{evidence.kind} evidence, {evidence.format}"),
        run_check("signature", partial(_signature, evidence, members)),
        run_check("protocol", partial(_protocol, evidence.protocol, kind.protocol())),
    ]
    if checks[-1].status == "pass":
        checks += kind.check(evidence)
    return Verification(_completed(checks, kind.check_names), canonical, own_cid, evidence)


def _kind_of(document: dict[str, Any]) -> _Kind:
    require("header" not in document, "this is a reference, not evidence")
    stated, kind = str(document.get("format")), str(document.get("kind"))
    require(stated.startswith("kbf-evidence/"), "this is no evidence: it names no such format")
    require(stated == EVIDENCE_FORMAT, f"its format is not {EVIDENCE_FORMAT}{_LATER_RELEASE}")
    require(kind in _KINDS, f"its kind is unknown{_LATER_RELEASE}")
    return _KINDS[kind]()


def _cid(given: str, own: str) -> str:
    require(given == own, f"this evidence has the CID {own}, not {given}")
    return f"the bytes hash to {own}"


def _signature(evidence: Evidence, members: dict[str, bytes]) -> str:
    if evidence.signature is None:
        raise InvalidDataError("the evidence is not signed")
    check_signature(signed_statement(members), evidence.signature, evidence.auditor)
    return f"signed by {evidence.auditor}"


def _protocol(stated: ProtocolStamp, known: ProtocolStamp) -> str:
    require(stated.id == known.id, f"its protocol is {stated.id}, not {known.id}{_LATER_RELEASE}")
    require(stated.hash == known.hash, f"its prompts or thresholds are not those of {known.id}")
    return f"the prompts, thresholds and parsing cases are those of {known.id}"


def _completed(checks: list[Check], names: Sequence[str]) -> list[Check]:
    done = {check.name for check in checks}
    return checks + [skipped(name, "an earlier check failed") for name in names if name not in done]
