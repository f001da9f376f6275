"""The reads that a `Sender` makes about its own account."""

from collections.abc import Iterable

from attrs import frozen

from botkit.abi import Call, Contract, from_hex, to_hex
from botkit.chain.rpc.client import Rpc
from botkit.chain.values import Block, Receipt, quantity

_L1_FEE_ORACLE = Contract(from_hex("0x420000000000000000000000000000000000000F"))
_ENVELOPE_BYTES = 100
_MOST_GAS = 2**24  # what one transaction may ask for


@frozen
class View:
    """An account, and the price of sending from it, at one block."""

    head: Block
    mined_count: int
    balance_wei: int
    tip_wei: int
    l1_fee_wei: int


@frozen
class Account:
    rpc: Rpc
    address: bytes

    async def view(self, data_bytes: int) -> View:
        head = await self.rpc.head()
        batch = self.rpc.batch(head)
        count, balance = batch.nonce(self.address), batch.balance(self.address)
        tip = batch.request("eth_maxPriorityFeePerGas", [], quantity)
        size = data_bytes + _ENVELOPE_BYTES
        l1_fee = batch.try_call(  # None on a chain that is no rollup
            _L1_FEE_ORACLE.call("getL1FeeUpperBound(uint256)", size, returns="uint256", into=int)
        )
        await batch.send()
        return View(head, count.value, balance.value, tip.value, l1_fee.value or 0)

    async def mined_count(self) -> int:
        batch = self.rpc.batch()
        count = batch.nonce(self.address)
        await batch.send()
        return count.value

    async def estimate(self, call: Call[object]) -> int:
        fields = {"from": self.address, "to": call.to, "data": call.data}
        params = {name: to_hex(value) for name, value in fields.items()}
        batch = self.rpc.batch()
        gas = batch.request("eth_estimateGas", [{**params, "value": hex(call.value)}], quantity)
        await batch.send()
        return min(gas.value * 5 // 4, _MOST_GAS)

    async def find_receipt(self, hashes: Iterable[bytes], head: Block) -> Receipt | None:
        """The receipt of whichever of these is in a sealed, canonical block."""
        batch = self.rpc.batch()
        answers = [batch.receipt(each) for each in hashes]
        await batch.send()
        for receipt in (answer.value for answer in answers):
            # A receipt may come from a flashblock, or from a block that a reorg has dropped.
            if receipt and receipt.block_number <= head.number:
                batch = self.rpc.batch()
                canonical = batch.header(receipt.block_number)
                await batch.send()
                if canonical.value.hash == receipt.block_hash:
                    return receipt
        return None
