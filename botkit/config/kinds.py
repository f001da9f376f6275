"""Kinds of setting that bots on a chain share. Annotate any type with a parser to add one."""

import re
from typing import Annotated
from urllib.parse import urlsplit

from botkit.abi import checksummed, from_hex
from botkit.secrets import Secret


def _address(text: str) -> bytes:
    address = from_hex(text, 20)
    if text[2:] not in (text[2:].lower(), text[2:].upper(), checksummed(address)[2:]):
        raise ValueError("has a wrong checksum; check it for a typing error")
    return address


def _url(text: str) -> Secret:
    try:
        parts = urlsplit(text)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:  # its message quotes the URL
        valid = False
    if not valid or not re.fullmatch(r"[!-~]{1,4096}", text):
        raise ValueError("must be an http:// or https:// URL, in ASCII and without spaces")
    return Secret(text)


def _private_key(text: str) -> Secret:
    key = text if text.startswith("0x") else "0x" + text  # wallets export it bare
    from_hex(key, 32)
    return Secret(key)


EthAddress = Annotated[bytes, _address]
"""An address: all lower case, all upper case, or with a right EIP-55 checksum."""

Bytes32 = Annotated[bytes, lambda text: from_hex(text, 32)]
"""A hash or id."""

Url = Annotated[Secret, _url]
"""An HTTP URL. It is a secret, since providers put keys in theirs."""

PrivateKey = Annotated[Secret, _private_key]
"""64 hex digits, with or without `0x`."""
