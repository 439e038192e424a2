"""Setting a node up, running it, and asking how it is."""

import json
from contextlib import suppress
from dataclasses import asdict
from importlib.resources import files

from filelock import Timeout

from chain.errors import ChainError
from kbf.errors import InputError
from node.files import write_file
from node.home import BRIEF_PATIENCE, Home
from node.status import NOT_RUNNING, daemon_lock, node_status, worst
from node.terminal.progress import stop_on_signal
from node.terminal.report import EXIT_ERROR, Report, note


def write_settings(force: bool) -> Report:
    home = Home()
    home.folder()
    if home.settings_file.exists() and not force:
        raise InputError(f"{home.settings_file} exists; edit it, or replace it with --force")
    template = files("node.daemon").joinpath("node.toml").read_bytes()
    # It may come to hold an RPC URL with its key.
    write_file(home.settings_file, template, replace=force, private=True)
    lines = [
        f"Wrote {home.settings_file}",
        "Name a chain and your targets there, see the cost with `kbf node run --dry-run`,",
        "then start with `kbf node run`.",
    ]
    return Report({"file": str(home.settings_file)}, lines)


async def run_until_stopped(as_json: bool) -> None:
    with stop_on_signal() as stop:
        from node.daemon.running import running_node

        async with running_node(Home()) as node:
            lines = [
                f"Serving    {node.url}",
                f"Auditor    {node.address or 'none: this node only follows'}",
                f"Targets    {node.targets}",
            ]
            Report(asdict(node), lines).show(as_json)
            await stop.wait()
            note("Stopping.")


def status_report() -> Report:
    home = Home()
    try:
        # A killed daemon, or a backup, leaves a heartbeat that still looks fresh.
        with daemon_lock(home):
            parts = [NOT_RUNNING]
    except Timeout:
        parts = node_status(home, private=True)
    state = worst(parts)
    return Report(
        {"state": state, "parts": [asdict(part) for part in parts]},
        [f"{part.state:<8} {part.name}: {part.detail}" for part in parts],
        EXIT_ERROR if state == "stuck" else 0,
    )


async def invitation() -> Report:
    """The RPC URL is left out, since it may hold a key."""
    home = Home()
    settings, chain_id = home.settings, None
    address = home.signer.address if settings.target else home.address
    with suppress(ChainError):
        async with home.registry(BRIEF_PATIENCE) as registry:
            chain_id = await registry.rpc.chain_id() if registry else None
    shared = {
        "trust": [address] if address else None,
        "peers": [settings.public_url] if settings.public_url else None,
        "registry": settings.registry,
    }
    written = [f"{key} = {json.dumps(value)}" for key, value in shared.items() if value]
    if not (address or settings.public_url):
        raise InputError("this node has no target and no public_url, so it has nothing to offer")
    if not settings.public_url:
        note("warning: with no public_url, others can fetch your evidence only where it is pinned")
    chain = f"chain {chain_id}" if chain_id else "the same chain as this node"
    return Report(
        {
            "auditor": address,
            "publicUrl": settings.public_url,
            "chainId": chain_id,
            "registry": settings.registry,
            "settings": "\n".join(written),
        },
        [
            "# Run `kbf node init`, put these lines at the top of node.toml,",
            f"# and set rpc_url there to any provider of {chain}.",
            *written,
        ],
    )
