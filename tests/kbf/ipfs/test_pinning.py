"""Against a stand-in written from the Pinning Service API's specification, not a real service."""

import asyncio

import pytest
from aiohttp import web

from kbf.errors import UnavailableError
from kbf.ipfs.blocks import store_file
from kbf.ipfs.kubo import Kubo
from kbf.ipfs.pinning import PinningService
from kbf.ipfs.unixfs import file_cid
from scripts.services import running_kubo
from tests.support.gateways import answering, endless, serving

TOKEN = "SECRET-token"
CID = file_cid(b"evidence")


class StandIn:
    def __init__(self):
        self.pins = []
        self.outcome = {"status": "pinned"}
        self.delegates = []
        self.routes = [
            web.get("/psa/pins", self.list),
            web.post("/psa/pins", self.add),
            web.get("/psa/pins/{id}", self.show),
        ]

    async def list(self, request):
        statuses = request.query.get("status", "pinned").split(",")
        cids = request.query["cid"].split(",")
        found = [
            pin for pin in self.pins if pin["status"] in statuses and pin["pin"]["cid"] in cids
        ]
        return web.json_response({"count": len(found), "results": found})

    async def add(self, request):
        self.pins.append(
            {
                "requestid": str(len(self.pins)),
                "status": "queued",
                "created": "2026-01-01T00:00:00Z",
                "pin": await request.json(),
                "delegates": self.delegates,
            }
        )
        return web.json_response(self.pins[-1], status=202)

    async def show(self, request):
        pin = self.pins[int(request.match_info["id"])]
        pin.update(self.outcome)
        return web.json_response(pin)


async def authorising(request, handler):
    if request.headers.get("Authorization") == f"Bearer {TOKEN}":
        return await handler(request)
    error = {"reason": "UNAUTHORIZED", "details": request.headers["Authorization"]}
    return web.json_response({"error": error}, status=401)


@pytest.fixture
async def service():
    stand_in = StandIn()
    async with serving(stand_in.routes, authorising) as server:
        stand_in.url = f"{server.url}/psa"
        yield stand_in


def client(url, token=TOKEN, **options):
    return PinningService(url, token, poll_seconds=0.01, **options)


async def test_a_pin_counts_once_confirmed_and_is_requested_once(service, remote):
    service.outcome = {"status": "pinning"}
    with pytest.raises(UnavailableError, match="has not confirmed"):
        await client(service.url, wait_seconds=0.5).pin(CID, remote)
    service.outcome = {"status": "pinned"}
    await client(service.url).pin(CID, remote)
    await client(f"{service.url}/pins/", f"{TOKEN}\n").pin(CID, remote)
    assert [(pin["pin"]["cid"], pin["status"]) for pin in service.pins] == [(str(CID), "pinned")]


@pytest.mark.parametrize(
    ("outcome", "cause"),
    [
        ({"status": "failed"}, "failed to pin"),
        ({"status": "pinned", "pin": {"cid": "bafkqaaa"}}, "another CID"),
        ({"status": "done"}, "does not speak"),
    ],
)
async def test_anything_but_a_confirmation_fails_and_can_be_retried(
    service, remote, outcome, cause
):
    service.outcome = outcome
    with pytest.raises(UnavailableError, match=cause):
        await client(service.url).pin(CID, remote)
    service.outcome = {"status": "pinned"}
    await client(service.url).pin(CID, remote)
    assert len(service.pins) == 2


async def test_a_wrong_token_is_named_but_not_shown(service, remote):
    with pytest.raises(UnavailableError, match="refused the token") as raised:
        await client(service.url, "SECRET-other").pin(CID, remote)
    assert "SECRET" not in str(raised.value)


@pytest.mark.parametrize(
    ("behaviour", "cause"),
    [
        (answering(409), "lacks funds"),
        (answering(429, retry_after="900"), "HTTP 429"),
        (answering(307, location="/elsewhere"), "HTTP 307"),
        (endless(), "does not speak"),
    ],
)
async def test_refusals(gateway, remote, behaviour, cause):
    server = await gateway(behaviour)
    with pytest.raises(UnavailableError, match=cause):
        await client(server.url).pin(CID, remote)
    assert len(server.requests) == 1


async def test_our_kubo_is_introduced_so_that_the_service_can_fetch(
    service, kubo, remote, tmp_path
):
    cid, ours = store_file(remote, b"for the service"), Kubo(kubo.api_url)
    await ours.pin(cid, remote)
    with running_kubo(tmp_path) as theirs:
        service.delegates = await Kubo(theirs.api_url).addresses()
        await client(service.url, kubo=ours).pin(cid, remote)
        assert service.pins[0]["pin"]["origins"] == await ours.addresses() != []
        fetched = await asyncio.to_thread(theirs.run, "--timeout=30s", "cat", str(cid))
    assert fetched == b"for the service"
