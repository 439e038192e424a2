"""What an audit and its stopping rule say to each other."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Annotated, Literal, Protocol, Self

from pydantic import Field, model_validator

from kbf.randomness import HashStream
from kbf.records import Count, Record, Sentence, Verdict
from kbf.reference.header import MAX_PROBES, Header
from kbf.reference.probe import Match, Probe

Batch = Sequence[int]
"""The indices of the probes of one request, all of one domain, in asking order."""


class RuleSettings(Record):
    name: Literal["sequential", "fixed"] = "sequential"
    share: Annotated[float, Field(ge=0.01, le=1)] | None = None
    """Keep asking until a substitute serving this share of requests would have shown."""
    probes: Annotated[int, Field(ge=1, le=MAX_PROBES)] | None = None
    """The fixed rule asks exactly this many probes, the sequential rule at most this many."""

    @model_validator(mode="after")
    def _share_needs_sequential(self) -> Self:
        if self.name == "fixed" and self.share is not None:
            raise ValueError("a share can be ruled out only by the sequential rule")
        return self


@dataclass(frozen=True)
class RuleInput:
    settings: RuleSettings
    header: Header
    probe_at: Callable[[int], Probe]
    """Evidence reveals every probe that is read, so a rule reads only those that it asks."""
    stream: HashStream
    revealed: Collection[int] = ()
    """Probes of a sealed reference that earlier audits made public; they are asked last."""


@dataclass(frozen=True)
class Observation:
    batch: Batch
    matches: Sequence[Match]
    """One for each probe of the batch; all None when the request failed."""
    conditions_changed: bool = False
    """Whether it was answered under other conditions than the self-test, such as thinking."""


class Statistics(Record):
    self_hamming: Count
    self_total: Count
    self_coverage: float
    target_hamming: Count
    target_total: Count
    target_coverage: float
    p0_cp99: float | None = None
    p_value_binomial: float | None = None


class Step(Record):
    """One scored request, and where the evidence stood after it."""

    asked: Count
    mismatched: Count
    unanswered: Count
    allowance: float
    """The mismatch rate that the genuine model was allowed on this request."""
    diff: float
    same: float
    """The evidence for each verdict. Both belong on a logarithmic axis, where 1 is neutral."""


class Trace(Record):
    steps: list[Step]
    diff_threshold: float
    same_threshold: float


class Conclusion(Record):
    verdict: Verdict
    verdict_reason: Sentence
    ruled_out: Sentence | None = None
    """What a SAME excludes, in a buyer's words."""
    statistical_power: float | None = None
    stats: Statistics
    honest_limit: float | None = None
    """The honest band runs from 0 to this mismatch rate, for an audit of this size."""
    trace: Trace | None = None
    """The sequential rule's evidence, request by request."""


class Rule(Protocol):
    def next_batches(self) -> Sequence[Batch]:
        """The next round of requests, sent together; empty once the rule has finished."""

    def observe(self, observation: Observation) -> bool:
        """Take the next outcome in plan order. False if it came past the stop, so is unscored."""

    def conclude(self) -> Conclusion:
        """The verdict now. A run cut short before the rule finished is UNDETERMINED."""


FITS = "The answers fit the reference."
DIFFERS = "Too many answers differ from the reference for chance to explain."
UNANSWERED = "The endpoint left too many probes unanswered."
CUT_SHORT = "The audit was cut short before the evidence sufficed."


def tally(baseline: tuple[int, int, int], target: tuple[int, int, int]) -> Statistics:
    """Summarise two counts of matched, mismatched and unanswered probes."""
    self_total, target_total = baseline[0] + baseline[1], target[0] + target[1]
    return Statistics(
        self_hamming=baseline[1],
        self_total=self_total,
        self_coverage=self_total / max(1, sum(baseline)),
        target_hamming=target[1],
        target_total=target_total,
        target_coverage=target_total / max(1, sum(target)),
    )


def rounded(value: float, digits: int) -> float:
    """Keep this many significant decimal digits."""
    return float(f"{value:.{digits}g}")
