"""The bound that a Rate offer puts on its price. A rate here is simple, per second and in WAD."""

from bots.quoter.midnight.ticks import (
    BPS,
    WAD,
    YEAR,
    div_up,
    price,
    tick_at_or_above,
    tick_at_or_below,
)


def per_second(rate_bps: int, *, buy: bool) -> int:
    """A yearly rate as an offer's, rounded in the maker's favour."""
    return div_up(rate_bps * BPS, YEAR) if buy else rate_bps * BPS // YEAR


def implied_by(tick: int, seconds_left: int, *, buy: bool) -> int:
    """The rate of a tick's price, rounded so that the ratifier passes that tick."""
    gain, base = WAD * (WAD - price(tick)), price(tick) * seconds_left
    return gain // base if buy else div_up(gain, base)


def price_bound(rate: int, seconds_left: int, *, buy: bool) -> int:
    """The most that a buy pays for a unit, or the least that a sell takes. It rises with time."""
    growth = WAD + rate * max(0, seconds_left)
    return WAD * WAD // growth if buy else div_up(WAD * WAD, growth)


def best_tick(rate: int, seconds_left: int, spacing: int, *, buy: bool) -> int:
    """Of the ticks that the ratifier passes, the one that suits a taker most."""
    rounded = tick_at_or_below if buy else tick_at_or_above
    return rounded(price_bound(rate, seconds_left, buy=buy), spacing)
