"""What each source did lately, so that the next fetch asks the good ones first."""

import hashlib
import json
import time
from dataclasses import asdict, dataclass

from kbf.ipfs.gateways import BlockSource

FAILURE_SECONDS = 300
LIE_SECONDS = 24 * 3600
MAX_RETRY_AFTER_SECONDS = 3600
# Waiting out every timeout would stall a node that has thousands of audits to fetch.
TIMEOUTS_BEFORE_REST = 3
REST_SECONDS = 30
MAX_SOURCES = 4096

_VERSION = 1


@dataclass
class _Conduct:
    failing_until: float = 0
    lying_until: float = 0
    resting_until: float = 0
    timeouts: float = 0


class SourceMemory:
    def __init__(self) -> None:
        self._sources: dict[str, _Conduct] = {}

    def dump(self) -> str:
        """Text for `load`. Sources are named by hash, since a URL may hold a token."""
        sources = {
            key: asdict(conduct)
            for key, conduct in self._sources.items()
            if max(conduct.failing_until, conduct.lying_until, conduct.resting_until) > time.time()
        }
        return json.dumps({"version": _VERSION, "sources": sources})

    @classmethod
    def load(cls, text: str | None) -> "SourceMemory":
        """Only speed depends on this memory, so text that cannot be read gives an empty one."""
        memory = cls()
        try:
            saved = json.loads(text or "")
            if saved["version"] == _VERSION:
                memory._sources = {
                    key: _Conduct(**{name: float(value) for name, value in fields.items()})
                    for key, fields in saved["sources"].items()
                }
        except (ValueError, TypeError, KeyError, AttributeError):
            pass
        return memory

    def rank(self, source: BlockSource) -> tuple[bool, bool]:
        """Sorts failing sources late and lying ones last. All that they send is still checked."""
        conduct, now = self._recall(source), time.time()
        return conduct.lying_until > now, conduct.failing_until > now

    def seconds_of_rest(self, source: BlockSource) -> float:
        return max(0.0, self._recall(source).resting_until - time.time())

    def served(self, source: BlockSource) -> None:
        conduct = self._recall(source)
        conduct.failing_until = conduct.timeouts = 0

    def failed(self, source: BlockSource) -> None:
        self._note(source).failing_until = time.time() + FAILURE_SECONDS

    def lied(self, source: BlockSource) -> None:
        self._note(source).lying_until = time.time() + LIE_SECONDS

    def timed_out(self, source: BlockSource) -> None:
        self.failed(source)
        conduct = self._note(source)
        conduct.timeouts += 1
        if conduct.timeouts >= TIMEOUTS_BEFORE_REST:
            self.rest(source, REST_SECONDS)

    def rest(self, source: BlockSource, seconds: float) -> None:
        conduct = self._note(source)
        until = time.time() + min(seconds, MAX_RETRY_AFTER_SECONDS)
        conduct.resting_until = max(conduct.resting_until, until)

    def _recall(self, source: BlockSource) -> _Conduct:
        return self._sources.get(_key(source)) or _Conduct()

    def _note(self, source: BlockSource) -> _Conduct:
        key = _key(source)
        conduct = self._sources[key] = self._sources.pop(key, _Conduct())
        if len(self._sources) > MAX_SOURCES:
            del self._sources[next(iter(self._sources))]
        return conduct


def _key(source: BlockSource) -> str:
    return hashlib.sha256(source.identity.encode()).hexdigest()[:32]
