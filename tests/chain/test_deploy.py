import asyncio

import pytest

from chain.contract import REGISTRY_ADDRESS
from chain.deploy import deploy
from chain.errors import RpcRefusedError
from chain.records import Deployment
from chain.rpc import Rpc
from tests.support.chains import local_chain, public_provider, rpc_error

BARE = "--disable-default-create2-deployer"


@pytest.mark.parametrize("arguments", [(), (BARE,)])
async def test_the_address_is_the_same_on_any_chain_and_from_any_account(arguments):
    async with local_chain("--chain-id", "8453", *arguments) as chain:
        first = await deploy(chain.writer(3).wallet)
        assert first.transaction and await chain.registry.record_count() == 0
        assert await deploy(chain.writer(4).wallet) == Deployment(REGISTRY_ADDRESS, 8453, None)


async def test_two_deployments_at_once_both_succeed():
    async with local_chain() as chain:
        done = await asyncio.gather(*(deploy(chain.writer(account).wallet) for account in (0, 1)))
        assert sorted(deployment.transaction is None for deployment in done) == [False, True]


async def test_a_chain_that_refuses_the_keyless_transaction_costs_nothing():
    async with (
        local_chain(BARE) as chain,
        public_provider(chain.url) as provider,
        Rpc(provider.url) as rpc,
    ):
        provider.intercept = lambda call: (
            rpc_error(-32000, "only replay-protected (EIP-155) transactions allowed over RPC")
            if str(call["params"]).startswith("['0xf8")
            else None
        )
        with pytest.raises(RpcRefusedError, match=r"lacks the CREATE2 deployer.*EIP-155"):
            await deploy(chain.writer(rpc=rpc).wallet)
        assert (await chain.rpc.block()).number == 0
