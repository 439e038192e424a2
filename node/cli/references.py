"""`kbf reference build`, `list`, `show` and `calibrate`."""

from typing import Annotated

from typer import Argument, Typer

from node.cli.command import Action, command
from node.options.building import BuildOptions, MeasuringOptions
from node.options.common import Gateway, TrustImported
from node.terminal.report import Report

Source = Annotated[str, Argument(metavar="SOURCE", help="A path, URL, CID or catalogue name.")]


async def build(options: BuildOptions) -> Report:
    """Build a reference on a model's official endpoint.

    Run the same command again to resume a build that stopped.
    """
    from node.jobs import building

    return await building.build(options)


async def calibrate(
    source: Source,
    options: MeasuringOptions,
    trust_imported: TrustImported = False,
    ipfs_gateway: Gateway = None,
) -> Report:
    """Measure a reference's self-test anew on the official endpoint."""
    from node.jobs import building, references

    reference = await references.read(source, trust_imported, ipfs_gateway)
    return await building.calibrate(reference, options)


async def show(
    source: Source, trust_imported: TrustImported = False, ipfs_gateway: Gateway = None
) -> Report:
    """Say what a reference holds, costs and can detect."""
    from node.jobs import references

    return references.describe(await references.read(source, trust_imported, ipfs_gateway))


async def catalogue() -> Report:
    """List the published references that a name selects."""
    from node.jobs import references

    return references.catalogue()


def register(app: Typer) -> None:
    group = Typer(help="Build, list, inspect and calibrate references.", rich_markup_mode=None)
    actions: dict[str, Action] = {
        "build": build,
        "list": catalogue,
        "show": show,
        "calibrate": calibrate,
    }
    for name, action in actions.items():
        group.command(name)(command(action))
    app.add_typer(group, name="reference")
