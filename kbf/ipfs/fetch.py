"""Fetch a file by CID from whoever has it, believing none of them."""

import asyncio
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Self

from kbf.addresses import Resolver, system_resolver
from kbf.errors import InputError, UnavailableError
from kbf.ipfs.blocks import BlockStore
from kbf.ipfs.cid import Cid
from kbf.ipfs.download import Download
from kbf.ipfs.gateways import BlockSource, Gateway, KuboSource, configured_gateways
from kbf.ipfs.kubo import Kubo
from kbf.ipfs.memory import SourceMemory
from kbf.ipfs.unixfs import MAX_FILE_BYTES

if TYPE_CHECKING:
    from kbf.ipfs.transport import Transport

HEDGE_SECONDS = 0.25
# Sources that deliver this much between two hedges need no help.
BRISK_BYTES = 256 * 1024
MAX_SOURCES_AT_ONCE = 8
MAX_FETCHES_AT_ONCE = 64
# When nobody else has the file, a short Retry-After is waited out.
MAX_WAIT_SECONDS = 5
MAX_WAITS = 2
# Else a peer that gives one block a round could make us pester every other source.
MAX_ROUNDS = 8


class Fetcher:
    """Tries the store, Kubo, peers and gateways, in that order. Cheap until it needs the network.

    `gateways=None` means KBF_IPFS_GATEWAYS, or else public ones. To keep what was learnt about
    sources, save `fetcher.memory.dump()` and pass `memory=SourceMemory.load(text)` next time.
    """

    def __init__(
        self,
        gateways: Sequence[str] | None = None,
        *,
        store: BlockStore | None = None,
        kubo: Kubo | str | None = None,
        allow_private_peers: bool = False,
        resolver: Resolver | None = None,
        memory: SourceMemory | None = None,
        silence_seconds: float = 15,
        deadline_seconds: float = 120,
    ) -> None:
        self.memory = memory or SourceMemory()
        self._gateways = configured_gateways(gateways)
        self._store = store
        self._kubo = (Kubo(kubo) if isinstance(kubo, str) else kubo) if kubo else None
        self._allow_private_peers = allow_private_peers
        self._resolver = resolver or system_resolver
        self._silence_seconds = silence_seconds
        self._deadline_seconds = deadline_seconds
        self.asks_peers = True
        self._slots = asyncio.Semaphore(MAX_FETCHES_AT_ONCE)
        self._transport: Transport | None = None

    @classmethod
    def only(cls, gateway: str) -> Self:
        """A fetcher that asks this gateway and nothing else, not even the peers it is given."""
        fetcher = cls([gateway])
        fetcher.asks_peers = False
        return fetcher

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        transport, self._transport = self._transport, None
        if transport:
            await transport.close()

    async def file(
        self,
        cid: Cid,
        path: Sequence[str] = (),
        *,
        peers: Sequence[str] = (),
        max_bytes: int = MAX_FILE_BYTES,
    ) -> bytes:
        """The file at `path` under `cid`. Its blocks are kept in the store.

        `peers` are gateway URLs from strangers. Raises UnavailableError if no source sent the
        right bytes, and InvalidDataError if the right bytes are malformed or past a limit.
        """
        download = await self._download(cid, path, peers, max_bytes)
        file = download.result()
        if self._store is not None and download.received_bytes:
            self._store.put_many(file.blocks)
        return file.data

    async def _download(
        self, cid: Cid, path: Sequence[str], peers: Sequence[str], max_bytes: int
    ) -> Download:
        download = Download(cid, path, max_bytes, self._store)
        if download.wanted is None:
            return download
        sources = self._sources(peers)
        reports: dict[BlockSource, str] = {}
        async with self._slots:
            with suppress(TimeoutError):
                async with asyncio.timeout(self._deadline_seconds):
                    await self._persist(sources, download, reports)
        if download.wanted is not None:
            told = "; ".join(f"{source.name} {report}" for source, report in reports.items())
            told = told or "it is not stored here, and there is no gateway to ask"
            raise UnavailableError(f"could not fetch {cid}: {told}")
        return download

    def _sources(self, peers: Sequence[str]) -> list[BlockSource]:
        sources: list[BlockSource] = []
        for url in peers if self.asks_peers else ():
            with suppress(InputError):
                peer = Gateway.parse(url, stranger=True)
                sources.append(next((own for own in self._gateways if own == peer), peer))
        sources += self._gateways
        if self._kubo:
            api = self._kubo.api_url
            sources = [KuboSource(api, search=False), *sources, KuboSource(api, search=True)]
        return list(dict.fromkeys(sources))

    async def _persist(
        self, sources: list[BlockSource], download: Download, reports: dict[BlockSource, str]
    ) -> None:
        waits = 0
        for _ in range(MAX_ROUNDS):
            before = download.received_bytes
            await self._race(sources, download, reports)
            if download.wanted is None:
                return
            # Each source may hold part of the file, so any progress earns another round.
            if download.received_bytes == before:
                rests = {source: self.memory.seconds_of_rest(source) for source in sources}
                sources = [source for source in sources if 0 < rests[source] <= MAX_WAIT_SECONDS]
                waits += 1
                if not sources or waits > MAX_WAITS:
                    return
                await asyncio.sleep(min(rests[source] for source in sources) + 0.01)

    async def _race(
        self, sources: list[BlockSource], download: Download, reports: dict[BlockSource, str]
    ) -> None:
        """Bring in the next source whenever one fails or all are slow."""
        waiting = deque(sorted(sources, key=self.memory.rank))
        running: dict[asyncio.Task[str | None], BlockSource] = {}
        brisk = False
        try:
            while (waiting or running) and download.wanted is not None:
                if waiting and len(running) < MAX_SOURCES_AT_ONCE and not (brisk and running):
                    source = waiting.popleft()
                    if rest := self.memory.seconds_of_rest(source):
                        reports.setdefault(source, f"is busy or silent: skipped for {rest:.0f} s")
                        continue
                    reports[source] = "did not finish in time"
                    running[asyncio.create_task(self._connect().draw(source, download))] = source
                before = download.received_bytes
                await asyncio.wait(
                    running, timeout=HEDGE_SECONDS, return_when=asyncio.FIRST_COMPLETED
                )
                brisk = download.received_bytes - before >= BRISK_BYTES
                self._settle(running, reports)
        finally:
            for task in running:
                task.cancel()
            await asyncio.gather(*running, return_exceptions=True)

    def _settle(
        self, running: dict[asyncio.Task[str | None], BlockSource], reports: dict[BlockSource, str]
    ) -> None:
        overtaken = []
        for task, source in list(running.items()):
            if not task.done():
                overtaken.append(source)
                continue
            del running[task]
            if report := task.result():
                reports[source] = report
                continue
            self.memory.served(source)
            for slow in overtaken:
                self.memory.failed(slow)

    def _connect(self) -> "Transport":
        if self._transport is None:
            from kbf.ipfs.transport import Transport

            self._transport = Transport(
                self.memory, self._resolver, self._allow_private_peers, self._silence_seconds
            )
        return self._transport
