"""Checking whether a live endpoint works. It says nothing of which model answers."""

import asyncio
import secrets
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from kbf.asking.asker import Asker, RetryPolicy
from kbf.asking.bodies import token_cap
from kbf.asking.exchange import Outcome
from kbf.asking.live import Runner
from kbf.asking.prompts import Prompt
from kbf.asking.spending import Limits, Meter
from kbf.asking.switches import Switches
from kbf.audit.run import Memory, memory_key
from kbf.companions.controls import (
    CONTROL_TOKENS,
    REQUEST_SECONDS,
    RUN_SECONDS,
    control_prompt,
    health_protocol,
    judge,
)
from kbf.companions.health_evidence import ANSWERED, HealthEvidence, HealthPlan, Sample, describe
from kbf.endpoints.base import ModelEndpoint
from kbf.endpoints.completions import Completion
from kbf.endpoints.failures import EXPLANATIONS
from kbf.endpoints.target import Target, target_of
from kbf.errors import EndpointError, InputError
from kbf.evidence.envelope import Signed, envelope_fields
from kbf.records import timestamp
from kbf.signing import Signer

# Copying numbers needs no temperature, and every refusal costs one of very few requests.
_PLAIN = Switches(adjustments=["drop-temperature"])
# A refusal that names no parameter is met with each of these in turn.
_GUESSES = (
    _PLAIN,
    Switches(adjustments=["drop-temperature", "stream"]),
    Switches(adjustments=["drop-temperature", "rename-max-tokens"]),
)
_ROOMY_TOKENS = 4000
_THINKING_MS = 7000


@dataclass(frozen=True)
class HealthResult(Signed[HealthEvidence]):
    cause: str | None
    """Why the endpoint is down, in its own words too. For the user's eyes, never for evidence."""

    @property
    def down(self) -> bool:
        return self.evidence.down


async def check_health(
    *,
    endpoint: ModelEndpoint,
    model: str,
    provider: str | None = None,
    samples: int = 3,
    signer: Signer | None = None,
    memory: Memory | None = None,
    on_outcome: Callable[[Outcome], None] | None = None,
) -> HealthResult:
    """Send three control requests, or five, in turn. An endpoint that is down gets a report too."""
    if samples not in RUN_SECONDS:
        raise InputError("a health check takes 3 samples or 5")
    target, signer = target_of(endpoint, model, provider), signer or Signer()
    plan = HealthPlan.from_input(target=target, seed=secrets.token_hex(32), samples=samples)
    memory = {} if memory is None else memory
    out_of_time = asyncio.Event()
    runner = Runner(endpoint, timeout=REQUEST_SECONDS, stop=out_of_time, on_outcome=on_outcome)
    started_at = timestamp()
    timer = asyncio.get_running_loop().call_later(RUN_SECONDS[samples], out_of_time.set)
    try:
        taken, switches = await _take_samples(plan, runner, _recall(memory, target), started_at)
    finally:
        timer.cancel()
    if not taken:
        raise EndpointError(EXPLANATIONS["interrupted"])
    guessing = taken[-1].error == "refused"
    if not guessing and switches.adjustments != _recall(memory, target).adjustments:
        memory[_own_key(target)] = Switches(adjustments=switches.adjustments)
    envelope = envelope_fields(health_protocol(), signer, started_at)
    envelope["completed_at"] = max(envelope["completed_at"], taken[-1].sent_at)
    evidence = HealthEvidence(
        **envelope, kind="health", plan=plan, samples=taken, result=describe(taken)
    )
    detail = runner.outcomes[len(taken) - 1].detail
    cause = evidence.last_problem + f" ({detail})" * bool(detail)
    return HealthResult(evidence, signer, cause if evidence.down else None)


def _own_key(target: Target) -> str:
    # Under the audits' key, these would pass for the result of a thinking discovery.
    return f"health {memory_key(target)}"


def _recall(memory: Memory, target: Target) -> Switches:
    audits = memory.get(memory_key(target), _PLAIN)
    adjustments = memory.get(_own_key(target), audits).adjustments
    strategy = "bare" if audits.strategy == "bare-expanded" else audits.strategy
    return Switches(strategy=strategy, adjustments=sorted({*adjustments, *_PLAIN.adjustments}))


async def _take_samples(
    plan: HealthPlan, runner: Runner, switches: Switches, started_at: str
) -> tuple[list[Sample], Switches]:
    taken: list[Sample] = []
    for number in range(plan.samples):
        prompt = control_prompt(plan.seed, number)
        # With room for one request, the asker learns from a refusal but cannot send again.
        asker = Asker(plan.target, Meter(Limits(max_requests=1)), RetryPolicy())
        asker.switches = switches
        await runner.run(asker.ask([prompt]))
        outcome = runner.outcomes[-1]
        if outcome.exchange.failure == "interrupted":
            break
        not_before = taken[-1].sent_at if taken else started_at
        sample = _sample(prompt, switches, outcome, not_before)
        following = asker.switches if asker.switches != switches else _next_switches(sample)
        if sample.error and any(s.switches == switches and not s.error for s in taken):
            # The same parameters were taken a moment ago, so this is a real failure.
            following = switches
        taught = following != switches and sample.error not in (None, "server-error")
        taken.append(sample.model_copy(update={"outcome": "adapted"}) if taught else sample)
        switches = following
        if sample.error == "long-pause":
            break
    if not any(sample.outcome in ANSWERED for sample in taken):
        # Nothing shows that those refusals were about a parameter.
        taken = [s.model_copy(update={"outcome": "failed"}) if s.error else s for s in taken]
    return taken, switches


def _next_switches(sample: Sample) -> Switches:
    used = sample.switches
    if sample.outcome == "thinking" and not used.thinking_tokens:
        # As many tokens as still fit in the deadline at the pace just seen.
        cap = min(CONTROL_TOKENS * _THINKING_MS // max(sample.latency_ms, 1), _ROOMY_TOKENS)
        return used.model_copy(update={"thinking_tokens": max(cap, CONTROL_TOKENS)})
    if sample.error == "refused-token-cap":
        # Some models want a cap above their thinking budget, and others have no room for one.
        other_cap = None if used.thinking_tokens else _ROOMY_TOKENS
        return used.model_copy(update={"thinking_tokens": other_cap})
    if sample.error == "refused" and used.thinking_tokens:
        return used.model_copy(update={"thinking_tokens": None})
    if sample.error in ("refused", "server-error") and used.strategy != "bare":
        return used.model_copy(update={"strategy": "bare"})
    if sample.error == "refused":
        return _GUESSES[(_GUESSES.index(used) + 1) % len(_GUESSES) if used in _GUESSES else 0]
    return used


def _sample(prompt: Prompt, switches: Switches, outcome: Outcome, not_before: str) -> Sample:
    exchange, reply = outcome.exchange, outcome.completion
    stated = reply or Completion()
    sent_at = timestamp(datetime.now(UTC) - timedelta(milliseconds=exchange.latency_ms))
    readable = exchange.status == 200 and exchange.failure not in ("credential", "oversized")
    return Sample(
        sent_at=max(sent_at, not_before),
        switches=switches,
        request_base64=exchange.request_base64,
        outcome=judge(prompt, reply, token_cap(prompt, switches)) if reply else "failed",
        status=exchange.status,
        latency_ms=exchange.latency_ms,
        returned_model=_shortened(stated.model),
        finish_reason=_shortened(stated.finish),
        prompt_tokens=stated.prompt_tokens,
        completion_tokens=stated.completion_tokens,
        schema_valid=(reply is not None and reply.finish != "broken") if readable else None,
        error=exchange.failure,
    )


def _shortened(text: str | None) -> str | None:
    return text[:200] if text else None
