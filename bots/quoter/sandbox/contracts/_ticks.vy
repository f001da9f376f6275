# pragma version 0.4.3
# The price of a tick.

WAD: constant(uint256) = 10**18
MAX_TICK: constant(uint256) = 6744


@pure
def price(tick: uint256) -> uint256:
    x: int256 = 4987541511039073 * (3372 - convert(tick, int256))
    doublings: int256 = (abs(x) + 322611214989459870) // 693147180559945309
    rest: int256 = abs(x) - doublings * 693147180559945309
    second: int256 = rest * rest // (2 * 10**18)
    series: int256 = 10**18 + rest + second + second * rest // (3 * 10**18)
    growth: uint256 = convert(series, uint256) << convert(doublings, uint256)
    if x < 0:
        growth = WAD * WAD // growth
    return self._nearest(self._nearest(WAD * WAD, WAD + growth), 10**11) * 10**11


@pure
def _nearest(numerator: uint256, denominator: uint256) -> uint256:
    return (numerator + (denominator - 1) // 2) // denominator
