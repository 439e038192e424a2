"""`kbf health`, `kbf behaviour` and `kbf weights`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from node.cli.command import command
from node.options.behaviour import BaselineOptions
from node.options.common import (
    EndpointOptions,
    EvidenceOptions,
    SpendingOptions,
    TargetOptions,
)
from node.terminal.report import Report


async def health(
    endpoint: TargetOptions,
    evidence: EvidenceOptions,
    samples: Annotated[int, Option(metavar="3|5", help="How many control requests.")] = 3,
) -> Report:
    """See whether an endpoint works.

    The requests go one at a time, with 10 s each. Exits with 1 when none is answered.
    """
    from node.jobs.health import health

    return await health(endpoint, evidence, samples)


async def behaviour(
    endpoint: EndpointOptions,
    baseline: BaselineOptions,
    spending: SpendingOptions,
    evidence: EvidenceOptions,
) -> Report:
    """Compare an endpoint's behaviour with the official one's.

    Twelve cheap probes give a similarity, never a verdict on which model answers.
    """
    from node.jobs.behaviour import behaviour

    return await behaviour(endpoint, baseline, spending, evidence)


async def weights(
    path: Annotated[
        Path, Argument(metavar="PATH", help="A model's folder, shard index or safetensors file.")
    ],
    other: Annotated[
        Path | None, Argument(metavar="[OTHER]", help="A second model to compare with.")
    ] = None,
) -> Report:
    """Fingerprint a model's weights, or list what differs in two."""
    from node.jobs import weights

    return weights.fingerprint(path, other)


def register(app: Typer) -> None:
    for action in (health, behaviour, weights):
        app.command(action.__name__)(command(action))
