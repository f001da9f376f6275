"""The order types, by their handlers' addresses, and their static inputs."""

from collections.abc import Mapping
from typing import Any

from attrs import frozen

from botkit.abi import decode, from_hex, to_hex
from bots.indexer.cow.params import Params, bytes_at, number_at

_EVERYWHERE = {
    "0x6cf1e9ca41f7611def408122793c358a3d11e5a5": "TWAP",
    "0x412c36e5011cd2517016d243a2dfb37f73a242e7": "StopLoss",
    "0x519ba24e959e33b3b6220ca98bd353d8c2d89920": "PerpetualSwap",
    "0xdaf33924925e03c9cc3a10d434016d6cfad0add5": "GoodAfterTime",
    "0x812308712a6d1367f437e1c1e4af85c854e1e9f6": "TradeAboveThreshold",
}
_ON_ONE_CHAIN = {
    (100, "0x43866c5602b0e3b3272424396e88b849796dc608"): "CirclesBackingOrder",
    (1, "0xd506fe0b3ddf9e685c16e000514a835d3a511b26"): "SwapOrderHandler",
    (100, "0x7a77934d32d78bfe8dc1e23415b5679960a1c610"): "SwapOrderHandler",
    (1, "0x816e90dc85bf016455017a76bc09cc0451eeb308"): "ERC4626CowSwapFeeBurner",
    (100, "0x5915dea04ce390f0f44ca0806f7c6dd99ce2f941"): "ERC4626CowSwapFeeBurner",
    (1, "0xc0fc3ddfec95ca45a0d2393f518d3ea1ccf44f8b"): "CurveCowSwapBurner",
    (1, "0x9958317b80ee5f10457017d54c2484d722059157"): "BalancerCowSwapFeeBurner",
    (1, "0x0e800d8d2e8b4694610aedc385aa6d763492b106"): "BalancerCowSwapFeeBurner",
    (100, "0x254f3a2974b97dc2e675f6115c845567c55f83b0"): "BalancerCowSwapFeeBurner",
    (100, "0xb148f40fff05b5ce6b22752cf8e454b556f7a851"): "CowAmmConstantProduct",
}
ORDER_TYPES = (*dict.fromkeys([*_EVERYWHERE.values(), *_ON_ONE_CHAIN.values()]), "Unknown")
HANDLERS = {name: from_hex(address) for address, name in _EVERYWHERE.items()}
PRECOMPUTED = ("TWAP", "StopLoss", "CirclesBackingOrder")

# Each field is a uint256 unless it says otherwise.
_LAYOUTS = {
    "TWAP": "sellToken:address buyToken:address receiver:address partSellAmount minPartLimit"
    " t0 n t span appData:bytes32",
    "StopLoss": "sellToken:address buyToken:address sellAmount buyAmount appData:bytes32"
    " receiver:address isSellOrder:bool isPartiallyFillable:bool validTo:uint32"
    " sellTokenPriceOracle:address buyTokenPriceOracle:address strike:int256"
    " maxTimeSinceLastOracleUpdate",
    "PerpetualSwap": "tokenA:address tokenB:address validityBucketSeconds:uint32 halfSpreadBps"
    " appData:bytes32",
    "GoodAfterTime": "sellToken:address buyToken:address receiver:address sellAmount minSellBalance"
    " startTime endTime allowPartialFill:bool priceCheckerPayload:bytes appData:bytes32",
    "TradeAboveThreshold": "sellToken:address buyToken:address receiver:address"
    " validityBucketSeconds:uint32 threshold appData:bytes32",
    "CirclesBackingOrder": "buyToken:address buyAmount validTo:uint32 appData:bytes32",
    "SwapOrderHandler": "sellToken:address buyToken:address receiver:address validityPeriod:uint32"
    " appData:bytes32",
    "ERC4626CowSwapFeeBurner": "tokenIn:address",
}
_FIELDS = {
    name: {
        field: kind or "uint256"
        for field, _, kind in (word.partition(":") for word in layout.split())
    }
    for name, layout in _LAYOUTS.items()
}


@frozen
class Decoded:
    """A generator's order type, and the fields of its static input.

    `fields` is None for a type whose input is not decoded, or if the input is `invalid`.
    """

    order_type: str
    fields: Mapping[str, Any] | None = None
    invalid: bool = False

    def to_json(self) -> dict[str, Any] | None:
        """Hex in lower case, and 256-bit numbers as decimal strings."""

        def shown(name: str, value: Any) -> Any:
            small = _FIELDS[self.order_type].get(name) in ("bool", "uint32")
            return to_hex(value) if isinstance(value, bytes) else value if small else str(value)

        if not self.fields:
            return None
        return {name: shown(name, value) for name, value in self.fields.items()}


def decode_input(chain_id: int, params: Params) -> Decoded:
    """Decode a static input as Solidity would: trailing bytes pass, and dirty padding fails."""
    address = to_hex(params.handler)
    name = _EVERYWHERE.get(address) or _ON_ONE_CHAIN.get((chain_id, address), "Unknown")
    if not (kinds := _FIELDS.get(name)):
        return Decoded(name)
    try:
        data = params.static_input
        data = data[number_at(data, 0) :] if "bytes" in kinds.values() else data
        heads = ",".join("uint256" if kind == "bytes" else kind for kind in kinds.values())
        fields = dict(zip(kinds, decode(heads, data), strict=True))
        for index, (field, kind) in enumerate(kinds.items()):
            if kind == "bytes":
                fields[field] = bytes_at(data, 32 * index)
    except ValueError:
        return Decoded(name, invalid=True)
    return Decoded(name, fields)
