"""One file on its way in. Any number of sources may feed it blocks at once."""

from collections.abc import Sequence
from dataclasses import dataclass

from kbf.errors import InvalidDataError
from kbf.ipfs.blocks import BlockStore, sound_block
from kbf.ipfs.cid import Cid
from kbf.ipfs.dag import DagReader

# A CAR may send blocks before they are needed, or that never will be.
MAX_EARLY_BYTES = 8 * 1024 * 1024


@dataclass(frozen=True)
class VerifiedFile:
    data: bytes
    # The file's blocks, and those of the directories on its path.
    blocks: dict[Cid, bytes]


class Download:
    def __init__(
        self, root: Cid, path: Sequence[str], max_bytes: int, store: BlockStore | None
    ) -> None:
        self.root, self.path, self.max_bytes = root, path, max_bytes
        # None once the file is whole, or is known to be unreadable.
        self.wanted: Cid | None = None
        self.received_bytes = 0
        self._store = store
        self._blocks: dict[Cid, bytes] = {}
        self._early: dict[Cid, bytes] = {}
        self._early_bytes = 0
        self._outcome: bytes | InvalidDataError | None = None
        self._walk = DagReader().file(root, path, max_bytes)
        self._advance(None)

    @property
    def has_room(self) -> bool:
        return self._early_bytes <= MAX_EARLY_BYTES

    def offer(self, cid: Cid, block: bytes) -> None:
        """Take a block that has been checked against `cid`."""
        if self.wanted is None or cid in self._blocks:
            return
        # A gateway may name a CIDv0 block by its CIDv1.
        name = cid.as_v1()
        if name == self.wanted.as_v1():
            self.received_bytes += len(block) + 1
            self._advance(block)
        elif self.has_room and name not in self._early:
            self._early[name] = block
            self._early_bytes += len(block) + 256

    def result(self) -> VerifiedFile:
        """Raises InvalidDataError if sound blocks made up something malformed or too large."""
        if isinstance(self._outcome, InvalidDataError):
            raise self._outcome
        assert self._outcome is not None
        return VerifiedFile(self._outcome, self._blocks)

    def _advance(self, block: bytes | None) -> None:
        try:
            if self.wanted is None:
                self.wanted = next(self._walk)
            while block is not None or (block := self._at_hand(self.wanted)) is not None:
                self._blocks[self.wanted] = block
                self.wanted, block = self._walk.send(block), None
        except StopIteration as finished:
            self.wanted, self._outcome = None, finished.value
        except InvalidDataError as error:
            self.wanted, self._outcome = None, error

    def _at_hand(self, cid: Cid) -> bytes | None:
        block = self._blocks.get(cid, self._early.get(cid.as_v1()))
        if block is None and self._store is not None:
            return sound_block(self._store, cid)
        return block
