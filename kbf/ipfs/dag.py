"""Walks over files and directories, within limits and without I/O.

A walk yields the CID that it needs next and is sent that block, already checked. So the block
store, the fetcher and the gateway all read with the same code.
"""

from collections.abc import Callable, Generator, Sequence
from typing import TypeAlias, TypeVar

from kbf.errors import InvalidDataError
from kbf.ipfs.cid import Cid
from kbf.ipfs.unixfs import MAX_BLOCKS, MAX_FILE_BYTES, Kind, Node, decode_node

MAX_DEPTH = 32
# Whatever in the blocks is not file content: links, names and padding.
MAX_STRUCTURE_BYTES = 4 * 1024 * 1024

T = TypeVar("T")
Walk: TypeAlias = Generator[Cid, bytes, T]


class IsDirectoryError(InvalidDataError):
    """A file was wanted, and the CID names a directory."""


class NoSuchPathError(InvalidDataError):
    """The directory is sound and does not hold that name."""


class DagReader:
    """Walks that share one allowance of links and structure. Use one reader for one job."""

    def __init__(self) -> None:
        self._links = 0
        self._structure_bytes = 0

    def node(self, cid: Cid, depth: int = 0) -> Walk[Node]:
        if depth > MAX_DEPTH:
            raise InvalidDataError(f"the content is nested more than {MAX_DEPTH} blocks deep")
        block = cid.inline_block
        if block is None:
            block = yield cid
        node = decode_node(cid, block)
        self._links += len(node.links)
        self._structure_bytes += len(block) - (len(node.data) if node.kind is Kind.FILE else 0)
        if self._links > MAX_BLOCKS:
            raise InvalidDataError(f"the content links to more than {MAX_BLOCKS:,} blocks")
        if self._structure_bytes > MAX_STRUCTURE_BYTES:
            raise InvalidDataError(f"the content has over {MAX_STRUCTURE_BYTES >> 20} MiB of links")
        return node

    def file(
        self, cid: Cid, path: Sequence[str] = (), max_bytes: int = MAX_FILE_BYTES
    ) -> Walk[bytes]:
        cid = yield from self.resolve(cid, path)
        node = yield from self.node(cid)
        if node.kind in (Kind.DIRECTORY, Kind.SHARD):
            raise IsDirectoryError(f"{cid} is a directory, not a file")
        if node.kind is not Kind.FILE:
            raise InvalidDataError(f"{cid} is a symbolic link, not a file")
        if node.file_size > max_bytes:
            raise InvalidDataError(f"{cid} is larger than the limit of {max_bytes:,} bytes")
        parts: list[bytes] = []
        yield from self.file_parts(node, range(node.file_size), parts.append)
        return b"".join(parts)

    def file_parts(
        self, node: Node, span: range, keep: Callable[[bytes], object], depth: int = 0
    ) -> Walk[None]:
        """Visit, in order, the blocks that hold the bytes in `span`."""
        keep(node.data)
        offset = len(node.data)
        for link, size in zip(node.links, node.part_sizes, strict=True):
            inner = range(span.start - offset, span.stop - offset)
            offset += size
            if size and (inner.stop <= 0 or inner.start >= size):
                continue
            child = yield from self.node(link.cid, depth + 1)
            if child.kind is not Kind.FILE or child.file_size != size:
                raise InvalidDataError(f"{link.cid} is not the part of a file that it should be")
            yield from self.file_parts(child, inner, keep, depth + 1)

    def resolve(self, cid: Cid, path: Sequence[str]) -> Walk[Cid]:
        for depth, name in enumerate(path):
            node = yield from self.node(cid, depth)
            found = yield from self.find(node, name.encode(errors="replace"))
            if found is None:
                raise NoSuchPathError(f"{cid} holds nothing named {name[:80]!r}")
            cid = found
        return cid

    def find(self, node: Node, name: bytes | None, depth: int = 0) -> Walk[Cid | None]:
        """Look a name up in a directory. Shards are searched in turn: None visits them all."""
        if node.kind is Kind.DIRECTORY:
            return next((link.cid for link in node.links if link.name == name), None)
        if node.kind is not Kind.SHARD:
            return None
        for link in node.links:
            if name and link.name[node.prefix_length :] == name:
                return link.cid
        for link in node.links:
            if len(link.name) == node.prefix_length:
                shard = yield from self.node(link.cid, depth + 1)
                if found := (yield from self.find(shard, name, depth + 1)):
                    return found
        return None

    def everything(self, root: Cid) -> Walk[None]:
        """Visit each block under `root` once, depth first."""
        seen = set()
        waiting = [(root, 0)]
        while waiting:
            cid, depth = waiting.pop()
            if cid not in seen:
                seen.add(cid)
                node = yield from self.node(cid, depth)
                waiting.extend((link.cid, depth + 1) for link in reversed(node.links))
