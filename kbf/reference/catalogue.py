"""The KBF paper's 44 published references, fetched from their pinned commits when first needed."""

import os
from contextlib import suppress
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path

from kbf.addresses import parse_http_url
from kbf.errors import InputError, InvalidDataError, UnavailableError
from kbf.ipfs.sources import UrlSource, read_source
from kbf.names import model_key
from kbf.reference.document import Reference
from kbf.reference.loading import read_reference

DEFAULT_URL = "https://raw.githubusercontent.com/Ooo0ption/KBF"
URL_VARIABLE = "KBF_CATALOGUE_URL"

_PAPER_FOLDER = "b789b4b7abe119e28ec6260142564b2189ff5449/probes/reference"
_PAPER_SETS = """
    claude-opus-4.6 claude-sonnet-4.6 deepseek-v3.2 gemini-2.5-flash-lite gemini-3-flash-preview
    glm-4.7-flash glm-4.7 glm-5 gpt-4.1-mini gpt-4.1-nano gpt-5.4 kimi-k2-0905 llama-4-scout
    qwen3.5-27b qwen3.5-397b-a17b qwen3.5-9b
"""
_DATED_FOLDER = "df361a373d35120d64b28d9d9974bc7c6709f19f/probes/reference_202609"
_DATED_SETS = """
    claude-fable-5.1_20260911 claude-opus-4.6_20260912 claude-opus-5_20260911
    claude-sonnet-4.6_20260912 deepseek-v3.2_20260912 deepseek-v4-pro-0813_20260911
    deepseek-v4.1-flash_20260911 gemini-2.5-flash-lite_20260918 gemini-3-flash-preview_20260912
    glm-4.7_20260913 glm-5.3_20260911 glm-5_20260912 gpt-4.1-mini_20260915 gpt-4.1-nano_20260918
    gpt-5.4-mini_20260916 gpt-5.4_20260913 gpt-5.6-luna_20260915 gpt-5.6-sol_20260912
    gpt-6-astra_20260910 hy4-preview_20260911 kimi-k2-0905_20260912 kimi-k3_20260912
    llama-4-scout_20260918 minimax-m3_20260911 qwen3.5-27b_20260913 qwen3.5-397b-a17b_20260912
    qwen3.5-9b_20260913 seed-2-1-turbo_20260911
"""


@dataclass(frozen=True)
class CatalogueEntry:
    name: str
    """Selects this very set: the model, then `_` and its date, or `_paper` for the first sets."""
    path: str
    """Under the catalogue's URL, beginning with the commit."""

    @property
    def model(self) -> str:
        return self.name.rpartition("_")[0]


CATALOGUE = (
    *(CatalogueEntry(f"{m}_paper", f"{_PAPER_FOLDER}/{m}.json") for m in _PAPER_SETS.split()),
    *(CatalogueEntry(name, f"{_DATED_FOLDER}/{name}.json") for name in _DATED_SETS.split()),
)
"""Older sets come first."""


def find_in_catalogue(name: str) -> CatalogueEntry:
    """The set of that name, or that model's newest. Raises `InputError`, listing candidates."""
    key = model_key(name)
    newest = {model_key(entry.model): entry for entry in CATALOGUE}
    if found := (newest | {model_key(entry.name): entry for entry in CATALOGUE}).get(key):
        return found
    near = [known for known in newest if key in known or known in key]
    candidates = sorted(newest[k].model for k in near or get_close_matches(key, newest) or newest)
    raise InputError(
        f"the catalogue has no reference for exactly {name!r:.100}, and another version's would"
        f" give a wrong verdict. It has: {', '.join(candidates)}"
    )


async def load_catalogue_reference(entry: CatalogueEntry, cache_folder: Path) -> Reference:
    """Raises `UnavailableError` if it did not arrive, and `InvalidDataError` if it is wrong."""
    cached = cache_folder / f"{entry.name}.json"
    with suppress(OSError, InvalidDataError):
        return _reference_for(entry, cached.read_bytes())
    base = parse_http_url(os.environ.get(URL_VARIABLE) or DEFAULT_URL, URL_VARIABLE)
    url = base._replace(path=f"{base.path.rstrip('/')}/{entry.path}")
    try:
        reference = _reference_for(entry, await read_source(UrlSource(url)))
    except (UnavailableError, InvalidDataError) as error:
        problem = f"the catalogue's {entry.name}: {error}. {URL_VARIABLE} can name a mirror"
        raise type(error)(problem) from None
    # A cache that cannot be written costs only another download.
    with suppress(OSError):
        cache_folder.mkdir(parents=True, exist_ok=True)
        # In our own format, whose hashes show a torn write or any later damage.
        cached.write_bytes(reference.data)
    return reference


def _reference_for(entry: CatalogueEntry, data: bytes) -> Reference:
    reference = read_reference(data)
    header = reference.header
    if model_key(header.model) != model_key(entry.model):
        raise InvalidDataError(f"the file is a reference for {header.model}")
    if header.origin.kind != "paper" or not header.borrowed:
        raise InvalidDataError("the file is not one of the paper's sets")
    return reference
