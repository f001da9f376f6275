"""The contracts that the indexer reads: their addresses, events and calls."""

from typing import Self

from attrs import frozen

from botkit.abi import Call, Contract, decode, from_hex, keccak, selector, words
from bots.indexer.cow.params import Params

COMPOSABLE_COW = from_hex("0xfdaFc9d1902f4e0b84f65F49f244b32b31013b74")
FLASH_LOAN_ROUTER = from_hex("0x9da8B48441583a2b93e2eF8213aAD0EC0b392C69")
SHED_FACTORIES = (
    from_hex("0x312f92fe5f1710408B20D52A374fa29e099cFA86"),
    from_hex("0x00E989b87700514118Fa55326CD1cCE82faebEF6"),
)
GNOSIS_SHED_FACTORY = from_hex("0x4f4350bf2c74aacd508d598a1ba94ef84378793d")
ADAPTER_FACTORIES = (
    from_hex("0xdeCC46a4b09162F5369c5C80383AAa9159bCf192"),
    from_hex("0x43c658Ea38bBfD897706fDb35e2468ef5D8F6927"),
)
ADAPTER_TYPES = {
    "RepayWithCollateral": from_hex("0xac27f3f86e78b14721d07c4f9ce999285f9aaa06"),
    "CollateralSwap": from_hex("0x029d584e847373b6373b01dfad1a0c9bfb916382"),
    "DebtSwap": from_hex("0x73e7af13ef172f13d8fefebfd90c7a6530096344"),
}

ORDER_CREATED = keccak(b"ConditionalOrderCreated(address,(address,bytes32,bytes))")
SHED_BUILT = keccak(b"COWShedBuilt(address,address)")
TRADE = keccak(b"Trade(address,address,address,uint256,uint256,uint256,bytes)")
SETTLED = keccak(b"Settlement(address)")
_POLL = selector("getTradeableOrderWithSignature(address,(address,bytes32,bytes),bytes,bytes32[])")


@frozen
class Trade:
    sell_token: bytes
    buy_token: bytes
    sell_amount: int
    buy_amount: int
    fee_amount: int
    uid: bytes

    @classmethod
    def from_log(cls, data: bytes) -> Self:
        return cls(*decode("address,address,uint256,uint256,uint256,bytes", data))


def is_authorised(owner: bytes, params_hash: bytes) -> Call[bool]:
    signature = "singleOrders(address,bytes32)"
    return Contract(COMPOSABLE_COW).call(signature, owner, params_hash, returns="bool", into=bool)


def cabinet(owner: bytes, params_hash: bytes) -> Call[int]:
    signature = "cabinet(address,bytes32)"
    return Contract(COMPOSABLE_COW).call(signature, owner, params_hash, returns="uint256", into=int)


def poll(owner: bytes, params: Params) -> Call[bytes]:
    """With no off-chain input and no proof."""
    end = 4 * 32 + len(params.encoded)
    data = _POLL + words(owner, 4 * 32, end, end + 32) + params.encoded + words(0, 0)
    return Call(COMPOSABLE_COW, data, "poll", bytes)


def address_getter(contract: bytes, name: str) -> Call[bytes]:
    return Contract(contract).call(f"{name}()", returns="address", into=bytes)


def clone_target(code: bytes) -> bytes | None:
    """The implementation behind an EIP-1167 clone."""
    return code[10:30] if code.startswith(bytes.fromhex("363d3d373d3d3d363d73")) else None
