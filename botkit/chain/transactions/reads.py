"""The reads that a `Sender` makes about its own account."""

from collections.abc import Sequence
from contextlib import suppress

from attrs import frozen

from botkit.abi import Call, Contract, Revert, from_hex
from botkit.chain.rpc.client import Rpc
from botkit.chain.transactions import facts
from botkit.chain.transactions.records import NonceRecord
from botkit.chain.transactions.state import Reading
from botkit.chain.values import Block, Receipt, quantity
from botkit.reads import ProviderError

_L1_FEE_ORACLE = Contract(from_hex("0x420000000000000000000000000000000000000F"))
_ENVELOPE_BYTES = 100
_ABSURD_L1_FEE_WEI = 10**17
_MOST_GAS = 2**24  # what one transaction may ask for


@frozen
class Account:
    """The reads about one address. Each raises `ProviderError` if no node answers."""

    address: bytes

    async def mined_count(self, rpc: Rpc, block: Block | None) -> int:
        """How many of its transactions are mined by `block`, or by the newest."""
        batch = rpc.batch(block)
        count = batch.nonce(self.address)
        await batch.send()
        return count.value

    async def reading(self, rpc: Rpc, reading: Reading, data_bytes: int) -> int:
        """One reading. The L1 fee is that of a transaction with `data_bytes` of calldata."""
        batch = rpc.batch()
        match reading:
            case "mined_count":
                return await self.mined_count(rpc, None)
            case "tip":
                answer = batch.request("eth_maxPriorityFeePerGas", [], quantity)
            case "balance":
                answer = batch.balance(self.address)
            case "l1_fee":  # None on a chain that is no rollup
                signature, size = "getL1FeeUpperBound(uint256)", data_bytes + _ENVELOPE_BYTES
                fee = batch.try_call(
                    _L1_FEE_ORACLE.call(signature, size, returns="uint256", into=int)
                )
                await batch.send()
                return fee.value if fee.value and fee.value < _ABSURD_L1_FEE_WEI else 0
        await batch.send()
        return answer.value

    async def estimate(self, rpc: Rpc, call: Call[object]) -> int | Revert:
        """The gas, with a quarter to spare, or else why the call reverts."""
        batch = rpc.batch()
        gas = batch.estimate(call, self.address)
        await batch.send()
        if isinstance(gas.value, int):
            return min(gas.value * 5 // 4, _MOST_GAS)
        return call.revert(gas.value.data)


async def check_block(rpc: Rpc, number: int) -> facts.BlockChecked:
    """Read the hash of the canonical block with this number."""
    batch = rpc.batch()
    header = batch.header(number)
    await batch.send()
    return facts.BlockChecked(number, header.value.hash)


async def seek_receipts(
    rpc: Rpc, head: Block, records: Sequence[NonceRecord], watched: int | None
) -> list[facts.BlockChecked | facts.ReceiptSought]:
    """The receipts of spent nonces, where they are in sealed, canonical blocks.

    The `watched` block is checked along with those blocks, so that all are on one chain.
    """
    receipts = await _receipts(rpc, records)
    # A receipt may come from a block that is not sealed yet, or that a reorg has dropped.
    numbers = {receipt.block_number for receipt in receipts.values() if receipt}
    if numbers and watched is not None:
        numbers.add(watched)
    batch = rpc.batch()
    headers = {number: batch.header(number) for number in sorted(numbers) if number < head.number}
    await batch.send()
    hashes = {number: header.value.hash for number, header in headers.items()}
    hashes[head.number] = head.hash
    found: list[facts.BlockChecked | facts.ReceiptSought] = []
    if watched in hashes:
        found.append(facts.BlockChecked(watched, hashes[watched]))
    for nonce, receipt in receipts.items():
        if receipt is None or hashes.get(receipt.block_number) == receipt.block_hash:
            found.append(facts.ReceiptSought(nonce, receipt, head))
    return found


async def _receipts(rpc: Rpc, records: Sequence[NonceRecord]) -> dict[int, Receipt | None]:
    """Each nonce's receipt. Older signatures are asked about only if the newest has none."""
    found: dict[int, Receipt | None] = dict.fromkeys(record.nonce for record in records)
    for which in (slice(-1, None), slice(None, -1)):
        batch = rpc.batch()
        answers = [
            (record.nonce, signed.hash, batch.receipt(signed.hash))
            for record in records
            if found[record.nonce] is None
            for signed in record.signed[which]
        ]
        with suppress(ProviderError):  # if that lasts, the outcome is unknown, as with no receipt
            await batch.send()
        for nonce, wanted, answer in answers:
            if answer.known and answer.value and answer.value.hash == wanted:
                found[nonce] = answer.value
    return found
