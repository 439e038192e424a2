"""The node's read-only HTTP side."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web

from kbf.errors import InputError
from node.home import Home
from node.web.gateway import gateway_routes


@asynccontextmanager
async def serving(home: Home, host: str, port: int) -> AsyncIterator[str]:
    """Yield the base URL. Port 0 takes any free port."""
    app = web.Application()
    app.add_routes(gateway_routes(home.files))
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=2)
    await runner.setup()
    try:
        yield await _listen(runner, host, port)
    finally:
        await runner.cleanup()


async def _listen(runner: web.AppRunner, host: str, port: int) -> str:
    name = f"[{host}]" if ":" in host else host
    try:
        await web.TCPSite(runner, host, port).start()
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise InputError(
            f"cannot listen on {name}:{port}: {cause}; choose another `listen` address"
        ) from None
    return f"http://{name}:{runner.addresses[0][1]}"
