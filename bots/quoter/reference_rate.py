"""Reads the six-hour average rate of a Blue market from an archive node."""

from attrs import define, field

from botkit import Outage, now
from botkit.chain import Block, Rpc
from bots.quoter.midnight import blue

_REUSE_SECONDS = 60
_USUAL_BLOCK_SECONDS = 2


class WrongReference(Exception):
    """The configured Blue market can never give a rate for this loan token."""


@define
class ReferenceRate:
    rpc: Rpc
    market_id: bytes
    loan_token: bytes
    _start: Block | None = field(default=None, init=False)
    _last: tuple[float, int] | None = field(default=None, init=False)

    async def read(self) -> int:
        """In bps. Raises an `Outage` if there is none to trust now, or `WrongReference`."""
        if self._last and now() - self._last[0] < _REUSE_SECONDS:
            return self._last[1]
        head = await self.rpc.head()
        self._start = await self._last_block_by(head.timestamp - blue.WINDOW_SECONDS, head)
        latest = await self._checkpoint(head)
        start = await self._checkpoint(self._start)
        try:
            self._last = now(), blue.average_rate_bps(start, latest, int(now()))
        except blue.NoRate as error:
            raise Outage(f"the reference market gives no rate: {error}") from None
        return self._last[1]

    async def _checkpoint(self, block: Block) -> blue.Checkpoint:
        batch = self.rpc.batch(block)
        params = batch.try_call(blue.params(self.market_id))
        totals = batch.try_call(blue.totals(self.market_id))
        await batch.send()
        if not (params.value and totals.value and totals.value.supply_shares):
            raise WrongReference("the Blue market is empty, or was six hours ago")
        if params.value.loan_token != self.loan_token:
            raise WrongReference("the Blue market lends another token")
        batch = self.rpc.batch(block)
        # An idle market has no rate model.
        rate = batch.try_call(blue.borrow_rate(params.value, totals.value))
        await batch.send()
        return blue.checkpoint(totals.value, rate.value or 0, block.timestamp)

    async def _last_block_by(self, time: int, head: Block) -> Block:
        """Steps from the last one found: one request if blocks are regular, else it bisects."""
        low, high, near = 0, head.number - 1, self._start or head
        for step in range(100):
            guess = near.number + (time - near.timestamp) // _USUAL_BLOCK_SECONDS
            number = max(low, min(guess, high)) if step < 3 or step % 2 else (low + high) // 2
            if not 0 <= low <= high:
                break
            batch = self.rpc.batch()
            block, following = batch.header(number), batch.header(number + 1)
            await batch.send()
            if block.value.timestamp > time:
                high, near = number - 1, block.value
            elif following.value.timestamp <= time:
                low, near = number + 1, following.value
            else:
                return block.value
        raise Outage("the archive node has no block from six hours ago")
