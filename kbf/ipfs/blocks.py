"""Where blocks are kept, and reading files back out of such a store."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Protocol

from kbf.errors import UnavailableError
from kbf.ipfs.cid import Cid
from kbf.ipfs.dag import DagReader, Walk
from kbf.ipfs.unixfs import import_file


class BlockStore(Protocol):
    def get(self, cid: Cid) -> bytes | None: ...

    def put_many(self, blocks: Mapping[Cid, bytes]) -> None:
        """Keep all of the blocks or none, replacing any damaged copy."""


class MemoryBlockStore:
    def __init__(self) -> None:
        self.blocks: dict[Cid, bytes] = {}

    def get(self, cid: Cid) -> bytes | None:
        return self.blocks.get(cid)

    def put_many(self, blocks: Mapping[Cid, bytes]) -> None:
        self.blocks.update(blocks)


def store_file(store: BlockStore, data: bytes) -> Cid:
    cid, blocks = import_file(data)
    store.put_many(blocks)
    return cid


def read_stored_file(store: BlockStore, cid: Cid, path: Sequence[str] = ()) -> bytes:
    """Raises UnavailableError if a block is missing or damaged."""
    walk = DagReader().file(cid, path)
    try:
        wanted = next(walk)
        while True:
            wanted = walk.send(required_block(store, wanted))
    except StopIteration as finished:
        data: bytes = finished.value
        return data


def walked_blocks(store: BlockStore, walk: Walk[object]) -> Iterator[tuple[Cid, bytes]]:
    """Each block that the walk asks for, as it asks."""
    try:
        wanted = next(walk)
        while True:
            block = required_block(store, wanted)
            yield wanted, block
            wanted = walk.send(block)
    except StopIteration:
        return


def sound_block(store: BlockStore, cid: Cid) -> bytes | None:
    """A damaged copy counts as absent: it says nothing about the content."""
    block = store.get(cid) if cid.inline_block is None else cid.inline_block
    return block if block is not None and cid.matches(block) else None


def required_block(store: BlockStore, cid: Cid) -> bytes:
    block = sound_block(store, cid)
    if block is None:
        raise UnavailableError(f"block {cid} is missing from the store, or damaged")
    return block
