"""Putting the behaviour probes to one endpoint, as a pure function of a plan and the outcomes."""

from collections.abc import Sequence
from dataclasses import dataclass

from kbf.asking.asker import Asker, Halt, Reply, RetryPolicy
from kbf.asking.bodies import token_cap
from kbf.asking.discovery import ThinkingDiscovery, discovery_prompt
from kbf.asking.exchange import Procedure
from kbf.asking.prompts import PromptStyle
from kbf.asking.quiz import Quiz
from kbf.asking.spending import Ceiling, Limits, Meter, Prices, Usage, most_prompt_tokens
from kbf.asking.switches import THINKING_TOKENS
from kbf.companions.controls import starved
from kbf.companions.evaluators import Observation, observe
from kbf.companions.probes import PROBES, probe_prompt
from kbf.endpoints.base import WireFormat
from kbf.endpoints.target import Target
from kbf.records import Count, Record

BASELINE_ROUNDS = 3
CANDIDATE_ROUNDS = 1
DISCOVERY_STYLE: PromptStyle = "copy"
"""Models of any size can follow it."""


class SamplingPlan(Record):
    target: Target
    limits: Limits
    retries: RetryPolicy


class Sampling(Record):
    """How the asking went."""

    thinking_discovery: ThinkingDiscovery
    samples: Count
    """The usable replies."""
    stopped_by: Halt | None = None
    requests: Count
    usage: Usage


@dataclass(frozen=True)
class Sampled:
    sampling: Sampling
    observations: Sequence[Sequence[Observation]]
    """For each probe, one for each usable reply."""
    left: Limits | Ceiling


def sampling_procedure(plan: SamplingPlan, rounds: int) -> Procedure[Sampled]:
    meter = Meter(plan.limits)
    asker = Asker(plan.target, meter, plan.retries)
    quiz = Quiz(asker, DISCOVERY_STYLE)
    yield from quiz.prepare()
    prompts = [probe_prompt(probe, plan.target.protocol) for probe in PROBES]
    observations: list[list[Observation]] = [[] for _ in PROBES]
    for _ in range(rounds):
        replies = dict(enumerate((yield from asker.ask(prompts))))
        short = [number for number, reply in replies.items() if reply and _starved(reply)]
        if short and not asker.switches.thinking_tokens:
            asker.switch(thinking_tokens=THINKING_TOKENS)
            again = yield from asker.ask([prompts[number] for number in short])
            replies.update(zip(short, again, strict=True))
        for number, reply in replies.items():
            if reply and reply.completion and _usable(reply):
                observations[number].append(observe(PROBES[number], reply.completion))
    sampling = Sampling(
        thinking_discovery=quiz.discovery,
        samples=sum(map(len, observations)),
        stopped_by=asker.halted,
        requests=meter.requests,
        usage=meter.usage,
    )
    return Sampled(sampling, observations, meter.left)


def _starved(reply: Reply) -> bool:
    cap = token_cap(reply.prompt, reply.switches)
    return reply.completion is not None and starved(reply.completion, cap)


def _usable(reply: Reply) -> bool:
    completion = reply.completion
    if completion is None or completion.finish == "broken" or _starved(reply):
        return False
    return bool(completion.text.strip() or completion.tool_calls)


def estimate(protocol: WireFormat, rounds: int, prices: Prices | None) -> tuple[int, Usage]:
    """Requests and usage at their caps, if the first switch works and nothing fails."""
    probes = [probe_prompt(probe, protocol) for probe in PROBES]
    prompts = [discovery_prompt(DISCOVERY_STYLE), *probes * rounds]
    asked, cap = sum(map(most_prompt_tokens, prompts)), sum(each.max_tokens for each in prompts)
    cost = prices.cost(asked, cap) if prices else None
    return len(prompts), Usage(prompt_tokens=asked, completion_tokens=cap, cost=cost)
