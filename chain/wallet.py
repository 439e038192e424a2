"""Send a call and wait until it is mined, remembering nothing between calls.

The registry ignores repeats, so it is enough to send at least once. Every call bids for the
account's lowest unmined nonce. That leaves no gaps, and clears whatever a crash left stuck there.
"""

import asyncio
import time

from coincurve import PrivateKey
from eth_utils.crypto import keccak

from chain.contract import checksummed
from chain.errors import (
    ChainInputError,
    NotMinedError,
    RevertedError,
    RpcRefusedError,
    WalletEmptyError,
)
from chain.records import Receipt
from chain.rpc import Rpc, quantity
from chain.transactions import (
    GWEI,
    Broadcast,
    Call,
    broadcast,
    find_receipt,
    market_fees,
    repriced,
    sign,
)

DEFAULT_FEE_CEILING = 5 * GWEI
# How many times to look before believing what a lagging provider might also say.
_LOOKS = 4


class Wallet:
    """One account. `fee_ceiling` is in wei for each unit of gas, and times are in seconds."""

    def __init__(
        self,
        rpc: Rpc,
        key: bytes,
        *,
        fee_ceiling: int = DEFAULT_FEE_CEILING,
        stuck_after: float = 30,
        timeout: float = 180,
    ) -> None:
        try:
            self._key = PrivateKey(key if len(key) == 32 else bytes(32))
        except ValueError:
            raise ChainInputError("the private key is not a 32-byte secp256k1 key") from None
        point = self._key.public_key.format(compressed=False)[1:]
        self.address = checksummed("0x" + keccak(point)[12:].hex())
        self.rpc = rpc
        self._ceiling = fee_ceiling
        self._stuck_after = stuck_after
        self._timeout = timeout
        self._pause = min(stuck_after / 10, 0.5)
        self._sending = asyncio.Lock()

    async def send(self, call: Call) -> Receipt:
        async with self._sending:
            try:
                async with asyncio.timeout(self._timeout):
                    while not (receipt := await self._bid_for_next_nonce(call)):
                        pass
            except TimeoutError:
                raise self._not_mined() from None
        if not receipt.succeeded:
            raise RevertedError(f"transaction {receipt.transaction} was mined, but reverted")
        return receipt

    async def await_receipt(self, transaction: bytes) -> Receipt:
        """Wait for a transaction that someone else signed."""
        deadline = time.monotonic() + self._timeout
        while not (receipt := await find_receipt(self.rpc, transaction)):
            if time.monotonic() > deadline:
                raise self._not_mined()
            await asyncio.sleep(self._pause)
        return receipt

    async def _bid_for_next_nonce(self, call: Call) -> Receipt | None:
        """None if another transaction took the nonce."""
        chain_id, nonce = await self.rpc.chain_id(), await self._nonce()
        gas = await self._estimate(call, chain_id)
        fees = await market_fees(self.rpc, (await self.rpc.block()).base_fee, self._ceiling)
        pooled: list[bytes] = []
        waited = False
        while True:
            signed = sign(self._key, call, chain_id=chain_id, nonce=nonce, gas=gas, fees=fees)
            outcome = await broadcast(self.rpc, signed)
            if outcome is Broadcast.UNAFFORDABLE:
                raise self._empty(chain_id)
            if outcome is Broadcast.NONCE_USED:
                # A retried broadcast can be refused because its first try was mined.
                return await self._own_receipt([*pooled, signed])
            if outcome is Broadcast.POOLED:
                pooled.append(signed)
            # A rival for the nonce may be a healthy one from another process: it gets one wait.
            if outcome is Broadcast.POOLED or not waited:
                waited = True
                if await self._nonce_gets_used(nonce):
                    return await self._own_receipt(pooled)
            market = await market_fees(self.rpc, (await self.rpc.block()).base_fee, self._ceiling)
            fees = repriced(fees, market, self._ceiling)

    async def _nonce(self) -> int:
        return await self.rpc.request("eth_getTransactionCount", [self.address, "latest"], quantity)

    async def _nonce_gets_used(self, nonce: int) -> bool:
        deadline, pause = time.monotonic() + self._stuck_after, 0.01
        while await self._nonce() <= nonce:
            if time.monotonic() > deadline:
                return False
            await asyncio.sleep(pause)
            pause = min(2 * pause, 2 * self._pause)
        return True

    async def _own_receipt(self, transactions: list[bytes]) -> Receipt | None:
        for _ in range(_LOOKS if transactions else 0):
            for transaction in reversed(transactions):
                if receipt := await find_receipt(self.rpc, transaction):
                    return receipt
            await asyncio.sleep(self._pause)
        return None

    async def _estimate(self, call: Call, chain_id: int, looks: int = _LOOKS) -> int:
        fields = {"from": self.address, "to": call.to, "data": "0x" + call.data.hex()}
        try:
            # Not the pending state, which may count the very transaction that this one replaces.
            params = [fields | {"value": hex(call.value)}, "latest"]
            gas = await self.rpc.request("eth_estimateGas", params, quantity)
        except RevertedError:
            if looks == 1:
                raise
            await asyncio.sleep(self._pause)
            return await self._estimate(call, chain_id, looks - 1)
        except RpcRefusedError:
            if await self.rpc.balance(self.address) <= call.value:
                raise self._empty(chain_id) from None
            raise
        return gas * 5 // 4

    def _empty(self, chain_id: int) -> WalletEmptyError:
        return WalletEmptyError(
            f"{self.address} cannot pay for gas on chain {chain_id}; send it some ether"
        )

    def _not_mined(self) -> NotMinedError:
        return NotMinedError(f"the transaction was not mined within {self._timeout:g} s")
