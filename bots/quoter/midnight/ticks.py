"""Ticks, prices and rates. A higher tick is a higher price, and so a lower rate."""

from bisect import bisect_left, bisect_right
from functools import cache

WAD = 10**18
YEAR = 31_536_000
BPS = 10**14
MAX_TICK = 6744
_TICKS = range(MAX_TICK + 1)
_LN_2 = 693147180559945309


def div_up(numerator: int, denominator: int) -> int:
    """Division, rounded up."""
    return -(-numerator // denominator)


def _nearest(numerator: int, denominator: int) -> int:
    return (numerator + (denominator - 1) // 2) // denominator


def _exp(x: int) -> int:
    if x < 0:
        return WAD * WAD // _exp(-x)
    doublings = (x + 322611214989459870) // _LN_2
    rest = x - doublings * _LN_2
    second = rest * rest // (2 * WAD)
    return (WAD + rest + second + second * rest // (3 * WAD)) << doublings


@cache
def price(tick: int) -> int:
    """What one unit costs, in WAD."""
    if tick not in _TICKS:
        raise ValueError("no such tick")
    exact = _nearest(WAD * WAD, WAD + _exp(4987541511039073 * (MAX_TICK // 2 - tick)))
    return _nearest(exact, 10**11) * 10**11


def tick_at_or_above(wanted: int, spacing: int) -> int:
    """The least tick on the grid with at least this price."""
    if wanted > WAD:
        raise ValueError("a unit is never worth more than one")
    return div_up(bisect_left(_TICKS, wanted, key=price), spacing) * spacing


def tick_at_or_below(wanted: int, spacing: int) -> int:
    """The greatest tick on the grid with at most this price."""
    return (bisect_right(_TICKS, wanted, key=price) - 1) // spacing * spacing


def period_rate(tick: int) -> int:
    """The return to maturity, in WAD."""
    if not price(tick):
        raise ValueError("the price is zero")
    return div_up(WAD * WAD, price(tick)) - WAD


def apr(tick: int, seconds_left: int) -> int:
    """The yearly simple rate, in WAD."""
    if seconds_left <= 0:
        raise ValueError("the market has matured")
    return div_up(period_rate(tick) * YEAR, seconds_left)


def rate_price(rate_bps: int, seconds_left: int) -> int:
    """The price at which a unit earns this rate."""
    return WAD * WAD // (WAD + rate_bps * BPS * seconds_left // YEAR)


def units_bought(assets: int, tick: int) -> int:
    """The most units that one take can deliver for `assets`, as the contract rounds."""
    return ((assets + 1) * WAD - 1) // max(price(tick), 1) if assets else 0
