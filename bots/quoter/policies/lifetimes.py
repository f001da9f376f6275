"""How long a ladder's offers may last.

A fixed price means a rate that climbs as maturity nears. A sell that lasted long enough would
become cheaper than the maker's next buy, and a taker could take both at a sure profit.
"""

from collections.abc import Sequence

from bots.quoter.midnight.ticks import BPS, MAX_TICK, YEAR, period_rate
from bots.quoter.policies.pricing import Level, Window
from bots.quoter.policies.state import SHORTEST_LIFETIME_SECONDS, Maker

# A price takes about a fiftieth of the time to maturity to drift by one step of the API's grid.
_LEAST_SHARE_OF_TIME_LEFT = 60


def least_lifetime_seconds(maker: Maker, seconds_left: int) -> int:
    """The shortest that `ladder_lifetime_seconds` can be, this long before maturity."""
    if maker.quotes_by_rate:
        return maker.lifetime_seconds
    shortest = max(SHORTEST_LIFETIME_SECONDS, seconds_left // _LEAST_SHARE_OF_TIME_LEFT)
    return min(maker.lifetime_seconds, shortest)


def ladder_lifetime_seconds(
    maker: Maker, levels: Sequence[Level], best_buy_bps: int, allowed: Window
) -> int:
    """The maker's lifetime, or less if by then a buy at `best_buy_bps` would outbid a sell."""
    if not (sell_ticks := [level.tick for level in levels if not level.buy]):
        return maker.lifetime_seconds
    outbidding_tick = min(min(sell_ticks) + allowed.spacing, MAX_TICK)
    seconds_left_when_outbid = period_rate(outbidding_tick) * YEAR // (max(1, best_buy_bps) * BPS)
    safe_seconds = allowed.seconds_left - seconds_left_when_outbid - 1
    least = least_lifetime_seconds(maker, allowed.seconds_left)
    return max(least, min(safe_seconds, maker.lifetime_seconds))
