"""The evidence of an audit."""

from typing import Annotated, Literal

from pydantic import Field

from kbf.asking.exchange import Exchange
from kbf.audit.plan import Plan
from kbf.audit.procedure import Findings
from kbf.endpoints.target import Target
from kbf.evidence.envelope import Envelope
from kbf.records import CidText, Count, Hash, Record, Verdict
from kbf.reference.document import SignedHeader
from kbf.reference.probe import Probe


class RevealedProbe(Record):
    index: Count
    probe: Probe


class AuditEvidence(Envelope):
    kind: Literal["audit"]
    plan: Plan
    reference: SignedHeader
    reference_cid: CidText | None = None
    """The whole reference; absent when it is sealed."""
    probes: list[RevealedProbe]
    """Those that were asked, by rising index."""
    probe_proof: list[Hash]
    exchanges: Annotated[list[Exchange], Field(min_length=1)]
    result: Findings

    @property
    def target(self) -> Target:
        return self.plan.terms.target

    @property
    def verdict(self) -> Verdict:
        return self.result.evaluation.verdict
