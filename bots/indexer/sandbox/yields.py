"""The orders that the sandbox's generators yield, worked out with no help from the indexer."""

from functools import lru_cache

from botkit.abi import ZERO_ADDRESS, decode
from bots.indexer.cow.handlers import HANDLERS
from bots.indexer.cow.orders import BUY, SELL, Order
from bots.indexer.cow.params import Params, number_at
from bots.indexer.sandbox.stand_ins import BUY_TOKEN, SELL_TOKEN, UNKNOWN_HANDLER

_TOKENS = SELL_TOKEN, BUY_TOKEN, ZERO_ADDRESS

uid_of = lru_cache(maxsize=4096)(Order.uid)


def twap_start(params: Params, cabinet: int) -> int:
    return number_at(params.static_input, 5 * 32) or cabinet


@lru_cache(maxsize=1024)
def twap_parts(params: Params, start: int) -> list[tuple[int, Order]]:
    """Each part of a TWAP, as the time at which it opens and its order."""
    layout = "uint256,uint256,uint256,uint256,uint256,uint256,bytes32"
    sell, buy, _, count, seconds, _, app_data = decode(layout, params.static_input[3 * 32 :])
    openings = range(start, start + count * seconds, seconds)
    return [(at, Order(*_TOKENS, sell, buy, at + seconds - 1, app_data)) for at in openings]


def stop_loss_order(params: Params) -> Order:
    layout = "uint256,uint256,bytes32,address,bool,bool,uint32"
    sell, buy, app_data, _, sells, in_parts, valid_to = decode(layout, params.static_input[64:])
    kind = SELL if sells else BUY
    return Order(*_TOKENS, sell, buy, valid_to, app_data, kind=kind, partially_fillable=in_parts)


def polled_order(params: Params, time: int, balance: int) -> Order | None:
    """What a poll shows of a type that sells its owner's balance. Of any other, it is None."""
    if params.handler == HANDLERS["PerpetualSwap"]:
        seconds, threshold = number_at(params.static_input, 2 * 32), 1
    elif params.handler in (HANDLERS["TradeAboveThreshold"], UNKNOWN_HANDLER):
        seconds, threshold = (number_at(params.static_input, word * 32) for word in (3, 4))
    else:
        return None
    valid_to, app_data = (time // seconds + 1) * seconds, params.static_input[-32:]
    return Order(*_TOKENS, balance, 1, valid_to, app_data) if balance >= threshold else None


def has_run_out(params: Params, time: int) -> bool:
    """Whether it is a GoodAfterTime that can yield no more."""
    is_good_after_time = params.handler == HANDLERS["GoodAfterTime"]
    return is_good_after_time and time > number_at(params.static_input, 7 * 32)
