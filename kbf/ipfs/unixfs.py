"""UnixFS: cut a file into blocks as `ipfs add --cid-version=1` does, and decode one block."""

from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

from kbf.errors import InvalidDataError
from kbf.ipfs.cid import DAG_PB, RAW, Cid
from kbf.ipfs.wire import Message, field, read_varint

MAX_FILE_BYTES = 64 * 1024 * 1024
MAX_BLOCK_BYTES = 2 * 1024 * 1024
MAX_BLOCKS = 16_384

_CHUNK_BYTES = 256 * 1024
_LINKS_PER_NODE = 174

# Field numbers: of a dag-pb node, of its links, and of the UnixFS message in its data.
_NODE_DATA, _NODE_LINK = 1, 2
_LINK_CID, _LINK_NAME, _LINK_TREE_SIZE = 1, 2, 3
_TYPE, _DATA, _FILE_SIZE, _PART_SIZE, _FANOUT = 1, 2, 3, 4, 6


class Kind(Enum):
    DIRECTORY = 1
    FILE = 2
    SYMLINK = 4
    SHARD = 5


_KINDS = {0: Kind.FILE} | {kind.value: kind for kind in Kind}


class Link(NamedTuple):
    name: bytes
    cid: Cid


@dataclass(frozen=True)
class Node:
    kind: Kind
    data: bytes
    links: tuple[Link, ...] = ()
    # In a file: how many of its bytes lie under each link.
    part_sizes: tuple[int, ...] = ()
    # In a shard: the length of the bucket number that starts each link's name.
    prefix_length: int = 0

    @property
    def file_size(self) -> int:
        return len(self.data) + sum(self.part_sizes)


class _Part(NamedTuple):
    cid: Cid
    file_size: int
    tree_size: int


def file_cid(data: bytes) -> Cid:
    return import_file(data)[0]


def import_file(data: bytes) -> tuple[Cid, dict[Cid, bytes]]:
    """The file's CID and every block of it."""
    blocks: dict[Cid, bytes] = {}
    level = []
    for start in range(0, len(data) or 1, _CHUNK_BYTES):
        chunk = data[start : start + _CHUNK_BYTES]
        cid = Cid.of_block(RAW, chunk)
        blocks[cid] = chunk
        level.append(_Part(cid, len(chunk), len(chunk)))
    while len(level) > 1:
        starts = range(0, len(level), _LINKS_PER_NODE)
        level = [_join(level[start : start + _LINKS_PER_NODE], blocks) for start in starts]
    return level[0].cid, blocks


def _join(parts: list[_Part], blocks: dict[Cid, bytes]) -> _Part:
    file_size = sum(part.file_size for part in parts)
    links = b"".join(
        field(
            _NODE_LINK,
            field(_LINK_CID, bytes(cid)) + field(_LINK_NAME, b"") + field(_LINK_TREE_SIZE, size),
        )
        for cid, _, size in parts
    )
    content = field(_TYPE, Kind.FILE.value) + field(_FILE_SIZE, file_size)
    content += b"".join(field(_PART_SIZE, part.file_size) for part in parts)
    block = links + field(_NODE_DATA, content)
    cid = Cid.of_block(DAG_PB, block)
    blocks[cid] = block
    return _Part(cid, file_size, len(block) + sum(part.tree_size for part in parts))


def decode_node(cid: Cid, block: bytes) -> Node:
    if cid.codec == RAW:
        return Node(Kind.FILE, block)
    if cid.codec != DAG_PB:
        raise InvalidDataError(f"{cid} is not a file or directory: its codec is {cid.codec:#x}")
    outer = Message(block, max_fields=MAX_BLOCKS)
    links = tuple(map(_decode_link, outer.strings.get(_NODE_LINK, [])))
    content = Message(outer.string(_NODE_DATA), max_fields=len(links) + 8)
    kind = _KINDS.get(content.integer(_TYPE, -1))
    if kind is None:
        raise InvalidDataError(f"{cid} is not a file or directory")
    prefix_length = len(f"{content.integer(_FANOUT, 256) - 1:X}")
    node = Node(kind, content.string(_DATA), links, _part_sizes(content, len(links)), prefix_length)
    if kind is Kind.FILE and (
        len(node.part_sizes) != len(links)
        or content.integer(_FILE_SIZE, node.file_size) != node.file_size
    ):
        raise InvalidDataError(f"the sizes stated in {cid} do not add up")
    return node


def _decode_link(data: bytes) -> Link:
    link = Message(data, max_fields=3)
    return Link(link.string(_LINK_NAME), Cid.from_bytes(link.string(_LINK_CID)))


def _part_sizes(content: Message, link_count: int) -> tuple[int, ...]:
    """Protobuf lets a writer repeat the field, or pack all values into one."""
    sizes = list(content.integers.get(_PART_SIZE, []))
    packed, offset = content.string(_PART_SIZE), 0
    while offset < len(packed) and len(sizes) <= link_count:
        size, offset = read_varint(packed, offset)
        sizes.append(size)
    return tuple(sizes)
