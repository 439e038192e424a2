"""The places that blocks can be asked for."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from urllib.parse import SplitResult, quote

from kbf.addresses import host_and_port, parse_http_url
from kbf.ipfs.cid import Cid

# ipfs.io and dweb.link turn programs away.
DEFAULT_GATEWAYS = (
    "https://trustless-gateway.link",
    "https://ipfs.filebase.io",
    "https://gateway.pinata.cloud",
    "https://4everland.io",
    "https://ipfs.orbitor.dev",
)


@dataclass(frozen=True)
class Gateway:
    url: SplitResult = field(repr=False)
    # Named by a stranger, not by the operator.
    stranger: bool = field(default=False, compare=False)
    method = "GET"

    @classmethod
    def parse(cls, text: str, *, stranger: bool = False) -> "Gateway":
        url = parse_http_url(text, "an IPFS gateway")
        # Asked as "localhost", Kubo redirects to CID.ipfs.localhost, which may not resolve.
        netloc = re.sub(r"(?i)^localhost(?=:|$)", "127.0.0.1", url.netloc)
        path = url.path.rstrip("/").removesuffix("/ipfs")
        return cls(url._replace(netloc=netloc, path=path, fragment=""), stranger)

    @property
    def name(self) -> str:
        return host_and_port(self.url)

    @property
    def identity(self) -> str:
        return self.url.geturl()

    def block_url(self, cid: Cid) -> str:
        return self._url(str(cid), "format=raw")

    def car_url(self, cid: Cid, path: Sequence[str]) -> str:
        names = [str(cid), *(quote(name, safe="", errors="replace") for name in path)]
        return self._url("/".join(names), "format=car&dag-scope=entity")

    def _url(self, content: str, query: str) -> str:
        query = f"{query}&{self.url.query}".rstrip("&")
        return self.url._replace(path=f"{self.url.path}/ipfs/{content}", query=query).geturl()


@dataclass(frozen=True)
class KuboSource:
    """Kubo's own blocks, or with `search` those that it can get from the IPFS network."""

    url: SplitResult = field(repr=False)
    search: bool
    stranger = False
    method = "POST"

    @property
    def name(self) -> str:
        return "the IPFS network through Kubo" if self.search else "Kubo"

    @property
    def identity(self) -> str:
        return f"{self.name} {self.url.geturl()}"

    def block_url(self, cid: Cid) -> str:
        query = f"arg={cid}&timeout=60s&offline={'false' if self.search else 'true'}"
        return self.url._replace(path=f"{self.url.path}/block/get", query=query).geturl()


BlockSource = Gateway | KuboSource


def configured_gateways(urls: Sequence[str] | None) -> list[Gateway]:
    if urls is None:
        listed = os.environ.get("KBF_IPFS_GATEWAYS")
        urls = DEFAULT_GATEWAYS if listed is None else re.split(r"[,;\s]+", listed)
    return [Gateway.parse(url) for url in urls if url.strip()]
