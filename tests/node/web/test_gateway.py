import random

import httpx
import pytest

from kbf.ipfs.blocks import MemoryBlockStore, store_file
from kbf.ipfs.car import import_car, read_car
from kbf.ipfs.unixfs import file_cid
from scripts.services import running_kubo
from tests.support.gateways import running_gateway

LARGE = random.Random(0).randbytes(900_000)
CID = file_cid(b"<script>")


@pytest.fixture
def store():
    store = MemoryBlockStore()
    store_file(store, b"<script>")
    return store


@pytest.fixture
async def client(store):
    async with (
        running_gateway(store) as server,
        httpx.AsyncClient(base_url=f"{server.url}/ipfs/") as client,
    ):
        yield client


@pytest.mark.parametrize("kind", ["raw", "car"])
async def test_headers_head_and_revalidation(client, kind):
    url = f"{CID}?format={kind}"
    response = await client.get(url)
    assert response.headers["content-type"].startswith(f"application/vnd.ipld.{kind}")
    assert response.headers["x-content-type-options"] == "nosniff"
    assert response.headers["content-disposition"].startswith("attachment")
    assert response.content.endswith(b"<script>")
    accepted = await client.get(str(CID), headers={"Accept": f"application/vnd.ipld.{kind}"})
    assert accepted.content == response.content
    head, etag = await client.head(url), response.headers["etag"]
    assert (head.status_code, head.content, head.headers["etag"]) == (200, b"", etag)
    assert (await client.get(url, headers={"If-None-Match": etag})).status_code == 304


async def test_the_probe_cid(client):
    raw = await client.get("bafkqaaa?format=raw")
    assert (raw.status_code, raw.content) == (200, b"")
    roots, blocks = read_car((await client.get("bafkqaaa?format=car")).content)
    assert (list(map(str, roots)), blocks) == (["bafkqaaa"], {})


@pytest.mark.parametrize(
    ("url", "status"),
    [
        (f"{CID}", 400),
        (f"{CID}?format=tar", 400),
        (f"{CID}/path?format=raw", 400),
        (f"{CID}?format=car&dag-scope=most", 400),
        (f"{CID}?format=car&entity-bytes=x", 400),
        ("nonsense?format=raw", 400),
        (f"{CID}/path?format=car", 404),
        (f"{file_cid(b'absent')}?format=raw", 404),
        (f"{file_cid(b'absent')}?format=car", 404),
    ],
)
async def test_refusals(client, url, status):
    response = await client.get(url)
    assert response.status_code == status
    assert response.headers["content-type"].startswith("text/plain")


async def test_damaged_blocks_are_not_served_and_a_partial_car_is_broken_off(client, store):
    root = store_file(store, LARGE)
    last = file_cid(LARGE[3 * 262_144 :])
    store.blocks[last] = b"rot"
    assert (await client.get(f"{last}?format=raw")).status_code == 404
    with pytest.raises(httpx.TransportError):
        await client.get(f"{root}?format=car")


async def test_each_scope_gives_the_blocks_that_kubo_gives(client, store, tmp_path):
    (tmp_path / "files" / "inner").mkdir(parents=True)
    (tmp_path / "files" / "inner" / "large").write_bytes(LARGE)
    (tmp_path / "files" / "zeros").write_bytes(bytes(900_000))
    scopes = [f"dag-scope={scope}" for scope in ("block", "entity", "all")]
    spans = [
        f"dag-scope=entity&entity-bytes={span}"
        for span in ("0:*", "0:0", "262143:262144", "-10:*", "9:-300000")
    ]
    with running_kubo(tmp_path / "kubo") as kubo:
        root = kubo.run("add", "-rQ", "--cid-version=1", str(tmp_path / "files")).decode().strip()
        import_car(store, kubo.run("dag", "export", root))
        for path in ("", "/inner", "/inner/large", "/zeros"):
            for query in scopes + spans:
                url = f"{root}{path}?format=car&{query}"
                ours = read_car((await client.get(url)).content)[1]
                theirs = read_car((await client.get(f"{kubo.gateway_url}/ipfs/{url}")).content)[1]
                assert list(ours) == list(theirs), url
