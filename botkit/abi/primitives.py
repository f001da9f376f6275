"""Hashes, hex, addresses and 32-byte words."""

from binascii import unhexlify

import sha3
from coincurve import PublicKey

ZERO_ADDRESS = bytes(20)
"""The address that contracts use to mean "none"."""
MULTICALL3 = bytes.fromhex("cA11bde05977b3631167028862bE2a173976CA11")
"""The address of Multicall3, which is the same on nearly every chain."""
CURVE_ORDER = 0xFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFEBAAEDCE6AF48A03BBFD25E8CD0364141


def keccak(*parts: bytes) -> bytes:
    """Keccak-256 of the parts, joined."""
    digest: bytes = sha3.keccak_256(b"".join(parts)).digest()
    return digest


def recover(digest: bytes, signature: bytes) -> bytes | None:
    """Solidity's `ecrecover` of the 65 bytes r, s, v: the signer's address, or None."""
    if len(signature) != 65 or signature[64] not in (27, 28):
        return None
    try:
        recoverable = signature[:64] + bytes([signature[64] - 27])
        key = PublicKey.from_signature_and_message(recoverable, digest, hasher=None)
    except ValueError:
        return None
    return keccak(key.format(compressed=False)[1:])[12:]


def from_hex(text: str, size: int | None = None) -> bytes:
    """The bytes of `0x...` text.

    Raises:
        ValueError: If it is not such text, or not `size` bytes long where that is given.
    """
    if isinstance(text, str) and text[:2] == "0x" and (size is None or len(text) == 2 + 2 * size):
        try:
            return unhexlify(text[2:])  # unlike `bytes.fromhex`, it allows no spaces
        except ValueError:
            pass
    raise ValueError(f"must be 0x and {2 * size if size else 'an even number of'} hex digits")


def to_hex(data: bytes) -> str:
    """`0x...` text, in lower case."""
    return "0x" + data.hex()


def short(data: bytes) -> str:
    """Enough of a hash or address for a person to recognise it."""
    return f"{to_hex(data[:4])}…"


def checksummed(address: bytes) -> str:
    """An address in EIP-55 mixed case."""
    digits = address.hex()
    marks = keccak(digits.encode()).hex()
    pairs = zip(digits, marks, strict=False)
    return "0x" + "".join(digit.upper() if mark >= "8" else digit for digit, mark in pairs)


def words(*values: int | bytes) -> bytes:
    """The ABI encoding of unsigned integers, bools, addresses and bytes32: a fast `encode`.

    It checks no types, and pads bytes on the left, which is wrong for `bytes4` and its like.
    """
    return b"".join(
        [
            value.to_bytes(32) if isinstance(value, int) else value.rjust(32, b"\0")
            for value in values
        ]
    )


def sized(data: bytes) -> bytes:
    """The ABI encoding of `bytes`, without the offset that leads to it."""
    return words(len(data)) + data + bytes(-len(data) % 32)
