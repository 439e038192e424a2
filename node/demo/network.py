"""The demo's chain, endpoints and three nodes. The nodes are the daemon, set up as anyone's is."""

import asyncio
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path

from chain.deploy import deploy
from chain.embedded import embedded_chain
from kbf.errors import KbfError
from kbf.simulator.models import SimulatedModel
from kbf.simulator.provider import SimulatedProvider
from kbf.simulator.server import serve
from node.daemon.running import running_node
from node.daemon.status import node_status
from node.home import Home, required
from node.store.reports import Summary

MODEL, SUBSTITUTE = "simulated/large", "simulated/small"
OFFICIAL, HONEST, SUBSTITUTING = "simulated-maker", "simulated-honest", "simulated-substituting"
BANNER = "Demo: every model and endpoint here is simulated."
NODES = ("alpha", "beta", "gamma")
_PATIENCE_SECONDS = 120


@dataclass
class Network:
    rpc_url: str
    registry: str
    endpoints: dict[str, str]
    """Each base URL, by its label."""
    homes: dict[str, Home]
    visitor: Home
    """A funded home for the user's own commands."""
    dead_gateway: str
    urls: dict[str, str] = field(default_factory=dict)

    def audits(self, seen_by: str, author: str) -> list[Summary]:
        """What one node has verified of another's work, oldest first."""
        rows = self.homes[seen_by].database.execute(
            "SELECT * FROM reports WHERE kind = 'audit' AND auditor = ? ORDER BY ran_at",
            (self.homes[author].address,),
        )
        return [Summary(*row) for row in rows]


@asynccontextmanager
async def running_network(folder: Path, tell: Callable[[str], None]) -> AsyncIterator[Network]:
    """Yields once every node has verified the others' audits. The nodes go on working."""
    async with AsyncExitStack() as stack:
        network = await _start_services(stack, folder)
        tell(f"Started an embedded chain, with the registry at {network.registry}.")
        first, *others = NODES

        async def start(name: str, targets: str) -> None:
            home = network.homes[name]
            home.settings_file.write_text(_settings(network, name) + targets, encoding="utf-8")
            node = await stack.enter_async_context(running_node(home, log=lambda _: None))
            network.urls[name] = node.url

        (network.homes[first].path / "candidates.csv").write_text(_candidates(), encoding="utf-8")
        await start(first, _building_targets(network))
        await _until(network, lambda: len(_relays(network.audits(first, first))) == 2)
        audits = network.audits(first, first)
        tell(f"{first} built a reference on {OFFICIAL}, audited two relays and published.")

        for name in others:
            await start(name, _rechecking_targets(network, str(audits[0].reference_cid)))
        pairs = [(reader, author) for reader in NODES for author in NODES]
        await _until(network, lambda: all(len(_relays(network.audits(*p))) == 2 for p in pairs))
        tell(
            f"{' and '.join(others)} found the records on the chain, fetched the evidence past a"
            " dead gateway, verified it and re-checked it."
        )
        yield network


async def _start_services(stack: AsyncExitStack, folder: Path) -> Network:
    environment = {"KBF_BANNER": BANNER}
    keyed = {name: Home({"KBF_HOME": str(folder / name)}) for name in (*NODES, "visitor")}
    funded = [home.signer.address for home in keyed.values()]
    rpc_url = environment["KBF_RPC_URL"] = await stack.enter_async_context(embedded_chain(funded))
    homes = {name: Home({**home.environment, **environment}) for name, home in keyed.items()}
    visitor = homes.pop("visitor")
    async with visitor.registry() as registry:
        deployment = await deploy(visitor.writer(required(registry)).wallet)

    offers = {
        OFFICIAL: {MODEL: MODEL, SUBSTITUTE: SUBSTITUTE},
        HONEST: {MODEL: MODEL},
        SUBSTITUTING: {MODEL: SUBSTITUTE},
    }
    endpoints = {}
    for seed, (label, offer) in enumerate(offers.items()):
        models = {sold: SimulatedModel(served, seed=seed) for sold, served in offer.items()}
        endpoints[label] = await stack.enter_async_context(serve(SimulatedProvider(models)))

    # A port that is held and never listened on.
    dead = stack.enter_context(socket.socket())
    dead.bind(("127.0.0.1", 0))
    dead_gateway = f"http://127.0.0.1:{dead.getsockname()[1]}"
    return Network(rpc_url, deployment.address, endpoints, homes, visitor, dead_gateway)


def _settings(network: Network, name: str) -> str:
    address = f"127.0.0.1:{_free_port()}"
    first, *others = NODES
    # The first node announces no gateway, so the others must go down their list to reach it.
    reach = (
        "gateways = []"
        if name == first
        else f'public_url = "http://{address}"\n'
        f'gateways = ["{network.dead_gateway}", "{network.urls[first]}"]'
    )
    return f"""
        listen = "{address}"
        {reach}
        allow_private_peers = true
        trust = {[network.homes[each].address for each in (first, *others)]}
        poll_every = "0.3s"
        recheck_share = 1
    """


def _candidates() -> str:
    """Made-up questions, to which each simulated model has its own made-up answers."""
    wordings = {
        "mountains": "The height of Mount {} in metres is ___",
        "rivers": "The length of the River {} in kilometres is ___",
        "towns": "The number of houses in {} is ___",
        "bridges": "The span of {} Bridge in metres is ___",
    }
    parts = product(
        ("Al", "Bre", "Cor", "Dun", "Esk"), ("a", "en", "is"), ("by", "fell", "mere", "wick")
    )
    places = ["".join(each) for each in parts]
    rows = [
        f"{domain},{words.format(name)}" for domain, words in wordings.items() for name in places
    ]
    return "\n".join(["domain,question", *rows])


def _building_targets(network: Network) -> str:
    official = f"""
        [models."{MODEL}".official]
        base_url = "{network.endpoints[OFFICIAL]}"
        label = "{OFFICIAL}"
        contrasts = ["{SUBSTITUTE}"]
        candidates = "candidates.csv"
    """
    return official + _targets(network, every="30s")


def _rechecking_targets(network: Network, reference_cid: str) -> str:
    return f'[models]\n"{MODEL}" = "ipfs://{reference_cid}"\n' + _targets(network, every="never")


def _targets(network: Network, every: str) -> str:
    return "".join(
        f"""
        [[target]]
        base_url = "{network.endpoints[label]}"
        label = "{label}"
        every = "{every}"
        """
        for label in (HONEST, SUBSTITUTING)
    )


def _relays(audits: list[Summary]) -> set[str]:
    return {audit.endpoint for audit in audits if not audit.official}


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


async def _until(network: Network, reached: Callable[[], bool]) -> None:
    try:
        async with asyncio.timeout(_PATIENCE_SECONDS):
            while not reached():
                await asyncio.sleep(0.05)
    except TimeoutError:
        troubles = [
            f"{name} {part.name}: {part.detail}"
            for name in network.urls
            for part in node_status(network.homes[name], private=True)
            if part.state != "healthy"
        ]
        raise KbfError(f"the demo's nodes did not finish; {'; '.join(troubles)}") from None
