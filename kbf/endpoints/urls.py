"""From a base URL as people paste it to the addresses worth trying."""

import ipaddress
import re

import httpx

from kbf.endpoints.base import WireFormat
from kbf.errors import InputError

ROUTES: dict[WireFormat, str] = {
    "openai": "/chat/completions",
    "anthropic": "/messages",
    "responses": "/responses",
}
_PASTED_ROUTE = re.compile(r"/(chat/completions|completions|messages|responses|models)$")
_VERSIONED = re.compile(r"/v\d|/deployments/")


def parse_base_url(text: str) -> httpx.URL:
    """The URL with a scheme, and without the route that people often paste with it."""
    pasted = text.strip().strip("\"'<>")
    try:
        url = httpx.URL(pasted if "://" in pasted else f"https://{pasted}")
    except httpx.InvalidURL:
        raise InputError("the base URL is not a URL; it looks like https://host/v1") from None
    if url.scheme not in ("http", "https") or not url.host or not 0 < (url.port or 1) < 65536:
        raise InputError("the base URL needs http or https and a host, as in https://host/v1")
    if "://" not in pasted and _is_loopback(url.host):
        url = url.copy_with(scheme="http")
    return url.copy_with(path=_PASTED_ROUTE.sub("", url.path.rstrip("/")), fragment=None)


def base_candidates(base: httpx.URL) -> list[httpx.URL]:
    """A path that names its version is taken as it is; any other may be missing one."""
    path = base.path.rstrip("/")
    if _VERSIONED.search(path):
        return [base]
    paths = [path, f"{path}/v1"] if path else ["/v1", "", "/api/v1"]
    return [base.copy_with(path=candidate) for candidate in paths]


def with_route(base: httpx.URL, route: str) -> httpx.URL:
    return base.copy_with(path=base.path.rstrip("/") + route)


def host_and_port(url: httpx.URL) -> str:
    host = url.raw_host.decode().rstrip(".")
    port = url.port or (443 if url.scheme == "https" else 80)
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
