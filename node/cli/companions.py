"""`kbf health`, `kbf behaviour` and `kbf weights`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option, Typer

from node.cli.command import command
from node.cli.options import (
    EndpointOptions,
    EvidenceOptions,
    Gateway,
    SpendingOptions,
    TargetOptions,
)
from node.cli.report import Report

Preset = Literal["openai", "anthropic", "deepseek"]
OFFICIAL_KEY_VARIABLE = "OFFICIAL_API_KEY"


@dataclass(frozen=True)
class BaselineOptions:
    official: Annotated[
        Preset | None, Option(case_sensitive=False, help="Sample this maker's own endpoint.")
    ] = None
    official_url: Annotated[
        str | None, Option(metavar="URL", help="Or sample any other official endpoint.")
    ] = None
    official_model: Annotated[
        str | None, Option(metavar="NAME", help="The model id there, if it is not --model.")
    ] = None
    official_protocol: Annotated[
        Literal["openai", "anthropic", "responses"] | None,
        Option(case_sensitive=False, help="Its API; the preset's, or openai, unless given."),
    ] = None
    official_key_env: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help=f"The variable with its key: the maker's usual one, or {OFFICIAL_KEY_VARIABLE}.",
        ),
    ] = None
    official_label: Annotated[
        str | None, Option(metavar="NAME", help="Stands in for its host and port in evidence.")
    ] = None
    save_baseline: Annotated[
        Path | None, Option(metavar="FILE", help="Write its signed samples here too.")
    ] = None
    baseline: Annotated[
        str | None,
        Option(metavar="SOURCE", help="Or reuse a saved baseline, or that of an earlier report."),
    ] = None
    ipfs_gateway: Gateway = None


async def health(
    endpoint: TargetOptions,
    evidence: EvidenceOptions,
    samples: Annotated[int, Option(metavar="3|5", help="How many control requests.")] = 3,
) -> Report:
    """See whether an endpoint works.

    The requests go one at a time, with 10 s each. Exits with 1 when none is answered.
    """
    from node.jobs import companions

    return await companions.health(endpoint, evidence, samples)


async def behaviour(
    endpoint: EndpointOptions,
    baseline: BaselineOptions,
    spending: SpendingOptions,
    evidence: EvidenceOptions,
) -> Report:
    """Compare an endpoint's behaviour with the official one's.

    Twelve cheap probes give a similarity, never a verdict on which model answers.
    """
    from node.jobs import companions

    return await companions.behaviour(endpoint, baseline, spending, evidence)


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
