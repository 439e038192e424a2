"""The options of building and calibrating a reference."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from node.options.common import (
    EndpointOptions,
    Force,
    SpendingOptions,
)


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
