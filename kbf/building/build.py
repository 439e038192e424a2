"""Building a reference on the genuine model, and measuring an existing one's self-test anew."""

import asyncio
import hmac
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Annotated

from pydantic import Field

from kbf.asking.prompts import PromptStyle
from kbf.asking.spending import Limits
from kbf.audit.protocol import audit_protocol
from kbf.building.facts import Candidate, Fact, distinct, hard_to_guess
from kbf.building.gates import MORE_FACTS, GateError, pass_gates
from kbf.building.journal import Journal
from kbf.building.proposing import proposed_facts
from kbf.building.respondent import BATCH_SIZE, Respondent
from kbf.building.screening import choose_facts
from kbf.building.session import OnProgress, OnSpending, Session
from kbf.building.stability import choose_style, repeated_facts, settled_facts
from kbf.endpoints.base import ModelEndpoint
from kbf.errors import InputError
from kbf.records import ContentId, Name, Record
from kbf.reference.document import Reference, assemble_reference
from kbf.reference.header import Contrast, Origin, RequestSettings
from kbf.reference.probe import Probe, count_matches
from kbf.signing import Signer

DEFAULT_PROBES = 300
FEWEST_PROBES = 12
"""Fewer cannot give a verdict, so they are refused before a self-test is paid for."""
SELF_TEST_PASSES = 3
SHORTLIST = 1.5
"""How many facts for each wanted probe go on to the further consistency passes."""


@dataclass(frozen=True)
class ContrastModel:
    """A would-be substitute, by default at the genuine model's endpoint."""

    model: str
    endpoint: ModelEndpoint | None = None


class _Wishes(Record):
    """Checked before anything is spent, since the header would refuse them only at the end."""

    aliases: Annotated[list[Name], Field(max_length=50)]
    contrasts: Annotated[list[Name], Field(max_length=50)]
    weights: ContentId | None
    style: PromptStyle | None
    seed: Annotated[bytes, Field(min_length=32, max_length=32)] | None


async def build_reference(
    *,
    endpoint: ModelEndpoint,
    model: str,
    candidates: Sequence[Candidate] | None = None,
    contrasts: Sequence[ContrastModel | str] = (),
    sealed: bool = False,
    aliases: Sequence[str] = (),
    probes: int = DEFAULT_PROBES,
    style: PromptStyle | None = None,
    provider: str | None = None,
    weights: str | None = None,
    signer: Signer | None = None,
    limits: Limits | None = None,
    seed: bytes | None = None,
    journal: Journal | None = None,
    concurrency: int = 4,
    timeout: float | None = None,
    stop: asyncio.Event | None = None,
    on_progress: OnProgress | None = None,
    on_spending: OnSpending | None = None,
) -> Reference:
    """Keep up to `probes` of the candidates, or of the model's own proposals, and self-test them.

    Raises `GateError` for probes that are not good enough, `EndpointError` when a model stops
    answering, `BudgetError` at a ceiling and `UnavailableError` on `stop`. With the same `journal`,
    another call goes on from there. A seed decides the salts, so keep a sealed reference's secret.
    """
    rivals = _checked(contrasts, aliases, weights, style, seed)
    candidates = None if candidates is None else distinct(candidates)
    if probes < FEWEST_PROBES or (candidates is not None and len(candidates) < FEWEST_PROBES):
        raise InputError(f"a reference needs at least {FEWEST_PROBES} different questions")
    with (
        nullcontext(journal) if journal else Journal() as book,
        Session(
            book, seed, limits, concurrency, timeout, stop, on_progress, on_spending
        ) as session,
    ):
        genuine, others = await _reach(session, endpoint, model, provider, rivals, style)
        if candidates is None:
            facts, style = await proposed_facts(genuine, style)
        else:
            style = style or await choose_style(genuine, candidates)
            facts = await repeated_facts(genuine, "Checking consistency", candidates, style)
        facts = await _best_facts(genuine, others, facts, style, probes)
        origin = Origin(kind="built", created_at=book.started_at, weights=weights)
        naming = _Naming(model, aliases, origin, sealed, signer)
        return await _measure(session, genuine, others, facts, style, naming, candidates is None)


async def calibrate_reference(
    *,
    endpoint: ModelEndpoint,
    reference: Reference,
    model: str | None = None,
    contrasts: Sequence[ContrastModel | str] = (),
    style: PromptStyle | None = None,
    provider: str | None = None,
    signer: Signer | None = None,
    limits: Limits | None = None,
    seed: bytes | None = None,
    journal: Journal | None = None,
    concurrency: int = 4,
    timeout: float | None = None,
    stop: asyncio.Event | None = None,
    on_progress: OnProgress | None = None,
    on_spending: OnSpending | None = None,
) -> Reference:
    """The same probes and answers, with a self-test of our own. Raises as `build_reference`."""
    rivals, header = _checked(contrasts, (), None, style, seed), reference.header
    model, style = model or header.requested_model, style or header.request.style
    facts = [Fact(p.domain, p.question, p.answer, p.rule) for p in reference.probes]
    with (
        nullcontext(journal) if journal else Journal() as book,
        Session(
            book, seed, limits, concurrency, timeout, stop, on_progress, on_spending
        ) as session,
    ):
        genuine, others = await _reach(session, endpoint, model, provider, rivals, style)
        origin = Origin(
            kind=header.origin.kind,
            created_at=header.origin.created_at,
            credit=header.origin.credit,
            source_id=header.origin.source_id or reference.id,
            calibrated_at=book.started_at,
        )
        naming = _Naming(header.model, header.aliases, origin, header.sealed, signer)
        return await _measure(session, genuine, others, facts, style, naming, spread=False)


@dataclass(frozen=True)
class _Naming:
    """The parts of a header that are not measured."""

    model: str
    aliases: Sequence[str]
    origin: Origin
    sealed: bool
    signer: Signer | None


def _checked(
    contrasts: Sequence[ContrastModel | str],
    aliases: Sequence[str],
    weights: str | None,
    style: PromptStyle | None,
    seed: bytes | None,
) -> list[ContrastModel]:
    rivals = [ContrastModel(each) if isinstance(each, str) else each for each in contrasts]
    names = [rival.model for rival in rivals]
    _Wishes.from_input(aliases=[*aliases], contrasts=names, weights=weights, style=style, seed=seed)
    if len(set(names)) < len(names):
        raise InputError("a contrast model is named twice")
    return rivals


async def _reach(
    session: Session,
    endpoint: ModelEndpoint,
    model: str,
    provider: str | None,
    rivals: Sequence[ContrastModel],
    style: PromptStyle | None,
) -> tuple[Respondent, list[Respondent]]:
    """Every model answers once before the real spending starts."""
    if ContrastModel(model) in rivals:
        raise InputError(f"{model} cannot be its own contrast model")
    genuine = Respondent(session, "genuine", endpoint, model, provider)
    others = [
        Respondent(session, "contrast", r.endpoint or endpoint, r.model, None) for r in rivals
    ]
    for respondent in (genuine, *others):
        await respondent.prepare(style)
    return genuine, others


async def _best_facts(
    genuine: Respondent,
    others: Sequence[Respondent],
    facts: Sequence[Fact],
    style: PromptStyle,
    probes: int,
) -> list[Fact]:
    facts = _enough(hard_to_guess(facts), style)
    missed = []
    for other in others:
        answers = await other.answers(f"Screening against {other.target.model}", facts, style)
        missed.append({fact for fact in facts if fact.match(answers[fact.question]) is False})
    shortlist = choose_facts(facts, missed, round(probes * SHORTLIST))
    settled = await settled_facts(genuine, shortlist, style)
    return _enough(hard_to_guess(choose_facts(settled, missed, probes)), style)


def _enough(facts: list[Fact], style: PromptStyle) -> list[Fact]:
    if len(facts) < FEWEST_PROBES:
        raise GateError(
            f"only {len(facts)} facts were answered consistently and are hard to guess, in the"
            f" {style} style; {MORE_FACTS}"
        )
    return facts


async def _measure(
    session: Session,
    genuine: Respondent,
    others: Sequence[Respondent],
    facts: Sequence[Fact],
    style: PromptStyle,
    naming: _Naming,
    spread: bool,
) -> Reference:
    """Everything here is held out: the probes are fixed, and none is dropped for how it does."""
    passes = [
        await genuine.held_out(f"Self-test, pass {number + 1}", facts, style)
        for number in range(SELF_TEST_PASSES)
    ]
    probes = [
        Probe(
            domain=fact.domain,
            question=fact.question,
            answer=fact.answer,
            rule=fact.rule,
            self_test=[fact.match(answers[fact.question]) for answers, _ in passes],
            salt=hmac.digest(session.seed, fact.question.encode(), "sha256")[:16].hex(),
        )
        for fact in facts
    ]
    if all(match is None for probe in probes for match in probe.self_test):
        raise GateError(f"the model answered no probe in the {style} style; try another --style")
    target, switches = genuine.target, genuine.asker.switches
    thought = [thinking for _, requests in passes for thinking in requests]
    stamp = {
        "host": target.endpoint,
        "pin": target.provider,
        "protocol_hash": audit_protocol().hash,
    }
    assemble = partial(
        assemble_reference,
        probes,
        model=naming.model,
        aliases=naming.aliases,
        origin=naming.origin.model_copy(update=stamp),
        request=RequestSettings(
            style=style,
            batch_size=BATCH_SIZE,
            model=None if target.model == naming.model else target.model,
            suppression=switches.strategy,
            thinking=2 * sum(thought) > len(thought),
            temperature_set="drop-temperature" not in switches.adjustments,
        ),
        borrowed=False,
        sealed=naming.sealed,
        contrasts=[await _contrast(other, facts, style) for other in others],
    )
    # The rehearsals take a moment, which a daemon's other work should not wait for.
    gates = await asyncio.to_thread(pass_gates, assemble(), spread=spread)
    return assemble(gates=gates, signer=naming.signer)


async def _contrast(other: Respondent, facts: Sequence[Fact], style: PromptStyle) -> Contrast:
    model = other.target.model
    answers, _ = await other.held_out(f"Measuring {model} afresh", facts, style)
    matched, mismatched, unanswered = count_matches([f.match(answers[f.question]) for f in facts])
    return Contrast(model=model, matched=matched, mismatched=mismatched, unanswered=unanswered)
