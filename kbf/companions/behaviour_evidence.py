"""A baseline and a behaviour report as evidence, and recomputing each from its raw bytes."""

from collections.abc import Iterator
from functools import partial
from typing import Annotated, ClassVar, Literal

from pydantic import Field

from kbf.asking.exchange import Exchange
from kbf.asking.replay import Replay, replay
from kbf.canonical import canonical_bytes
from kbf.companions.comparison import Comparison, compare
from kbf.companions.probes import PROBES
from kbf.companions.sampling import (
    BASELINE_ROUNDS,
    CANDIDATE_ROUNDS,
    Sampled,
    Sampling,
    SamplingPlan,
    sampling_procedure,
)
from kbf.endpoints.target import Target
from kbf.errors import InvalidDataError
from kbf.evidence.checks import Check, require, run_check
from kbf.evidence.envelope import Envelope
from kbf.evidence.verify import verify_evidence

BASELINE_CHECKS = ("request-bytes", "samples")
BEHAVIOUR_CHECKS = ("baseline", *BASELINE_CHECKS, "statistics")


class _Transcript(Envelope):
    rounds: ClassVar[int]

    plan: SamplingPlan
    exchanges: Annotated[list[Exchange], Field(min_length=1)]
    sampling: Sampling

    @property
    def target(self) -> Target:
        return self.plan.target

    def replayed(self) -> Replay[Sampled]:
        procedure = sampling_procedure(self.plan, self.rounds)
        return replay(procedure, self.exchanges, self.target.protocol)


class BaselineEvidence(_Transcript):
    rounds = BASELINE_ROUNDS

    kind: Literal["baseline"]

    @property
    def headline(self) -> str:
        wanted = self.rounds * len(PROBES)
        return f"a behaviour baseline with {self.sampling.samples} of {wanted} samples"


class BehaviourEvidence(_Transcript):
    rounds = CANDIDATE_ROUNDS

    kind: Literal["behaviour"]
    baseline: BaselineEvidence
    """Whole, with the signature of whoever sampled it."""
    result: Comparison

    @property
    def headline(self) -> str:
        overall, official = self.result.overall, self.baseline.target.identity
        if overall is None:
            return f"no probe could be compared with {official}"
        return (
            f"behaves {overall.similarity:.0%} like {official}, whose own range is"
            f" {overall.official_low:.0%} to {overall.official_high:.0%};"
            f" {self.result.confidence} confidence"
        )


def check_baseline(evidence: BaselineEvidence) -> Iterator[Check]:
    return _check_transcript(evidence, evidence.replayed())


def check_behaviour(evidence: BehaviourEvidence) -> Iterator[Check]:
    yield run_check("baseline", partial(_baseline, evidence))
    replayed = evidence.replayed()
    yield from _check_transcript(evidence, replayed)
    yield run_check("statistics", partial(_statistics, evidence, replayed.result))


def _check_transcript(evidence: _Transcript, replayed: Replay[Sampled]) -> Iterator[Check]:
    yield run_check("request-bytes", partial(_requests, evidence, replayed))
    yield run_check("samples", partial(_samples, evidence, replayed))


def _baseline(evidence: BehaviourEvidence) -> str:
    baseline = evidence.baseline
    for check in verify_evidence(canonical_bytes(baseline.to_json())).failures:
        raise InvalidDataError(f"the baseline fails its {check.name} check: {check.detail}")
    return f"{baseline.auditor} signed these samples of {baseline.target.identity}"


def _requests(evidence: _Transcript, replayed: Replay[Sampled]) -> str:
    recorded = len(evidence.exchanges)
    require(not replayed.wrong_requests, "it holds a request that the plan does not make")
    require(replayed.requests == recorded, f"the plan makes {replayed.requests} requests")
    return f"all {recorded} requests are rebuilt byte for byte"


def _samples(evidence: _Transcript, replayed: Replay[Sampled]) -> str:
    require(not replayed.unreadable_replies, "it holds a response that is no completion")
    require(
        evidence.sampling == replayed.result.sampling,
        "the replies give other samples, switches or usage than it states",
    )
    return f"the raw replies give {evidence.sampling.samples} samples"


def _statistics(evidence: BehaviourEvidence, candidate: Sampled) -> str:
    found = compare(evidence.baseline.replayed().result, candidate)
    require(evidence.result == found, "the replies give another similarity or confidence")
    return f"the replies give the stated similarities, with {found.confidence} confidence"
