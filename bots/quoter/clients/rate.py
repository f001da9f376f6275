"""Reads the average rate of a Blue market from an archive node."""

from attrs import define, field

from botkit import Outage, now
from botkit.chain import Block, Rpc
from bots.quoter.config import Config
from bots.quoter.midnight import blue
from bots.quoter.midnight.deployments import DEPLOYMENTS
from bots.quoter.policies.usage import RATE_EVERY_SECONDS


class WrongReference(Exception):
    """The configured Blue market can give no rate for this loan token, as of `head`."""

    def __init__(self, problem: str, head: Block) -> None:
        super().__init__(problem)
        self.head = head


@define
class ReferenceRate:
    """A Blue market's average supply rate. One reading is reused for a minute."""

    rpc: Rpc
    market_id: bytes
    loan_token: bytes
    window_seconds: int
    _last: tuple[float, int] | None = field(default=None, init=False)

    def recent(self) -> int | None:
        """The last reading, if it will do for a cycle that must not wait for a new one."""
        if self._last and now() - self._last[0] < 2 * RATE_EVERY_SECONDS:
            return self._last[1]
        return None

    async def read(self) -> int:
        """The rate in bps. Raises an `Outage` if none can be trusted now, or `WrongReference`."""
        if self._last and now() - self._last[0] < RATE_EVERY_SECONDS:
            return self._last[1]
        head = await self.rpc.head()
        latest = await self._checkpoint(head, head)
        window_start = await self.rpc.block_at(head.timestamp - self.window_seconds)
        start = await self._checkpoint(window_start, head)
        try:
            self._last = now(), blue.average_rate_bps(start, latest, int(now()))
        except blue.NoRate as error:
            raise Outage(f"the reference market gives no rate: {error}") from None
        return self._last[1]

    async def _checkpoint(self, block: Block, head: Block) -> blue.Checkpoint:
        batch, address = self.rpc.batch(block, multicall=True), DEPLOYMENTS[self.rpc.chain_id].blue
        params = batch.try_call(blue.params(address, self.market_id))
        totals = batch.try_call(blue.totals(address, self.market_id))
        await batch.send()
        if not (params.value and totals.value and totals.value.supply_shares):
            raise WrongReference("the Blue market is empty, or was when the window began", head)
        if params.value.loan_token != self.loan_token:
            raise WrongReference("the Blue market lends another token", head)
        batch = self.rpc.batch(block)
        # An idle market has no rate model.
        rate = batch.try_call(blue.borrow_rate(params.value, totals.value))
        await batch.send()
        return blue.checkpoint(totals.value, rate.value or 0, block.timestamp)


def reference_rate(config: Config, archive: Rpc | None) -> ReferenceRate | None:
    """The rate that a config follows, or None if every rate is hardcoded."""
    market_id = config.markets.reference_market_id
    if archive and market_id and config.variable_rate_markets:
        token, window_seconds = config.contracts.loan_asset_address, config.markets.lookback_seconds
        return ReferenceRate(archive, market_id, token, window_seconds)
    return None
