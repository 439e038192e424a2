import asyncio
import random

import pytest

from kbf.addresses import is_public_address
from kbf.errors import InputError, InvalidDataError, UnavailableError
from kbf.ipfs.blocks import MemoryBlockStore, read_stored_file, store_file
from kbf.ipfs.car import car_header, car_section, write_car
from kbf.ipfs.cid import RAW, Cid
from kbf.ipfs.fetch import Fetcher
from kbf.ipfs.memory import SourceMemory
from tests.support.gateways import (
    answering,
    endless,
    hanging,
    lying,
    rate_limiting,
    raw_only,
    refusing_url,
    truncating,
)

SMALL = b"evidence"
LARGE = random.Random(0).randbytes(900_000)
STRAY = car_section(Cid.of_block(RAW, bytes(60_000)), bytes(60_000))
FAULTS = {
    "timed out": hanging,
    "do not match": lying,
    "wait 900 s": rate_limiting,
    "broke off": truncating,
    "over 2 MiB": endless(car_header([]), STRAY),
    "does not have it": answering(404),
    "HTTP 502": answering(502),
}
both_sizes = pytest.mark.parametrize("data", [SMALL, LARGE], ids=["small", "large"])


@both_sizes
async def test_a_fetch_gets_past_every_kind_of_bad_gateway(gateway, remote, data):
    cid, store = store_file(remote, data), MemoryBlockStore()
    servers = [*[await gateway(fault) for fault in FAULTS.values()], await gateway()]
    urls = [server.url for server in servers]
    async with refusing_url() as dead, Fetcher([dead, *urls], store=store) as fetcher:
        assert await fetcher.file(cid) == data
        assert await fetcher.file(cid) == data
    assert store.blocks == remote.blocks
    assert len(servers[-1].requests) == 1


@both_sizes
@pytest.mark.parametrize("report", FAULTS)
async def test_a_bad_gateway_never_condemns_the_content(gateway, remote, data, report):
    cid, store = store_file(remote, data), MemoryBlockStore()
    server = await gateway(FAULTS[report])
    silence = 0.1 if report == "timed out" else 15
    url = f"{server.url}/SECRET?key=SECRET"
    async with Fetcher([url], store=store, silence_seconds=silence) as fetcher:
        with pytest.raises(UnavailableError, match=report) as raised:
            await fetcher.file(cid, max_bytes=10**6)
    assert "SECRET" not in str(raised.value) + fetcher.memory.dump()
    assert not store.blocks


async def test_bad_sources_are_remembered_between_commands(gateway, remote):
    cid = store_file(remote, SMALL)
    servers = [await gateway(fault) for fault in (hanging, rate_limiting, lying)]
    urls = [server.url for server in (*servers, await gateway())]
    async with Fetcher(urls) as fetcher:
        await fetcher.file(cid)
    saved = fetcher.memory.dump()
    async with Fetcher(urls, memory=SourceMemory.load(saved)) as fetcher:
        assert await fetcher.file(cid) == SMALL
    async with Fetcher([urls[1]], memory=SourceMemory.load(saved)) as fetcher:
        with pytest.raises(UnavailableError, match="skipped for"):
            await fetcher.file(cid)
    assert [len(server.requests) for server in servers] == [1, 1, 1]


@pytest.mark.parametrize("text", [None, "{", "[]", '{"version":1,"sources":{"a":{"b":1}}}'])
def test_unreadable_memory_is_forgotten(text):
    assert SourceMemory.load(text).dump() == SourceMemory().dump()


async def test_a_short_retry_after_is_waited_out(gateway, remote):
    async def busy_once(request, handler):
        busy = answering(429, retry_after="0.2")
        return await (busy(request, handler) if len(server.requests) == 1 else handler(request))

    server = await gateway(busy_once)
    async with Fetcher([server.url]) as fetcher:
        assert await fetcher.file(store_file(remote, SMALL)) == SMALL
    assert len(server.requests) == 2


async def test_a_source_that_keeps_timing_out_is_rested(gateway, remote):
    server = await gateway(hanging)
    async with Fetcher([server.url], silence_seconds=0.1) as fetcher:
        for report in ["timed out"] * 3 + ["skipped"]:
            with pytest.raises(UnavailableError, match=report):
                await fetcher.file(store_file(remote, SMALL))


async def test_the_deadline_ends_a_fetch(gateway, remote):
    async with Fetcher([(await gateway(hanging)).url], deadline_seconds=0.1) as fetcher:
        with pytest.raises(UnavailableError, match="did not finish in time"):
            await fetcher.file(store_file(remote, SMALL))


async def test_parts_are_gathered_from_several_gateways(gateway, remote):
    cid = store_file(remote, LARGE)
    halves = [MemoryBlockStore(), MemoryBlockStore()]
    for index, (name, block) in enumerate(remote.blocks.items()):
        halves[index % 2].put_many({name: block})
    urls = [(await gateway(store=halves[0])).url, (await gateway(raw_only, halves[1])).url]
    async with Fetcher(urls) as fetcher:
        assert await fetcher.file(cid) == LARGE


async def test_a_car_may_come_in_any_order_with_strays(gateway, remote):
    cid = store_file(remote, LARGE)
    server = await gateway(
        answering(200, car_header([]) + STRAY + write_car([], remote.blocks)[18:])
    )
    store = MemoryBlockStore()
    async with Fetcher([server.url], store=store) as fetcher:
        assert await fetcher.file(cid) == LARGE
    assert store.blocks == remote.blocks


async def test_content_past_the_limit_is_invalid_and_not_kept(gateway, remote):
    store = MemoryBlockStore()
    async with Fetcher([(await gateway()).url], store=store) as fetcher:
        with pytest.raises(InvalidDataError, match="limit of 1,000 bytes"):
            await fetcher.file(store_file(remote, LARGE), max_bytes=1000)
    assert not store.blocks


async def test_a_damaged_local_block_is_fetched_again(gateway, remote):
    cid, store = store_file(remote, SMALL), MemoryBlockStore()
    store.put_many({cid: b"rot"})
    async with Fetcher([(await gateway()).url], store=store) as fetcher:
        await fetcher.file(cid)
    assert read_stored_file(store, cid) == SMALL


async def test_peers_come_in_order_before_gateways(gateway, remote):
    asked = []

    async def absent(request, handler):
        asked.append(f"http://{request.host}")
        return await answering(404)(request, handler)

    urls = [(await gateway(absent)).url for _ in range(3)]
    async with Fetcher(urls[2:], allow_private_peers=True) as fetcher:
        with pytest.raises(UnavailableError):
            await fetcher.file(store_file(remote, SMALL), peers=["", "ftp://[", *urls[:2]])
    assert asked == urls


async def test_a_pinned_source_is_the_only_one(gateway, remote, monkeypatch):
    good, bad = await gateway(), await gateway(lying)
    monkeypatch.setenv("KBF_IPFS_GATEWAYS", good.url)
    async with Fetcher.only(bad.url) as fetcher:
        with pytest.raises(UnavailableError) as raised:
            await fetcher.file(store_file(remote, SMALL), peers=[good.url])
    assert good.url.removeprefix("http://") not in str(raised.value)
    assert not good.requests


@pytest.mark.parametrize("form", ["{}", "{}/", "{}/ipfs", " {}/ipfs/ ,", "{bare}"])
async def test_gateways_as_people_type_them(gateway, remote, monkeypatch, form):
    url = (await gateway()).url
    monkeypatch.setenv("KBF_IPFS_GATEWAYS", form.format(url, bare=url.removeprefix("http://")))
    async with Fetcher() as fetcher:
        assert await fetcher.file(store_file(remote, SMALL)) == SMALL


async def test_no_gateways_and_bad_gateways(remote):
    with pytest.raises(UnavailableError, match="no gateway to ask"):
        await Fetcher().file(store_file(remote, SMALL))
    with pytest.raises(InputError, match="gateway is not a valid"):
        Fetcher(["ftp://gateway.test"])


async def to_loopback(host):
    return ["127.0.0.1"]


@pytest.mark.parametrize(
    ("origin", "refusal"),
    [
        ("http://peer.test", "not HTTPS"),
        ("https://peer.test", "not a public address"),
        ("https://localhost", "not a public address"),
        ("https://127.0.0.1", "not a public address"),
        ("https://[::ffff:127.0.0.1]", "not a public address"),
        ("https://１２７.0.0.1", "not a public address"),
        ("https://0x7f.0.0.1", "not a public address"),
        ("https://2130706433", "unusable URL"),
    ],
)
async def test_strangers_cannot_lead_us_to_a_private_address(remote, origin, refusal):
    connections = []
    listener = await asyncio.start_server(
        lambda _, writer: connections.append(writer.close()), "127.0.0.1", 0
    )
    peer = f"{origin}:{listener.sockets[0].getsockname()[1]}"
    async with listener, Fetcher(resolver=to_loopback) as fetcher:
        with pytest.raises(UnavailableError, match=refusal):
            await fetcher.file(store_file(remote, SMALL), peers=[peer])
    assert not connections


async def test_the_operator_may_allow_private_peers_but_never_their_redirects(gateway, remote):
    cid, good = store_file(remote, SMALL), await gateway()
    redirecting = await gateway(answering(302, location=f"{good.url}/ipfs/{cid}?format=raw"))
    async with Fetcher(allow_private_peers=True, resolver=to_loopback) as fetcher:
        with pytest.raises(UnavailableError, match="redirect"):
            await fetcher.file(cid, peers=[redirecting.url])
        assert not good.requests
        assert await fetcher.file(cid, peers=[good.url.replace("127.0.0.1", "peer.test")]) == SMALL


async def test_a_gateways_redirect_is_treated_as_a_strangers_url(gateway, remote):
    cid, good = store_file(remote, SMALL), await gateway()
    redirecting = await gateway(answering(301, location=f"{good.url}/ipfs/{cid}?format=raw"))
    async with Fetcher([redirecting.url]) as fetcher:
        with pytest.raises(UnavailableError, match="not a public address"):
            await fetcher.file(cid)
    async with Fetcher([redirecting.url], allow_private_peers=True) as fetcher:
        assert await fetcher.file(cid) == SMALL


def test_which_addresses_are_public():
    private = "0.0.0.0 10.0.0.1 100.64.0.1 169.254.0.1 192.0.0.9 198.18.0.1 224.0.0.1 :: ::1"
    private += " fe80::1%eth0 fc00::1 fec0::1 ff0e::1 ::10.0.0.1 ::ffff:10.0.0.1 64:ff9b::a00:1"
    private += " 2002:a00:1:: 2001::1"
    assert [address for address in private.split() if is_public_address(address)] == []
    assert all(map(is_public_address, ["8.8.8.8", "2606:4700::1", "64:ff9b::808:808"]))


async def test_many_fetches_at_once(gateway, remote):
    files = [b"audit %d" % number for number in range(300)]
    async with Fetcher([(await gateway()).url]) as fetcher:
        fetched = await asyncio.gather(*(fetcher.file(store_file(remote, f)) for f in files))
    assert fetched == files
