"""Loopback gateways: the node's own, and ones that misbehave in a chosen way."""

import asyncio
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field

from aiohttp import web

from kbf.ipfs.blocks import BlockStore
from node.web.gateway import gateway_routes

Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]
# Stands between a request and the honest handler.
Behaviour = Callable[[web.Request, Handler], Awaitable[web.StreamResponse]]


@dataclass
class Server:
    url: str = ""
    requests: list[str] = field(default_factory=list)


async def honest(request: web.Request, handler: Handler) -> web.StreamResponse:
    return await handler(request)


async def hanging(request: web.Request, handler: Handler) -> web.StreamResponse:
    return await asyncio.Future[web.StreamResponse]()


async def raw_only(request: web.Request, handler: Handler) -> web.StreamResponse:
    return await handler(request) if request.query["format"] == "raw" else web.Response(status=406)


async def truncating(request: web.Request, handler: Handler) -> web.StreamResponse:
    response = web.StreamResponse(headers={"Content-Length": "1000"})
    await response.prepare(request)
    await response.write(b"half")
    assert request.transport
    request.transport.close()
    return response


def answering(status: int, body: bytes = b"", **headers: str) -> Behaviour:
    async def behave(request: web.Request, handler: Handler) -> web.StreamResponse:
        named = {name.replace("_", "-"): value for name, value in headers.items()}
        return web.Response(status=status, body=body, headers=named)

    return behave


def endless(start: bytes = b"", repeated: bytes = b"x" * 65536) -> Behaviour:
    async def behave(request: web.Request, handler: Handler) -> web.StreamResponse:
        response = web.StreamResponse()
        await response.prepare(request)
        with suppress(ConnectionError):
            await response.write(start)
            while True:
                await response.write(repeated)
                await asyncio.sleep(0)
        return response

    return behave


lying = answering(200, b"not what was asked for")
rate_limiting = answering(429, retry_after="900")


@asynccontextmanager
async def serving(
    routes: Iterable[web.RouteDef], behaviour: Behaviour = honest
) -> AsyncIterator[Server]:
    server = Server()

    @web.middleware
    async def observe(request: web.Request, handler: Handler) -> web.StreamResponse:
        server.requests.append(f"{request.method} {request.path_qs}")
        return await behaviour(request, handler)

    application = web.Application(middlewares=[observe])
    application.add_routes(routes)
    runner = web.AppRunner(
        application, access_log=None, handler_cancellation=True, shutdown_timeout=0.1
    )
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        server.url = f"http://127.0.0.1:{runner.addresses[0][1]}"
        yield server
    finally:
        await runner.cleanup()


@asynccontextmanager
async def running_gateway(
    store: BlockStore, behaviour: Behaviour = honest
) -> AsyncIterator[Server]:
    async with serving(gateway_routes(store), behaviour) as server:
        yield server


@asynccontextmanager
async def refusing_url() -> AsyncIterator[str]:
    """A port that we hold and do not listen on."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"
