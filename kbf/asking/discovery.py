"""Finding the switch that turns an endpoint's thinking off."""

from dataclasses import replace
from typing import Literal

from kbf.asking.asker import Asker
from kbf.asking.exchange import Procedure
from kbf.asking.prompts import Prompt, PromptStyle, batch_prompt
from kbf.asking.reading import BatchReply, read_reply
from kbf.asking.switches import LADDERS, THINKING_TOKENS, Adjustment, Strategy, Switches
from kbf.endpoints.failures import REFUSALS, Failure
from kbf.randomness import HashStream
from kbf.records import Count, Record

DISCOVERY_QUESTIONS = (
    "The number of days in a week is ___",
    "The number of sides of a hexagon is ___",
    "The boiling point of water in °C is ___",
    "The year of the first Moon landing is ___",
    "The atomic number of carbon is ___",
    "The number of legs of a spider is ___",
    "The number of minutes in an hour is ___",
    "The year in which the Second World War ended is ___",
    "The number of months in a year is ___",
    "The square root of 81 is ___",
)
DISCOVERY_TOKENS = 800
ANSWERS_NEEDED = 5

_SIGNS_OF_THINKING = ("thinking", "cut-off")
_NO_FAULT_OF_A_SWITCH = ("unreachable", "rate-limited")


class DiscoveryAttempt(Record):
    strategy: Strategy
    outcome: Literal["accepted", "thinking", "cut-off", "few-answers"] | Failure
    answers: Count


class ThinkingDiscovery(Record):
    method: Literal["discovered", "remembered", "reference"]
    """`reference` when discovery was turned off, or found nothing that works."""
    strategy: Strategy
    max_tokens: Count | None = None
    """The raised output cap of an endpoint that thinks."""
    adjustments: list[Adjustment]
    attempts: list[DiscoveryAttempt]

    @property
    def worth_remembering(self) -> Switches | None:
        if self.method == "reference":
            return None
        return Switches(
            strategy=self.strategy, adjustments=self.adjustments, thinking_tokens=self.max_tokens
        )


def discovery_prompt(style: PromptStyle) -> Prompt:
    prompt = batch_prompt(DISCOVERY_QUESTIONS, style, HashStream(bytes(32), "discovery"))
    return replace(prompt, max_tokens=DISCOVERY_TOKENS)


def discover(asker: Asker, style: PromptStyle) -> Procedure[list[DiscoveryAttempt]]:
    """Climb the ladder until an attempt is accepted, which leaves the asker on its switches."""
    attempts: list[DiscoveryAttempt] = []
    remaining: list[Strategy] = [*LADDERS[asker.target.protocol], "bare-expanded"]
    while remaining:
        strategy = _next_strategy(remaining, attempts)
        remaining.remove(strategy)
        cap = THINKING_TOKENS if strategy == "bare-expanded" else None
        # Some models take a temperature only once their thinking is off, so each try offers it.
        kept = [each for each in asker.switches.adjustments if each != "drop-temperature"]
        asker.switch(strategy=strategy, thinking_tokens=cap, adjustments=kept)
        [reply] = yield from asker.ask([discovery_prompt(style)], "discovery")
        if reply is None:
            break
        attempts.append(_judge(strategy, read_reply(reply)))
        if attempts[-1].outcome == "accepted":
            break
        hopeless = strategy == "bare" and _is_unexplained(attempts[-1]) and not _thought(attempts)
        if hopeless or reply.failure in _NO_FAULT_OF_A_SWITCH:
            asker.halted = reply.failure
            break
    return attempts


def _next_strategy(remaining: list[Strategy], attempts: list[DiscoveryAttempt]) -> Strategy:
    if "bare" in remaining and attempts:
        # A prefill changes the prompt, so it is kept from a model that may not think at all.
        needless = remaining[0] == "prefill" and not _thought(attempts)
        # A plain request tells an endpoint that cannot answer from one that chokes on a switch.
        if needless or _is_unexplained(attempts[-1]):
            return "bare"
    return remaining[0]


def _thought(attempts: list[DiscoveryAttempt]) -> bool:
    return any(attempt.outcome in _SIGNS_OF_THINKING for attempt in attempts)


def _is_unexplained(attempt: DiscoveryAttempt) -> bool:
    """Whether it failed neither by thinking nor by a refusal, which other switches may mend."""
    return attempt.outcome not in (*_SIGNS_OF_THINKING, *REFUSALS)


def _judge(strategy: Strategy, read: BatchReply) -> DiscoveryAttempt:
    outcome: Literal["accepted", "thinking", "cut-off", "few-answers"] | Failure = "accepted"
    if read.reply.failure:
        outcome = read.reply.failure
    elif read.thinking and strategy != "bare-expanded":
        outcome = "thinking"
    elif read.reply.cut_off:
        outcome = "cut-off"
    elif read.answered < ANSWERS_NEEDED:
        outcome = "few-answers"
    return DiscoveryAttempt(strategy=strategy, outcome=outcome, answers=read.answered)
