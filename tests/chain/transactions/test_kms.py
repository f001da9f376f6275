"""The real boto3 client, against a loopback server that signs as KMS does."""

import base64
import json

import httpx
import pytest
import trio
from coincurve import PrivateKey
from coincurve.ecdsa import cdata_to_der, deserialize_compact

from botkit.abi import CURVE_ORDER, keccak, recover
from botkit.chain import Fees, KmsSigner, LocalSigner, SignerSettings, Transaction, load_signer
from botkit.config import Secret
from botkit.reads import ProviderError
from botkit.testing import Provider, serve

KEY = PrivateKey(bytes([5] * 32))
SECP256K1_PREFIX = bytes.fromhex("3056301006072a8648ce3d020106052b8104000a034200")


async def kms(request):
    body = json.loads(request.content)
    if request.headers["x-amz-target"].endswith("GetPublicKey"):
        der = SECP256K1_PREFIX + KEY.public_key.format(compressed=False)
        spec = "ECC_SECG_P256K1" if body["KeyId"] == "maker" else "RSA_2048"
        return httpx.Response(
            200, json={"PublicKey": base64.b64encode(der).decode(), "KeySpec": spec}
        )
    assert body["MessageType"] == "DIGEST"
    digest = base64.b64decode(body["Message"])
    signature = KEY.sign_recoverable(digest, hasher=None)[:64]
    if digest[0] % 2:  # KMS gives a high s half of the time
        signature = signature[:32] + (CURVE_ORDER - int.from_bytes(signature[32:])).to_bytes(32)
    der = cdata_to_der(deserialize_compact(signature))
    return httpx.Response(200, json={"Signature": base64.b64encode(der).decode()})


@pytest.fixture
async def service(nursery, monkeypatch, tmp_path):
    provider = Provider(kms)
    monkeypatch.setenv(
        "AWS_ENDPOINT_URL", f"http://127.0.0.1:{await nursery.start(serve, provider)}"
    )
    for name in ("ACCESS_KEY_ID", "SECRET_ACCESS_KEY"):
        monkeypatch.setenv(f"AWS_{name}", "test")
    for name in ("CONFIG_FILE", "SHARED_CREDENTIALS_FILE"):
        monkeypatch.setenv(f"AWS_{name}", str(tmp_path / "none"))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    return provider


async def test_it_signs_as_the_same_key_in_memory_would(service):
    signer = await load_signer(SignerSettings(aws_kms_key_id="maker", aws_region="eu-west-1"))
    local = LocalSigner(Secret(KEY.to_hex()))
    assert signer.address == local.address
    for digest in (keccak(bytes([number])) for number in range(20)):
        assert await signer.sign_digest(digest) == await local.sign_digest(digest)
        assert recover(digest, await local.sign_digest(digest)) == local.address
    for nonce, data, value in [(0, b"", 0), (127, b"\0", 128), (2**64 - 2, bytes(80), 2**256 - 1)]:
        unsigned = Transaction(8453, nonce, bytes(20), data, value, 21_000, Fees(7, 0))
        assert await signer.sign_transaction(unsigned) == await local.sign_transaction(unsigned)


async def test_another_kind_of_key_is_refused(service):
    with pytest.raises(ValueError, match="ECC_SECG_P256K1"):
        await KmsSigner.connect("other", "eu-west-1")


async def test_a_refusal_is_an_outage_that_quotes_nothing(service):
    signer = await KmsSigner.connect("maker", "eu-west-1")
    service.fail(
        httpx.Response(400, json={"__type": "AccessDeniedException", "message": "arn:aws"})
    )
    with pytest.raises(ProviderError) as raised:
        await signer.sign_digest(bytes(32))
    assert (str(raised.value), raised.value.__context__) == ("kms failed (HTTP status 400)", None)


async def test_a_cancellation_does_not_wait_for_kms(service):
    signer, answered = await KmsSigner.connect("maker", "eu-west-1"), []
    service.latency_seconds = 2

    async def sign():
        answered.append(await signer.sign_digest(bytes(32)))

    async with trio.open_nursery() as nursery:
        nursery.start_soon(sign)
        while service.requests < 2:
            await trio.sleep(0.01)
        nursery.cancel_scope.cancel()
    assert not answered
    await trio.sleep(2.2)  # so that the abandoned thread ends with the test
