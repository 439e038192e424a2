"""`kbf reference build`, `list`, `show` and `calibrate`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option, Typer

from node.cli.command import Action, command
from node.cli.options import EndpointOptions, Force, Gateway, SpendingOptions, TrustImported
from node.cli.report import Report

Source = Annotated[str, Argument(metavar="SOURCE", help="A path, URL, CID or catalogue name.")]


@dataclass(frozen=True)
class MeasuringOptions:
    endpoint: EndpointOptions
    spending: SpendingOptions
    out: Annotated[Path, Option(metavar="FILE", help="Write the reference here.")]
    force: Force = False
    contrast: Annotated[
        list[str] | None,
        Option(
            metavar="MODEL",
            help="A substitute that audits must detect. Repeatable. At another endpoint:"
            " MODEL,url=URL[,key-env=NAME][,protocol=NAME].",
        ),
    ] = None
    style: Annotated[
        Literal["bare", "copy"] | None,
        Option(case_sensitive=False, help="Ask for bare numbers, or for each line to be copied."),
    ] = None


@dataclass(frozen=True)
class BuildOptions:
    measuring: MeasuringOptions
    candidates: Annotated[
        Path | None,
        Option(metavar="FILE", help="Your own questions, as CSV or JSON Lines."),
    ] = None
    sealed: Annotated[
        bool, Option("--sealed", help="Let audits reveal only the probes that they ask.")
    ] = False
    probes: Annotated[
        int | None, Option(min=1, metavar="N", help="Keep at most this many; 300 unless given.")
    ] = None
    alias: Annotated[
        list[str] | None, Option(metavar="NAME", help="Another name of the model. Repeatable.")
    ] = None
    weights: Annotated[
        Path | None, Option(metavar="PATH", help="Record the fingerprint of these weights.")
    ] = None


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
