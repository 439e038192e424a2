"""The compiled registry, and the translation between its ABI and our records."""

import json
import re
from functools import lru_cache
from importlib.resources import files
from typing import Any

from eth_abi.abi import decode, encode
from eth_abi.exceptions import EncodingError
from eth_utils.abi import get_abi_input_types, get_abi_output_types
from eth_utils.address import to_checksum_address
from eth_utils.crypto import keccak

from chain.errors import ChainInputError
from chain.records import Entry, Record, Series, Verdict

PAGE = 256
MAX_URL_BYTES = 256

_ARTEFACT = json.loads(files("contracts").joinpath("registry.json").read_bytes())
_FUNCTIONS = {item["name"]: item for item in _ARTEFACT["abi"] if item["type"] == "function"}
_CID = re.compile(rb"\x01([\x55\x70])\x12\x20(.{32})", re.DOTALL)

RUNTIME_CODE = bytes.fromhex(_ARTEFACT["runtimeCode"][2:])
CREATION_CODE = bytes.fromhex(_ARTEFACT["creationCode"][2:])
DEPLOYER = "0x4e59b44847b379578588920cA78FbF26c0B4956C"
SALT = bytes(32)
REGISTRY_ADDRESS: str = to_checksum_address(
    keccak(b"\xff" + bytes.fromhex(DEPLOYER[2:]) + SALT + keccak(CREATION_CODE))[12:]
)


@lru_cache(maxsize=4096)
def checksummed(address: str) -> str:
    if not re.fullmatch(r"0[xX][0-9a-fA-F]{40}", address):
        # The text is not repeated: a private key is easily pasted here by mistake.
        raise ChainInputError("an address is 0x and 40 hexadecimal digits")
    return to_checksum_address(address.lower())


def encode_call(function: str, *arguments: Any) -> bytes:
    types = get_abi_input_types(_FUNCTIONS[function])
    selector = keccak(text=f"{function}({','.join(types)})")[:4]
    try:
        return selector + encode(types, arguments)
    except EncodingError:
        raise ChainInputError(f"a value is out of range for the registry's {function}") from None


def decode_result(function: str, result: bytes) -> tuple[Any, ...]:
    return decode(get_abi_output_types(_FUNCTIONS[function]), result)


def word(value: bytes) -> bytes:
    """The ABI encoder would pad a short value without a word of warning."""
    if len(value) != 32:
        raise ChainInputError(f"a subject or commitment is 32 bytes, not {len(value)}")
    return value


def split_cid(cid: bytes) -> tuple[int, bytes]:
    """The codec and the digest."""
    match = _CID.fullmatch(cid)
    if not match:
        raise ChainInputError("the registry takes only a CIDv1 that is raw or dag-pb, and sha2-256")
    return match[1][0], match[2]


def cid_key(cid: bytes) -> bytes:
    codec, digest = split_cid(cid)
    return keccak(bytes([codec]) + digest)


def entry_row(entry: Entry) -> tuple[Any, ...]:
    answers = (0, bytes(32)) if entry.answers is None else split_cid(entry.answers)
    claim = (word(entry.subject), int(entry.verdict), entry.series or 0, entry.number)
    return (*split_cid(entry.cid), *claim, *answers)


def record_from(row: tuple[Any, ...]) -> Record:
    record_id, _, auditor, block, time, retracted, claimed, gateway = row
    codec, digest, subject, verdict, series, number, answers_codec, answers_digest = claimed
    answers = _join_cid(answers_codec, answers_digest) if answers_codec else None
    cid = _join_cid(codec, digest)
    entry = Entry(cid, subject, Verdict(verdict), series or None, number, answers)
    return Record(record_id, checksummed(auditor), block, time, entry, retracted, url_from(gateway))


def series_from(row: tuple[Any, ...]) -> Series:
    series_id, _, auditor, block, time, commitment, size = row
    return Series(series_id, checksummed(auditor), block, time, commitment, size)


def url_from(announced: bytes) -> str | None:
    return announced.decode(errors="replace") or None


def _join_cid(codec: int, digest: bytes) -> bytes:
    return bytes([1, codec, 0x12, 0x20]) + digest
