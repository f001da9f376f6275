"""What a signer is given, and what it must be able to do."""

from typing import Protocol

from attrs import field, frozen

from botkit.chain.transactions.fees import Fees


@frozen
class Transaction:
    """An EIP-1559 transaction, unsigned, as a `Signer` is given it. `value` is in wei."""

    chain_id: int
    nonce: int
    to: bytes
    data: bytes = field(repr=False)
    value: int
    gas: int
    fees: Fees


class Signer(Protocol):
    """Whatever holds a key. Its methods are async because the key may be far away.

    One of your own should raise an `Outage` when it cannot be reached. The `Sender` then refuses an
    ordinary request, and tries a cancel again. Any other exception crashes the Sender.
    """

    @property
    def address(self) -> bytes:
        """The 20 bytes of the key's account."""

    async def sign_digest(self, digest: bytes) -> bytes:
        """The 65 bytes r, s, v over a 32-byte digest, with low s and v of 27 or 28."""

    async def sign_transaction(self, transaction: Transaction) -> bytes:
        """The raw transaction, ready to broadcast."""
