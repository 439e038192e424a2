from functools import partial

import pytest

from chain.antseed import ANTSEED_ADDRESS, scan_antseed
from chain.errors import NoRegistryError, RpcRefusedError
from tests.support.chains import rpc_error

scan = partial(scan_antseed, first_block=0, trail=0)

REFUSALS = {
    "base": (-32614, "eth_getLogs is limited to a 10 range", 413),
    "alchemy": (-32600, "you can make eth_getLogs requests with up to a 10 block range.", 400),
    "infura": (-32602, "range 70 exceeds limit of 10", 200),
    "base, too much": (-32020, "backend response too large", 500),
    "infura, too much": (-32005, "query returned more than 10000 results", 200),
}


def limit_logs(provider, refusal=REFUSALS["base"]):
    """Refuse more than ten blocks, and return the list of those that get served."""
    served = []

    def intercept(call):
        if call["method"] == "eth_getLogs":
            first, last = (int(call["params"][0][end], 16) for end in ("fromBlock", "toBlock"))
            if last - first >= 10:
                return rpc_error(*refusal)
            served.extend(range(first, last + 1))
        return None

    provider.intercept = intercept
    return served


async def publish(chain, *names):
    for name in names:
        await chain.antseed_audit(ANTSEED_ADDRESS, "gpt-x", f"ipfs://{name}", b"h" * 32)
        await chain.antseed_audit(ANTSEED_ADDRESS, "another", "ipfs://other")
        await chain.mine(20)


def names(found):
    return [audit.evidence_uri.removeprefix("ipfs://") for audit in found.audits]


@pytest.mark.parametrize("refusal", REFUSALS.values(), ids=REFUSALS)
async def test_each_block_is_read_once_within_the_limit(chain, provider, proxied, refusal):
    await publish(chain, "a", "b", "c")
    served = limit_logs(provider, refusal)
    found = await scan(proxied, " GPT-X ")
    assert (names(found), found.complete, found.unread_blocks) == (["c", "b", "a"], True, 0)
    assert sorted(served) == list(range((await chain.rpc.block()).number + 1))
    newest = found.audits[0]
    assert (newest.auditor, newest.epoch) == (chain.writer().wallet.address, 7)
    assert (newest.evidence_hash, newest.result_count) == ("0x" + "68" * 32, 3)


async def test_a_cursor_takes_new_blocks_first_and_then_resumes(chain, provider, proxied):
    await publish(chain, "a", "b")
    served = limit_logs(provider)
    found = await scan(proxied, "gpt-x", max_requests=4)
    assert (names(found), found.complete, len(served)) == (["b"], False, 30)
    await publish(chain, "c")
    found = await scan(proxied, "gpt-x", found.cursor, limit=1, max_requests=2)
    assert (names(found), found.complete) == (["b"], False)
    found = await scan(proxied, "gpt-x", found.cursor, limit=1)
    assert (names(found), found.complete) == (["c"], True) and found.unread_blocks
    found = await scan(proxied, "gpt-x", found.cursor)
    assert names(found) == ["c", "b", "a"] and len(served) == len(set(served))
    assert names(await scan(proxied, "unseen", found.cursor)) == []
    assert names(await scan(proxied, "gpt-x", found.cursor[:-9])) == ["c", "b", "a"]


async def test_logs_that_a_lagging_node_omits_are_not_lost(chain, provider, proxied):
    await publish(chain, "a")
    await chain.antseed_audit(ANTSEED_ADDRESS, "gpt-x", "ipfs://b")
    # The fourth request is the first for logs.
    provider.lag, provider.lag_every = 2, 4
    found = await scan(proxied, "gpt-x", trail=5)
    await chain.mine(5)
    assert names(await scan(chain.rpc, "gpt-x", found.cursor, trail=5)) == ["b", "a"]


async def test_a_failure_is_never_read_as_no_audits(chain, provider, proxied):
    with pytest.raises(NoRegistryError, match="Antseed"):
        await scan(proxied, "gpt-x")
    await publish(chain, "a")
    limit_logs(provider, (-32601, "method disabled", 200))
    with pytest.raises(RpcRefusedError, match="method disabled"):
        await scan(proxied, "gpt-x")
