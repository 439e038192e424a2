"""The default rule: bet on each request, and stop when either verdict has won enough.

docs/method.md gives the hypotheses, the guarantee and this algorithm in prose.
"""

from bisect import bisect_right
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, islice

from kbf.records import Verdict
from kbf.reference.header import Domain
from kbf.reference.probe import count_matches
from kbf.rules.base import (
    CUT_SHORT,
    Batch,
    Conclusion,
    Observation,
    RuleInput,
    RuleSettings,
    Step,
    Trace,
    rounded,
    tally,
)
from kbf.rules.bets import Table
from kbf.rules.calibration import (
    Calibration,
    bet_against_share,
    bet_against_shift,
    diff_bets,
    honest_limit,
)
from kbf.rules.parameters import SEQUENTIAL
from kbf.rules.selection import pass_batches


def share_to_rule_out(settings: RuleSettings) -> float:
    return min(settings.share or SEQUENTIAL.share, SEQUENTIAL.share)


def request_limit(settings: RuleSettings) -> int:
    return round(SEQUENTIAL.requests_per_share / share_to_rule_out(settings))


def describe_ruled_out(shift: float | None, share: float | None) -> str:
    claims = []
    if shift:
        claims.append(f"a model that misses {shift * 100:.0f} points more than the self-test")
    if share:
        claims.append(
            f"{share * 100:.3g}% of requests going to a model that misses half the probes"
        )
    chance = f"{1 / SEQUENTIAL.same_threshold:.0%}"
    if shift and share:
        return f"{claims[0]}, or {claims[1]} (each would pass at most {chance} of the time)"
    return f"{claims[0]} (it would pass at most {chance} of the time)"


@dataclass(frozen=True)
class _Request:
    batch: Batch
    domain: Domain
    miss_rate: float
    repeat: bool


@dataclass
class _DiffEvidence:
    on_shift: float = SEQUENTIAL.shift_weight
    on_share: float = 1 - SEQUENTIAL.shift_weight

    @property
    def total(self) -> float:
        return self.on_shift + self.on_share

    @property
    def convicts(self) -> bool:
        return self.total >= SEQUENTIAL.diff_threshold

    def settle(self, bets: tuple[Table, Table], mismatches: int) -> None:
        if not self.convicts:
            self.on_shift *= bets[0][mismatches]
            self.on_share *= bets[1][mismatches]


@dataclass(frozen=True)
class _SameEvidence:
    against_shift: float = 1.0
    against_share: float = 1.0
    repeating: bool = False

    @property
    def total(self) -> float:
        if self.repeating:
            return self.against_share
        return min(self.against_shift, self.against_share)

    def after(self, request: _Request, misses: int, share: float) -> "_SameEvidence":
        size, rate = len(request.batch), request.miss_rate
        against_share = self.against_share * bet_against_share(size, rate, share)[misses]
        against_shift = self.against_shift
        # A router chooses afresh each time, but a model asked again only repeats itself.
        if not request.repeat:
            against_shift *= bet_against_shift(size, rate, SEQUENTIAL.shift)[misses]
        ceiling = SEQUENTIAL.evidence_ceiling
        return _SameEvidence(
            min(against_shift, ceiling), min(against_share, ceiling), request.repeat
        )


class SequentialRule:
    def __init__(self, given: RuleInput) -> None:
        self._given = given
        self._calibration = Calibration(given.header)
        self._share = share_to_rule_out(given.settings)
        self._allowance = SEQUENTIAL.borrowed if given.header.borrowed else SEQUENTIAL.own
        self._unsent = islice(self._plan(), request_limit(given.settings))
        self._pending: deque[_Request] = deque()
        self._scored: list[tuple[_Request, Step]] = []
        self._mismatched: set[int] = set()
        self._asked = self._unanswered = self._silent = 0
        self._conditions_changed = False
        self._diff, self._same = _DiffEvidence(), _SameEvidence()
        # The evidence without any wider allowance. Once it convicts, SAME is out of reach.
        self._strict_diff = _DiffEvidence()
        self._ending: tuple[Verdict, str, str | None] | None = None
        self._next = next(self._unsent, None)

    def next_batches(self) -> Sequence[Batch]:
        if self._ending:
            return []
        hoped = self._same
        while self._next and not self._round_is_full(hoped):
            self._pending.append(self._next)
            hoped = hoped.after(self._next, 0, self._share)
            self._next = next(self._unsent, None)
        return [request.batch for request in self._pending]

    def observe(self, observation: Observation) -> bool:
        if self._ending:
            return False
        self._score(self._pending.popleft(), observation)
        self._ending = self._early_ending()
        if not (self._ending or self._pending or self._next):
            self._ending = self._last_look()
        return True

    def conclude(self) -> Conclusion:
        verdict, reason, ruled_out = self._ending or ("UNDETERMINED", CUT_SHORT, None)
        known, steps = self._calibration, [step for _, step in self._scored]
        mismatched = sum(step.mismatched for step in steps)
        answered = self._asked - self._unanswered
        limit = honest_limit(known.mismatches, known.scored, max(1, answered))
        return Conclusion(
            verdict=verdict,
            verdict_reason=reason,
            ruled_out=ruled_out,
            statistical_power=1 - 1 / SEQUENTIAL.same_threshold if ruled_out else None,
            stats=tally(
                (known.scored - known.mismatches, known.mismatches, known.asked - known.scored),
                (answered - mismatched, mismatched, self._unanswered),
            ),
            honest_limit=rounded(limit, 3),
            trace=Trace(
                steps=steps,
                diff_threshold=SEQUENTIAL.diff_threshold,
                same_threshold=SEQUENTIAL.same_threshold,
            ),
        )

    def _plan(self) -> Iterator[_Request]:
        """One pass over the reference, or pass after pass when a share is to be ruled out."""
        given, header = self._given, self._given.header
        sizes = [domain.probes for domain in header.domains]
        ends = list(accumulate(sizes))
        planned = 0
        while planned == 0 or given.settings.share:
            for batch in pass_batches(
                sizes, header.request.batch_size, given.stream, given.revealed
            ):
                if given.settings.probes:
                    batch = batch[: given.settings.probes - planned]
                domain = header.domains[bisect_right(ends, batch[0])]
                yield _Request(
                    batch, domain, self._calibration.miss_rate(domain), planned >= ends[-1]
                )
                planned += len(batch)
                if planned == given.settings.probes:
                    return

    def _round_is_full(self, hoped: _SameEvidence) -> bool:
        size = len(self._pending)
        if not self._scored:
            return size >= SEQUENTIAL.first_round
        return size >= SEQUENTIAL.largest_round or (
            size > 0
            and (
                self._diff.total >= SEQUENTIAL.suspicion or hoped.total >= SEQUENTIAL.same_threshold
            )
        )

    def _score(self, request: _Request, observation: Observation) -> None:
        _, mismatched, unanswered = count_matches(observation.matches)
        size = len(request.batch)
        self._asked += size
        self._unanswered += unanswered
        self._silent = self._silent + 1 if unanswered == size else 0
        self._conditions_changed |= observation.conditions_changed
        self._same = self._same.after(request, mismatched + unanswered, self._share)

        # Errors stick to probes, so each probe's mismatch counts toward DIFF only once.
        fresh = [
            (index, match)
            for index, match in zip(request.batch, observation.matches, strict=True)
            if index not in self._mismatched
        ]
        wrong = [index for index, match in fresh if match is False]
        self._mismatched.update(wrong)
        allowance = SEQUENTIAL.changed if observation.conditions_changed else self._allowance
        allowed = self._calibration.allowed(request.domain, allowance)
        strict = self._calibration.allowed(request.domain, SEQUENTIAL.own)
        self._diff.settle(diff_bets(len(fresh), *allowed, self._share), len(wrong))
        self._strict_diff.settle(diff_bets(len(fresh), *strict, self._share), len(wrong))

        step = Step(
            asked=size,
            mismatched=mismatched,
            unanswered=unanswered,
            allowance=rounded(allowed[0], 3),
            diff=rounded(self._diff.total, 3),
            same=rounded(self._same.total, 3),
        )
        self._scored.append((request, step))

    def _early_ending(self) -> tuple[Verdict, str, str | None] | None:
        if self._diff.convicts:
            return "DIFF", "Too many answers differ from the reference for chance to explain.", None
        if self._same.total >= SEQUENTIAL.same_threshold and self._may_pass():
            shift_ruled_out = self._same.against_shift >= SEQUENTIAL.same_threshold
            ruled_out = describe_ruled_out(
                SEQUENTIAL.shift if shift_ruled_out else None, self._share
            )
            return "SAME", "The answers fit the reference.", ruled_out
        known = self._calibration
        expected = self._asked * known.scored / known.asked
        if self._silent >= SEQUENTIAL.silent_requests or (
            len(self._scored) >= SEQUENTIAL.coverage_after
            and self._asked - self._unanswered < SEQUENTIAL.least_coverage * expected
        ):
            return "UNDETERMINED", "The endpoint left too many probes unanswered.", None
        return None

    def _may_pass(self) -> bool:
        return len(self._scored) >= SEQUENTIAL.first_round and not self._strict_diff.convicts

    def _last_look(self) -> tuple[Verdict, str, str | None]:
        known, steps = self._calibration, [step for _, step in self._scored]
        may_pass = self._may_pass() and not self._given.settings.share
        if self._asked == self._given.header.probe_count and len(steps) >= SEQUENTIAL.first_round:
            # Clipped, so that one derailed reply weighs little.
            clipped = sum(min(step.mismatched, step.asked // 2 + 1) for step in steps)
            allowance = SEQUENTIAL.changed if self._conditions_changed else self._allowance
            if known.last_look_convicts(clipped, self._asked, allowance):
                return "DIFF", "Over the whole reference, too many answers differ from it.", None
            may_pass &= not known.last_look_convicts(clipped, self._asked, SEQUENTIAL.own)
        misses = self._unanswered + sum(step.mismatched for step in steps)
        if may_pass and misses / self._asked <= honest_limit(
            known.misses, known.asked, self._asked
        ):
            for shift in (SEQUENTIAL.shift, *SEQUENTIAL.fallback_shifts):
                if self._evidence_against(shift) >= SEQUENTIAL.same_threshold:
                    reason = "The answers fit the reference, but the probes ran out: a weaker pass."
                    return "SAME", reason, describe_ruled_out(shift, None)
        return "UNDETERMINED", "The probes ran out before the evidence sufficed.", None

    def _evidence_against(self, shift: float) -> float:
        evidence = 1.0
        for request, step in self._scored:
            payoffs = bet_against_shift(step.asked, request.miss_rate, shift)
            evidence *= payoffs[step.mismatched + step.unanswered]
        return evidence
