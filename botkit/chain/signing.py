"""Keys, and the policy that stands in front of them."""

import sys
from typing import Protocol

from attrs import field, frozen

from botkit.abi import Call, from_hex, to_hex
from botkit.chain.fees import Fees
from botkit.secrets import Secret

_CURVE_ORDER = 0xFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFEBAAEDCE6AF48A03BBFD25E8CD0364141


@frozen
class Transaction:
    """An EIP-1559 transaction, unsigned."""

    chain_id: int
    nonce: int
    to: bytes
    data: bytes = field(repr=False)
    value: int
    gas: int
    fees: Fees


class Signer(Protocol):
    """Whatever holds a key. Its methods are async because the key may be far away."""

    @property
    def address(self) -> bytes: ...

    async def sign_digest(self, digest: bytes) -> bytes:
        """The 65 bytes r, s, v over a 32-byte digest, with low s and v of 27 or 28."""

    async def sign_transaction(self, transaction: Transaction) -> bytes:
        """The raw transaction, ready to broadcast."""


class LocalSigner:
    """A private key in this process's memory."""

    def __init__(self, key: Secret) -> None:
        # Imported here because it takes a second, which a bot without a key should not pay.
        from eth_account import Account

        limit_recursion()
        key_bytes = from_hex(key.reveal(), 32)
        if not 0 < int.from_bytes(key_bytes) < _CURVE_ORDER:
            raise ValueError("is not a valid secp256k1 private key")
        self._account = Account.from_key(key_bytes)
        self.address = from_hex(self._account.address)

    def __repr__(self) -> str:
        return f"<LocalSigner {to_hex(self.address)}>"

    async def sign_digest(self, digest: bytes) -> bytes:
        return bytes(self._account.unsafe_sign_hash(digest).signature)

    async def sign_transaction(self, transaction: Transaction) -> bytes:
        fields = {
            "chainId": transaction.chain_id,
            "nonce": transaction.nonce,
            "to": transaction.to,
            "data": transaction.data,
            "value": transaction.value,
            "gas": transaction.gas,
            "maxFeePerGas": transaction.fees.max_fee_wei,
            "maxPriorityFeePerGas": transaction.fees.tip_wei,
        }
        return bytes(self._account.sign_transaction(fields).raw_transaction)


def limit_recursion() -> None:
    """Undo eth-account's limit of 100,000, under which deeply nested JSON segfaults Python 3.11."""
    sys.setrecursionlimit(min(sys.getrecursionlimit(), 12_288))  # what py-evm needs


@frozen
class Permit:
    """Lets a `Sender` sign calls to one address whose data starts with `prefix`, as a selector."""

    to: bytes
    prefix: bytes
    max_value_wei: int = 0

    def covers(self, call: Call[object]) -> bool:
        return (
            call.to == self.to
            and call.data.startswith(self.prefix)
            and 0 <= call.value <= self.max_value_wei
        )
