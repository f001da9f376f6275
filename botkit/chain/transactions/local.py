"""A signer whose private key is in this process's memory."""

import json
import sys
from pathlib import Path
from typing import Any, Self

from botkit.abi import from_hex, to_hex
from botkit.chain.transactions.signing import Transaction
from botkit.config.kinds import key_problem
from botkit.secrets import Secret

_LARGEST_KEYSTORE_BYTES = 4096
_RECURSION_LIMIT = 12_288  # what py-evm needs


class WrongPassword(ValueError):
    """A keystore is sound, but the password does not open it."""


class LocalSigner:
    """A `Signer` whose private key is in this process's memory.

    Args:
        key: 64 hex digits, with or without `0x`.

    Raises:
        ValueError: If that is no private key. The message does not quote it.
    """

    def __init__(self, key: Secret) -> None:
        if problem := key_problem(key):
            raise ValueError(problem)
        self._key = key  # held, so that it stays among what is scrubbed from text
        self._account = _accounts().from_key(key.reveal().strip())
        self.address = from_hex(self._account.address)

    @classmethod
    def from_keystore(cls, path: Path, password: Secret) -> Self:
        """Open an encrypted JSON keystore, as geth and Foundry write them.

        Raises:
            ValueError: If the file cannot be read, is no keystore, or has another password.
        """
        try:
            with path.open("rb") as file:
                keystore = json.loads(file.read(_LARGEST_KEYSTORE_BYTES))
            keystore = {name.lower(): value for name, value in keystore.items()}
            key = bytes(_accounts().decrypt(keystore, password.reveal()))
            return cls(Secret(to_hex(key.rjust(32, b"\0"))))  # old geth left out leading zeros
        except OSError as error:
            problem = f"cannot be read: {error.strerror}"
        except (ValueError, TypeError, LookupError, AttributeError, NotImplementedError) as error:
            if "MAC" in str(error):
                raise WrongPassword("has another password") from None
            problem = "is not a keystore"
        raise ValueError(problem)

    def __repr__(self) -> str:
        return f"<LocalSigner {to_hex(self.address)}>"

    async def sign_digest(self, digest: bytes) -> bytes:
        """The 65 bytes r, s, v over a 32-byte digest. No `Permit` stands in front of this."""
        return bytes(self._account.unsafe_sign_hash(digest).signature)

    async def sign_transaction(self, transaction: Transaction) -> bytes:
        """The raw transaction, ready to broadcast."""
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


def _accounts() -> Any:
    # Imported here because it takes a second, which a bot without a key should not pay.
    from eth_account import Account

    # That raises the limit to 100,000, under which deeply nested JSON segfaults Python 3.11.
    sys.setrecursionlimit(min(sys.getrecursionlimit(), _RECURSION_LIMIT))
    return Account
