"""The contracts that the indexer reads: their addresses, events and calls."""

from collections.abc import Sequence
from typing import Self

from attrs import frozen

from botkit.abi import Call, Contract, decode, from_hex, keccak, selector, words
from bots.indexer.cow.params import Params

COMPOSABLE_COW = from_hex("0xfdaFc9d1902f4e0b84f65F49f244b32b31013b74")
FLASH_LOAN_ROUTER = from_hex("0x9da8B48441583a2b93e2eF8213aAD0EC0b392C69")
SHED_FACTORIES = (
    from_hex("0x312f92fe5f1710408B20D52A374fa29e099cFA86"),  # CoWShed 1.0.1
    from_hex("0x00E989b87700514118Fa55326CD1cCE82faebEF6"),  # 1.0.0
    from_hex("0xC94F7D71d022e773B0B516841ff867C06f39726B"),  # 2.1.0
    from_hex("0x5E284e80F3bd6A7D80A8500D9c49878028110848"),  # 2.1.0, for ComposableCoW
    from_hex("0x0a654985c5856Ab562237286f36d55c0FF637213"),  # 2.1.0's sheds, from a later factory
    from_hex("0x221c28Ec177CF7da6f837DfD0052Ba8F265Fb4CA"),  # the same, for ComposableCoW
)
"""Each has one address on every chain that has it, which nothing else can take on the others."""
GNOSIS_SHED_FACTORY = from_hex("0x4f4350bf2c74aacd508d598a1ba94ef84378793d")
ADAPTER_FACTORIES = (
    from_hex("0xdeCC46a4b09162F5369c5C80383AAa9159bCf192"),
    from_hex("0x43c658Ea38bBfD897706fDb35e2468ef5D8F6927"),
)
ADAPTER_TYPES = {
    "RepayWithCollateral": (
        from_hex("0xac27f3f86e78b14721d07c4f9ce999285f9aaa06"),
        from_hex("0x8e25d1210FabB0fcAdE92a82C4a89568B4b10E0F"),
    ),
    "CollateralSwap": (
        from_hex("0x029d584e847373b6373b01dfad1a0c9bfb916382"),
        from_hex("0x29A9b0a13c81d59f13BA0f39DBDCAA1AB2adc95F"),
    ),
    "DebtSwap": (
        from_hex("0x73e7af13ef172f13d8fefebfd90c7a6530096344"),
        from_hex("0xbE9A121bb958BBBb027dA728DEC0D5496811b7d1"),
    ),
}
"""The implementations of each type: one for each factory, in the same order."""

ORDER_CREATED = keccak(b"ConditionalOrderCreated(address,(address,bytes32,bytes))")
ROOT_SET = keccak(b"MerkleRootSet(address,bytes32,(uint256,bytes))")
SHED_BUILT = keccak(b"COWShedBuilt(address,address)")
TRADE = keccak(b"Trade(address,address,address,uint256,uint256,uint256,bytes)")
SETTLED = keccak(b"Settlement(address)")
_POLL = selector("getTradeableOrderWithSignature(address,(address,bytes32,bytes),bytes,bytes32[])")


@frozen
class Trade:
    """One fill of an order, as the settlement contract logs it.

    `sell_amount` is all that the owner paid, `fee_amount` included. That is the fee in the signed
    order, which is zero nowadays: the fee that a solver takes out of the price is in no log.
    """

    sell_token: bytes
    buy_token: bytes
    sell_amount: int
    buy_amount: int
    fee_amount: int
    uid: bytes

    @classmethod
    def from_log(cls, data: bytes) -> Self:
        """From a `Trade` log's data. Raises `ValueError`."""
        trade = cls(*decode("address,address,uint256,uint256,uint256,bytes", data))
        if len(trade.uid) != 56:
            raise ValueError("not an order's UID")
        return trade


def is_authorised(owner: bytes, params_hash: bytes) -> Call[bool]:
    """Asks whether a single order is still in force. A removal has no log."""
    signature = "singleOrders(address,bytes32)"
    return Contract(COMPOSABLE_COW).call(signature, owner, params_hash, returns="bool", into=bool)


def cabinet(owner: bytes, params_hash: bytes) -> Call[int]:
    """Asks for the value that was stored as an order was created, such as a TWAP's start."""
    signature = "cabinet(address,bytes32)"
    return Contract(COMPOSABLE_COW).call(signature, owner, params_hash, returns="uint256", into=int)


def poll(owner: bytes, params: Params, proof: Sequence[bytes] = ()) -> Call[bytes]:
    """Asks for the order that a generator yields now, with no off-chain input.

    One that is under a Merkle root needs its `proof`.
    """
    end = 4 * 32 + len(params.encoded)
    head = words(owner, 4 * 32, end, end + 32)
    data = _POLL + head + params.encoded + words(0, len(proof), *proof)
    return Call(COMPOSABLE_COW, data, "poll", bytes)


def address_getter(contract: bytes, name: str) -> Call[bytes]:
    return Contract(contract).call(f"{name}()", returns="address", into=bytes)
