"""The ladder's rates and sizes."""

from attrs import evolve, field, frozen

from bots.quoter.policies.capacity import Capacities
from bots.quoter.policies.settings import LadderSettings, Limits

CLEARANCE_BPS = 10  # between a bootstrap buy and the sells


@frozen
class Rung:
    """One step of a ladder: so many loan tokens at one yearly rate."""

    rate_bps: int
    assets: int


@frozen
class Quote:
    """A ladder's rungs, before they are rounded to ticks. Each side is innermost first.

    `dropped_sells` and `dropped_buys` count the rungs that were outside the rate bounds.
    """

    centre_bps: int
    sells: tuple[Rung, ...]
    buys: tuple[Rung, ...]
    dropped_sells: int = field(default=0, eq=False)
    dropped_buys: int = field(default=0, eq=False)


def centre(settings: LadderSettings, target_bps: int, live_bps: int | None) -> int:
    """The target with its premium, unless the live centre is within tolerance of that."""
    wanted = target_bps + settings.quote_premium_bps
    if live_bps is not None and abs(wanted - live_bps) <= settings.movement_tolerance_bps:
        return live_bps
    return wanted


def sizes(settings: LadderSettings, budget: int) -> list[int]:
    """The assets of each rung of one side, innermost first.

    As many rungs as the budget can fund get `minimum_offer_assets`, and share the rest by weight.
    """
    floor = settings.minimum_offer_assets
    funded = min(settings.rung_count, budget // floor)
    weights = [10_000 + rung * settings.size_skew_bps for rung in range(funded)]
    spare, total = budget - funded * floor, sum(weights)
    inner = [floor + spare * weight // total for weight in weights[:-1]]
    return [*inner, budget - sum(inner)] if funded else []


def generate(
    settings: LadderSettings,
    centre_bps: int,
    capacities: Capacities,
    bootstrap_rate_bps: int | None = None,
) -> Quote:
    """A ladder around a centre, within its budgets, its capacities and its rate bounds."""

    def side(direction: int, ceiling_bps: int | None, *caps: int | None) -> tuple[Rung, ...]:
        rungs = []
        for rung, assets in enumerate(sizes(settings, _least(*caps))):
            rate = _least(centre_bps + direction * settings.offset_bps(rung), ceiling_bps)
            rungs.append(Rung(rate, assets))
        return tuple(rungs)

    under_bootstrap = None if bootstrap_rate_bps is None else bootstrap_rate_bps - CLEARANCE_BPS
    caps = settings.target_market_exposure_assets, settings.maximum_total_exposure_assets
    quote = Quote(
        centre_bps,
        sells=side(-1, under_bootstrap, settings.lower_rate_budget_assets, capacities.sell),
        buys=side(+1, None, settings.higher_rate_budget_assets, capacities.buy, *caps),
    )
    return within_bounds(quote, settings.limits)


def within_bounds(quote: Quote, limits: Limits) -> Quote:
    """The quote less the rungs outside the rate bounds. Their sizes go to no other rung."""
    least, most = limits.minimum_rate_bps, limits.maximum_rate_bps
    sells, buys = (
        tuple(rung for rung in side if least <= rung.rate_bps <= most)
        for side in (quote.sells, quote.buys)
    )
    return evolve(
        quote,
        sells=sells,
        buys=buys,
        dropped_sells=quote.dropped_sells + len(quote.sells) - len(sells),
        dropped_buys=quote.dropped_buys + len(quote.buys) - len(buys),
    )


def _least(*values: int | None) -> int:
    return min(value for value in values if value is not None)
