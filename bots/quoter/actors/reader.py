"""The actor that reads a snapshot every cycle."""

from collections.abc import Iterator

import trio
from attrs import define, field

from botkit import Gauge, Halt, Health, emit
from botkit.abi import short, to_hex
from botkit.reads import ProviderError, Reader
from bots.quoter.observer import Observer
from bots.quoter.policies import Snapshot
from bots.quoter.policies.capacity import exposure
from bots.quoter.policies.decision import MATURED, obstacle


@define(kw_only=True)
class MarketReader(Reader[Snapshot]):
    """It also wakes as a tree expires, and when a withdrawn market is due to be tried again."""

    observer: Observer
    _unquoted: dict[bytes, str] = field(factory=dict, init=False)

    async def read(self) -> Snapshot:
        try:
            snapshot = await self.observer.snapshot()
        except ProviderError as error:
            if error.kind == "wrong_chain":
                raise Halt(f"setup check `chain` failed: {error}; correct its URL") from None
            raise
        message = f"read block {snapshot.block_number}"
        emit("cycle.read", message, "debug", block=snapshot.block_number, cash=snapshot.cash)
        self._report_unquoted(snapshot)
        return snapshot

    def pause(self, reading: Snapshot) -> float:
        expiries = [each.publication.expiry + 1 - reading.time for each in reading.standings]
        expiries.append(self.observer.config.maker.lifetime_seconds + 1)  # of one it leads to
        probe = self.observer.bench.next_probe_at() - trio.current_time()
        return min(self.interval_seconds, max(1, min([probe, *expiries])))

    def health(self) -> Health:
        health = super().health()
        for market_id, reason in self._unquoted.items():
            if reason != MATURED and not health.problem:
                return Health(f"cannot quote {short(market_id)}: {reason}", health.data_time)
        return health

    def gauges(self) -> Iterator[Gauge]:
        snapshot = self.observer.latest
        for market_id, view in snapshot.markets.items() if snapshot else ():
            assert snapshot
            where = {"market": to_hex(market_id)}
            used = exposure(snapshot, market_id).market
            yield Gauge("quoter_exposure_units", "Credit plus unfilled buys", used, where)
            yield Gauge("quoter_credit_units", "Credit held", view.credit, where)

    def _report_unquoted(self, snapshot: Snapshot) -> None:
        before, self._unquoted = self._unquoted, {}
        for entry in self.observer.config.entries:
            if reason := obstacle(snapshot, entry.market_id, entry.limits):
                self._unquoted.setdefault(entry.market_id, reason)
        for market_id, reason in self._unquoted.items():
            if before.get(market_id) != reason:
                message = f"{short(market_id)} is not quoted: {reason}"
                emit("market.unquoted", message, "warning", market=market_id, reason=reason)
        for market_id in before:
            if market_id not in self._unquoted:
                emit("market.returned", f"{short(market_id)} can be quoted again", market=market_id)
