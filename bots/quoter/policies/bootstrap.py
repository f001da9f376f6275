"""The one buy that gets a maker its first credit in a market."""

from attrs import evolve

from bots.quoter.policies.capacity import Exposure, affordable, exposure
from bots.quoter.policies.decision import Slot, obstacle
from bots.quoter.policies.ladder import CLEARANCE_BPS
from bots.quoter.policies.pricing import Level, Window
from bots.quoter.policies.settings import BootstrapSettings
from bots.quoter.policies.state import Maker, Plan, Snapshot


def reached(settings: BootstrapSettings, credit: int) -> bool:
    return credit >= settings.credit_target - settings.acceptance_assets


def bootstrap_rate(settings: BootstrapSettings, rate_bps: int) -> int:
    return max(settings.minimum_rate_bps, min(rate_bps, settings.maximum_rate_bps))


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
    rate_bps = bootstrap_rate(settings, allowed.rate_bps(lowest_sell) + CLEARANCE_BPS)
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
    """What to do about one market's bootstrap offer, or None to rest."""
    slot = Slot(settings, snapshot)
    credit = snapshot.markets[settings.market_id].credit
    if reached(settings, credit) or (reached_before and not settings.auto_refill):
        return slot.withdraw("the credit target is reached")
    if reason := obstacle(snapshot, settings.market_id, settings.limits):
        return slot.withdraw(reason)
    rate_bps = bootstrap_rate(settings, target_bps + settings.premium_bps)
    if not (priced := clear_of(settings, rate_bps, slot.book.lowest_sell, slot.allowed)):
        return slot.withdraw("every rate within the bounds would cross a sell")
    rate_bps, tick = priced
    used = exposure(slot.others, settings.market_id)
    used = evolve(used, cash=min(used.cash, affordable(used.room(settings.limits), tick, 1)))
    if not (assets := bootstrap_assets(settings, credit, used)):
        return slot.withdraw("there is no cash or room under the caps")
    reason = "nothing is live"
    if live := slot.live:
        have, (live_tick,) = live[0].assets(buy=True), live[0].ticks(buy=True)
        # A rate that moves without changing the price, or a dust fill, is not worth the gas.
        reason = slot.stale(live[0].publication.centre_bps if live_tick == tick else rate_bps) or ""
        if not reason and abs(assets - have) * 4 < max(assets, have):
            return None
    reason = reason or "its size is off by a quarter or more"
    return slot.publish(reason, [Level(True, tick, assets)], rate_bps, maker)
