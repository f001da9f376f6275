"""The actor that reads a snapshot every cycle."""

from collections.abc import Iterator
from math import inf
from typing import Self

import trio
from attrs import define, field, frozen

from botkit import Gauge, Health, Mailbox, Outage, emit
from botkit.abi import short
from botkit.reads import Reader, Refresh
from bots.quoter.actors.gauges import gauges
from bots.quoter.actors.setup_checker import SetupFailed
from bots.quoter.actors.snapshots import SnapshotSource
from bots.quoter.policies import Plan, Snapshot
from bots.quoter.policies.lifetimes import least_lifetime_seconds
from bots.quoter.policies.readiness import market_problem, unquoted_markets
from bots.quoter.policies.refills import next_refill_at
from bots.quoter.policies.risk import breaker_eases_at
from bots.quoter.policies.state import SHORTEST_LIFETIME_SECONDS

_SHORTEST_PAUSE_SECONDS = 1  # so that nothing that stays due can make the reader spin
_EARLY_SECONDS = 0.01  # a sleep may end a rounding error short of its deadline


@frozen
class Suspend(Refresh):
    """Asks the reader to withdraw one strategy from a market until probes find it well again."""

    market_id: bytes
    reason: str
    strategy: str

    @classmethod
    def of(cls, plan: Plan, reason: str) -> Self:
        return cls(plan.market_id, reason, plan.kind)


@define(kw_only=True)
class MarketReader(Reader[Snapshot]):
    """Reads a snapshot of the maker's markets every cycle and sends it to the planners.

    Between cycles it makes quick readings, of the chain alone: on a `Refresh`, as offers expire,
    and when a side's wait for a refill or a breaker ends. Those do not delay the next cycle. It
    starts a whole cycle early when a suspended market is due for a probe.
    """

    mailbox = Mailbox()  # no `Suspend` may be dropped
    # Each request has a timeout of its own, but a scan of logs may be thousands of requests.
    message_deadline_seconds = 3600

    source: SnapshotSource
    _cycle_seconds: float = field(init=False)
    _cycle_due_at: float = field(default=-inf, init=False)  # -inf unless the last one succeeded
    _latest: Snapshot | None = field(default=None, init=False)
    _unquoted: dict[bytes, str] = field(factory=dict, init=False)

    def __attrs_post_init__(self) -> None:
        self._cycle_seconds = self.interval_seconds

    async def receive(self, message: Refresh) -> None:
        if isinstance(message, Suspend):
            self.source.suspensions.add((message.strategy, message.market_id), message.reason)
            self._cycle_due_at = -inf  # if the whole API is down, a whole cycle will find that out
        else:
            self.source.wake()
        await super().receive(message)

    async def run(self) -> None:
        try:
            await super().run()
        except SetupFailed as failure:
            # Only now does it become an `Outage`, so that `stale_after_seconds` cannot excuse it.
            raise Outage(str(failure)) from None

    async def probe(self) -> None:
        """Read once during a halt. After a failed setup check, this is the second look."""
        try:
            await self.source.read()
        except SetupFailed as failure:
            raise Outage(str(failure)) from None

    async def read(self) -> Snapshot:
        due_at = min(self._cycle_due_at, self.source.suspensions.next_probe_at())
        if trio.current_time() < due_at - _EARLY_SECONDS:
            snapshot = await self.source.read(quick=True)
        else:
            early = self.subscriber.send if self._cycle_due_at > -inf else None
            self._cycle_due_at = -inf
            snapshot = await self.source.read(early=early)
            self._cycle_due_at = trio.current_time() + self._cycle_seconds
        self._latest = snapshot
        # Readiness is judged by the interval, and must allow for a cycle that waits for its pace.
        self.interval_seconds = max(self._cycle_seconds, self.source.groups_interval_seconds)
        message = f"read block {snapshot.block_number}"
        emit("cycle.read", message, "debug", block=snapshot.block_number, cash=snapshot.cash)
        self._report_unquoted(snapshot)
        return snapshot

    def pause(self, reading: Snapshot) -> float:
        waits = [standing.publication.expiry + 1 - reading.time for standing in reading.standings]
        config = self.source.config
        waits += (  # for a tree that is planned from this reading
            least_lifetime_seconds(config.maker, reading.seconds_left(market_id)) + 1
            for market_id in config.quoted_markets
            if reading.seconds_left(market_id) >= SHORTEST_LIFETIME_SECONDS
        )
        waits_end_at = next_refill_at(config.entries, reading), breaker_eases_at(reading)
        waits += (time - reading.time for time in waits_end_at if time)
        now = trio.current_time()
        probe = self.source.suspensions.next_probe_at() - now
        return max(
            0, min(self._cycle_due_at - now, max(_SHORTEST_PAUSE_SECONDS, min([probe, *waits])))
        )

    def health(self) -> Health:
        health = super().health()
        problem = health.problem or market_problem(self.source.config.entries, self._unquoted)
        return Health(problem, health.data_time)

    def gauges(self) -> Iterator[Gauge]:
        if self._latest:
            yield from gauges(self.source.config, self._latest)

    def _report_unquoted(self, snapshot: Snapshot) -> None:
        before = self._unquoted
        self._unquoted = unquoted_markets(self.source.config.entries, snapshot)
        for market_id, reason in self._unquoted.items():
            if before.get(market_id) != reason:
                message = f"{short(market_id)} is not quoted: {reason}"
                emit("market.unquoted", message, "warning", market=market_id, reason=reason)
        for market_id in before:
            if market_id not in self._unquoted:
                emit("market.returned", f"{short(market_id)} can be quoted again", market=market_id)
