"""How often a side may be refilled, so that answering fills quickly does not drain the maker.

Each side has a token bucket: `refill_burst` refills at once, and one more for each loop interval
that passes. The bucket is one number, the time at which it is full again. Every tree carries it
forward in the journal, so it outlives a restart.

While a side may not be refilled, its tree may still be replaced for other reasons. The new tree
then leaves out what takers have had, and records that as owed.
"""

from collections.abc import Sequence

from attrs import evolve, frozen

from bots.quoter.policies.pricing import Level
from bots.quoter.policies.publications import SideHistory, Standing
from bots.quoter.policies.settings import Entry
from bots.quoter.policies.state import Plan, Snapshot


@frozen
class Refill:
    """Whether one side may be refilled at `time`, and what it is owed.

    `owed_assets` is what takers have had since its last refill, unless that is dust.
    """

    history: SideHistory
    owed_assets: int
    due_at: int
    time: int
    interval_seconds: int

    @property
    def is_due(self) -> bool:
        return self.time >= self.due_at

    @property
    def withheld_assets(self) -> int:
        """What a tree that is made now must leave out."""
        return 0 if self.is_due else self.owed_assets

    def history_after(self, *, grows: bool) -> SideHistory:
        """What a tree that is made now records."""
        rested_at = self.history.rested_at
        if self.is_due and (grows or self.owed_assets):
            rested_at = max(rested_at, self.time) + self.interval_seconds
        return SideHistory(rested_at, self.withheld_assets)


def refill(settings: Entry, snapshot: Snapshot, *, buy: bool) -> Refill:
    """Where one side of a slot stands with its refills. New settings start with a full bucket."""
    last, history, owed = snapshot.last(settings.slot), SideHistory(), 0
    if last and last.publication.settings_hash == settings.fingerprint:
        history = last.publication.history(buy=buy)
        taken = Standing.untouched(last.publication).assets(buy=buy) - last.assets(buy=buy)
        if history.owed_assets or taken >= settings.dust_assets or best_is_gone(last, buy=buy):
            owed = history.owed_assets + taken
    interval = settings.loop_interval_seconds
    due_at = history.rested_at - (settings.refill_burst - 1) * interval
    return Refill(history, owed, due_at, snapshot.time, interval)


def best_is_gone(standing: Standing, *, buy: bool) -> bool:
    """Whether takers have had over nine tenths of a side's best offer."""
    if not (best := standing.best_group(buy=buy)):
        return False
    group, left = best
    return 10 * left < group.cap


def misses_fills(plan: Plan, snapshot: Snapshot) -> bool:
    """Whether takers have had more than dust of a side since the plan was made.

    Its tree would put that back without counting a refill, and at the old inventory skew.
    """
    then, now = plan.predecessor, snapshot.last(plan.slot)
    if not (then and now and then.publication.key == now.publication.key):
        return False
    taken = (then.assets(buy=buy) - now.assets(buy=buy) for buy in (False, True))
    return max(taken) >= plan.dust_assets


def next_refill_at(entries: Sequence[Entry], snapshot: Snapshot) -> int | None:
    """The block time at which the first of the sides that must wait may be refilled."""
    sides = (refill(entry, snapshot, buy=buy) for entry in entries for buy in (False, True))
    return min((side.due_at for side in sides if not side.is_due), default=None)


def without_best(side: Sequence[Level], assets: int, least_assets: int) -> list[Level]:
    """One side as a taker of `assets` would leave it, less any remnant under `least_assets`."""
    kept = []
    for level in side:
        taken = min(assets, level.assets)
        assets -= taken
        if not taken or level.assets - taken >= max(1, least_assets):
            kept.append(evolve(level, assets=level.assets - taken))
    return kept
