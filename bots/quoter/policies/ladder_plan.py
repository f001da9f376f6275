"""From a ladder's design to its offers, and whether those are worth replacing the live ones."""

from collections.abc import Callable, Sequence

from attrs import evolve, frozen

from bots.quoter.midnight.ticks import MAX_TICK, WAD, price
from bots.quoter.policies.capacity import CROWDED_OUT, Capacities, capacities, is_crowded_out
from bots.quoter.policies.decision import Decision, Draft, Outlook, Slot, obstacle
from bots.quoter.policies.ladder import Quote, centre, generate, within_bounds
from bots.quoter.policies.lifetimes import ladder_lifetime_seconds
from bots.quoter.policies.pricing import Level, levels, merged, units_payable, within_units
from bots.quoter.policies.publications import SideHistory, Standing
from bots.quoter.policies.refills import Refill, best_is_gone, refill, without_best
from bots.quoter.policies.risk import (
    FEE_ABOVE_CAP,
    inventory_skew_bps,
    maturity_premium_bps,
    side_barred,
    skewed,
)
from bots.quoter.policies.settings import LadderSettings
from bots.quoter.policies.spread import nearest_clear, uncrossed
from bots.quoter.policies.state import Maker, Omissions, Plan, Snapshot, side_name

Design = Callable[[LadderSettings, int, Capacities, int | None], Quote]


@frozen(kw_only=True)
class _Side:
    """One side of the ladder that would be published now.

    `most_assets` is what it could be but for others' offers and the size floor. A live side may be
    any size from `assets` to that, so a stranger who crosses it costs no gas.
    """

    buy: bool
    levels: Sequence[Level]
    most_assets: int
    claim: Refill
    omissions: Omissions
    barred: str | None

    @property
    def name(self) -> str:
        return side_name(buy=self.buy)

    @property
    def assets(self) -> int:
        return _total(self.levels)


def ladder_capacities(settings: LadderSettings, snapshot: Snapshot, centre_bps: int) -> Capacities:
    """What a ladder around this centre can offer, in place of the live one."""
    return _capacities(Slot(settings, snapshot), settings, centre_bps)


def plan_ladder(
    settings: LadderSettings,
    snapshot: Snapshot,
    maker: Maker,
    target_bps: int,
    design: Design = generate,
) -> Plan | None:
    """What to do about one market's ladder, or None to rest."""
    return decide_ladder(settings, snapshot, maker, target_bps, design).plan


def decide_ladder(
    settings: LadderSettings,
    snapshot: Snapshot,
    maker: Maker,
    target_bps: int,
    design: Design = generate,
) -> Decision:
    """As `plan_ladder`, with the outlook."""
    slot, market_id = Slot(settings, snapshot), settings.market_id
    if reason := obstacle(snapshot, market_id, settings.limits):
        return Decision(slot.withdraw(reason))
    live = slot.live[-1] if slot.live else None
    target_bps += maturity_premium_bps(settings.maturity_premium, snapshot.seconds_left(market_id))
    centre_bps = _centre(slot, settings, target_bps)
    skew_bps = inventory_skew_bps(settings, snapshot.markets[market_id].credit)
    sells, buys = _sides(slot, settings, maker, design, centre_bps, skew_bps)

    must = more_sells = more_buys = None
    if live:
        must = slot.stale(centre_bps) or _unsound(slot, settings, live, skew_bps, (sells, buys))
        more_sells, more_buys = (
            _growth(live.at(snapshot.time), side, settings, skew_bps) for side in (sells, buys)
        )
    offered = uncrossed([*sells.levels, *buys.levels], slot.book)
    draft = Draft(
        levels=offered,
        centre_bps=centre_bps,
        skew_bps=skew_bps,
        sells=_history(sells, grows=bool(more_sells)),
        buys=_history(buys, grows=bool(more_buys)),
        omissions=sells.omissions + buys.omissions,
    )
    best_buy_bps = _best_buy_bps(slot, settings, draft)
    lifetime_seconds = ladder_lifetime_seconds(maker, offered, best_buy_bps, slot.allowed)
    maker = evolve(maker, lifetime_seconds=lifetime_seconds)
    outlook = _outlook(slot, settings, sells, buys)
    return slot.decide(draft, maker, outlook, must=must, may=more_sells or more_buys)


def _centre(slot: Slot, settings: LadderSettings, target_bps: int) -> int:
    """A live centre is kept within the tolerance, and a ladder that has ended starts afresh.

    But if that would move the centre by more than the spread, what takers had from the last ladder
    could be given back to this one at a sure profit. So there the tolerance applies too.
    """
    fresh_bps, last = centre(settings, target_bps, None), slot.snapshot.last(settings.slot)
    if slot.live:
        return centre(settings, target_bps, slot.live[-1].publication.centre_bps)
    if last and abs(fresh_bps - last.publication.centre_bps) > settings.spread_bps:
        return centre(settings, target_bps, last.publication.centre_bps)
    return fresh_bps


def _capacities(slot: Slot, settings: LadderSettings, centre_bps: int) -> Capacities:
    """Each side is valued at its outermost rung. `within_units` has the last word."""
    reach, tick = settings.offset_bps(settings.rung_count - 1), slot.allowed.tick
    credit = slot.snapshot.markets[settings.market_id].credit
    worth = credit * price(tick(max(0, centre_bps - reach), buy=False)) // WAD
    lowest_tick = tick(max(0, centre_bps + reach), buy=True)
    return capacities(worth, slot.used, settings.limits, lowest_tick, settings.rung_count)


def _bootstrap(slot: Slot) -> tuple[int | None, int | None]:
    """The rate and the tick that sells must stay clear of.

    A bootstrap that is not buying now counts too. Otherwise a taker could buy from the ladder until
    the bootstrap refills, sell to that at a higher price, and repeat.
    """
    market_id = slot.settings.market_id
    trees = [tree for tree in slot.snapshot.of("bootstrap", market_id) if any(tree.left)]
    rates = [tree.publication.centre_bps for tree in trees]
    ticks = [tick for tree in trees for tick in tree.at(slot.snapshot.time).ticks(buy=True)]
    if (rate_bps := slot.snapshot.markets[market_id].bootstrap_rate_bps) is not None:
        rates.append(rate_bps)
        ticks.append(evolve(slot.allowed, lowest=0, highest=MAX_TICK).tick(rate_bps, buy=True))
    return min(rates, default=None), max(ticks, default=None)


def _best_buy_bps(slot: Slot, settings: LadderSettings, draft: Draft) -> int:
    """The lowest rate at which the maker buys in this market, or would if it had the room."""
    rates = [level.rate_bps for level in draft.levels if level.buy]
    rates.append(draft.centre_bps + settings.offset_bps(0))
    bootstrap_bps, _ = _bootstrap(slot)
    return min(rates if bootstrap_bps is None else [*rates, bootstrap_bps])


def _sides(
    slot: Slot,
    settings: LadderSettings,
    maker: Maker,
    design: Design,
    centre_bps: int,
    skew_bps: int,
) -> tuple[_Side, _Side]:
    """The sells and the buys."""
    snapshot, market_id, allowed = slot.snapshot, settings.market_id, slot.allowed
    claims = {buy: refill(settings, snapshot, buy=buy) for buy in (False, True)}
    # A side that must wait is designed as it was before its fills, and then loses them again.
    room = _capacities(slot, settings, centre_bps)
    room = Capacities(
        sell=(room.sell or 0) + claims[False].withheld_assets,
        buy=(room.buy or 0) + claims[True].withheld_assets,
    )
    bootstrap_bps, bootstrap_tick = _bootstrap(slot)
    quote = design(settings, centre_bps, room, bootstrap_bps)
    quote = within_bounds(skewed(quote, skew_bps), settings.limits)
    priced = levels(quote, allowed, bootstrap_tick)
    book = slot.book
    if bootstrap_tick is not None:
        book = evolve(book, highest_buy=max(bootstrap_tick, book.highest_buy or 0))
    # The continuous fee wears credit away, and the last sell must still be takeable as it expires.
    seconds = maker.lifetime_seconds, allowed.seconds_left
    most_units = {
        False: snapshot.markets[market_id].credit_after(*seconds),
        True: slot.used.room(settings.limits),
    }
    least = max(settings.minimum_offer_assets, snapshot.floor_assets)

    def side(*, buy: bool) -> _Side:
        barred = side_barred(snapshot, market_id, buy=buy)
        designed = [level for level in priced if level.buy == buy and not barred]
        due = without_best(designed, claims[buy].withheld_assets, least)
        placed = [nearest_clear(level, book, allowed) for level in due]
        clear = uncrossed(placed, book)
        payable = units_payable(slot.used.cash, clear if buy else (), maker, allowed)
        backed = within_units(merged(clear), min(most_units[buy], payable), least)
        offered = [level for level in backed if level.assets >= max(1, snapshot.floor_assets)]
        omissions = Omissions(
            out_of_bounds=quote.dropped_buys if buy else quote.dropped_sells,
            under_floor=len(backed) - len(offered),
            moved=sum(new.tick != old.tick for new, old in zip(placed, due, strict=True)),
            left_out=len(placed) - len(clear),
        )
        return _Side(
            buy=buy,
            levels=offered,
            most_assets=_total(due),
            claim=claims[buy],
            omissions=omissions,
            barred=barred,
        )

    return side(buy=False), side(buy=True)


def _unsound(
    slot: Slot, settings: LadderSettings, live: Standing, skew_bps: int, sides: Sequence[_Side]
) -> str | None:
    """Why the live ladder offers too much, or too keenly. Nothing delays this."""
    rise_bps = skew_bps - live.publication.skew_bps
    if rise_bps > settings.movement_tolerance_bps and live.open_groups(buy=True):
        return _skew_moved(live, skew_bps)
    _, bootstrap_tick = _bootstrap(slot)
    if any(tick < (bootstrap_tick or 0) for tick in live.at(slot.snapshot.time).ticks(buy=False)):
        return "a sell is cheaper than the bootstrap would buy"
    for side in sides:
        excess = live.assets(buy=side.buy) - side.most_assets
        if excess >= max(settings.dust_assets, slot.snapshot.floor_assets):
            return f"the {side.name} are more than the maker can back"
    return None


def _skew_moved(live: Standing, skew_bps: int) -> str:
    return f"the inventory skew moved from {live.publication.skew_bps} to {skew_bps} bps"


def _growth(live: Standing, side: _Side, settings: LadderSettings, skew_bps: int) -> str | None:
    """Why one side would be better for a replacement, if it may have one now."""
    if not (side.claim.is_due and side.levels):
        return None
    if side.assets - live.assets(buy=side.buy) >= settings.dust_assets:
        return f"there is room for more {side.name}"
    if side.buy and live.publication.skew_bps - skew_bps > settings.movement_tolerance_bps:
        return _skew_moved(live, skew_bps)
    if not (best := live.best_group(buy=side.buy)):
        return None
    group, left = best
    wanted = (max if side.buy else min)(side.levels, key=lambda level: level.tick)
    short = min(wanted.assets, group.assets(group.cap)) - group.assets(left)
    gone = best_is_gone(live, buy=side.buy) and short > group.assets(left)
    if gone or short >= settings.dust_assets or side.claim.history.owed_assets:
        return f"the best of the {side.name} was filled"
    keener = wanted.tick > max(group.ticks) if side.buy else wanted.tick < min(group.ticks)
    if side.claim.history.displaced and keener:
        return f"the offers that displaced its {side.name} have gone"
    return None


def _history(side: _Side, *, grows: bool) -> SideHistory:
    displaced = bool(side.omissions.moved or side.omissions.left_out)
    return evolve(side.claim.history_after(grows=grows), displaced=displaced)


def _outlook(slot: Slot, settings: LadderSettings, sells: _Side, buys: _Side) -> Outlook:
    problems, floor = list[str](), slot.snapshot.floor_assets
    budgets = settings.lower_rate_budget_assets, settings.higher_rate_budget_assets
    for side, budget in zip((sells, buys), budgets, strict=True):
        omitted = side.omissions
        if side.barred:
            problems += [side.barred] if side.barred != FEE_ABOVE_CAP else []
        elif side.levels or side.claim.withheld_assets:
            continue
        elif omitted.out_of_bounds:
            problems.append(f"its {side.name} are outside the rate bounds")
        elif omitted.left_out:
            problems.append(f"no tick within the rate bounds is clear for its {side.name}")
        elif omitted.under_floor and side.most_assets >= min(floor, budget):
            problems.append(f"its {side.name} are under the API's size floor of {floor:,}")
    if is_crowded_out(slot.snapshot, slot.used, settings, settings.higher_rate_budget_assets):
        problems.append(CROWDED_OUT)
    omissions = evolve(sells.omissions + buys.omissions, moved=0, left_out=0)
    return Outlook(
        sides=frozenset(side.buy for side in (sells, buys) if side.claim.is_due),
        problem="; ".join(problems) or None,
        notice=buys.barred or str(omissions) or None,
    )


def _total(side: Sequence[Level]) -> int:
    return sum(level.assets for level in side)
