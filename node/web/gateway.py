"""A trustless IPFS gateway over the node's own blocks. It never fetches on a visitor's behalf.

https://specs.ipfs.tech/http-gateways/trustless-gateway/
"""

import asyncio
import hashlib
import re
from collections.abc import Iterator
from functools import partial
from itertools import chain

from aiohttp import web

from kbf.errors import InvalidDataError, KbfError, UnavailableError
from kbf.ipfs.blocks import BlockStore, required_block, walked_blocks
from kbf.ipfs.car import car_header, car_section
from kbf.ipfs.cid import Cid
from kbf.ipfs.dag import DagReader, NoSuchPathError, Walk
from kbf.ipfs.transport import CAR_TYPE, RAW_TYPE
from kbf.ipfs.unixfs import Kind
from node.web.replies import is_cached

_FORMATS = {RAW_TYPE: "raw", CAR_TYPE: "car"}
_ALWAYS = {"X-Content-Type-Options": "nosniff", "Access-Control-Allow-Origin": "*"}


def gateway_routes(store: BlockStore) -> list[web.RouteDef]:
    return [web.get("/ipfs/{cid}{path:(?:/.*)?}", partial(_serve, store))]


async def _serve(store: BlockStore, request: web.Request) -> web.StreamResponse:
    path = [name for name in request.match_info["path"].split("/") if name]
    try:
        cid = Cid.parse(request.match_info["cid"])
        if _format(request) == "car":
            return await _serve_car(store, request, cid, path)
        if path:
            raise InvalidDataError("a raw block takes no path: ask for format=car")
        block = required_block(store, cid)
    except (UnavailableError, NoSuchPathError) as error:
        cached_only = "only-if-cached" in request.headers.get("Cache-Control", "")
        return web.Response(status=412 if cached_only else 404, text=str(error), headers=_ALWAYS)
    except InvalidDataError as error:
        return web.Response(status=400, text=str(error), headers=_ALWAYS)
    headers = _headers(request, RAW_TYPE, f"{cid}.bin", f'"{cid}.raw"')
    if is_cached(request, headers):
        return web.Response(status=304, headers=headers)
    return web.Response(body=block, headers=headers)


async def _serve_car(
    store: BlockStore, request: web.Request, cid: Cid, path: list[str]
) -> web.StreamResponse:
    scope, span = _scope(request)
    # The status is final once sent, so first make sure that the target itself is here.
    list(walked_blocks(store, _walk(cid, path, "block", None)))
    variant = hashlib.sha256(repr((path, scope, span)).encode()).hexdigest()[:16]
    content_type = f"{CAR_TYPE}; version=1; order=dfs; dups=n"
    headers = _headers(request, content_type, f"{cid}.car", f'"{cid}.car.{variant}"')
    if is_cached(request, headers):
        return web.Response(status=304, headers=headers)
    response = web.StreamResponse(headers=headers)
    await response.prepare(request)
    if request.method == "HEAD":
        return response
    sections = _sections(store, _walk(cid, path, scope, span))
    try:
        for section in chain([car_header([cid])], sections):
            await response.write(section)
            await asyncio.sleep(0)
    except (KbfError, ConnectionError):
        # A clean ending would let a cache keep half of the archive for good.
        if request.transport:
            request.transport.close()
    return response


def _sections(store: BlockStore, walk: Walk[None]) -> Iterator[bytes]:
    sent = set()
    for cid, block in walked_blocks(store, walk):
        if cid not in sent:
            sent.add(cid)
            yield car_section(cid, block)


def _walk(root: Cid, path: list[str], scope: str, span: slice | None) -> Walk[None]:
    reader = DagReader()
    target = yield from reader.resolve(root, path)
    if scope == "all":
        yield from reader.everything(target)
        return
    node = yield from reader.node(target)
    if scope == "entity" and node.kind is Kind.FILE:
        wanted = range(node.file_size)[span or slice(None)]
        yield from reader.file_parts(node, wanted, keep=lambda _: None)
    elif scope == "entity":
        yield from reader.find(node, None)


def _format(request: web.Request) -> str:
    accepted = re.findall(r"application/vnd\.ipld\.(?:raw|car)", request.headers.get("Accept", ""))
    chosen = request.query.get("format") or (_FORMATS[accepted[0]] if accepted else None)
    if chosen not in ("raw", "car"):
        raise InvalidDataError("this is a trustless gateway: add ?format=raw or ?format=car")
    return chosen


def _scope(request: web.Request) -> tuple[str, slice | None]:
    if request.query.get("car-version", "1") != "1":
        raise InvalidDataError("only version 1 CARs are served")
    scope = request.query.get("dag-scope", "all")
    if scope not in ("block", "entity", "all"):
        raise InvalidDataError("dag-scope must be block, entity or all")
    if "entity-bytes" not in request.query:
        return scope, None
    match = re.fullmatch(r"(-?\d{1,18}):(-?\d{1,18}|\*)", request.query["entity-bytes"])
    if not match:
        raise InvalidDataError("entity-bytes must be FROM:TO")
    # TO is inclusive, and negative offsets count from the end.
    stop = None if match[2] == "*" else (int(match[2]) + 1 or None)
    return "entity", slice(int(match[1]), stop)


def _headers(request: web.Request, content_type: str, filename: str, etag: str) -> dict[str, str]:
    return _ALWAYS | {
        "Content-Type": content_type,
        "Content-Disposition": f'attachment; filename="{filename}"',
        "Cache-Control": "public, max-age=29030400, immutable",
        "ETag": etag,
        "Vary": "Accept",
        "X-Ipfs-Path": request.rel_url.raw_path,
    }
