"""Content identifiers, versions 0 and 1, hashed with SHA-256 or holding their block inline."""

import base64
import hashlib
from dataclasses import dataclass

from kbf.errors import InvalidDataError
from kbf.ipfs.wire import read_sized, read_varint, varint

RAW = 0x55
DAG_PB = 0x70
IDENTITY = 0x00
SHA2_256 = 0x12

MAX_INLINE_BYTES = 128
_MAX_TEXT_LENGTH = 300
_BASE58 = "123456789ABCDEFGHJKLMNPQRSTUVWXYZabcdefghijkmnopqrstuvwxyz"
_BASE36 = "0123456789abcdefghijklmnopqrstuvwxyz"


@dataclass(frozen=True, slots=True, repr=False)
class Cid:
    version: int
    codec: int
    hash_code: int
    digest: bytes

    def __post_init__(self) -> None:
        if self.hash_code not in (SHA2_256, IDENTITY):
            raise InvalidDataError(f"a CID uses hash function {self.hash_code:#x}, not SHA-256")
        if self.hash_code == SHA2_256 and len(self.digest) != 32:
            raise InvalidDataError("a CID's SHA-256 digest is not 32 bytes long")
        if len(self.digest) > MAX_INLINE_BYTES:
            raise InvalidDataError(f"a CID holds more than {MAX_INLINE_BYTES} bytes inline")

    @classmethod
    def v1(cls, codec: int, digest: bytes) -> "Cid":
        return cls(1, codec, SHA2_256, digest)

    @classmethod
    def of_block(cls, codec: int, block: bytes) -> "Cid":
        return cls.v1(codec, hashlib.sha256(block).digest())

    @classmethod
    def parse(cls, text: str) -> "Cid":
        """Read base32, base36, base58 or hexadecimal text; raises InvalidDataError."""
        try:
            return cls.from_bytes(_decode_text(text))
        except (ValueError, InvalidDataError) as error:
            reason = error if isinstance(error, InvalidDataError) else "wrong characters or length"
            raise InvalidDataError(f"{text[:80]!r} is not a usable CID: {reason}") from None

    @classmethod
    def from_bytes(cls, data: bytes) -> "Cid":
        cid, rest = cls.split(data)
        if rest:
            raise InvalidDataError("a CID is followed by stray bytes")
        return cid

    @classmethod
    def split(cls, data: bytes) -> tuple["Cid", bytes]:
        """The CID that `data` starts with, and what follows it."""
        if data.startswith(b"\x12\x20"):
            return cls(0, DAG_PB, SHA2_256, data[2:34]), data[34:]
        codec, offset = read_varint(data, 1)
        hash_code, offset = read_varint(data, offset)
        digest, offset = read_sized(data, offset)
        cid = cls(1, codec, hash_code, digest)
        if bytes(cid) != data[:offset]:
            raise InvalidDataError("a CID has an unknown version or padded numbers")
        return cid, data[offset:]

    @property
    def inline_block(self) -> bytes | None:
        return self.digest if self.hash_code == IDENTITY else None

    def matches(self, block: bytes) -> bool:
        if self.hash_code == IDENTITY:
            return block == self.digest
        return hashlib.sha256(block).digest() == self.digest

    def as_v1(self) -> "Cid":
        return Cid(1, self.codec, self.hash_code, self.digest)

    def __bytes__(self) -> bytes:
        multihash = varint(self.hash_code) + varint(len(self.digest)) + self.digest
        return b"\x01" + varint(self.codec) + multihash if self.version else multihash

    def __str__(self) -> str:
        if self.version:
            return "b" + base64.b32encode(bytes(self)).decode().rstrip("=").lower()
        number, text = int.from_bytes(bytes(self)), ""
        while number:
            number, digit = divmod(number, 58)
            text = _BASE58[digit] + text
        return text

    def __repr__(self) -> str:
        return f"Cid({str(self)!r})"


def _decode_text(text: str) -> bytes:
    if len(text) > _MAX_TEXT_LENGTH or not (text.isascii() and text.isalnum()):
        raise ValueError
    if text.startswith("Qm"):
        return _decode_digits(text, _BASE58)
    prefix, body = text[:1], text[1:]
    if prefix in ("b", "B"):
        return base64.b32decode(body + "=" * (-len(body) % 8), casefold=True)
    if prefix in ("f", "F"):
        return bytes.fromhex(body)
    if prefix in ("k", "K"):
        return _decode_digits(body.lower(), _BASE36)
    if prefix == "z":
        return _decode_digits(body, _BASE58)
    raise ValueError


def _decode_digits(text: str, alphabet: str) -> bytes:
    number = 0
    for character in text:
        number = number * len(alphabet) + alphabet.index(character)
    return number.to_bytes((number.bit_length() + 7) // 8)
