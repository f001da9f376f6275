"""The actor that reads a snapshot every cycle."""

from collections.abc import Iterator
from typing import Self

import trio
from attrs import define, field, frozen

from botkit import Gauge, Health, Mailbox, Outage, emit
from botkit.abi import short, to_hex
from botkit.reads import Reader, Refresh
from bots.quoter.actors.inspector import SetupFailed
from bots.quoter.actors.snapshots import SnapshotSource
from bots.quoter.policies import Plan, Snapshot
from bots.quoter.policies.capacity import exposure
from bots.quoter.policies.decision import MATURED, obstacle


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

    It reads early when offers are about to expire, or a suspended market is due for a probe.
    """

    mailbox = Mailbox()  # no `Suspend` may be dropped
    # Each request has a timeout of its own, but a scan of logs may be thousands of requests.
    message_deadline_seconds = 3600

    source: SnapshotSource
    _cycle_seconds: float = field(init=False)
    _latest: Snapshot | None = field(default=None, init=False)
    _unquoted: dict[bytes, str] = field(factory=dict, init=False)

    def __attrs_post_init__(self) -> None:
        self._cycle_seconds = self.interval_seconds

    async def receive(self, message: Refresh) -> None:
        if isinstance(message, Suspend):
            self.source.suspensions.add((message.strategy, message.market_id), message.reason)
        await super().receive(message)

    async def run(self) -> None:
        try:
            await super().run()
        except SetupFailed as failure:  # only here, out of reach of `stale_after_seconds`
            raise Outage(str(failure)) from None

    async def probe(self) -> None:
        """After a failed setup check that is not confirmed yet, this is the second look."""
        try:
            await self.source.read()
        except SetupFailed as failure:
            raise Outage(str(failure)) from None

    async def read(self) -> Snapshot:
        snapshot = self._latest = await self.source.read()
        # Readiness is judged by the interval, and must allow for a cycle that waits for its pace.
        self.interval_seconds = max(self._cycle_seconds, self.source.groups_interval_seconds)
        message = f"read block {snapshot.block_number}"
        emit("cycle.read", message, "debug", block=snapshot.block_number, cash=snapshot.cash)
        self._report_unquoted(snapshot)
        return snapshot

    def pause(self, reading: Snapshot) -> float:
        due = [standing.publication.expiry + 1 - reading.time for standing in reading.standings]
        due.append(self.source.config.maker.lifetime_seconds + 1)  # a tree planned from this one
        probe = self.source.suspensions.next_probe_at() - trio.current_time()
        return min(self._cycle_seconds, max(1, min([probe, *due])))

    def health(self) -> Health:
        health = super().health()
        for market_id, reason in self._unquoted.items():
            if reason != MATURED and not health.problem:
                return Health(f"cannot quote {short(market_id)}: {reason}", health.data_time)
        return health

    def gauges(self) -> Iterator[Gauge]:
        if not (snapshot := self._latest):
            return
        for market_id, view in snapshot.markets.items():
            where = {"market": to_hex(market_id)}
            used = exposure(snapshot, market_id).market
            yield Gauge("quoter_exposure_units", "Credit plus unfilled buys", used, where)
            yield Gauge("quoter_credit_units", "Credit held", view.credit, where)

    def _report_unquoted(self, snapshot: Snapshot) -> None:
        before, self._unquoted = self._unquoted, {}
        for entry in self.source.config.entries:
            if reason := obstacle(snapshot, entry.market_id, entry.limits):
                self._unquoted.setdefault(entry.market_id, reason)
        for market_id, reason in self._unquoted.items():
            if before.get(market_id) != reason:
                message = f"{short(market_id)} is not quoted: {reason}"
                emit("market.unquoted", message, "warning", market=market_id, reason=reason)
        for market_id in before:
            if market_id not in self._unquoted:
                emit("market.returned", f"{short(market_id)} can be quoted again", market=market_id)
