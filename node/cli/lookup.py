"""`kbf latest`."""

from typing import Annotated

from typer import Argument, Option, Typer

from node.cli.command import command
from node.options.common import Auditors, Gateway
from node.terminal.report import Report


async def latest(
    model: Annotated[str, Argument(metavar="MODEL", help="Case and vendor prefix do not matter.")],
    auditor: Auditors = None,
    limit: Annotated[
        int, Option(min=1, max=256, metavar="N", help="How many of anyone's records to show.")
    ] = 20,
    antseed: Annotated[
        bool, Option("--antseed", help="Read Antseed's contract, not the registry.")
    ] = False,
    ipfs_gateway: Gateway = None,
) -> Report:
    """Show a model's newest audits, verified, and standings."""
    if antseed:
        from node.jobs.antseed import latest
    else:
        from node.jobs.lookup import latest

    return await latest(model, auditor, limit, ipfs_gateway)


def register(app: Typer) -> None:
    app.command("latest")(command(latest))
