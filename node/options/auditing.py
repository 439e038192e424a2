"""The options that `kbf audit`, `kbf check` and `kbf recheck` share."""

from dataclasses import dataclass
from typing import Annotated, Literal

from typer import Option

from node.options.common import (
    EndpointOptions,
    EvidenceOptions,
    Gateway,
    SpendingOptions,
    TrustImported,
)


@dataclass(frozen=True)
class AuditOptions:
    endpoint: EndpointOptions
    spending: SpendingOptions
    evidence: EvidenceOptions
    rule: Annotated[
        Literal["sequential", "fixed"],
        Option(case_sensitive=False, help="Stop when the evidence suffices, or as Antseed does."),
    ] = "sequential"
    share: Annotated[
        float | None,
        Option(min=0.01, max=1, help="Also rule out a substitute on this share of requests."),
    ] = None
    probes: Annotated[
        int | None, Option(min=1, metavar="N", help="Ask at most this many; exactly, if fixed.")
    ] = None
    discover_thinking: Annotated[
        bool, Option(help="Find what turns thinking off, or send the reference's own switch.")
    ] = True
    show_mismatches: Annotated[
        bool, Option("--show-mismatches", help="List the probes that were answered otherwise.")
    ] = False
    trust_imported: TrustImported = False
    ipfs_gateway: Gateway = None
