"""RFC 6962 Merkle trees, with one inclusion proof for any set of leaves.

A proof lists, left to right, the roots of the largest subtrees that hold none of those leaves.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Mapping, Sequence
from hashlib import sha256

from kbf.errors import InvalidDataError


def leaf_hash(data: bytes) -> bytes:
    return sha256(b"\x00" + data).digest()


class MerkleTree:
    def __init__(self, leaf_hashes: Sequence[bytes]) -> None:
        self._size = len(leaf_hashes)
        self._subtrees = {(index, index + 1): leaf for index, leaf in enumerate(leaf_hashes)}
        self.root = self._subtree(0, self._size) if leaf_hashes else sha256().digest()

    def prove(self, indices: Iterable[int]) -> list[bytes]:
        proof: list[bytes] = []

        def reveal(start: int, end: int) -> bytes:
            proof.append(self._subtree(start, end))
            return proof[-1]

        _fold({index: self._subtrees[index, index + 1] for index in indices}, self._size, reveal)
        return proof

    def _subtree(self, start: int, end: int) -> bytes:
        if (start, end) not in self._subtrees:
            middle = _split(start, end)
            left, right = self._subtree(start, middle), self._subtree(middle, end)
            self._subtrees[start, end] = _parent(left, right)
        return self._subtrees[start, end]


def root_from_proof(leaves: Mapping[int, bytes], size: int, proof: Sequence[bytes]) -> bytes:
    """The root of the tree of `size` leaves that has these leaf hashes at these indices."""
    if not all(0 <= index < size for index in leaves):
        raise InvalidDataError("a leaf's index lies outside the tree")
    unused = list(reversed(proof))

    def take(_start: int, _end: int) -> bytes:
        if not unused:
            raise InvalidDataError("the inclusion proof is too short")
        return unused.pop()

    root = _fold(leaves, size, take)
    if unused:
        raise InvalidDataError("the inclusion proof is too long")
    return root


def _fold(leaves: Mapping[int, bytes], size: int, hidden: Callable[[int, int], bytes]) -> bytes:
    indices = sorted(leaves)

    def subtree(start: int, end: int, first: int, last: int) -> bytes:
        if first == last:
            return hidden(start, end)
        if end - start == 1:
            return leaves[start]
        middle = _split(start, end)
        cut = bisect_left(indices, middle, first, last)
        return _parent(subtree(start, middle, first, cut), subtree(middle, end, cut, last))

    return subtree(0, size, 0, len(indices))


def _split(start: int, end: int) -> int:
    return start + (1 << ((end - start - 1).bit_length() - 1))


def _parent(left: bytes, right: bytes) -> bytes:
    return sha256(b"\x01" + left + right).digest()
