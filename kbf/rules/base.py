"""What an audit and its stopping rule say to each other."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Annotated, Literal, Protocol

from pydantic import Field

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


class Conclusion(Record):
    verdict: Verdict
    verdict_reason: Sentence
    ruled_out: Sentence | None = None
    """What a SAME excludes, in a buyer's words."""
    statistical_power: float | None = None
    stats: Statistics


class Rule(Protocol):
    def next_batches(self) -> Sequence[Batch]:
        """The next round of requests, sent together; empty once the rule has finished."""

    def observe(self, observation: Observation) -> bool:
        """Take the next outcome in plan order. False if it came past the stop, so is unscored."""

    def conclude(self) -> Conclusion:
        """The verdict now. A run cut short before the rule finished is UNDETERMINED."""
