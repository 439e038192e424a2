"""CARv1 archives: blocks in one file, each checked against its CID as it is read."""

import re
from collections.abc import Iterator, Mapping, Sequence

from kbf.errors import InvalidDataError, UnavailableError
from kbf.ipfs.blocks import BlockStore, MemoryBlockStore, walked_blocks
from kbf.ipfs.cid import Cid
from kbf.ipfs.dag import MAX_STRUCTURE_BYTES, DagReader
from kbf.ipfs.unixfs import MAX_BLOCK_BYTES, MAX_BLOCKS, MAX_FILE_BYTES
from kbf.ipfs.wire import MAX_VARINT_BYTES, read_varint, varint

# Room for an audit and its reference, each as large as a file may be.
MAX_CAR_BYTES = 2 * (MAX_FILE_BYTES + MAX_STRUCTURE_BYTES)
MAX_ROOTS = 255

# The header is the DAG-CBOR form of {"roots": [...], "version": 1}, which has one encoding.
_HEADER_START = b"\xa2\x65roots"
_HEADER_END = b"\x67version\x01"
_LINK_TAG = b"\xd8\x2a"
_CBOR_BYTES, _CBOR_ARRAY = 0x40, 0x80
_MAX_SECTION_BYTES = MAX_BLOCK_BYTES + 256


def is_car(data: bytes) -> bool:
    """Whether the data starts as a CARv1 does. JSON never does."""
    return re.match(rb"[\x80-\xff]{0,2}[\x00-\x7f]" + _HEADER_START, data) is not None


def car_header(roots: Sequence[Cid]) -> bytes:
    links = b"".join(
        _LINK_TAG + _cbor_head(_CBOR_BYTES, len(raw) + 1) + b"\0" + raw for raw in map(bytes, roots)
    )
    header = _HEADER_START + _cbor_head(_CBOR_ARRAY, len(roots)) + links + _HEADER_END
    return varint(len(header)) + header


def car_section(cid: Cid, block: bytes) -> bytes:
    name = bytes(cid)
    return varint(len(name) + len(block)) + name + block


def write_car(roots: Sequence[Cid], blocks: Mapping[Cid, bytes]) -> bytes:
    return b"".join([car_header(roots), *(car_section(*item) for item in blocks.items())])


def read_car(data: bytes) -> tuple[list[Cid], dict[Cid, bytes]]:
    """The roots and blocks. `import_car` also checks that nothing is missing."""
    reader = CarReader()
    blocks = dict(reader.feed(data))
    return reader.finish(), blocks


def export_car(store: BlockStore, roots: Sequence[Cid]) -> bytes:
    """Everything under the roots, as one archive. For an audit, its CID comes first."""
    return write_car(roots, _blocks_under(store, roots))


def import_car(store: BlockStore, data: bytes) -> list[Cid]:
    """Store what lies under the archive's roots, only if all of it is there, and return them."""
    roots, blocks = read_car(data)
    if not roots:
        raise InvalidDataError("the CAR names no root")
    archive = MemoryBlockStore()
    archive.put_many(blocks)
    try:
        complete = _blocks_under(archive, roots)
    except UnavailableError:
        raise InvalidDataError("the CAR is incomplete: it lacks blocks under its roots") from None
    store.put_many(complete)
    return roots


class CarReader:
    """Reads an archive as it arrives, so that the first wrong block ends a download."""

    def __init__(self, max_bytes: int = MAX_CAR_BYTES) -> None:
        self._max_bytes = max_bytes
        self._received = 0
        self._block_count = 0
        self._pending = bytearray()
        self._roots: list[Cid] | None = None

    def feed(self, chunk: bytes) -> Iterator[tuple[Cid, bytes]]:
        self._received += len(chunk)
        if self._received > self._max_bytes:
            raise InvalidDataError(f"the CAR is larger than {self._max_bytes:,} bytes")
        self._pending += chunk
        while (section := self._next_section()) is not None:
            if self._roots is None:
                self._roots = _read_roots(section)
                continue
            self._block_count += 1
            if self._block_count > 2 * MAX_BLOCKS:
                raise InvalidDataError(f"the CAR holds more than {2 * MAX_BLOCKS:,} blocks")
            cid, block = Cid.split(section)
            if not cid.matches(block):
                raise InvalidDataError(f"a block in the CAR does not match its CID, {cid}")
            yield cid, block

    def finish(self) -> list[Cid]:
        if self._pending or self._roots is None:
            raise InvalidDataError("the CAR is cut short")
        return self._roots

    def _next_section(self) -> bytes | None:
        head = self._pending[:MAX_VARINT_BYTES]
        if len(head) < MAX_VARINT_BYTES and all(byte >= 0x80 for byte in head):
            return None
        size, start = read_varint(head, 0)
        if size > _MAX_SECTION_BYTES:
            raise InvalidDataError(f"the CAR holds a block over {MAX_BLOCK_BYTES >> 20} MiB")
        if len(self._pending) < start + size:
            return None
        section = bytes(self._pending[start : start + size])
        del self._pending[: start + size]
        return section


def _blocks_under(store: BlockStore, roots: Sequence[Cid]) -> dict[Cid, bytes]:
    reader = DagReader()
    return {
        cid: block
        for root in dict.fromkeys(roots)
        for cid, block in walked_blocks(store, reader.everything(root))
    }


def _cbor_head(major_type: int, count: int) -> bytes:
    return bytes([major_type + count] if count < 24 else [major_type + 24, count])


def _read_cbor_head(data: bytes, major_type: int) -> tuple[int, bytes]:
    if data and 0 <= data[0] - major_type < 24:
        return data[0] - major_type, data[1:]
    if len(data) > 1 and data[0] == major_type + 24:
        return data[1], data[2:]
    raise InvalidDataError(f"the CAR's header is malformed or has over {MAX_ROOTS} roots")


def _read_roots(header: bytes) -> list[Cid]:
    if not (header.startswith(_HEADER_START) and header.endswith(_HEADER_END)):
        raise InvalidDataError("the data is not a version 1 CAR")
    count, rest = _read_cbor_head(header.removeprefix(_HEADER_START), _CBOR_ARRAY)
    roots = []
    for _ in range(count):
        size, rest = _read_cbor_head(rest.removeprefix(_LINK_TAG), _CBOR_BYTES)
        roots.append(Cid.from_bytes(rest[1:size]))
        rest = rest[size:]
    if rest != _HEADER_END:
        raise InvalidDataError("the CAR's header is malformed")
    return roots
