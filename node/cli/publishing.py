"""`kbf publish`, `retract`, `deploy`, `export` and `import`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from node.cli.command import command
from node.options.common import Force, Gateway
from node.terminal.report import Report

AuditsReference = Annotated[
    str | None,
    Option(metavar="SOURCE", help="The audit's reference, if this home folder does not hold it."),
]


async def publish(
    file: Annotated[
        str | None, Argument(metavar="[FILE]", help="Your evidence. Without it, retry what waits.")
    ] = None,
    reference: AuditsReference = None,
) -> Report:
    """Store, pin and record your evidence."""
    from node.jobs.publishing import publish

    return await publish(file, reference)


async def retract(cid: Annotated[str, Argument(metavar="CID")]) -> Report:
    """Withdraw your own record."""
    from node.jobs.publishing import retract

    return await retract(cid)


async def deploy() -> Report:
    """Put the registry on the chain at KBF_RPC_URL."""
    from node.jobs.publishing import deploy_registry

    return await deploy_registry()


async def export(
    source: Annotated[str, Argument(metavar="SOURCE", help="Evidence: a path, URL or CID.")],
    out: Annotated[Path, Option(metavar="FILE", help="The CAR file to write.")],
    reference: AuditsReference = None,
    force: Force = False,
    ipfs_gateway: Gateway = None,
) -> Report:
    """Write an audit and its reference as one CAR file."""
    from node.jobs.archives import export_archive

    return await export_archive(source, out, reference, force, ipfs_gateway)


async def import_(
    source: Annotated[str, Argument(metavar="SOURCE", help="A CAR file, or any evidence.")],
) -> Report:
    """Verify an audit, then keep and serve it."""
    from node.jobs.archives import import_archive

    return await import_archive(source)


def register(app: Typer) -> None:
    for action in (publish, retract, deploy, export, import_):
        app.command(action.__name__.rstrip("_"))(command(action))
