"""`kbf verify`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from node.cli.command import command
from node.options.common import Auditors, Gateway
from node.terminal.report import Report


async def verify(
    sources: Annotated[
        list[str], Argument(metavar="SOURCE...", help="Evidence: a path, URL, CID or CAR file.")
    ],
    auditor: Auditors = None,
    ipfs_gateway: Gateway = None,
    offline: Annotated[
        bool, Option("--offline", help="Leave out the two checks that need the chain.")
    ] = False,
    weights: Annotated[
        Path | None, Option(metavar="PATH", help="Check these files against the reference's stamp.")
    ] = None,
) -> Report:
    """Recompute evidence from its raw bytes.

    Exits with 0 when every check passes, whatever the verdict, and with 2 when one fails.
    """
    from node.jobs.verifying import verify

    return await verify(sources, auditor, ipfs_gateway, offline, weights)


def register(app: Typer) -> None:
    app.command("verify")(command(verify))
