"""The actor that notices fills: it keeps the accounts, and wakes the reader."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from math import inf

import trio
from attrs import define, field

from botkit import Address, Gauge, Health, Outage, emit, now
from botkit.abi import short
from botkit.chain import Advance, Block, Rewind
from botkit.reads import ProviderError, Refresh
from bots.quoter.accounts.database import AccountsError
from bots.quoter.accounts.entries import AccountEntry
from bots.quoter.accounts.holding import in_bps
from bots.quoter.accounts.store import AccountsReading
from bots.quoter.accounts.wording import percent
from bots.quoter.actors.bookkeeper import Bookkeeper
from bots.quoter.display import Amounts
from bots.quoter.ledger import Ledger

_SAVE_SECONDS = 10
_SEARCH_AFTER_HINT_SECONDS = 8  # a hint's backend may be ahead of the one that has the logs
_SHORTEST_PAUSE_SECONDS = 0.25
_LOG_AWAITED_SECONDS = 1
_LONGEST_RETRY_SECONDS = 60
_QUIET_SECONDS = 60  # of failures, before they are worth a warning
_GAP_AFTER_SECONDS = 600
_REFUSALS = ("pruned", "rejected", "rpc", "lagging")


@define(kw_only=True)
class FillFollower(Bookkeeper):
    """Enters fills in the accounts, reports them, and has the `reader` look at once.

    Reading logs takes three calls, and every fill moves the maker's cash. So while offers are live
    it asks only for the cash every `watch_seconds`, and reads the logs when that changes. If they
    cannot be read or stored, it wakes the reader all the same.

    It belongs under a permanent supervisor, and a `Refresh` has it read the logs at once.
    Nothing that goes wrong here is raised, since that would halt quoting or count as a crash.
    """

    ledger: Ledger
    reader: Address[Refresh]
    watch_seconds: float
    _hinted_at: float = field(default=-inf, init=False)
    _filled_at: float = field(default=-inf, init=False)
    _failing_since: float = field(default=inf, init=False)
    _warned: bool = field(default=False, init=False)
    _gap_end: tuple[Block, AccountsReading] | None = field(default=None, init=False)

    async def run(self) -> None:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._watch_cash)
            nursery.start_soon(self._save_activity)
            await self._follow_through_failures()

    async def receive(self, message: Refresh) -> None:
        self._hinted_at = trio.current_time()
        await super().receive(message)

    def pause(self, moved: bool) -> float:
        waited = trio.current_time() - self._hinted_at
        answered = self._filled_at > self._hinted_at - _LOG_AWAITED_SECONDS
        if waited < _SEARCH_AFTER_HINT_SECONDS and not answered:
            return max(_SHORTEST_PAUSE_SECONDS, waited)
        return self.poll_seconds

    async def apply(self, step: Advance | Rewind) -> None:
        await super().apply(step)
        if self._warned:
            emit("accounts.resumed", "the accounts are being kept again")
        self._failing_since, self._warned, self._gap_end = inf, False, None

    async def entered(self, fills: Sequence[AccountEntry]) -> None:
        self._filled_at = trio.current_time()
        self.ledger.saw_block(fills[-1].block)
        for fill in fills:
            _report(fill, Amounts(self.accounts.loan_token))
        await self._wake_reader()

    def health(self) -> Health:
        """Late accounts do not make the bot unready: it quotes without them."""
        return Health()

    def gauges(self) -> Iterator[Gauge]:
        if tip := self._stored.tip:
            about = "Age of the newest block in the accounts"
            yield Gauge("quoter_accounts_age_seconds", about, max(0, now() - tip.timestamp))

    async def _wake_reader(self) -> None:
        with trio.move_on_after(_SHORTEST_PAUSE_SECONDS):  # if its mailbox is full, it reads soon
            await self.reader.send(Refresh())

    async def _watch_cash(self) -> None:
        cash, looked_at = None, -inf
        rpc = self.rpc.background()  # its own view, so that a cooldown of the logs does not bind it
        while True:
            began_at = trio.current_time()
            with suppress(Outage):
                if cash is None or self.ledger.open():
                    batch = rpc.batch()
                    balance = batch.call(self.midnight.balance(self.accounts.loan_token))
                    await batch.send()
                    if cash not in (None, balance.value):
                        await self._answer_change(looked_at)
                    cash, looked_at = balance.value, began_at
            await trio.sleep_until(began_at + self.watch_seconds)

    async def _answer_change(self, since: float) -> None:
        if self._filled_at > since:  # a websocket was quicker, but there may be a second fill
            return await super().receive(Refresh())
        await self.receive(Refresh())
        await trio.sleep(_LOG_AWAITED_SECONDS)
        if self._filled_at <= since:
            await self._wake_reader()
        return None

    async def _save_activity(self) -> None:
        while True:
            await trio.sleep(_SAVE_SECONDS)
            with suppress(AccountsError):  # following fails too, and says so
                self.ledger.save_activity()

    async def _follow_through_failures(self) -> None:
        while True:
            try:
                await super().run()
            except Exception as error:
                self._note_failure(error)
            with suppress(Outage):
                await self._skip_lost_logs()
            failing_for = trio.current_time() - self._failing_since
            await trio.sleep(min(max(1, failing_for / 2), _LONGEST_RETRY_SECONDS))

    def _note_failure(self, error: Exception) -> None:
        self._failing_since = min(self._failing_since, trio.current_time())
        if not self._warned and trio.current_time() >= self._failing_since + _QUIET_SECONDS:
            self._warned = True
            # Only an outage's text is sure to hold no secret.
            why = str(error) if isinstance(error, Outage) else type(error).__name__
            message = f"the accounts are falling behind, and quoting goes on: {why}"
            emit("accounts.stalled", message, "warning", reason=why)

    async def _skip_lost_logs(self) -> None:
        """Skip to newer blocks, if for ten minutes the nodes give their logs but not the cursor's.

        The state where the gap will end is read at the first refusal, since nodes prune that too.
        """
        tip, overlap = self._stored.tip, self._stored.overlap
        if not tip:
            return
        if not await self._refuses_logs(min(tip.number, overlap.first) if overlap else tip.number):
            self._gap_end = None
        elif not self._gap_end:
            head = await self.rpc.head(at_least=tip.number + 1)
            if not await self._refuses_logs(head.number):
                self._gap_end = head, await self.read_state(head)
        elif now() >= self._gap_end[0].timestamp + _GAP_AFTER_SECONDS:
            (block, reading), self._gap_end = self._gap_end, None
            if not await self._refuses_logs(block.number):
                self.open_at(block, reading)

    async def _refuses_logs(self, number: int) -> bool:
        """Whether every endpoint refuses this block's logs. A temporary failure is raised."""
        for node in self.rpc.endpoints():
            try:
                await node.logs_between(number, number, self.filters)
            except ProviderError as error:
                if error.kind not in _REFUSALS and (error.kind != "status" or error.transient):
                    raise
            else:
                return False
        return True


def _report(fill: AccountEntry, amounts: Amounts) -> None:
    side, rate_bps = "buy" if fill.buy else "sell", in_bps(fill.rate)
    message = f"a taker filled {amounts(fill.assets)} of a {side} in {short(fill.market_id)}"
    emit(
        "offer.filled",
        message + ("" if rate_bps is None else f", at {percent(rate_bps)}"),
        market=fill.market_id,
        side=side,
        assets=fill.assets,
        units=fill.units,
        rate_bps=rate_bps,
        transaction=fill.transaction,
        block=fill.block,
    )
