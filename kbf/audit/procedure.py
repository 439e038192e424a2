"""An audit as a pure function of its plan and the outcomes so far."""

from collections.abc import Callable

from kbf.asking.asker import Asker, Halt
from kbf.asking.discovery import ThinkingDiscovery
from kbf.asking.exchange import Procedure
from kbf.asking.prompts import batch_prompt
from kbf.asking.quiz import Quiz
from kbf.asking.spending import Meter, Usage
from kbf.audit.conditions import Condition, changed_conditions
from kbf.audit.plan import Plan
from kbf.randomness import HashStream
from kbf.records import Count, Record
from kbf.reference.header import Header
from kbf.reference.probe import Match, Probe
from kbf.rules.base import Conclusion, Observation, RuleInput
from kbf.rules.choose import start_rule


class AskedBatch(Record):
    probes: list[Count]
    """Indices into the reference, in asking order."""
    exchange: Count
    """The position of the attempt that counted."""
    answers: list[float | None]
    matches: list[Match]
    scored: bool
    """False for a reply that came past the stop."""


class Findings(Record):
    evaluation: Conclusion
    batches: list[AskedBatch]
    thinking_discovery: ThinkingDiscovery
    conditions: list[Condition]
    stopped_by: Halt | None = None
    """What cut the run short, if anything did."""
    requests: Count
    usage: Usage


def audit_procedure(
    plan: Plan, header: Header, probe_at: Callable[[int], Probe]
) -> Procedure[Findings]:
    terms, seed, style = plan.terms, bytes.fromhex(plan.seed), header.request.style
    meter = Meter(plan.limits)
    asker = Asker(terms.target, meter, terms.retries)
    quiz = Quiz(
        asker,
        style,
        suppression=header.request.suppression,
        discover_thinking=terms.discover_thinking,
        remembered=plan.remembered,
    )
    selection, wording = HashStream(seed, "selection"), HashStream(seed, "wording")
    rule = start_rule(RuleInput(terms.rule, header, probe_at, selection, set(plan.revealed or ())))
    asked: list[AskedBatch] = []
    conditions: set[Condition] = set()

    yield from quiz.prepare()
    while not asker.halted and (batches := rule.next_batches()):
        questions = [[probe_at(index).question for index in batch] for batch in batches]
        replies = yield from quiz.ask([batch_prompt(each, style, wording) for each in questions])
        for batch, read in zip(batches, replies, strict=True):
            # Scoring keeps to plan order, so nothing after a hole counts.
            if read is None:
                break
            matches = [probe_at(i).match(a) for i, a in zip(batch, read.answers, strict=True)]
            changed = changed_conditions(read, header.request)
            scored = rule.observe(Observation(batch, matches, conditions_changed=bool(changed)))
            conditions.update(changed if scored else ())
            asked.append(
                AskedBatch(
                    probes=list(batch),
                    exchange=read.reply.position,
                    answers=read.answers,
                    matches=matches,
                    scored=scored,
                )
            )

    return Findings(
        evaluation=rule.conclude(),
        batches=asked,
        thinking_discovery=quiz.discovery,
        conditions=sorted(conditions),
        stopped_by=asker.halted,
        requests=meter.requests,
        usage=meter.usage,
    )
