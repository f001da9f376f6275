"""Whether live offers may stay. Each replacement costs gas, so it needs a reason."""

from collections.abc import Callable, Container, Sequence

from attrs import evolve, frozen

from botkit.abi import keccak
from bots.quoter.policies.capacity import Capacities, capacities, exposure
from bots.quoter.policies.ladder import Quote, centre, generate
from bots.quoter.policies.pricing import Level, Window, build_tree, levels, window
from bots.quoter.policies.settings import BootstrapSettings, LadderSettings, Limits, Strategy
from bots.quoter.policies.spread import crosses, uncrossed, with_own
from bots.quoter.policies.state import (
    SHORTEST_LIFETIME_SECONDS,
    Book,
    Maker,
    Plan,
    Publication,
    SlotId,
    Snapshot,
    Standing,
)

MATURED = "it has matured, or will within five minutes"

Design = Callable[[LadderSettings, int, Capacities, int | None], Quote]


def obstacle(snapshot: Snapshot, market_id: bytes, limits: Limits) -> str | None:
    """Why nothing can be quoted in a market now."""
    view, seconds_left = snapshot.markets[market_id], snapshot.seconds_left(market_id)
    if seconds_left < SHORTEST_LIFETIME_SECONDS:
        return MATURED
    if trouble := view.troubles.get(limits.strategy):
        return trouble
    if snapshot.of("unknown", market_id):
        return "the maker has offers there that this bot did not make; wait, or `invalidate` them"
    allowed = window(limits, seconds_left, view.spacing)
    return "no tick lies within the rate bounds" if allowed.lowest > allowed.highest else None


def fault(
    standing: Standing, snapshot: Snapshot, limits: Limits, book: Book | None = None
) -> str | None:
    """What makes a tree unsafe, given the rest of the snapshot and, for a new one, the book."""
    tree, (market_id,) = standing.publication, standing.publication.markets
    if reason := obstacle(snapshot, market_id, limits):
        return reason
    view = snapshot.markets[market_id]
    others = evolve(snapshot, standings=tuple(s for s in snapshot.standings if s != standing))
    used = exposure(others, market_id)
    book = with_own(book or Book(), [standing, *snapshot.in_market(market_id)])
    sides = [(tick, buy) for buy in (False, True) for tick in standing.ticks(buy=buy)]
    if tree.fee_cap != view.continuous_fee:
        return "the continuous fee changed"
    if standing.assets(buy=True) > used.cash:
        return "its buys are more than the cash left for them"
    if standing.units_to_buy > used.room(limits):
        return "its buys would breach an exposure cap"
    if any(tick % view.spacing for tick, _ in sides):
        return "the tick spacing changed"
    if any(crosses(book, tick, buy=buy) for tick, buy in sides):
        return "an offer crosses another"
    return None


@frozen
class Slot:
    """One strategy in one market: the steps that every strategy's plan shares."""

    settings: LadderSettings | BootstrapSettings
    snapshot: Snapshot

    @property
    def kind(self) -> Strategy:
        return self.settings.limits.strategy

    @property
    def live(self) -> list[Standing]:
        """Its trees that have anything left. One that is filled to the brim needs no cancel."""
        return [s for s in self.snapshot.of(self.kind, self.settings.market_id) if any(s.left)]

    @property
    def others(self) -> Snapshot:
        return self.snapshot.without(self.kind, self.settings.market_id)

    @property
    def allowed(self) -> Window:
        market_id = self.settings.market_id
        spacing = self.snapshot.markets[market_id].spacing
        return window(self.settings.limits, self.snapshot.seconds_left(market_id), spacing)

    @property
    def book(self) -> Book:
        """Everyone's offers but its own."""
        market_id = self.settings.market_id
        own = self.others.in_market(market_id)
        return with_own(self.snapshot.markets[market_id].book, own)

    def stale(self, centre_bps: int) -> str | None:
        """Why the live tree must go, whatever its size."""
        standing, *more = self.live
        tree = standing.publication
        if more:
            return "more than one tree is live"
        if tree.published_in is None or not standing.ratified:
            return "it was never published, or was cancelled from outside"
        if tree.settings_hash != self._settings_hash:
            return "the settings changed"
        if tree.centre_bps != centre_bps:
            return f"the rate moved from {tree.centre_bps} to {centre_bps} bps"
        return fault(standing, self.snapshot, self.settings.limits)

    def rest(self) -> Plan:
        return Plan(self.kind, self.settings.market_id, "nothing needs doing", (), ())

    def withdraw(self, reason: str) -> Plan | None:
        return self._plan(reason) if self.live else None

    def publish(
        self, reason: str, wanted: Sequence[Level], centre_bps: int, maker: Maker, left_out: int = 0
    ) -> Plan | None:
        if not wanted:
            return self.withdraw(reason)
        settings, view = self.settings, self.snapshot.markets[self.settings.market_id]
        per_book = isinstance(settings, LadderSettings) and settings.group_mode == "per-book"
        tree, groups = build_tree(wanted, maker, view, self.snapshot.time, per_book=per_book)
        publication = Publication(
            key=tree.root,
            kind=self.kind,
            markets=(settings.market_id,),
            groups=groups,
            expiry=tree.offers[0].expiry,
            ratifier=maker.ratifier,
            centre_bps=centre_bps,
            fee_cap=view.continuous_fee,
            settings_hash=self._settings_hash,
        )
        plan = self._plan(reason)
        return evolve(
            plan, publication=publication, tree=tree, limits=settings.limits, left_out=left_out
        )

    @property
    def _settings_hash(self) -> bytes:
        return keccak(repr(self.settings).encode())[:8]

    def _plan(self, reason: str) -> Plan:
        market_id = self.settings.market_id
        assumed = tuple(standing.publication for standing in self.snapshot.of(self.kind, market_id))
        replaces = tuple(standing.publication.key for standing in self.live)
        return Plan(self.kind, market_id, reason, assumed, replaces)


def plan_strays(snapshot: Snapshot, configured: Container[SlotId]) -> Plan | None:
    """The withdrawal of adopted groups, and of trees whose market has left the settings."""
    strays = tuple(
        tree.key
        for tree in (standing.publication for standing in snapshot.standings)
        if tree.kind != "unknown"
        and not any((tree.kind, market_id) in configured for market_id in tree.markets)
    )
    return Plan("stray", b"", "no setting accounts for them", (), strays) if strays else None


def ladder_capacities(settings: LadderSettings, snapshot: Snapshot, centre_bps: int) -> Capacities:
    """What a ladder around this centre can offer, in place of the live one."""
    slot, rungs = Slot(settings, snapshot), settings.rung_count
    outermost = max(0, centre_bps + settings.offset_bps(rungs - 1))
    used = exposure(slot.others, settings.market_id)
    credit = snapshot.markets[settings.market_id].credit
    return capacities(credit, used, settings.limits, slot.allowed.tick(outermost, buy=True), rungs)


def plan_ladder(
    settings: LadderSettings,
    snapshot: Snapshot,
    maker: Maker,
    target_bps: int,
    design: Design = generate,
) -> Plan | None:
    """What to do about one market's ladder, or None to rest."""
    slot = Slot(settings, snapshot)
    if reason := obstacle(snapshot, settings.market_id, settings.limits):
        return slot.withdraw(reason)
    live = slot.live
    centre_bps = centre(settings, target_bps, live[-1].publication.centre_bps if live else None)
    bootstraps = [
        standing for standing in snapshot.of("bootstrap", settings.market_id) if any(standing.left)
    ]
    bootstrap_rate = max((standing.publication.centre_bps for standing in bootstraps), default=None)
    room = ladder_capacities(settings, snapshot, centre_bps)
    quote = design(settings, centre_bps, room, bootstrap_rate)
    full = levels(quote, slot.allowed, with_own(Book(), bootstraps).highest_buy)
    wanted = uncrossed(full, slot.book)
    reason = "nothing is live"
    if live:
        reason = slot.stale(centre_bps) or _misfit(live[0], wanted, full, settings)
    left_out = len(full) - len(wanted)
    return slot.publish(reason, wanted, centre_bps, maker, left_out) if reason else None


def _misfit(
    live: Standing, wanted: Sequence[Level], full: Sequence[Level], settings: LadderSettings
) -> str | None:
    """A stranger who crosses a live ladder costs no gas: it may be any size between the two."""
    for buy, side in ((False, "sells"), (True, "buys")):
        least, most = (
            sum(level.assets for level in rungs if level.buy == buy) for rungs in (wanted, full)
        )
        have = live.assets(buy=buy)
        if least - have >= settings.minimum_offer_assets:
            return f"there is room for more {side}"
        if have - most >= settings.minimum_offer_assets:
            return f"the {side} are more than the maker can back"
    return None
