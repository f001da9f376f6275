"""Decides whether a market's ladder is left alone, replaced or withdrawn."""

from collections.abc import Sequence

from attrs import evolve

from bots.quoter.policies.capacity import CROWDED_OUT, Capacities, is_crowded_out
from bots.quoter.policies.decision import Decision, Outlook, Proposal, SlotState
from bots.quoter.policies.ladder import centre, generate
from bots.quoter.policies.ladder_sides import (
    Design,
    Side,
    bootstrap_bid,
    side_capacities,
    size_sides,
)
from bots.quoter.policies.lifetimes import ladder_lifetime_seconds
from bots.quoter.policies.publications import SideHistory, Standing
from bots.quoter.policies.refills import best_is_gone
from bots.quoter.policies.risk import (
    FEE_ABOVE_CAP,
    inventory_skew_bps,
    maturity_premium_bps,
)
from bots.quoter.policies.safety import why_unquotable
from bots.quoter.policies.settings import LadderSettings
from bots.quoter.policies.spread import uncrossed
from bots.quoter.policies.state import Maker, Plan, Snapshot


def ladder_capacities(settings: LadderSettings, snapshot: Snapshot, centre_bps: int) -> Capacities:
    """What a ladder around this centre can offer, in place of the live one."""
    return side_capacities(SlotState(settings, snapshot), settings, centre_bps)


def plan_ladder(
    settings: LadderSettings,
    snapshot: Snapshot,
    maker: Maker,
    target_bps: int,
    design: Design = generate,
) -> Plan | None:
    """What to do about one market's ladder, or None to leave things as they are.

    `target_bps` is the rate to quote around, before any premium. `design` makes the rungs; whatever
    it returns is then held to the rate bounds, the caps and the risk controls.
    """
    return decide_ladder(settings, snapshot, maker, target_bps, design).plan


def decide_ladder(
    settings: LadderSettings,
    snapshot: Snapshot,
    maker: Maker,
    target_bps: int,
    design: Design = generate,
) -> Decision:
    """The plan that `plan_ladder` gives, together with the outlook that readiness is judged by."""
    slot, market_id = SlotState(settings, snapshot), settings.market_id
    if reason := why_unquotable(snapshot, market_id, settings.limits):
        return Decision(slot.withdraw(reason))
    live = slot.live[-1] if slot.live else None
    target_bps += maturity_premium_bps(settings.maturity_premium, snapshot.seconds_left(market_id))
    centre_bps = _centre(slot, settings, target_bps)
    skew_bps = inventory_skew_bps(settings, snapshot.markets[market_id].credit)
    sells, buys = size_sides(slot, settings, maker, design, centre_bps, skew_bps)

    must = more_sells = more_buys = None
    if live:
        must = slot.why_it_must_go(centre_bps) or _why_it_offers_too_much(
            slot, settings, live, skew_bps, (sells, buys)
        )
        more_sells, more_buys = (
            _why_refill(live, snapshot.time, side, settings, skew_bps) for side in (sells, buys)
        )
    offered = uncrossed([*sells.levels, *buys.levels], slot.book)
    draft = Proposal(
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


def _centre(slot: SlotState, settings: LadderSettings, target_bps: int) -> int:
    """The rate to quote around: the live ladder's, while the target is within tolerance of that.

    With no live ladder it is the target's, unless that is more than a spread from the last ladder's
    centre. A taker could then trade with both at a sure profit, so the tolerance applies again.
    """
    fresh_bps, last = centre(settings, target_bps, None), slot.snapshot.last(settings.slot)
    if slot.live:
        return centre(settings, target_bps, slot.live[-1].publication.centre_bps)
    if last and abs(fresh_bps - last.publication.centre_bps) > settings.spread_bps:
        return centre(settings, target_bps, last.publication.centre_bps)
    return fresh_bps


def _best_buy_bps(slot: SlotState, settings: LadderSettings, draft: Proposal) -> int:
    """The lowest rate at which the maker buys in this market, or would if it had the room."""
    rates = [level.rate_bps for level in draft.levels if level.buy]
    rates.append(draft.centre_bps + settings.offset_bps(0))
    bootstrap_bps, _ = bootstrap_bid(slot)
    return min(rates if bootstrap_bps is None else [*rates, bootstrap_bps])


def _why_it_offers_too_much(
    slot: SlotState, settings: LadderSettings, live: Standing, skew_bps: int, sides: Sequence[Side]
) -> str | None:
    """Why the live ladder is too large or too generous, and must be replaced at once."""
    rise_bps = skew_bps - live.publication.skew_bps
    if rise_bps > settings.movement_tolerance_bps and live.open_groups(buy=True):
        return _skew_moved(live, skew_bps)
    _, bootstrap_tick = bootstrap_bid(slot)
    if any(tick < (bootstrap_tick or 0) for tick in live.at(slot.snapshot.time).ticks(buy=False)):
        return "a sell is cheaper than the bootstrap would buy"
    for side in sides:
        excess = live.assets(buy=side.buy) - side.most_assets
        if excess >= max(settings.dust_assets, slot.snapshot.floor_assets):
            return f"the {side.name} are more than the maker can back"
    return None


def _skew_moved(live: Standing, skew_bps: int) -> str:
    return f"the inventory skew moved from {live.publication.skew_bps} to {skew_bps} bps"


def _why_refill(
    published: Standing, time: int, side: Side, settings: LadderSettings, skew_bps: int
) -> str | None:
    """Why one side should be refilled, or None if it need not be or must wait."""
    live = published.at(time)
    if not (side.refill.is_due and side.levels):
        return None
    if side.assets - live.assets(buy=side.buy) >= settings.dust_assets:
        return f"there is room for more {side.name}"
    if side.buy and live.publication.skew_bps - skew_bps > settings.movement_tolerance_bps:
        return _skew_moved(live, skew_bps)
    if not (best := live.best_group(buy=side.buy)):
        return None
    group, left = best
    wanted = (max if side.buy else min)(side.levels, key=lambda level: level.tick)
    missing = min(wanted.assets, group.assets(group.cap)) - group.assets(left)
    gone = best_is_gone(live, buy=side.buy) and missing > group.assets(left)
    if gone or missing >= settings.dust_assets or side.refill.history.owed_assets:
        return f"the best of the {side.name} was filled"
    # A Rate offer's tick rises, at once if it was moved. So compare with its first tick.
    lowest_tick = min(Standing.untouched(published.publication).ticks(buy=side.buy))
    is_better = wanted.tick > max(group.ticks) if side.buy else wanted.tick < lowest_tick
    if side.refill.history.displaced and is_better:
        return f"the offers that displaced its {side.name} have gone"
    return None


def _history(side: Side, *, grows: bool) -> SideHistory:
    displaced = bool(side.omissions.moved or side.omissions.left_out)
    return evolve(side.refill.history_after(grows=grows), displaced=displaced)


def _outlook(slot: SlotState, settings: LadderSettings, sells: Side, buys: Side) -> Outlook:
    """An empty side is a problem, unless it is for want of funds, a refill or a lower fee."""
    problems, floor = list[str](), slot.snapshot.floor_assets
    budgets = settings.lower_rate_budget_assets, settings.higher_rate_budget_assets
    for side, budget in zip((sells, buys), budgets, strict=True):
        omitted = side.omissions
        if side.barred:
            problems += [side.barred] if side.barred != FEE_ABOVE_CAP else []
        elif side.levels or side.refill.withheld_assets:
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
        sides=frozenset(side.buy for side in (sells, buys) if side.refill.is_due),
        problem="; ".join(problems) or None,
        notice=buys.barred or str(omissions) or None,
    )
