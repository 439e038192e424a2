"""`kbf node init`, `run`, `status` and `invite`."""

from typing import Annotated

from typer import Option, Typer

from node.cli.command import command
from node.options.common import Force
from node.terminal.report import Report


async def init(force: Force = False) -> Report:
    """Write a commented node.toml into the home folder."""
    from node.jobs.daemon import write_settings

    return write_settings(force)


async def run(
    as_json: bool,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Estimate a month's tokens, gas and disk; spend nothing.")
    ] = False,
) -> Report | None:
    """Audit, publish, follow and serve, until stopped."""
    if dry_run:
        from node.jobs.daemon_forecast import dry_run_report

        return await dry_run_report()
    from node.jobs.daemon import run_until_stopped

    await run_until_stopped(as_json)
    return None


async def status() -> Report:
    """Say what is healthy, waiting or stuck, and why. Exits with 1 if anything is stuck."""
    from node.jobs.daemon import status_report

    return status_report()


async def invite() -> Report:
    """Print what a second operator needs to follow and trust this node."""
    from node.jobs.daemon import invitation

    return await invitation()


def register(app: Typer) -> None:
    group = Typer(rich_markup_mode=None, help="Run a node that audits on a schedule.")
    for action in (init, run, status, invite):
        group.command(action.__name__)(command(action))
    app.add_typer(group, name="node")
