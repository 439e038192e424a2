"""`kbf audit`, `kbf check` and `kbf recheck`."""

from typing import Annotated

from typer import Argument, Option, Typer

from node.cli.command import command
from node.options.auditing import AuditOptions
from node.options.common import (
    Auditors,
)
from node.terminal.report import Report

ReferenceSource = Annotated[
    str | None, Option(metavar="SOURCE", help="A reference: a path, URL, CID or catalogue name.")
]


async def audit(
    options: AuditOptions,
    reference: ReferenceSource = None,
    published: Annotated[
        str | None, Option("--audit", metavar="SOURCE", help="Use the reference of this audit.")
    ] = None,
) -> Report:
    """Audit an endpoint against a reference."""
    from node.jobs.auditing import audit

    return await audit(options, reference, published)


async def check(
    name: Annotated[str, Argument(metavar="MODEL", help="The model that you are paying for.")],
    options: AuditOptions,
    auditor: Auditors = None,
    antseed: Annotated[
        bool, Option("--antseed", help="Look in Antseed's contract, not the registry.")
    ] = False,
) -> Report:
    """Audit with a trusted or a published reference.

    The reference is that of the latest trusted audit on the chain, else the catalogue's.
    """
    from node.jobs.auditing import check

    return await check(options, name, auditor, antseed)


async def recheck(
    source: Annotated[str, Argument(metavar="SOURCE", help="The audit: a path, URL or CID.")],
    options: AuditOptions,
    reference: ReferenceSource = None,
) -> Report:
    """Audit the same target afresh, linking the original."""
    from node.jobs.auditing import recheck

    return await recheck(options, source, reference)


def register(app: Typer) -> None:
    for action in (check, audit, recheck):
        app.command(action.__name__)(command(action))
