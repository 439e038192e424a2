"""Varints and the two kinds of protobuf field that IPFS formats are made of."""

from kbf.errors import InvalidDataError

MAX_VARINT_BYTES = 10


def varint(number: int) -> bytes:
    encoded = bytearray()
    while number >= 0x80:
        encoded.append(number & 0x7F | 0x80)
        number >>= 7
    encoded.append(number)
    return bytes(encoded)


def read_varint(data: bytes | bytearray, offset: int) -> tuple[int, int]:
    """The number at `offset`, and the offset after it."""
    number = 0
    for index, byte in enumerate(data[offset : offset + MAX_VARINT_BYTES]):
        number |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return number, offset + index + 1
    raise InvalidDataError("a varint is cut short or too long")


def read_sized(data: bytes, offset: int) -> tuple[bytes, int]:
    """The length-prefixed bytes at `offset`, and the offset after them."""
    size, start = read_varint(data, offset)
    if start + size > len(data):
        raise InvalidDataError("a length points past the end of the data")
    return data[start : start + size], start + size


def field(number: int, value: int | bytes) -> bytes:
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    return varint(number << 3 | 2) + varint(len(value)) + value


class Message:
    """The fields of one protobuf message, by field number."""

    def __init__(self, data: bytes, max_fields: int) -> None:
        self.integers: dict[int, list[int]] = {}
        self.strings: dict[int, list[bytes]] = {}
        offset = 0
        for _ in range(max_fields):
            if offset == len(data):
                break
            key, offset = read_varint(data, offset)
            if key & 7 == 0:
                integer, offset = read_varint(data, offset)
                self.integers.setdefault(key >> 3, []).append(integer)
            elif key & 7 == 2:
                string, offset = read_sized(data, offset)
                self.strings.setdefault(key >> 3, []).append(string)
            else:
                raise InvalidDataError("a block is not dag-pb")
        if offset < len(data):
            raise InvalidDataError(f"part of a block has more than {max_fields:,} fields")

    def integer(self, number: int, default: int) -> int:
        return self.integers.get(number, [default])[-1]

    def string(self, number: int) -> bytes:
        return self.strings.get(number, [b""])[-1]
