"""The stand-in contracts, and the calls that owners and solvers make to them."""

from importlib.resources import files

from botkit.abi import ZERO_ADDRESS, Call, Contract, from_hex, words
from bots.indexer.cow import contracts
from bots.indexer.cow.contracts import COMPOSABLE_COW
from bots.indexer.cow.handlers import HANDLERS
from bots.indexer.cow.orders import SETTLEMENT, Order
from bots.indexer.cow.params import Params

SELL_TOKEN, BUY_TOKEN = bytes([0x5E] * 20), bytes([0xB7] * 20)
ADAPTER_TYPE = "CollateralSwap"
_PLACES = {
    "composable_cow": COMPOSABLE_COW,
    "twap": HANDLERS["TWAP"],
    "trade_above_threshold": HANDLERS["TradeAboveThreshold"],
    "settlement": SETTLEMENT,
    "shed_factory": contracts.SHED_FACTORIES[0],
    "adapter": contracts.ADAPTER_TYPES[ADAPTER_TYPE],
}
ADAPTER_CODE = from_hex(
    f"0x363d3d373d3d3d363d73{_PLACES['adapter'].hex()}5af43d82803e903d91602b57fd5bf3"
)
_PARAMS = "(address,bytes32,bytes)"


def stand_ins() -> dict[bytes, bytes]:
    """Runtime code, by address."""
    folder = files(__package__) / "contracts"
    return {
        to: from_hex((folder / f"{name}.hex").read_text().strip()) for name, to in _PLACES.items()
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
