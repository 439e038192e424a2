"""Audits from the command line. The three commands differ only in where the reference is from."""

from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import replace

from kbf.asking.exchange import Outcome
from kbf.audit.evidence import AuditEvidence
from kbf.audit.run import audit_endpoint
from kbf.errors import InputError
from kbf.evidence.finding import AntseedFolder, verified_audit
from kbf.evidence.verify import verify_evidence
from kbf.names import model_key
from kbf.reference.document import Reference
from kbf.rules.base import RuleSettings
from node.describing import bearing
from node.home import Home
from node.jobs.audit_report import audit_report, dry_run_report
from node.jobs.keeping import check_keepable, keep_evidence, remembering
from node.options.auditing import AuditOptions
from node.publishing.sealed import revealed_probes, sealed_warning
from node.sources import (
    locate_evidence,
    read_evidence,
    read_reference_source,
    reference_behind,
)
from node.terminal.progress import progress_bar, stop_on_signal
from node.terminal.report import Report, note


async def audit(options: AuditOptions, source: str | None, published: str | None) -> Report:
    if (source is None) == (published is None):
        raise InputError("give one of --reference and --audit")
    home, adopted = Home(), False
    async with home.fetcher(options.ipfs_gateway) as fetcher:
        if source is not None:
            reference = await read_reference_source(home, fetcher, source, options.trust_imported)
        elif isinstance(
            found := await locate_evidence(home, fetcher, published or ""), AntseedFolder
        ):
            from kbf.peers.antseed_publication import resolve_publication

            reference = await resolve_publication(found.read, trust_imported=options.trust_imported)
            adopted = True
        else:
            original = verified_audit(verify_evidence(found.data))
            reference = await reference_behind(home, fetcher, original, found, None)
            adopted = _adopts(home, original)
    return await _run(home, options, reference, adopted=adopted)


async def check(
    options: AuditOptions, name: str, auditors: Sequence[str] | None, antseed: bool
) -> Report:
    from node.jobs.choosing import choose_reference

    home = Home()
    async with home.fetcher(options.ipfs_gateway) as fetcher:
        chosen = await choose_reference(
            home, fetcher, name, home.trusted(auditors), antseed, options.trust_imported
        )
    note(f"Using the reference {chosen.whence}.")
    endpoint = replace(options.endpoint, model=options.endpoint.model or chosen.model_id)
    return await _run(home, replace(options, endpoint=endpoint), chosen.reference)


async def recheck(options: AuditOptions, source: str, reference_source: str | None) -> Report:
    home = Home()
    async with home.fetcher(options.ipfs_gateway) as fetcher:
        found = await read_evidence(home, fetcher, source)
        verification = verify_evidence(found.data)
        original = verified_audit(verification)
        if reference_source:
            trust_imported = options.trust_imported
            reference = await read_reference_source(home, fetcher, reference_source, trust_imported)
        else:
            reference = await reference_behind(home, fetcher, original, found, None)
    if model_key(reference.header.model) != model_key(original.reference.header.model):
        raise InputError(f"that audit is of {original.reference.header.model}; --reference is not")
    adopted = not reference_source and _adopts(home, original)

    given, target = options.endpoint, original.target
    place = target.endpoint.partition("@")[0]
    endpoint = replace(
        given,
        model=given.model or target.model,
        protocol=given.protocol or target.protocol,
        provider=given.provider or target.provider,
        label=given.label or (None if ":" in place else place),
    )
    cid = verification.cid
    report = await _run(home, replace(options, endpoint=endpoint), reference, cid, adopted)
    if "verdict" not in report.data:
        return report
    if report.data["endpoint"] != target.identity:
        relation = f"is of another endpoint than {cid} ({target.identity})"
    else:
        relation = f"{bearing(original.verdict, report.data['verdict'])} {cid} ({original.verdict})"
    return replace(report, lines=[*report.lines, f"This audit {relation}."])


def _adopts(home: Home, original: AuditEvidence) -> bool:
    """Whether its reference comes with no trusted word behind it, so must not gain ours."""
    if original.auditor in home.trusted():
        return bool(original.plan.adopted)
    note(f"You do not trust {original.auditor}, whose reference this is; it could be invented.")
    return True


async def _run(
    home: Home,
    options: AuditOptions,
    reference: Reference,
    rechecks: str | None = None,
    adopted: bool = False,
) -> Report:
    rule = RuleSettings.from_input(name=options.rule, share=options.share, probes=options.probes)
    given, limits = options.endpoint, options.spending.limits()
    async with AsyncExitStack() as stack:
        endpoint = await stack.enter_async_context(given.endpoint())
        if options.spending.dry_run:
            from kbf.audit.estimate import estimate_audit

            discover = options.discover_thinking
            estimate = estimate_audit(reference, rule, limits, endpoint.protocol, discover)
            return dry_run_report(reference, estimate, limits.max_cost)
        check_keepable(home, options.evidence, endpoint.name)
        lease = None
        if options.evidence.publish and (
            registry := await stack.enter_async_context(home.registry())
        ):
            from node.publishing.series import SeriesLease

            lease = stack.enter_context(SeriesLease(home, home.writer(registry), 1, note))
        with progress_bar() as show, stop_on_signal() as stop, remembering(home) as memory:
            replies = 0

            def advance(outcome: Outcome) -> None:
                nonlocal replies
                replies += 1
                discovering = outcome.exchange.purpose == "discovery"
                show("Turning thinking off" if discovering else "Asking", replies, None)

            show("Waiting for the first reply", 0, None)
            result = await audit_endpoint(
                endpoint=endpoint,
                reference=reference,
                model=given.model,
                provider=given.provider,
                rule=rule,
                limits=limits,
                discover_thinking=options.discover_thinking,
                memory=memory,
                revealed=revealed_probes(home, reference),
                signer=home.signer,
                open_series=lease.open if lease else None,
                rechecks=rechecks,
                adopted=adopted,
                concurrency=given.concurrency,
                timeout=given.timeout,
                stop=stop,
                on_outcome=advance,
            )
        kept = await keep_evidence(home, options.evidence, result.data, result.cid, reference)
    if warning := sealed_warning(home, reference):
        note(f"warning: {warning}")
    return audit_report(result, kept, options.show_mismatches)
