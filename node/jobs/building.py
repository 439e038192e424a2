"""Building and calibrating references from the command line."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from functools import partial
from pathlib import Path

from kbf.asking.spending import Usage
from kbf.building.build import DEFAULT_PROBES, ContrastModel, build_reference, calibrate_reference
from kbf.building.candidates import read_candidates
from kbf.building.estimate import BuildEstimate, estimate_build, estimate_calibration
from kbf.building.facts import distinct
from kbf.building.journal import Journal
from kbf.endpoints.http import ENDPOINTS, HttpEndpoint
from kbf.errors import InputError, KbfError
from kbf.reference.document import Reference
from node.describing import describe_usage
from node.files import check_writable, write_file
from node.home import Home
from node.jobs.audit_report import spending_table
from node.jobs.references import describe
from node.journals import journal_path
from node.options.building import BuildOptions, MeasuringOptions
from node.options.common import api_key_from
from node.terminal.progress import progress_bar, stop_on_signal
from node.terminal.report import Report, note

_CONTRAST_SETTINGS = ("url", "key-env", "protocol")


async def build(options: BuildOptions) -> Report:
    measuring, probes = options.measuring, options.probes or DEFAULT_PROBES
    if not (model := measuring.endpoint.model):
        raise InputError("give --model: the id of the model to build a reference for")
    await _check(measuring)
    candidates, read = None, []
    if options.candidates:
        rows = read_candidates(options.candidates)
        candidates = distinct(rows)
        repeats = len(rows) - len(candidates)
        read = [
            f"Read {len(candidates)} questions in {len({c.domain for c in candidates})} domain(s)"
            + (f", leaving out {repeats} repeated." if repeats else ".")
        ]
    if measuring.spending.dry_run:
        prices, contrasts = measuring.spending.limits().prices, len(measuring.contrast or ())
        report = _dry_run(estimate_build(candidates, contrasts, probes, measuring.style, prices))
        listed = [candidate.to_json() for candidate in candidates] if candidates else None
        return Report({**report.data, "candidates": listed}, [*read, *report.lines])
    for line in read:
        note(line)
    work = partial(
        build_reference,
        candidates=candidates,
        sealed=options.sealed,
        aliases=options.alias or (),
        probes=probes,
        weights=await _weights_root(options.weights) if options.weights else None,
    )
    return await _run(work, "build", model, measuring)


async def calibrate(reference: Reference, options: MeasuringOptions) -> Report:
    await _check(options)
    header = reference.header
    if options.spending.dry_run:
        style, prices = options.style or header.request.style, options.spending.limits().prices
        contrasts = len(options.contrast or ())
        return _dry_run(estimate_calibration(reference.probes, contrasts, style, prices))
    work = partial(calibrate_reference, reference=reference)
    return await _run(work, "calibrate", options.endpoint.model or header.requested_model, options)


async def _check(options: MeasuringOptions) -> None:
    """So that a dry run finds the mistakes that the real one would."""
    check_writable(options.out, replace=options.force)
    async with AsyncExitStack() as stack:
        await _open_endpoints(stack, options)


async def _run(
    work: Callable[..., Awaitable[Reference]], purpose: str, model: str, options: MeasuringOptions
) -> Report:
    home, given = Home(), options.endpoint
    path = journal_path(home, purpose, given.base_url, model, given.provider)
    spent: list[tuple[int, Usage]] = []
    async with AsyncExitStack() as stack:
        endpoint, contrasts = await _open_endpoints(stack, options)
        journal = stack.enter_context(Journal(path))
        if journal.replies:
            note(f"Resuming from {path}: its {journal.replies} replies are not paid for again.")
        try:
            with progress_bar(log_stages=True) as show, stop_on_signal() as stop:
                reference = await work(
                    endpoint=endpoint,
                    model=model,
                    contrasts=contrasts,
                    style=options.style,
                    provider=given.provider,
                    signer=home.signer,
                    limits=options.spending.limits(),
                    journal=journal,
                    concurrency=given.concurrency,
                    timeout=given.timeout,
                    stop=stop,
                    on_progress=show,
                    on_spending=lambda requests, usage: spent.append((requests, usage)),
                )
            check_writable(options.out, replace=options.force)
        except KbfError:
            if spent and journal.replies:
                note(f"Spent so far: {describe_usage(*spent[0])}.")
                note(f"The replies are kept in {path}, so another run does not pay for them again.")
            raise
        sealed = reference.header.sealed
        write_file(options.out, reference.data, replace=options.force, private=sealed)
    report, (requests, usage) = describe(reference), spent[0]
    data = {"file": str(options.out), "requests": requests, "usage": usage.to_json()}
    ending = [f"Spent {describe_usage(requests, usage)}.", f"Written to {options.out}."]
    if sealed:
        ending.append("Keep that file to yourself: whoever has it knows every probe.")
    return report.followed_by(Report(data, ending))


async def _open_endpoints(
    stack: AsyncExitStack, options: MeasuringOptions
) -> tuple[HttpEndpoint, list[ContrastModel]]:
    endpoint = await stack.enter_async_context(options.endpoint.endpoint())
    contrasts = []
    for text in options.contrast or ():
        model, own = _contrast_at(text)
        contrasts.append(ContrastModel(model, own and await stack.enter_async_context(own)))
    return endpoint, contrasts


def _contrast_at(text: str) -> tuple[str, HttpEndpoint | None]:
    """The main key and headers go to the main URL only."""
    model, *parts = (part.strip() for part in re.split(r",(?=\s*[\w-]+=)", text))
    settings = {name: value for name, _, value in (part.partition("=") for part in parts)}
    protocol = settings.get("protocol", "openai").lower()
    kind = next((kind for name, kind in ENDPOINTS.items() if name == protocol), None)
    known = len(settings.keys() & _CONTRAST_SETTINGS) == len(parts)
    if not (kind and known) or re.search(",|://", model) or (settings and "url" not in settings):
        raise InputError(
            "--contrast takes one MODEL, or MODEL,url=URL[,key-env=NAME][,protocol=NAME],"
            f" where the protocol is one of {', '.join(ENDPOINTS)}"
        )
    if not settings:
        return model, None
    key = api_key_from(settings["key-env"]) if "key-env" in settings else None
    return model, kind(base_url=settings["url"], api_key=key)


async def _weights_root(path: Path) -> str:
    from kbf.weights.fingerprint import fingerprint_weights

    with progress_bar(log_stages=True) as show:
        progress = partial(show, "Hashing the weights")
        return (await asyncio.to_thread(fingerprint_weights, path, progress)).root


def _dry_run(estimate: BuildEstimate) -> Report:
    cases = {"roughly": estimate.expected, "if nothing is dropped": estimate.worst}
    lines = [
        "Dry run: nothing was sent.",
        *spending_table(cases, unpriced="give --input-price and --output-price"),
        "A model that cannot stop thinking costs far more; --max-cost sets a firm ceiling.",
    ]
    spends = {case: spend.to_json() for case, spend in estimate._asdict().items()}
    return Report({"dryRun": True, "requests": estimate.expected.requests, **spends}, lines)
