"""Choosing a signer from settings."""

import hashlib
import json
from pathlib import Path

import pytest
from Crypto.Cipher import AES
from eth_account import Account

from botkit.abi import from_hex, keccak
from botkit.chain import SignerSettings, load_signer
from botkit.config import ConfigError, parse
from botkit.testing import simulate

KEY = b"\0" + b"\x09" * 31
ADDRESS = Account.from_key(KEY).address


def keystore(key, password):
    """Written by hand, as eth-account refuses to save a short key."""
    salt, iv = b"s" * 32, b"i" * 16
    derived = hashlib.pbkdf2_hmac("sha256", password.encode(), salt, 2)
    sealed = AES.new(derived[:16], AES.MODE_CTR, nonce=b"", initial_value=iv).encrypt(key)
    crypto = {
        "cipher": "aes-128-ctr",
        "cipherparams": {"iv": iv.hex()},
        "ciphertext": sealed.hex(),
        "kdf": "pbkdf2",
        "kdfparams": {"dklen": 32, "c": 2, "prf": "hmac-sha256", "salt": salt.hex()},
        "mac": keccak(derived[16:], sealed).hex(),
    }
    Path("key.json").write_text(json.dumps({"version": 3, "crypto": crypto}))
    return "key.json"


def signer_of(**environ):
    return simulate(load_signer, parse(SignerSettings, None, environ))


@pytest.mark.parametrize("password", ["heron", " two words ", ""])
@pytest.mark.parametrize("key", [KEY, KEY[1:]], ids=["whole", "short"])
def test_a_keystore_opens(key, password):
    signer = signer_of(KEYSTORE_PATH=keystore(key, password), KEYSTORE_PASSWORD=password)
    assert signer.address == from_hex(ADDRESS)


def test_the_address_is_known_without_opening_anything():
    for environ in ({"PRIVATE_KEY": KEY.hex()}, {"SIGNER_ADDRESS": ADDRESS, "KEYSTORE_PATH": "x"}):
        assert parse(SignerSettings, None, environ).address == from_hex(ADDRESS)
    with pytest.raises(ConfigError, match="signerAddress: is required"):
        _ = parse(SignerSettings, None, {"KEYSTORE_PATH": "x"}).address


@pytest.mark.parametrize(
    ("environ", "problem"),
    [
        ({}, "privateKey: is required"),
        ({"PRIVATE_KEY": "0909"}, "PRIVATE_KEY: privateKey: must be 64 hex digits"),
        ({"PRIVATE_KEY": "22" * 32, "SIGNER_ADDRESS": ADDRESS}, "not of signerAddress"),
        ({"PRIVATE_KEY": KEY.hex(), "KEYSTORE_PATH": "key.json"}, "keyStorageMethod: is required"),
        ({"KEY_STORAGE_METHOD": "keystore"}, "keystorePath: is required (or KEYSTORE_PATH)"),
        ({"KEYSTORE_PATH": "gone.json"}, "keystorePath: cannot be read"),
        ({"KEYSTORE_PATH": "key.json"}, "keystorePassword: is required"),
        ({"KEYSTORE_PATH": "key.json", "KEYSTORE_PASSWORD": "x"}, "has another password"),
        ({"KEYSTORE_PATH": "key.json", "KEYSTORE_INTERACTIVE": "true"}, "needs a terminal"),
        ({"AWS_KMS_KEY_ID": "maker"}, "awsKmsKeyId and awsRegion: are required"),
    ],
)
def test_what_is_wrong_is_named(environ, problem):
    keystore(KEY, "heron")
    with pytest.raises(ConfigError) as raised:
        signer_of(**environ)
    assert problem in str(raised.value)
