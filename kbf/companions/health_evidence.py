"""The evidence of a health check, and what can be recomputed from it."""

import base64
from collections.abc import Iterator, Sequence
from functools import partial
from statistics import median
from typing import Annotated, Literal

from pydantic import Field

from kbf.asking.bodies import request_body
from kbf.asking.exchange import Base64
from kbf.asking.switches import Switches
from kbf.companions.controls import Judgement, control_prompt
from kbf.endpoints.failures import EXPLANATIONS, Failure
from kbf.endpoints.target import Target
from kbf.evidence.checks import Check, require, run_check, skipped
from kbf.evidence.envelope import Envelope
from kbf.records import Count, Hash, Name, Record, Timestamp

HEALTH_CHECKS = ("request-bytes", "samples", "replies", "statistics")
ANSWERED = ("exact", "other-text", "thinking")


class HealthPlan(Record):
    target: Target
    seed: Hash
    samples: Literal[3, 5]


class Sample(Record):
    sent_at: Timestamp
    switches: Switches
    request_base64: Base64
    outcome: Judgement | Literal["adapted", "failed"]
    """`adapted` is the refusal of a parameter that the next request did without."""
    status: Annotated[int, Field(ge=100, le=999)] | None = None
    latency_ms: Count
    returned_model: Name | None = None
    finish_reason: Name | None = None
    prompt_tokens: Count | None = None
    completion_tokens: Count | None = None
    schema_valid: bool | None = None
    """Whether the body was a whole completion in the protocol; absent unless HTTP 200 had one."""
    error: Failure | None = None


class Latency(Record):
    """Of the requests that were answered."""

    min_ms: Count
    median_ms: float
    max_ms: Count
    range_over_median: float


class Consistency(Record):
    """Each is absent when fewer than two replies could be compared."""

    model_id: bool | None = None
    schema_validity: bool | None = None
    usage: bool | None = None
    """Whether all replies state the same number of prompt tokens, or none does."""
    finish_reason: bool | None = None


class HealthSummary(Record):
    counted: Count
    """The samples, less those that only taught which parameters the endpoint takes."""
    answered: Count
    exact: Count
    availability: float
    latency: Latency | None = None
    consistency: Consistency


class HealthEvidence(Envelope):
    kind: Literal["health"]
    plan: HealthPlan
    samples: Annotated[list[Sample], Field(min_length=1, max_length=5)]
    result: HealthSummary

    @property
    def target(self) -> Target:
        return self.plan.target

    @property
    def down(self) -> bool:
        return not self.result.answered

    @property
    def last_problem(self) -> str:
        """What went wrong with the last request to an endpoint that is down."""
        error = self.samples[-1].error
        return EXPLANATIONS[error] if error else "the reply was empty"

    @property
    def headline(self) -> str:
        result = self.result
        answered = f"{result.answered} of {result.counted} control requests answered"
        if result.latency:
            inexact = f", {result.exact} exactly" if result.exact < result.answered else ""
            return f"up: {answered}{inexact}, median {result.latency.median_ms:.0f} ms"
        return f"down: {answered}; {self.last_problem}"


def describe(samples: Sequence[Sample]) -> HealthSummary:
    counted = sum(sample.outcome != "adapted" for sample in samples)
    answered = [sample for sample in samples if sample.outcome in ANSWERED]
    # A cap that thinking used up is ours, so the finish reason that follows from it is too.
    finished = [sample for sample in answered if sample.outcome != "thinking"]
    return HealthSummary(
        counted=counted,
        answered=len(answered),
        exact=sum(sample.outcome == "exact" for sample in samples),
        availability=round(len(answered) / max(counted, 1), 4),
        latency=_latency([sample.latency_ms for sample in answered]) if answered else None,
        consistency=Consistency(
            model_id=_alike([sample.returned_model for sample in answered]),
            schema_validity=_alike([s.schema_valid for s in samples if s.schema_valid is not None]),
            usage=_alike([sample.prompt_tokens for sample in answered]),
            finish_reason=_alike([sample.finish_reason for sample in finished]),
        ),
    )


def _latency(times: Sequence[int]) -> Latency:
    middle = float(median(times))
    spread = round((max(times) - min(times)) / max(middle, 1), 4)
    return Latency(min_ms=min(times), median_ms=middle, max_ms=max(times), range_over_median=spread)


def _alike(values: Sequence[object]) -> bool | None:
    return len(set(values)) == 1 if len(values) > 1 else None


def check_health_evidence(evidence: HealthEvidence) -> Iterator[Check]:
    yield run_check("request-bytes", partial(_requests, evidence))
    yield run_check("samples", partial(_samples, evidence))
    yield skipped(
        "replies", "health replies are not stored, so outcomes and times are the auditor's word"
    )
    yield run_check("statistics", partial(_statistics, evidence))


def _requests(evidence: HealthEvidence) -> str:
    for number, sample in enumerate(evidence.samples):
        prompt = control_prompt(evidence.plan.seed, number)
        body = request_body(evidence.target, prompt, sample.switches)
        require(
            sample.request_base64 == base64.b64encode(body).decode(),
            f"sample {number} is not the request that the plan makes",
        )
    return f"all {len(evidence.samples)} requests are rebuilt byte for byte"


def _samples(evidence: HealthEvidence) -> str:
    samples, planned = evidence.samples, evidence.plan.samples
    require(len(samples) <= planned, "it holds more samples than the plan makes")
    times = [evidence.started_at, *(sample.sent_at for sample in samples), evidence.completed_at]
    require(times == sorted(times), "the samples are out of order, or outside the run")
    for number, sample in enumerate(samples):
        replied = sample.outcome not in ("adapted", "failed")
        require(
            replied == (sample.error is None) and (sample.status == 200 or not replied),
            f"the outcome of sample {number} contradicts its status or its error",
        )
    return f"{len(samples)} of {planned} planned samples are in order and agree with themselves"


def _statistics(evidence: HealthEvidence) -> str:
    require(evidence.result == describe(evidence.samples), "the samples give other statistics")
    return f"the samples give this report ({evidence.headline})"
