"""The steps that both strategies use to decide on a plan.

Each replacement costs gas, so it needs a reason.
"""

from collections.abc import Container, Sequence
from functools import cached_property

from attrs import evolve, field, frozen

from bots.quoter.policies.capacity import Exposure, exposure
from bots.quoter.policies.pricing import Level, Window, build_tree, window
from bots.quoter.policies.publications import Publication, SideHistory, Standing
from bots.quoter.policies.risk import GAS_BUDGET_SPENT, gas_budget_is_spent
from bots.quoter.policies.safety import fault
from bots.quoter.policies.settings import Entry, LadderSettings, SlotId, Strategy
from bots.quoter.policies.spread import with_own
from bots.quoter.policies.state import (
    Book,
    Maker,
    Omissions,
    Plan,
    Snapshot,
)


@frozen(kw_only=True)
class Proposal:
    """What a strategy would publish now."""

    levels: Sequence[Level]
    centre_bps: int
    skew_bps: int = 0
    sells: SideHistory = field(factory=SideHistory)
    buys: SideHistory = field(factory=SideHistory)
    omissions: Omissions = field(factory=Omissions)


@frozen(kw_only=True)
class Outlook:
    """How a strategy stands in one market.

    `sides` are those that should have offers: True for the buys, and False for the sells.
    A `problem` keeps it from quoting as configured, and makes the bot not ready. A `notice` tells
    of something that limits it as intended, or only a little.
    """

    sides: frozenset[bool] = frozenset()
    problem: str | None = None
    notice: str | None = None


@frozen
class Decision:
    """A plan, or None to rest, and the outlook that goes with it."""

    plan: Plan | None
    outlook: Outlook = Outlook()


@frozen
class SlotState:
    """How one strategy stands in one market, as of a snapshot. It makes that slot's plans."""

    settings: Entry
    snapshot: Snapshot

    @property
    def kind(self) -> Strategy:
        return self.settings.limits.strategy

    @cached_property
    def live(self) -> list[Standing]:
        """Its trees that have anything left. One that is completely filled needs no cancel."""
        standings = self.snapshot.of(self.kind, self.settings.market_id)
        return [standing for standing in standings if any(standing.left)]

    @cached_property
    def others(self) -> Snapshot:
        """The snapshot without this slot's trees."""
        return self.snapshot.without(self.kind, self.settings.market_id)

    @cached_property
    def used(self) -> Exposure:
        """What credit and every other tree take up."""
        return exposure(self.others, self.settings.market_id)

    @cached_property
    def allowed(self) -> Window:
        """The ticks that are within its rate bounds now."""
        market_id = self.settings.market_id
        spacing = self.snapshot.markets[market_id].spacing
        return window(self.settings.limits, self.snapshot.seconds_left(market_id), spacing)

    @property
    def book(self) -> Book:
        """Everyone's offers but its own."""
        market_id = self.settings.market_id
        own = self.others.in_market(market_id)
        return with_own(self.snapshot.markets[market_id].book, own, self.snapshot.time)

    def why_it_must_go(self, centre_bps: int) -> str | None:
        """Why the live tree must go, whatever its size."""
        standing, *more = self.live
        tree = standing.publication
        if more:
            return "more than one tree is live"
        if tree.published_in is None or not standing.ratified:
            return "it was never published, or was cancelled from outside"
        if tree.settings_hash != self.settings.fingerprint:
            return "the settings changed"
        if tree.centre_bps != centre_bps:
            return f"the rate moved from {tree.centre_bps} to {centre_bps} bps"
        return fault(standing, self.snapshot, self.settings.limits)

    def rest(self) -> Plan:
        """The plan to do nothing."""
        market_id = self.settings.market_id
        return Plan(self.kind, market_id, "nothing needs doing", assumed=(), replaces=())

    def withdraw(self, reason: str) -> Plan | None:
        """The plan to cancel its live trees, or None if it has none."""
        return self._plan(reason) if self.live else None

    def decide(
        self, draft: Proposal, maker: Maker, outlook: Outlook, *, must: str | None, may: str | None
    ) -> Decision:
        """Publish the draft if there is a reason, and gas for it.

        `must` is why the live tree cannot stay, and `may` is why the draft would be better. The
        decision's outlook expects offers only on the sides that the draft has.
        """
        outlook = evolve(outlook, sides=outlook.sides & {level.buy for level in draft.levels})
        if any(standing.publication.ratifier != maker.ratifier for standing in self.live):
            must = must or "the ratifier changed"
        reason = (must or may) if self.live else "nothing is live"
        if reason and draft.levels:
            if not gas_budget_is_spent(self.snapshot):
                plan = self._publish(reason, draft, maker)
                return Decision(evolve(plan, shrinks=bool(must) and self._shrinks(draft)), outlook)
            outlook = evolve(outlook, problem=GAS_BUDGET_SPENT)
        return Decision(self.withdraw(must) if must else None, outlook)

    def _shrinks(self, draft: Proposal) -> bool:
        """Whether the draft does away with a live side, or with more than dust of one."""
        for buy in (False, True):
            live_assets = sum(standing.assets(buy=buy) for standing in self.live)
            new_assets = sum(level.assets for level in draft.levels if level.buy == buy)
            least_cut = min(live_assets, self.settings.dust_assets)
            if live_assets and live_assets - new_assets >= least_cut:
                return True
        return False

    def _publish(self, reason: str, draft: Proposal, maker: Maker) -> Plan:
        settings, snapshot = self.settings, self.snapshot
        view, last = snapshot.markets[settings.market_id], snapshot.last(settings.slot)
        per_book = isinstance(settings, LadderSettings) and settings.group_mode == "per-book"
        tree, groups = build_tree(draft.levels, maker, view, snapshot.time, per_book=per_book)
        publication = Publication(
            key=tree.root,
            kind=self.kind,
            markets=(settings.market_id,),
            groups=groups,
            expiry=tree.offers[0].expiry,
            ratifier=maker.ratifier,
            centre_bps=draft.centre_bps,
            fee_cap=view.continuous_fee,
            settings_hash=settings.fingerprint,
            skew_bps=draft.skew_bps,
            serial=last.publication.serial + 1 if last else 1,
            sells=draft.sells,
            buys=draft.buys,
        )
        return evolve(
            self._plan(reason),
            publication=publication,
            tree=tree,
            limits=settings.limits,
            omissions=draft.omissions,
            predecessor=last,
            dust_assets=settings.dust_assets,
        )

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
    if not strays:
        return None
    return Plan("stray", b"", "no setting accounts for them", assumed=(), replaces=strays)
