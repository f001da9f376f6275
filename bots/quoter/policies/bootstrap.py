"""The one buy that gets a maker its first credit in a market."""

from attrs import evolve

from bots.quoter.policies.capacity import (
    CROWDED_OUT,
    Exposure,
    affordable,
    is_crowded_out,
)
from bots.quoter.policies.decision import Decision, Outlook, Proposal, SlotState
from bots.quoter.policies.ladder import CLEARANCE_BPS
from bots.quoter.policies.pricing import Level, Window, units_payable
from bots.quoter.policies.refills import refill
from bots.quoter.policies.risk import FEE_ABOVE_CAP, maturity_premium_bps, side_barred
from bots.quoter.policies.safety import why_unquotable
from bots.quoter.policies.settings import BootstrapSettings
from bots.quoter.policies.state import Maker, Plan, Snapshot


def reached(settings: BootstrapSettings, credit: int) -> bool:
    """Whether this much credit is near enough to the target for the bootstrap to stop."""
    return credit >= settings.credit_target - settings.acceptance_assets


def bootstrap_rate(settings: BootstrapSettings, target_bps: int, seconds_left: int) -> int | None:
    """The target with its premiums, or None if that is outside the rate bounds."""
    premium_bps = maturity_premium_bps(settings.maturity_premium, seconds_left)
    rate_bps = target_bps + settings.premium_bps + premium_bps
    return rate_bps if settings.minimum_rate_bps <= rate_bps <= settings.maximum_rate_bps else None


def bootstrap_assets(settings: BootstrapSettings, credit: int, used: Exposure) -> int:
    """The size of the offer, if a unit cost one asset."""
    room = used.room(settings.limits)
    return max(0, min(settings.offer_size, settings.credit_target - credit, used.cash, room))


def clear_of(
    settings: BootstrapSettings, rate_bps: int, lowest_sell: int | None, allowed: Window
) -> tuple[int, int] | None:
    """The rate and tick of a buy below every sell, or None if the bounds allow none."""
    tick = allowed.tick(rate_bps, buy=True)
    if lowest_sell is None or tick < lowest_sell:
        return rate_bps, tick
    if lowest_sell <= allowed.lowest:
        return None
    clear_bps = allowed.rate_bps(lowest_sell) + CLEARANCE_BPS
    rate_bps = max(settings.minimum_rate_bps, min(clear_bps, settings.maximum_rate_bps))
    if (tick := allowed.tick(rate_bps, buy=True)) < lowest_sell:
        return rate_bps, tick
    tick = (lowest_sell - 1) // allowed.spacing * allowed.spacing
    return allowed.rate_bps(tick), tick


def plan_bootstrap(
    settings: BootstrapSettings,
    snapshot: Snapshot,
    maker: Maker,
    target_bps: int,
    *,
    reached_before: bool,
) -> Plan | None:
    """What to do about one market's bootstrap offer, or None to leave things as they are.

    `reached_before` is whether the credit has ever reached this target.
    """
    decision = decide_bootstrap(
        settings, snapshot, maker, target_bps, reached_before=reached_before
    )
    return decision.plan


def decide_bootstrap(
    settings: BootstrapSettings,
    snapshot: Snapshot,
    maker: Maker,
    target_bps: int,
    *,
    reached_before: bool,
) -> Decision:
    """The plan that `plan_bootstrap` gives, and the outlook that readiness is judged by."""
    slot, market_id = SlotState(settings, snapshot), settings.market_id
    credit = snapshot.markets[market_id].credit

    def stand_down(reason: str, *, intended: bool = False) -> Decision:
        outlook = Outlook(notice=reason) if intended else Outlook(problem=reason)
        return Decision(slot.withdraw(reason), outlook)

    if reached(settings, credit) or (reached_before and not settings.auto_refill):
        return Decision(slot.withdraw("the credit target is reached"))
    if reason := why_unquotable(snapshot, market_id, settings.limits):
        return Decision(slot.withdraw(reason))
    if reason := side_barred(snapshot, market_id, buy=True):
        return stand_down(reason, intended=reason == FEE_ABOVE_CAP)
    rate_bps = bootstrap_rate(settings, target_bps, snapshot.seconds_left(market_id))
    if rate_bps is None:
        return stand_down("its rate is outside the rate bounds")
    if not (priced := clear_of(settings, rate_bps, slot.book.lowest_sell, slot.allowed)):
        return stand_down("every rate within the bounds would cross a sell")
    if settings.offer_size < snapshot.floor_assets:
        return stand_down(f"offerSize is under the API's size floor of {snapshot.floor_assets:,}")
    clear_bps, tick = priced
    level = Level(buy=True, tick=tick, assets=0, rate_bps=clear_bps)
    return _decide_size(slot, settings, maker, level, rate_bps, reached_before=reached_before)


def _decide_size(
    slot: SlotState,
    settings: BootstrapSettings,
    maker: Maker,
    level: Level,
    wanted_bps: int,
    *,
    reached_before: bool,
) -> Decision:
    """Size the offer, and decide whether it should replace the live one.

    `level` is the offer, as yet with no size. `wanted_bps` is the rate that it would have if no
    sell were in its way.
    """
    snapshot, used, tick, rate_bps = slot.snapshot, slot.used, level.tick, level.rate_bps
    credit = snapshot.markets[settings.market_id].credit
    refill_state = refill(settings, snapshot, buy=True)
    payable = units_payable(used.cash, [level], maker, slot.allowed)
    cash = min(used.cash, affordable(min(used.room(settings.limits), payable), tick, 1))
    assets = bootstrap_assets(settings, credit, evolve(used, cash=cash))
    # A taker can move the credit to and fro across the target with one unit, so coming back after
    # a withdrawal counts as a refill.
    last = snapshot.last(settings.slot)
    was_withdrawn = not slot.live and last is not None and snapshot.time <= last.publication.expiry
    comes_back = reached_before and was_withdrawn
    if refill_state.withheld_assets or (comes_back and not refill_state.is_due):
        assets = min(assets, slot.live[0].assets(buy=True) if slot.live else 0)
    wanted = min(settings.offer_size, settings.credit_target - credit)
    crowded_out = is_crowded_out(snapshot, used, settings, wanted)
    sides = frozenset([True] if refill_state.is_due else [])
    outlook = Outlook(sides=sides, problem=CROWDED_OUT if crowded_out else None)
    must = may = None
    if slot.live:
        live = slot.live[0].at(snapshot.time)
        have, (live_tick,) = live.assets(buy=True), live.ticks(buy=True)
        # Not worth the gas: a new rate at the same price, a sell that has only drifted near the
        # live offer, or a dust fill.
        live_bps = live.publication.centre_bps
        must = slot.why_it_must_go(
            live_bps if live_tick == tick or live_bps == wanted_bps else rate_bps
        )
        if have > assets and 4 * (have - assets) >= have:
            must = must or "there is cash or room under the caps for a quarter less"
        elif 4 * (assets - have) >= assets and refill_state.is_due:
            may = "there is room for a quarter more"
    fundable = assets >= max(1, snapshot.floor_assets)
    draft = Proposal(
        levels=[evolve(level, assets=assets)] if fundable else [],
        centre_bps=rate_bps,
        buys=refill_state.history_after(grows=bool(may) or comes_back),
    )
    return slot.decide(draft, maker, outlook, must=must, may=may)
