"""Randomness that any language can reproduce from a seed."""

import struct
from collections.abc import Iterable, Iterator, Sequence
from hashlib import sha256
from itertools import count
from typing import TypeVar

Item = TypeVar("Item")


class HashStream:
    """The big-endian 64-bit words of SHA-256(seed, label, 8-byte counter), counting from 0."""

    def __init__(self, seed: bytes, label: str) -> None:
        self._words = _words(seed + label.encode())

    def below(self, bound: int) -> int:
        # Words past the last whole multiple of the bound would favour small values.
        limit = 2**64 - 2**64 % bound
        while (word := next(self._words)) >= limit:
            pass
        return word % bound

    def choice(self, items: Sequence[Item]) -> Item:
        return items[self.below(len(items))]

    def draw(self, items: Iterable[Item]) -> Iterator[Item]:
        """A forward Fisher-Yates shuffle that takes one draw for each item read."""
        pool = list(items)
        for position in range(len(pool)):
            other = position + self.below(len(pool) - position)
            pool[position], pool[other] = pool[other], pool[position]
            yield pool[position]

    def shuffled(self, items: Iterable[Item]) -> list[Item]:
        return list(self.draw(items))


def _words(prefix: bytes) -> Iterator[int]:
    for counter in count():
        yield from struct.unpack(">4Q", sha256(prefix + counter.to_bytes(8)).digest())
