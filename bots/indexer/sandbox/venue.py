"""The stand-in contracts, and the calls that owners and solvers make to them."""

from functools import lru_cache
from importlib.resources import files

from botkit.abi import ZERO_ADDRESS, Call, Contract, decode, from_hex, words
from bots.indexer.cow import contracts
from bots.indexer.cow.contracts import COMPOSABLE_COW
from bots.indexer.cow.handlers import HANDLERS
from bots.indexer.cow.orders import SETTLEMENT, Order
from bots.indexer.cow.params import Params

SELL_TOKEN, BUY_TOKEN = bytes([0x5E] * 20), bytes([0xB7] * 20)
ADAPTER_TYPE = "CollateralSwap"
UNKNOWN_HANDLER = bytes([0xC1] * 20)
"""A copy of TradeAboveThreshold, at an address that the indexer has never heard of."""
IMPOSTOR_COW, IMPOSTOR_FACTORY = bytes([0xC2] * 20), bytes([0xC3] * 20)
"""Copies that give the same logs as the real contracts, and must be ignored."""
BALANCE = 1000
_PLACES = {
    "composable_cow": COMPOSABLE_COW,
    "twap": HANDLERS["TWAP"],
    "trade_above_threshold": HANDLERS["TradeAboveThreshold"],
    "settlement": SETTLEMENT,
    "shed_factory": contracts.SHED_FACTORIES[0],
    "adapter": contracts.ADAPTER_TYPES[ADAPTER_TYPE][0],
}
ADAPTER_CODE = from_hex(
    f"0x363d3d373d3d3d363d73{_PLACES['adapter'].hex()}5af43d82803e903d91602b57fd5bf3"
)
_PARAMS = "(address,bytes32,bytes)"


def stand_ins() -> dict[bytes, bytes]:
    """Runtime code, by address."""
    folder = files(__package__) / "contracts"
    copies = {
        "trade_above_threshold": UNKNOWN_HANDLER,
        "composable_cow": IMPOSTOR_COW,
        "shed_factory": IMPOSTOR_FACTORY,
    }
    return {
        to: from_hex((folder / f"{name}.hex").read_text().strip())
        for name, to in (*_PLACES.items(), *copies.items())
    }


def twap(
    salt: int,
    *,
    n: int = 3,
    t: int = 300,
    t0: int = 0,
    amount: int = 10**18,
    app_data: int | None = None,
) -> Params:
    """Two that differ in `salt` yield different orders, unless they are given one `app_data`."""
    tokens, data = (SELL_TOKEN, BUY_TOKEN, ZERO_ADDRESS), salt if app_data is None else app_data
    return Params(
        HANDLERS["TWAP"],
        words(salt),
        words(*tokens, amount, max(1, amount // 2), t0, n, t, 0, data),
    )


def trade_above_threshold(salt: int, *, bucket_seconds: int = 600, threshold: int = 1) -> Params:
    static_input = words(SELL_TOKEN, BUY_TOKEN, ZERO_ADDRESS, bucket_seconds, threshold, salt)
    return Params(HANDLERS["TradeAboveThreshold"], words(salt), static_input)


def twap_start(params: Params, created_at: int) -> int:
    return int.from_bytes(params.static_input[5 * 32 : 6 * 32]) or created_at


def twap_parts(params: Params, start: int) -> list[tuple[int, Order]]:
    """Each part of a `twap`, after the time at which it opens."""
    layout = "address,address,address,uint256,uint256,uint256,uint256,uint256,uint256,bytes32"
    *terms, _, count, seconds, _, app_data = decode(layout, params.static_input)
    openings = range(start, start + count * seconds, seconds)
    return [(at, Order(*terms, at + seconds - 1, app_data)) for at in openings]  # type: ignore[call-arg]


def threshold_order(params: Params, time: int) -> Order | None:
    """What a `trade_above_threshold` yields at a time. Any other generator yields nothing."""
    if params.handler not in (HANDLERS["TradeAboveThreshold"], UNKNOWN_HANDLER):
        return None
    seconds = int.from_bytes(params.static_input[3 * 32 : 4 * 32])
    return _threshold_order(params.static_input, (time // seconds + 1) * seconds)


@lru_cache(maxsize=4096)
def _threshold_order(static_input: bytes, valid_to: int) -> Order | None:
    layout = "address,address,address,uint256,uint256,bytes32"
    sell_token, buy_token, receiver, _, threshold, app_data = decode(layout, static_input)
    order = Order(sell_token, buy_token, receiver, BALANCE, 1, valid_to, app_data)
    return order if threshold <= BALANCE else None


def create(params: Params, *, with_context: bool = True) -> Call[None]:
    struct, cow = (params.handler, params.salt, params.static_input), Contract(COMPOSABLE_COW)
    if with_context:
        return cow.call(
            f"createWithContext({_PARAMS},address,bytes,bool)", struct, ZERO_ADDRESS, b"", True
        )
    return cow.call(f"create({_PARAMS},bool)", struct, True)


def remove(params: Params) -> Call[None]:
    return Contract(COMPOSABLE_COW).call("remove(bytes32)", params.hash)


def build_shed(shed: bytes) -> Call[None]:
    return Contract(_PLACES["shed_factory"]).call("build(address)", shed)


def settle(order: Order, uid: bytes) -> Call[None]:
    traded = order.sell_token, order.buy_token, order.sell_amount, order.buy_amount
    return Contract(SETTLEMENT).call("settle(address,address,uint256,uint256,bytes)", *traded, uid)
