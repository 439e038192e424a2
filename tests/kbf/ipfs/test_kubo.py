"""Against real Kubo."""

import random

import httpx
import pytest

from kbf.errors import InputError, UnavailableError
from kbf.ipfs.blocks import MemoryBlockStore, read_stored_file, store_file
from kbf.ipfs.car import export_car, import_car
from kbf.ipfs.cid import Cid
from kbf.ipfs.dag import IsDirectoryError, NoSuchPathError
from kbf.ipfs.fetch import Fetcher
from kbf.ipfs.kubo import Kubo
from kbf.ipfs.unixfs import file_cid
from scripts.services import running_kubo
from tests.support.gateways import answering, raw_only

CHUNK = 262_144


def add(kubo, *options, data=b""):
    return Cid.parse(kubo.run("add", "-Q", *options, stdin=data).decode().strip())


@pytest.mark.parametrize(
    "size", [0, 1, CHUNK, CHUNK + 1, 5_000_000, 174 * CHUNK, 174 * CHUNK + 1, 177 * CHUNK]
)
def test_kubo_gives_the_same_cid(kubo, size):
    data = random.Random(size).randbytes(size)
    assert add(kubo, "--only-hash", "--cid-version=1", data=data) == file_cid(data)


def test_cids_in_other_bases(kubo):
    cid = file_cid(b"evidence")
    for base in ("base36", "base58btc", "base16"):
        assert Cid.parse(kubo.run("cid", "format", "-b", base, str(cid)).decode().strip()) == cid


@pytest.mark.parametrize(
    "options",
    [
        "--cid-version=0",
        "--cid-version=1",
        "--trickle --chunker=size-2048",
        "--cid-version=1 --inline --chunker=size-1048576",
        "--max-directory-links=4 --max-hamt-fanout=8",
    ],
)
async def test_we_read_what_kubo_wrote(kubo, gateway, remote, tmp_path, options):
    files = {("é #?%", "large"): random.Random(2).randbytes(700_000), ("empty",): b""}
    files |= {(f"file {number}",): b"%d" % number for number in range(20)}
    for path, data in files.items():
        tmp_path.joinpath(*path).parent.mkdir(exist_ok=True)
        tmp_path.joinpath(*path).write_bytes(data)
    root = add(kubo, "-r", *options.split(), str(tmp_path))
    assert import_car(remote, kubo.run("dag", "export", str(root))) == [root]
    fetchers = [
        Fetcher([kubo.gateway_url.replace("127.0.0.1", "localhost")]),
        Fetcher(kubo=kubo.api_url),
        Fetcher([(await gateway()).url]),
        Fetcher([(await gateway(raw_only)).url]),
    ]
    for fetcher in fetchers:
        async with fetcher:
            assert {path: await fetcher.file(root, path) for path in files} == files
            with pytest.raises(IsDirectoryError):
                await fetcher.file(root)
            with pytest.raises(NoSuchPathError):
                await fetcher.file(root, ["absent"])


async def test_kubo_imports_the_cars_that_we_serve_and_export(kubo, gateway, remote):
    files = [random.Random(seed).randbytes(3_000_000) for seed in range(3)]
    cids = [store_file(remote, data) for data in files]
    async with httpx.AsyncClient() as client:
        served = await client.get(f"{(await gateway()).url}/ipfs/{cids[0]}?format=car")
    kubo.run("dag", "import", stdin=served.content)
    kubo.run("dag", "import", stdin=export_car(remote, cids[1:]))
    assert [kubo.run("cat", str(cid)) for cid in cids] == files
    assert kubo.run("pin", "ls", *map(str, cids)).count(b"recursive") == 3


async def test_kubo_is_asked_first_and_a_miss_moves_on(kubo, gateway, remote):
    server = await gateway()
    held = add(kubo, "--cid-version=1", data=b"held by Kubo")
    async with Fetcher([server.url], kubo=kubo.api_url) as fetcher:
        assert await fetcher.file(store_file(remote, b"elsewhere")) == b"elsewhere"
        assert await fetcher.file(held) == b"held by Kubo"
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    "form", ["http://127.0.0.1:{}/api/v0/", "localhost:{}", "/ip4/127.0.0.1/tcp/{}"]
)
async def test_pinning(kubo, remote, form):
    cid = store_file(remote, random.Random(form).randbytes(600_000))
    await Kubo(form.format(kubo.api_url.rpartition(":")[2])).pin(cid, remote)
    copy = MemoryBlockStore()
    import_car(copy, kubo.run("dag", "export", str(cid)))
    assert read_stored_file(copy, cid) == read_stored_file(remote, cid)
    assert b"recursive" in kubo.run("pin", "ls", str(cid))


async def test_a_pin_fails_while_kubo_is_down_and_works_after(remote, tmp_path):
    cid = store_file(remote, b"evidence")
    with running_kubo(tmp_path) as kubo:
        pinner = Kubo(kubo.api_url)
        kubo.stop()
        with pytest.raises(UnavailableError, match="could not be reached"):
            await pinner.pin(cid, remote)
        kubo.start()
        await pinner.pin(cid, remote)
        with pytest.raises(UnavailableError, match="check the port"):
            await Kubo(kubo.gateway_url).pin(cid, remote)


@pytest.mark.parametrize(
    "reply",
    [
        b"",
        b"<html>",
        b"7",
        b'{"Root":{"Cid":{"/":"bafkqaaa"},"PinErrorMsg":""}}',
        b'{"Root":{"Cid":{"/":"%b"},"PinErrorMsg":"disk full"}}' % str(file_cid(b"x")).encode(),
    ],
)
async def test_http_200_is_not_a_confirmation(gateway, remote, reply):
    async def behave(request, handler):
        await request.read()
        return await answering(200, reply)(request, handler)

    with pytest.raises(UnavailableError):
        await Kubo((await gateway(behave)).url).pin(store_file(remote, b"x"), remote)


def test_an_unusable_address_is_refused():
    with pytest.raises(InputError, match="/ip4/"):
        Kubo("/ip4/127.0.0.1/udp/5001")
