"""The stand-in contracts, the generators that they understand, and the calls that owners make."""

from collections.abc import Sequence
from importlib.resources import files

from botkit.abi import ZERO_ADDRESS, Call, Contract, encode, from_hex, words
from bots.indexer.cow import contracts
from bots.indexer.cow.contracts import ADAPTER_FACTORIES, ADAPTER_TYPES, COMPOSABLE_COW
from bots.indexer.cow.handlers import HANDLERS
from bots.indexer.cow.merkle import LOCATIONS, Leaf
from bots.indexer.cow.orders import SETTLEMENT
from bots.indexer.cow.params import Params

SELL_TOKEN, BUY_TOKEN = bytes([0x5E] * 20), bytes([0xB7] * 20)
BALANCE = 1000
"""What everyone holds of `SELL_TOKEN`, until they `hold` something else."""
UNKNOWN_HANDLER = bytes([0xC1] * 20)
"""A copy of TradeAboveThreshold, at an address that the indexer has never heard of."""
UNKNOWN_ADAPTER = bytes([0xC6] * 20)
"""An implementation that Aave's factories list, and that the indexer has never heard of."""

# Copies that behave as the real contracts do, and must not be believed.
IMPOSTOR_COW, IMPOSTOR_FACTORY = bytes([0xC2] * 20), bytes([0xC3] * 20)
IMPOSTOR_ADAPTER_FACTORY, IMPOSTOR_ADAPTER = bytes([0xC4] * 20), (0xC5).to_bytes(20)

_PLACES = {
    "composable_cow": (COMPOSABLE_COW, IMPOSTOR_COW),
    "twap": (HANDLERS["TWAP"],),
    "stop_loss": (HANDLERS["StopLoss"],),
    "good_after_time": (HANDLERS["GoodAfterTime"],),
    "perpetual_swap": (HANDLERS["PerpetualSwap"],),
    "trade_above_threshold": (HANDLERS["TradeAboveThreshold"], UNKNOWN_HANDLER),
    "token": (SELL_TOKEN,),
    "settlement": (SETTLEMENT,),
    "shed_factory": (*contracts.SHED_FACTORIES, IMPOSTOR_FACTORY),
    "adapter_factory": (*ADAPTER_FACTORIES, IMPOSTOR_ADAPTER_FACTORY),
    "adapter": (
        *(address for addresses in ADAPTER_TYPES.values() for address in addresses),
        UNKNOWN_ADAPTER,
        IMPOSTOR_ADAPTER,
    ),
}
_PARAMS = "(address,bytes32,bytes)"
_TOKENS = SELL_TOKEN, BUY_TOKEN
_COW = Contract(COMPOSABLE_COW)


def runtime_code() -> dict[bytes, bytes]:
    """The code of each stand-in contract, by its address."""
    folder = files(__package__) / "contracts"
    codes = {name: from_hex((folder / f"{name}.hex").read_text().strip()) for name in _PLACES}
    return {address: codes[name] for name, addresses in _PLACES.items() for address in addresses}


def twap(
    salt: int,
    *,
    n: int = 3,
    t: int = 300,
    t0: int = 0,
    amount: int = 10**18,
    app_data: int | None = None,
) -> Params:
    """A TWAP of `n` parts, one every `t` seconds from `t0`, or from its creation if that is 0.

    Two that differ in `salt` yield different orders, unless they are given one `app_data`.
    """
    amounts, data = (amount, max(1, amount // 2)), salt if app_data is None else app_data
    static_input = words(*_TOKENS, ZERO_ADDRESS, *amounts, t0, n, t, 0, data)
    return Params(HANDLERS["TWAP"], words(salt), static_input)


def stop_loss(salt: int, *, valid_to: int, sells: bool = True, triggered: bool = True) -> Params:
    """A StopLoss that may be filled in parts. Its order is posted only if it is `triggered`."""
    oracles = words(ZERO_ADDRESS, ZERO_ADDRESS, triggered, 3600)
    order = words(*_TOKENS, 5000, 2500, salt, ZERO_ADDRESS, sells, True, valid_to)
    return Params(HANDLERS["StopLoss"], words(salt), order + oracles)


def trade_above_threshold(salt: int, *, bucket_seconds: int = 600, threshold: int = 1) -> Params:
    static_input = words(*_TOKENS, ZERO_ADDRESS, bucket_seconds, threshold, salt)
    return Params(HANDLERS["TradeAboveThreshold"], words(salt), static_input)


def perpetual_swap(salt: int, *, bucket_seconds: int = 600) -> Params:
    """A PerpetualSwap, whose polls are refused for as long as its owner holds nothing."""
    return Params(HANDLERS["PerpetualSwap"], words(salt), words(*_TOKENS, bucket_seconds, 0, salt))


def good_after_time(salt: int, *, start: int = 0, end: int, least_balance: int = 1) -> Params:
    """A GoodAfterTime. No poll shows its order, which needs a price from its keeper."""
    layout = "(address,address,address,uint256,uint256,uint256,uint256,bool,bytes,bytes32)"
    settings = (*_TOKENS, ZERO_ADDRESS, 900, least_balance, start, end, True, b"", words(salt))
    return Params(HANDLERS["GoodAfterTime"], words(salt), encode(layout, settings))


def create(params: Params, *, with_context: bool = True) -> Call[None]:
    if with_context:
        signature = f"createWithContext({_PARAMS},address,bytes,bool)"
        return _COW.call(signature, _struct(params), ZERO_ADDRESS, b"", True)
    return _COW.call(f"create({_PARAMS},bool)", _struct(params), True)


def remove(params: Params) -> Call[None]:
    return _COW.call("remove(bytes32)", params.hash)


def set_root(
    root: bytes, leaves: Sequence[Leaf], location: str, *, with_context: bool = True
) -> Call[None]:
    """Sets the caller's root. The `leaves` are logged only if the `location` is "emitted"."""
    entries = [(leaf.proof, _struct(leaf.params)) for leaf in leaves]
    data = encode(f"(bytes32[],{_PARAMS})[]", entries) if location == "emitted" else root
    proofs = LOCATIONS.index(location), data
    if with_context:
        signature = "setRootWithContext(bytes32,(uint256,bytes),address,bytes)"
        return _COW.call(signature, root, proofs, ZERO_ADDRESS, b"")
    return _COW.call("setRoot(bytes32,(uint256,bytes))", root, proofs)


def poll(
    owner: bytes, params: Params, offchain_input: bytes, proof: Sequence[bytes]
) -> Call[bytes]:
    """A poll as a keeper makes it. Unlike the indexer's, it may have an off-chain input."""
    signature = f"getTradeableOrderWithSignature(address,{_PARAMS},bytes,bytes32[])"
    call = _COW.call(signature, owner, _struct(params), offchain_input, proof)
    return Call(call.to, call.data, "poll", bytes)


def hold(balance: int) -> Call[None]:
    """Gives the caller this much of `SELL_TOKEN`, in place of what it had."""
    return Contract(SELL_TOKEN).call("hold(uint256)", balance)


def build_shed(shed: bytes, factory: bytes = contracts.SHED_FACTORIES[0]) -> Call[None]:
    return Contract(factory).call("build(address)", shed)


def _struct(params: Params) -> tuple[bytes, bytes, bytes]:
    return params.handler, params.salt, params.static_input
