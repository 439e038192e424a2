"""From a base URL as people paste it to the addresses worth trying."""

import ipaddress
import re
from urllib.request import getproxies, proxy_bypass

import httpx

from kbf.addresses import parse_http_url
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
    pasted = parse_http_url(text.strip().strip("\"'<>"), "the base URL")
    try:
        url = httpx.URL(pasted.geturl())
        _ = url.host  # Malformed Punycode shows only when it is decoded.
    except (httpx.InvalidURL, UnicodeError):
        raise InputError("the base URL is not a valid http(s) URL") from None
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


def endpoint_host(url: httpx.URL) -> str:
    """One spelling for each endpoint: in ASCII, and always with its port."""
    host = url.raw_host.decode().rstrip(".")
    port = url.port or (443 if url.scheme == "https" else 80)
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def proxy_for(url: httpx.URL) -> str | None:
    """The environment's proxy, which never gets a key that is meant for this machine."""
    proxies = getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    if not proxy or is_loopback(url.host) or proxy_bypass(url.netloc.decode()):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def is_loopback(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host.rstrip(".").rpartition(".")[2] == "localhost"
    # Servers print 0.0.0.0 as their address, and people paste it.
    return address.is_loopback or address.is_unspecified
