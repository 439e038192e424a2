"""`node.toml`, and the environment variables that override it."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from kbf.errors import InputError
from kbf.records import first_problem
from kbf.signing import checksum_address

_OVERRIDES = {
    "KBF_RPC_URL": "rpc_url",
    "KBF_REGISTRY": "registry",
    "KBF_KUBO_API": "kubo_api",
    "KBF_ALLOW_PRIVATE_PEERS": "allow_private_peers",
}


def _address(text: str) -> str:
    try:
        return checksum_address(text.strip())
    except InputError as error:
        raise ValueError(str(error)) from None


Address = Annotated[str, AfterValidator(_address)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True, allow_inf_nan=False)


class PinningService(Section):
    url: str
    token_env: str | None = None


class AntseedContract(Section):
    """For a deployment other than the newest on Base."""

    address: Address | None = None
    first_block: Annotated[int, Field(ge=0)] | None = None
    trail: Annotated[int, Field(ge=0)] | None = None


class Settings(Section):
    trust: list[Address] = []
    rpc_url: str | None = None
    registry: Address | None = None
    max_fee_gwei: Annotated[float, Field(gt=0)] = 5
    gateways: list[str] | None = None
    peers: list[str] = []
    """Other nodes' URLs, tried before the gateways."""
    allow_private_peers: bool = False
    kubo_api: str | None = None
    pinning: list[PinningService] = []
    disk_quota_mb: Annotated[float, Field(ge=0)] = 2048
    """For others' evidence; the node's own is outside it."""
    stranger_quota_mb: Annotated[float, Field(ge=0)] = 256
    antseed: AntseedContract = AntseedContract()
    listen: str = "127.0.0.1:8420"
    public_url: str | None = None


def read_settings(path: Path, environment: Mapping[str, str]) -> Settings:
    written: dict[str, Any] = {}
    if path.exists():
        try:
            written = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        except (tomllib.TOMLDecodeError, UnicodeDecodeError, RecursionError) as error:
            raise InputError(f"{path} is not valid UTF-8 TOML: {error}") from None
    variables = {key: name for name, key in _OVERRIDES.items() if environment.get(name)}
    written |= {key: environment[name].strip() for key, name in variables.items()}
    if (listed := environment.get("KBF_IPFS_GATEWAYS")) is not None:
        written["gateways"] = [url.strip() for url in listed.split(",") if url.strip()]
    try:
        return Settings.model_validate(written)
    except ValidationError as error:
        key = next(iter(error.errors()[0]["loc"]), "")
        raise InputError(f"{variables.get(str(key), path)}: {first_problem(error)}") from None
