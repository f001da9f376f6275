"""Kinds of setting that bots on a chain share. Annotate any type with a parser to add one."""

import re
from ipaddress import IPv4Address
from typing import Annotated
from urllib.parse import urlsplit

from botkit.abi import CURVE_ORDER, checksummed, from_hex
from botkit.secrets import Secret


def _address(text: str) -> bytes:
    address = from_hex(text, 20)
    if text[2:] not in (text[2:].lower(), text[2:].upper(), checksummed(address)[2:]):
        raise ValueError("has a wrong checksum; check it for a typing error")
    return address


def _url(text: str, scheme: str = "http") -> Secret:
    try:
        parts = urlsplit(text)
        valid = parts.scheme in (scheme, f"{scheme}s") and parts.hostname and parts.port != 0
        if re.fullmatch(r"[0-9.]+", parts.hostname or ""):
            IPv4Address(parts.hostname)
    except ValueError:  # its message quotes the URL
        valid = False
    if not valid or not re.fullmatch(r"[!-~]{1,4096}", text):
        kinds = "an http:// or https://" if scheme == "http" else f"a {scheme}:// or {scheme}s://"
        raise ValueError(f"must be {kinds} URL, in ASCII and without spaces")
    return Secret(text)


def key_problem(key: Secret) -> str | None:
    """Why this is no private key, in words that do not quote it, or None if it is one."""
    digits = key.reveal().strip().removeprefix("0x")  # wallets export it bare
    if not re.fullmatch("[0-9a-fA-F]{64}", digits):
        return "must be 64 hex digits, with or without 0x"
    return None if 0 < int(digits, 16) < CURVE_ORDER else "is not a valid secp256k1 private key"


def _private_key(text: str) -> Secret:
    if problem := key_problem(key := Secret(text)):
        raise ValueError(problem)
    return key


EthAddress = Annotated[bytes, _address]
"""An address: all lower case, all upper case, or with a right EIP-55 checksum."""

Bytes32 = Annotated[bytes, lambda text: from_hex(text, 32)]
"""A hash or id."""

Url = Annotated[Secret, _url]
"""An HTTP URL. It is a secret, since providers put keys in theirs."""

WebsocketUrl = Annotated[Secret, lambda text: _url(text, "ws")]
"""A `Waker`'s URL, which is a secret too."""

PrivateKey = Annotated[Secret, _private_key]
"""64 hex digits, with or without `0x`."""
