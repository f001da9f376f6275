"""A key that never leaves AWS KMS. It needs the `aws` extra."""

from collections.abc import Callable
from functools import partial
from typing import Any, Self

from coincurve.ecdsa import der_to_cdata, serialize_compact

from botkit.abi import CURVE_ORDER, keccak, recover, to_hex
from botkit.chain.transactions.signing import Transaction
from botkit.events import emit
from botkit.reads import ProviderError
from botkit.runtime import in_thread

_EIP_1559 = b"\x02"


class KmsSigner:
    """A `Signer` whose key never leaves AWS KMS. Get one from `connect`, or `load_signer`.

    It signs in a thread that a cancellation abandons, so a slow KMS never delays a halt. Its
    methods raise `ProviderError` when KMS fails.
    """

    def __init__(self, client: Any, key_id: str, address: bytes) -> None:
        self.address = address
        self._client = client
        self._key_id = key_id

    def __repr__(self) -> str:
        return f"<KmsSigner {to_hex(self.address)}>"

    @classmethod
    async def connect(cls, key_id: str, region: str) -> Self:
        """Fetch the key's address, with boto3's usual credentials.

        Raises:
            ValueError: If boto3 is not installed, or the key is not of the spec ECC_SECG_P256K1.
            ProviderError: If KMS cannot be reached, or refuses.
        """
        try:
            import boto3
            from botocore.config import Config
        except ImportError:
            raise ValueError("needs boto3: install botkit with its `aws` extra") from None
        limits = Config(connect_timeout=3, read_timeout=5, retries={"total_max_attempts": 3})
        client = boto3.client("kms", region_name=region, config=limits)
        key = await _call(partial(client.get_public_key, KeyId=key_id))
        if key["KeySpec"] != "ECC_SECG_P256K1":
            raise ValueError("must be a key of the spec ECC_SECG_P256K1")
        return cls(client, key_id, keccak(key["PublicKey"][-64:])[12:])  # DER ends with x and y

    async def sign_digest(self, digest: bytes) -> bytes:
        """The 65 bytes r, s, v over a 32-byte digest. No `Permit` stands in front of this."""
        how = {"MessageType": "DIGEST", "SigningAlgorithm": "ECDSA_SHA_256"}
        reply = await _call(partial(self._client.sign, KeyId=self._key_id, Message=digest, **how))
        compact: bytes = serialize_compact(der_to_cdata(reply["Signature"]))
        s = int.from_bytes(compact[32:])
        low = compact[:32] + min(s, CURVE_ORDER - s).to_bytes(32)  # Ethereum refuses a high s
        for signature in (low + b"\x1b", low + b"\x1c"):  # KMS does not say which v
            if recover(digest, signature) == self.address:
                return signature
        raise ProviderError("kms", "malformed")

    async def sign_transaction(self, transaction: Transaction) -> bytes:
        """The raw transaction, ready to broadcast."""
        # eth-account has no public way to attach a signature that was made elsewhere.
        import rlp  # imported late, since it brings a tenth of a second of other modules

        fees = transaction.fees
        fields = [
            transaction.chain_id,
            transaction.nonce,
            fees.tip_wei,
            fees.max_fee_wei,
            transaction.gas,
            transaction.to,
            transaction.value,
            transaction.data,
            [],
        ]
        signature = await self.sign_digest(keccak(_EIP_1559, rlp.encode(fields)))
        r, s, v = int.from_bytes(signature[:32]), int.from_bytes(signature[32:64]), signature[64]
        return _EIP_1559 + bytes(rlp.encode([*fields, v - 27, r, s]))


async def _call(request: Callable[[], Any]) -> Any:
    from botocore.exceptions import BotoCoreError, ClientError

    try:
        return await in_thread(request, abandon=True)
    except ClientError as error:  # its message holds the key's ARN and the response
        failure = ProviderError(
            "kms", "status", error.response["ResponseMetadata"]["HTTPStatusCode"]
        )
    except BotoCoreError:
        failure = ProviderError("kms", "network")
    emit("signer.unavailable", str(failure), "error", **failure.fields)
    raise failure
