"""Comparing a live endpoint's behaviour with the official one's. It is no verdict on identity."""

import asyncio
from collections.abc import Callable
from typing import Any

from kbf.asking.asker import RetryPolicy
from kbf.asking.exchange import Outcome
from kbf.asking.live import Runner
from kbf.asking.spending import Limits
from kbf.companions.behaviour_evidence import BaselineEvidence, BehaviourEvidence
from kbf.companions.behaviour_protocol import behaviour_protocol
from kbf.companions.comparison import compare
from kbf.companions.probes import PROBES
from kbf.companions.sampling import Sampled, SamplingPlan, sampling_procedure
from kbf.endpoints.base import ModelEndpoint
from kbf.endpoints.target import Target, target_of
from kbf.errors import InputError, InvalidEvidenceError
from kbf.evidence.envelope import Signed, envelope_fields
from kbf.evidence.verify import verify_evidence
from kbf.records import timestamp
from kbf.signing import Signer


async def sample_baseline(
    *,
    endpoint: ModelEndpoint,
    model: str,
    provider: str | None = None,
    limits: Limits | None = None,
    signer: Signer | None = None,
    concurrency: int = 4,
    timeout: float | None = None,
    stop: asyncio.Event | None = None,
    on_outcome: Callable[[Outcome], None] | None = None,
) -> Signed[BaselineEvidence]:
    """Ask the official endpoint each probe three times. Save `data` to use it again.

    Raises `EndpointError` when nothing was answered, and `BudgetError` when a ceiling allowed no
    answer. A run that is cut short later keeps its samples.
    """
    runner = Runner(
        endpoint, concurrency=concurrency, timeout=timeout, stop=stop, on_outcome=on_outcome
    )
    target, signer = target_of(endpoint, model, provider), signer or Signer()
    _, fields = await _sample(runner, target, limits, signer, BaselineEvidence.rounds)
    return Signed(BaselineEvidence(kind="baseline", **fields), signer)


async def compare_behaviour(
    *,
    endpoint: ModelEndpoint,
    baseline: bytes,
    model: str | None = None,
    provider: str | None = None,
    limits: Limits | None = None,
    signer: Signer | None = None,
    concurrency: int = 4,
    timeout: float | None = None,
    stop: asyncio.Event | None = None,
    on_outcome: Callable[[Outcome], None] | None = None,
) -> Signed[BehaviourEvidence]:
    """Ask each probe once, and compare with a baseline's bytes, which are verified first."""
    official = read_baseline(baseline)
    known = official.replayed().result
    if all(len(samples) < 2 for samples in known.observations):
        raise InputError(f"the baseline has no two samples of any of the {len(PROBES)} probes")
    runner = Runner(
        endpoint, concurrency=concurrency, timeout=timeout, stop=stop, on_outcome=on_outcome
    )
    target = target_of(endpoint, model or official.target.model, provider)
    signer = signer or Signer()
    sampled, fields = await _sample(runner, target, limits, signer, BehaviourEvidence.rounds)
    result = compare(known, sampled)
    evidence = BehaviourEvidence(kind="behaviour", baseline=official, result=result, **fields)
    return Signed(evidence, signer)


def read_baseline(data: bytes) -> BaselineEvidence:
    """From a saved baseline, or from any behaviour report, since each holds its own."""
    verification = verify_evidence(data)
    for check in verification.failures:
        raise InvalidEvidenceError(f"the baseline fails the {check.name} check: {check.detail}")
    evidence = verification.verified()
    if isinstance(evidence, BehaviourEvidence):
        return evidence.baseline
    if not isinstance(evidence, BaselineEvidence):
        raise InputError(f"this is {evidence.kind} evidence, not a behaviour baseline")
    return evidence


async def _sample(
    runner: Runner, target: Target, limits: Limits | None, signer: Signer, rounds: int
) -> tuple[Sampled, dict[str, Any]]:
    plan = SamplingPlan(target=target, limits=limits or Limits(), retries=RetryPolicy())
    started_at = timestamp()
    sampled = await runner.run(sampling_procedure(plan, rounds))
    if not sampled.sampling.samples:
        raise await runner.silence_error(target.model, sampled.sampling.stopped_by)
    transcript = {"plan": plan, "exchanges": runner.exchanges, "sampling": sampled.sampling}
    return sampled, envelope_fields(behaviour_protocol(), signer, started_at) | transcript
