"""The risk controls: what raises a rate, what bars a side, and what bars new offers."""

from attrs import evolve

from bots.quoter.midnight.ticks import YEAR
from bots.quoter.policies.controls import FillBreaker, MaturityPremium
from bots.quoter.policies.ladder import Quote
from bots.quoter.policies.settings import LadderSettings
from bots.quoter.policies.state import Snapshot, side_name

FEE_ABOVE_CAP = "the continuous fee is above setup.maxContinuousFeeCap"
GAS_BUDGET_SPENT = "the last 24 hours have used up setup.dailyGasBudgetWei"


def maturity_premium_bps(premium: MaturityPremium | None, seconds_left: int) -> int:
    """What to add to the target for the time that a market has left."""
    if not premium:
        return 0
    linear = premium.premium_per_year_bps * max(0, seconds_left) // YEAR
    return min(linear, premium.maximum_premium_bps or linear)


def inventory_skew_bps(settings: LadderSettings, credit: int) -> int:
    """What to add to the rate of every buy, for the credit that the maker holds."""
    if not (skew := settings.inventory_skew):
        return 0
    linear = settings.step_bps * max(0, credit - skew.neutral_credit) // skew.units_per_step
    return min(linear, skew.max_skew_bps or linear)


def skewed(quote: Quote, skew_bps: int) -> Quote:
    """The quote with its buys raised. Sells never move, so a skew cannot undercut earlier buys."""
    buys = (evolve(rung, rate_bps=rung.rate_bps + skew_bps) for rung in quote.buys)
    return evolve(quote, buys=tuple(buys))


def side_barred(snapshot: Snapshot, market_id: bytes, *, buy: bool) -> str | None:
    """Why no strategy may have offers on one side of a market."""
    view, guards = snapshot.markets[market_id], snapshot.guards
    if buy and view.loss_factor != guards.accepted_loss_factors.get(market_id, 0):
        return (
            f"the market's loss factor is {view.loss_factor};"
            " to lend there again, put that in markets.acceptedLossFactor"
        )
    breaker = guards.fill_breakers.get(market_id)
    if breaker and _is_tripped(breaker, snapshot, market_id, buy=buy):
        return f"fills of its {side_name(buy=buy)} have tripped the fillBreaker"
    if buy and view.continuous_fee > guards.max_continuous_fee:
        return FEE_ABOVE_CAP
    return None


def breaker_eases_at(snapshot: Snapshot) -> int | None:
    """The block time at which a tripped breaker next stops counting a fill, if one is tripped."""
    times = (
        fill.time + breaker.period_seconds
        for market_id, breaker in snapshot.guards.fill_breakers.items()
        for buy in (False, True)
        if _is_tripped(breaker, snapshot, market_id, buy=buy)
        for fill in snapshot.fills
        if (fill.market_id, fill.buy) == (market_id, buy)
    )
    return min((time for time in times if time > snapshot.time), default=None)


def _is_tripped(breaker: FillBreaker, snapshot: Snapshot, market_id: bytes, *, buy: bool) -> bool:
    sizes = [
        fill.units
        for fill in snapshot.fills
        if (fill.market_id, fill.buy) == (market_id, buy)
        and snapshot.time - fill.time < breaker.period_seconds
    ]
    if breaker.maximum_units and sum(sizes) >= breaker.maximum_units:
        return True
    # Otherwise anyone could empty a side for a few cents.
    fills_above_dust = sum(units >= max(1, snapshot.floor_assets) for units in sizes)
    return bool(breaker.maximum_fills and fills_above_dust >= breaker.maximum_fills)


def gas_budget_is_spent(snapshot: Snapshot) -> bool:
    """Whether nothing new may be published. It has no bearing on a cancel."""
    budget_wei = snapshot.guards.daily_gas_budget_wei
    return budget_wei is not None and snapshot.gas_spent_wei >= budget_wei
