"""Fetching on loopback, from simulated gateways: python -m scripts.bench_fetch

Server and client share one process and one core, so the catch-up rate is a floor.
"""

import asyncio
import random
import statistics
import time
from contextlib import AsyncExitStack

from kbf.ipfs.blocks import MemoryBlockStore, store_file
from kbf.ipfs.cid import Cid
from kbf.ipfs.fetch import Fetcher
from tests.support.gateways import hanging, honest, lying, rate_limiting, running_gateway

REPEATS = 7
AUDITS = 10_000
AUDIT_BYTES = 30_000


async def timed(fetcher: Fetcher, cid: Cid) -> float:
    start = time.perf_counter()
    await fetcher.file(cid)
    return time.perf_counter() - start


async def first_and_second_fetch(urls: list[str], cid: Cid) -> tuple[float, float]:
    """Median seconds with no memory of the sources, and with it."""
    first, second = [], []
    for _ in range(REPEATS):
        async with Fetcher(urls) as fetcher:
            first.append(await timed(fetcher, cid))
            second.append(await timed(fetcher, cid))
    return statistics.median(first), statistics.median(second)


async def catch_up_rate(urls: list[str], cids: list[Cid]) -> float:
    async with Fetcher(urls) as fetcher:
        start = time.perf_counter()
        await asyncio.gather(*(timed(fetcher, cid) for cid in cids))
        return len(cids) / (time.perf_counter() - start)


async def main() -> None:
    store, generator = MemoryBlockStore(), random.Random(0)
    async with AsyncExitStack() as stack:
        urls = [
            (await stack.enter_async_context(running_gateway(store, behaviour))).url
            for behaviour in (hanging, rate_limiting, lying, honest)
        ]
        for size in (AUDIT_BYTES, 5_000_000):
            cid = store_file(store, generator.randbytes(size))
            healthy, _ = await first_and_second_fetch(urls[-1:], cid)
            first, second = await first_and_second_fetch(urls, cid)
            print(
                f"{size:>9,} bytes: healthy {healthy:.3f} s; past three bad gateways {first:.3f} s"
                f" ({first - healthy:+.3f} s, target at most +1 s); next fetch {second:.3f} s"
            )
        cids = [store_file(store, generator.randbytes(AUDIT_BYTES)) for _ in range(AUDITS)]
        healthy, troubled = await catch_up_rate(urls[-1:], cids), await catch_up_rate(urls, cids)
        print(
            f"{AUDITS:,} audits: healthy {healthy:.0f} a second; past three bad gateways"
            f" {troubled:.0f} a second ({troubled / healthy:.2f}x)"
        )


if __name__ == "__main__":
    asyncio.run(main())
