"""The realised supply rate of a Morpho Blue market, which serves as a reference rate."""

from typing import Any

from attrs import astuple, frozen

from botkit.abi import Call, Contract
from bots.quoter.midnight.ticks import WAD, YEAR

WINDOW_SECONDS = 21_600
_OLDEST_SECONDS = 300
_CLOCK_SKEW_SECONDS = 30
_VIRTUAL_SHARES = 10**6
_PARAMS = "(address,address,address,address,uint256)"
_TOTALS = "(uint128,uint128,uint128,uint128,uint128,uint128)"


class NoRate(ValueError):
    """The checkpoints give no rate that can be trusted. The message is the reason."""


@frozen
class Params:
    loan_token: bytes
    collateral_token: bytes
    oracle: bytes
    irm: bytes
    lltv: int


@frozen
class Totals:
    supply_assets: int
    supply_shares: int
    borrow_assets: int
    borrow_shares: int
    last_update: int
    fee: int


@frozen
class Checkpoint:
    """`value` is what WAD supply shares were worth at `timestamp`."""

    timestamp: int
    value: int


def params(blue: bytes, market_id: bytes) -> Call[Params]:
    return _read(blue, "idToMarketParams(bytes32)", market_id, _PARAMS, Params)


def totals(blue: bytes, market_id: bytes) -> Call[Totals]:
    return _read(blue, "market(bytes32)", market_id, _TOTALS, Totals)


def _read(blue: bytes, signature: str, market_id: bytes, struct: str, into: Any) -> Call[Any]:
    return Contract(blue).call(signature, market_id, returns=struct[1:-1], into=into)


def borrow_rate(market: Params, state: Totals) -> Call[int]:
    signature, args = f"borrowRateView({_PARAMS},{_TOTALS})", (astuple(market), astuple(state))
    return Contract(market.irm).call(signature, *args, returns="uint256", into=int)


def checkpoint(state: Totals, rate_per_second: int, timestamp: int) -> Checkpoint:
    """The value of a share, with interest and fees accrued as Blue would."""
    first = rate_per_second * (timestamp - state.last_update)
    second = first * first // (2 * WAD)
    interest = state.borrow_assets * (first + second + second * first // (3 * WAD)) // WAD
    assets, shares = state.supply_assets + interest, state.supply_shares + _VIRTUAL_SHARES
    fee = interest * state.fee // WAD
    shares += fee * shares // (assets - fee + 1)
    return Checkpoint(timestamp, WAD * (assets + 1) // shares)


def average_rate_bps(start: Checkpoint, latest: Checkpoint, now: int) -> int:
    if not -_CLOCK_SKEW_SECONDS <= now - latest.timestamp <= _OLDEST_SECONDS:
        raise NoRate("its newest block is stale, or this machine's clock is wrong")
    if latest.timestamp <= start.timestamp or not 0 < start.value <= latest.value:
        raise NoRate("its checkpoints are out of order, or suppliers took a loss")
    growth = (latest.value - start.value) * WAD // start.value
    if rate := growth * YEAR * 10**4 // (latest.timestamp - start.timestamp) // WAD:
        return rate
    raise NoRate("its rate is zero")
