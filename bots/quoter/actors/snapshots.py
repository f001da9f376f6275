"""Turns the chain, the API and the reference rate into one `Snapshot`."""

from collections.abc import Awaitable, Callable, Collection, Mapping
from contextlib import suppress
from functools import partial
from math import inf
from typing import Self

import trio
from attrs import define, evolve, field

from botkit import Outage, emit
from bots.quoter.actors.setup_checker import SetupChecker, SetupFailed
from bots.quoter.actors.suspensions import Suspensions
from bots.quoter.clients.api import MorphoApi
from bots.quoter.clients.chain import ChainReader
from bots.quoter.clients.connections import Clients
from bots.quoter.clients.discovery import Discovery
from bots.quoter.clients.rate import reference_rate
from bots.quoter.config import Config
from bots.quoter.ledger import Ledger
from bots.quoter.policies import MarketView, Snapshot
from bots.quoter.policies.checks import ListedMarket, listing_problem
from bots.quoter.policies.settings import SlotId
from bots.quoter.policies.state import SHORTEST_LIFETIME_SECONDS
from bots.quoter.policies.targets import target_rates, with_bootstrap_rates
from bots.quoter.policies.usage import (
    FLOOR_EVERY_SECONDS,
    LISTINGS_EVERY_SECONDS,
    groups_interval_seconds,
)

_RECHECK_SECONDS = 5  # how often the chain is read while a cycle waits for another provider
_STRAGGLER_SECONDS = 1  # once one provider has failed, how long the others get to fail a check
_CHAIN_STRAGGLER_SECONDS = 10  # and how long the chain gets, which most of the checks need
_PROBES_PER_CYCLE = 4
_FLOOR_WAIT_SECONDS = 5

Deliver = Callable[[Snapshot], Awaitable[None]]


@define
class _Cycle:
    """What one cycle has learned from the API and the archive node."""

    probing: Collection[SlotId] = ()
    quick: bool = False
    rate_bps: int | None = None
    rate_outage: Outage | None = None
    unreadable_books: set[bytes] = field(factory=set)
    outage: Outage | None = None  # one that fails the whole cycle
    setup_failure: SetupFailed | None = None


@define
class SnapshotSource:
    """Reads the chain, the API and the reference rate, and joins them into a `Snapshot`.

    It outlives the reader, so it holds what must be remembered through a restart or a halt. The
    providers are read side by side, so one that is slow or down cannot hide a failed setup check.
    """

    config: Config
    checker: SetupChecker
    api: MorphoApi
    discovery: Discovery
    ledger: Ledger
    suspensions: Suspensions
    groups_interval_seconds: float = field(default=0, init=False)
    """The least time between two readings of the maker's groups that the API's pace allows."""
    _groups_read_at: float = field(default=-inf, init=False)
    _listings: Mapping[bytes, ListedMarket] = field(factory=dict, init=False)
    _listings_read_at: float = field(default=-inf, init=False)
    _floor_read_at: float = field(default=-inf, init=False)
    _reported_stretch: bool = field(default=False, init=False)
    _is_woken: bool = field(default=False, init=False)
    _look_again: trio.Event = field(factory=trio.Event, init=False)

    @classmethod
    def of(cls, config: Config, clients: Clients, ledger: Ledger, discovery: Discovery) -> Self:
        chain = ChainReader(config, clients.rpc, ledger)
        checker = SetupChecker(chain, reference_rate(config, clients.archive), config.expected)
        suspensions = Suspensions(config.setup.stale_after_seconds)
        return cls(config, checker, clients.api, discovery, ledger, suspensions)

    def wake(self) -> None:
        """Say that the chain has changed, so that a cycle under way looks at it again."""
        self._is_woken = True
        self._look_again.set()

    async def read(self, *, quick: bool = False, early: Deliver | None = None) -> Snapshot:
        """One cycle. Raises an `Outage`, `SetupFailed`, or a `Halt` once that is confirmed.

        A `quick` reading asks nothing of the API, and reuses a recent reference rate. If `wake` is
        called while a whole cycle waits for those providers, `early` is given a quick snapshot in
        the meantime. Both rely on the last whole cycle, so use them only if that succeeded.
        """
        probing = () if quick else self.suspensions.due()[:_PROBES_PER_CYCLE]
        cycle = _Cycle(probing, quick)
        self.ledger.notice_lost_publishes()
        unknown_before = self.ledger.unknown_keys()
        snapshot = await self._read_side_by_side(cycle, None if quick else early)
        if self.ledger.unknown_keys() != unknown_before:  # read how the new finds stand on chain
            snapshot = await self.checker.read_chain()
        self.ledger.prune(snapshot.time)
        return self._complete(snapshot, cycle)

    async def _read_side_by_side(self, cycle: _Cycle, early: Deliver | None) -> Snapshot:
        others_done, snapshots = trio.Event(), list[Snapshot]()

        async def watch_chain() -> None:
            while not (snapshots and others_done.is_set()):
                was_woken, self._is_woken, self._look_again = self._is_woken, False, trio.Event()
                snapshots[:] = [await self.checker.read_chain()]
                if early and was_woken and not (others_done.is_set() or cycle.outage):
                    await self._deliver_early(snapshots[0], early)
                if not others_done.is_set():
                    with trio.move_on_after(_RECHECK_SECONDS):
                        await self._look_again.wait()

        async def attempt(read: Callable[[], Awaitable[None]]) -> None:
            try:
                await read()
            except SetupFailed as failure:
                cycle.setup_failure = failure
                everything.cancel_scope.cancel()
            except Outage as outage:
                if not cycle.outage:
                    cycle.outage = outage
                    everything.cancel_scope.relative_deadline = _CHAIN_STRAGGLER_SECONDS
                others.cancel_scope.relative_deadline = _STRAGGLER_SECONDS

        async with trio.open_nursery() as everything:
            everything.start_soon(attempt, watch_chain)
            async with trio.open_nursery() as others:
                if not cycle.quick:
                    others.start_soon(attempt, self._read_api)
                others.start_soon(attempt, partial(self._read_rate, cycle))
                for _, market_id in cycle.probing:
                    others.start_soon(self._probe_book, market_id, cycle)
            others_done.set()
            self._look_again.set()
        if failure := cycle.setup_failure or cycle.outage:
            raise failure
        return snapshots[0]

    async def _deliver_early(self, snapshot: Snapshot, early: Deliver) -> None:
        reference = self.checker.reference
        rate_bps = reference.recent() if reference else None
        if rate_bps or not reference:
            await early(self._complete(snapshot, _Cycle(rate_bps=rate_bps)))

    async def _read_api(self) -> None:
        # The logs come first: they tell a cancelled tree from a live one, and the API does not.
        await self.discovery.catch_up()
        began_at = trio.current_time()
        if began_at - self._groups_read_at >= self.groups_interval_seconds:
            groups = await self.api.offer_groups()
            self.discovery.note_listed(groups)
            self._groups_read_at = began_at
            self.groups_interval_seconds = groups_interval_seconds(len(groups))
            self._report_stretch()
        if began_at - self._listings_read_at >= LISTINGS_EVERY_SECONDS:
            self._listings = await self.api.listings(self.config.quoted_markets)
            self._listings_read_at = began_at
        if began_at - self._floor_read_at >= FLOOR_EVERY_SECONDS:
            self._floor_read_at = began_at
            # It is advisory: the first refusal of an offer gives the floor too.
            with trio.move_on_after(_FLOOR_WAIT_SECONDS), suppress(Outage):
                await self.api.read_floor(self.config.contracts.loan_asset_address)

    def _report_stretch(self) -> None:
        wanted, allowed = self.config.cycle_seconds(), self.groups_interval_seconds
        if allowed > wanted and not self._reported_stretch:
            self._reported_stretch = True
            message = (
                f"to stay within the API's rate limit, its part of the cycle stretches from"
                f" {wanted} s to {allowed:.0f} s or more; the chain is still read every {wanted} s"
            )
            emit("cycle.stretched", message, "warning", seconds=allowed, wanted_seconds=wanted)

    async def _read_rate(self, cycle: _Cycle) -> None:
        try:
            if reference := self.checker.reference:
                recent = reference.recent() if cycle.quick else None
                cycle.rate_bps = recent or await self.checker.read_rate()
        except Outage as outage:
            cycle.rate_outage = outage

    async def _probe_book(self, market_id: bytes, cycle: _Cycle) -> None:
        """A suspended market could not be planned without its book, so a probe reads that too."""
        try:
            if market_id in self._listings:
                await self.api.book(market_id)
        except Outage:
            cycle.unreadable_books.add(market_id)

    def _complete(self, snapshot: Snapshot, cycle: _Cycle) -> Snapshot:
        """The chain's snapshot, with what the other providers and the settings add to it."""
        config, ledger = self.config, self.ledger
        snapshot = evolve(
            self._with_troubles(snapshot, cycle),
            floor_assets=self.api.floor.assets,
            readonly=config.identity.readonly,
        )
        for market_id, rate_bps in target_rates(config.entries, snapshot).items():
            ledger.note_target(market_id, rate_bps)
        reached = {
            entry.market_id
            for entry in config.bootstrap
            if ledger.has_reached(entry.market_id, entry.credit_target)
        }
        return with_bootstrap_rates(snapshot, config.entries, reached)

    def _with_troubles(self, snapshot: Snapshot, cycle: _Cycle) -> Snapshot:
        quotable = {
            market_id
            for market_id in self.config.quoted_markets
            if snapshot.seconds_left(market_id) >= SHORTEST_LIFETIME_SECONDS
        }
        variable = self.config.variable_rate_markets
        if cycle.rate_outage and quotable and quotable <= variable:
            raise cycle.rate_outage
        self.suspensions.keep_only(quotable)
        views = dict(snapshot.markets)
        for entry in self.config.entries:
            if (market_id := entry.market_id) in quotable:
                views[market_id] = self._judge(entry.slot, views[market_id], cycle)
        return evolve(snapshot, markets=views)

    def _judge(self, slot: SlotId, view: MarketView, cycle: _Cycle) -> MarketView:
        """The view with its rate, and with the strategy's trouble if that is suspended."""
        strategy, market_id = slot
        failure = None
        if market_id in self.config.variable_rate_markets:
            view = evolve(view, reference_rate_bps=cycle.rate_bps)
            failure = str(cycle.rate_outage) if cycle.rate_outage else None
        if view.stale and not failure:
            failure = "Midnight fails the calls that read it"
        self.suspensions.observe(slot, failure)
        if unlisted := listing_problem(view.market, self._listings.get(market_id)):
            self.suspensions.add(slot, f"it {unlisted}")
        if slot in cycle.probing:
            good = not (failure or unlisted or market_id in cycle.unreadable_books)
            self.suspensions.probed(slot, good=good)
        if reason := self.suspensions.reason(slot):
            view = evolve(view, troubles={**view.troubles, strategy: reason})
        return evolve(view, stale=failure is not None)
