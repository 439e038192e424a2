"""The steps of sending: price, sign, broadcast, look for the receipt."""

import re
from dataclasses import dataclass
from enum import Enum
from typing import Any

import rlp  # type: ignore[import-untyped]
from coincurve import PrivateKey
from eth_utils.crypto import keccak

from chain.errors import FeesTooHighError, RpcRefusedError
from chain.records import Receipt
from chain.rpc import Rpc, data, quantity

GWEI = 10**9


@dataclass(frozen=True, slots=True)
class Call:
    to: str
    data: bytes = b""
    value: int = 0


@dataclass(frozen=True, slots=True)
class Fees:
    """Wei for each unit of gas, as in EIP-1559."""

    maximum: int
    tip: int


class Broadcast(Enum):
    """How a provider took a transaction. Each value matches the words of geth, reth and anvil."""

    POOLED = "already known|already imported|known transaction"
    UNDERPRICED = "underpriced|less than block base fee"
    NONCE_USED = "nonce too low"
    UNAFFORDABLE = "insufficient funds"


async def market_fees(rpc: Rpc, base_fee: int, ceiling: int) -> Fees:
    if base_fee >= ceiling:
        raise FeesTooHighError(
            f"gas costs {base_fee / GWEI:g} gwei, and the fee ceiling is {ceiling / GWEI:g} gwei"
        )
    tip = max(await rpc.request("eth_maxPriorityFeePerGas", [], quantity), 1)
    return Fees(min(2 * base_fee + tip, ceiling), min(tip, ceiling - base_fee))


def repriced(fees: Fees, market: Fees, ceiling: int) -> Fees:
    """Fees with which a transaction replaces a stuck one: pools want both a tenth higher."""
    if fees.maximum * 11 > ceiling * 10:
        raise FeesTooHighError(
            f"a transaction is stuck, and replacing it would pass the fee ceiling of "
            f"{ceiling / GWEI:g} gwei; it may still be mined when fees fall"
        )
    maximum = min(max(fees.maximum * 5 // 4 + 1, market.maximum), ceiling)
    # The maximum rises slowly to leave room under the ceiling; the tip is what gets it mined.
    return Fees(maximum, min(max(2 * fees.tip, market.tip), maximum))


def sign(key: PrivateKey, call: Call, *, chain_id: int, nonce: int, gas: int, fees: Fees) -> bytes:
    """An EIP-1559 transaction. eth_account would raise the recursion limit past the C stack."""
    fields = [
        chain_id,
        nonce,
        fees.tip,
        fees.maximum,
        gas,
        data(call.to),
        call.value,
        call.data,
        [],
    ]
    signature = key.sign_recoverable(keccak(b"\x02" + rlp.encode(fields)), hasher=None)
    r, s = int.from_bytes(signature[:32]), int.from_bytes(signature[32:64])
    return b"\x02" + bytes(rlp.encode([*fields, signature[64], r, s]))


async def broadcast(rpc: Rpc, transaction: bytes) -> Broadcast:
    try:
        await rpc.request("eth_sendRawTransaction", ["0x" + transaction.hex()], str)
    except RpcRefusedError as refusal:
        for outcome in Broadcast:
            if re.search(outcome.value, str(refusal), re.I):
                return outcome
        raise
    return Broadcast.POOLED


async def find_receipt(rpc: Rpc, transaction: bytes) -> Receipt | None:
    name = "0x" + keccak(transaction).hex()

    def parse(found: Any) -> Receipt | None:
        if found is None or found["blockNumber"] is None:
            return None
        block, gas_used = quantity(found["blockNumber"]), quantity(found["gasUsed"])
        return Receipt(name, block, gas_used, succeeded=quantity(found["status"]) == 1)

    return await rpc.request("eth_getTransactionReceipt", [name], parse)
