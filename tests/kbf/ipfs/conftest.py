from contextlib import AsyncExitStack

import pytest

from kbf.ipfs.blocks import MemoryBlockStore
from scripts.services import running_kubo
from tests.support.gateways import honest, running_gateway


@pytest.fixture(autouse=True)
def no_public_gateways(monkeypatch):
    monkeypatch.setenv("KBF_IPFS_GATEWAYS", "")


@pytest.fixture(scope="session")
def kubo(tmp_path_factory):
    with running_kubo(tmp_path_factory.mktemp("kubo")) as daemon:
        yield daemon


@pytest.fixture
def remote():
    """The blocks that the test's gateways hold."""
    return MemoryBlockStore()


@pytest.fixture
async def gateway(remote):
    async with AsyncExitStack() as stack:

        async def start(behaviour=honest, store=remote):
            return await stack.enter_async_context(running_gateway(store, behaviour))

        yield start
