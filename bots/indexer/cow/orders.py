"""An ordinary CoW order, and its UID."""

from functools import cache
from typing import Self

from attrs import frozen

from botkit.abi import decode, from_hex, keccak, words

SETTLEMENT = from_hex("0x9008D19f58AAbD9eD0D60971565AA8510560ab41")
ORDER_ABI = (
    "address,address,address,uint256,uint256,uint32,bytes32,uint256,bytes32,bool,bytes32,bytes32"
)
LAST_SECOND = 2**32 - 1
TYPE_HASH = keccak(
    b"Order(address sellToken,address buyToken,address receiver,uint256 sellAmount,"
    b"uint256 buyAmount,uint32 validTo,bytes32 appData,uint256 feeAmount,string kind,"
    b"bool partiallyFillable,string sellTokenBalance,string buyTokenBalance)"
)
SELL, BUY, ERC20 = keccak(b"sell"), keccak(b"buy"), keccak(b"erc20")


@cache
def domain_separator(chain_id: int) -> bytes:
    kind = b"EIP712Domain(string name,string version,uint256 chainId,address verifyingContract)"
    return keccak(
        keccak(kind), keccak(b"Gnosis Protocol"), keccak(b"v2"), words(chain_id, SETTLEMENT)
    )


@frozen
class Order:
    """A `GPv2Order.Data`. Its strings, such as `kind`, are held as their hashes.

    A zero `receiver` means the owner, but is still hashed as zero.
    """

    sell_token: bytes
    buy_token: bytes
    receiver: bytes
    sell_amount: int
    buy_amount: int
    valid_to: int
    app_data: bytes
    fee_amount: int = 0
    kind: bytes = SELL
    partially_fillable: bool = False
    sell_token_balance: bytes = ERC20
    buy_token_balance: bytes = ERC20

    @classmethod
    def from_abi(cls, data: bytes) -> Self:
        return cls(*decode(ORDER_ABI, data))

    @property
    def encoded(self) -> bytes:
        return words(
            self.sell_token,
            self.buy_token,
            self.receiver,
            self.sell_amount,
            self.buy_amount,
            self.valid_to,
            self.app_data,
            self.fee_amount,
            self.kind,
            self.partially_fillable,
            self.sell_token_balance,
            self.buy_token_balance,
        )

    def uid(self, chain_id: int, owner: bytes) -> bytes:
        """The digest, the owner and `valid_to`. The generator's salt is not in it."""
        digest = keccak(b"\x19\x01", domain_separator(chain_id), keccak(TYPE_HASH, self.encoded))
        return digest + owner + self.valid_to.to_bytes(4)


def owner_of(uid: bytes) -> bytes:
    return uid[32:52]


def valid_to_of(uid: bytes) -> int:
    return int.from_bytes(uid[52:])
