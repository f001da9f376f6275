"""Hashes, hex and contract calls, with no I/O. Addresses and hashes are `bytes`, so that letter
case can never make two of them differ."""

import re
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, Generic, TypeVar, overload

import sha3
from attrs import field, frozen
from coincurve import PublicKey
from eth_abi.codec import ABICodec
from eth_abi.decoding import AddressDecoder
from eth_abi.exceptions import DecodingError
from eth_abi.grammar import parse
from eth_abi.registry import BaseEquals, registry

__all__ = [
    "MULTICALL3",
    "ZERO_ADDRESS",
    "Call",
    "Contract",
    "checksummed",
    "decode",
    "encode",
    "from_hex",
    "keccak",
    "recover",
    "selector",
    "short",
    "sized",
    "to_hex",
    "words",
]

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)

ZERO_ADDRESS = bytes(20)
MULTICALL3 = bytes.fromhex("cA11bde05977b3631167028862bE2a173976CA11")  # on nearly every chain
CURVE_ORDER = 0xFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFEBAAEDCE6AF48A03BBFD25E8CD0364141
_WORDS: dict[str, tuple[type, int]] = {
    "address": (bytes, 20),
    "bytes32": (bytes, 32),
    "bool": (bool, 1),
    **{f"uint{bits}": (int, bits) for bits in range(8, 257, 8)},
}
_HEX = re.compile("0x[0-9a-fA-F]*")


class _AddressAsBytes(AddressDecoder):
    decoder_fn = staticmethod(bytes)  # type: ignore[assignment]


_registry = registry.copy()  # type: ignore[no-untyped-call]
_registry.unregister_decoder("address")
_registry.register_decoder(BaseEquals("address"), _AddressAsBytes, label="address")  # type: ignore[no-untyped-call]
_codec = ABICodec(_registry)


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
    """The bytes of `0x...` text, which must be `size` long if that is given."""
    if not _HEX.fullmatch(text) or len(text) % 2 or size not in (None, len(text) // 2 - 1):
        raise ValueError(f"must be 0x and {2 * size if size else 'an even number of'} hex digits")
    return bytes.fromhex(text[2:])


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
    return "0x" + "".join(d.upper() if m >= "8" else d for d, m in zip(digits, marks, strict=False))


def words(*values: int | bytes) -> bytes:
    """The ABI encoding of unsigned integers, bools, addresses and bytes32; a fast `encode`."""
    return b"".join(
        [v.to_bytes(32, "big") if isinstance(v, int) else v.rjust(32, b"\0") for v in values]
    )


def sized(data: bytes) -> bytes:
    """The ABI encoding of `bytes`, without the offset that leads to it."""
    return words(len(data)) + data + bytes(-len(data) % 32)


@cache
def _split(types: str) -> tuple[str, ...]:
    return tuple(part.to_type_str() for part in parse(f"({types})").components) if types else ()


@cache
def _word_limits(types: str) -> tuple[tuple[type, int], ...]:
    """If each type is one plain word, its Python type and size. These skip eth-abi, for speed."""
    limits = [_WORDS.get(each) for each in _split(types)]
    return () if None in limits else tuple(filter(None, limits))


def _fits(value: object, limit: tuple[type, int]) -> bool:
    kind, size = limit
    if type(value) is not kind:
        return False
    return len(value) == size if isinstance(value, bytes) else value >> size == 0  # type: ignore[operator]


def _from_word(word: bytes, limit: tuple[type, int]) -> Any:
    kind, size = limit
    number = int.from_bytes(word)
    if kind is bytes:
        return None if number >> 8 * size else word[-size:]
    return None if number >> size else kind(number)


def encode(types: str, *values: Any) -> bytes:
    """Solidity's `abi.encode`, with `types` written like `"address,(uint256,bytes)[]"`."""
    limits = _word_limits(types)
    if limits and len(limits) == len(values) and all(map(_fits, values, limits)):
        return words(*values)
    return _codec.encode(_split(types), values)


def decode(types: str, data: bytes) -> tuple[Any, ...]:
    """Solidity's `abi.decode`. Raises `ValueError`, which never quotes the data."""
    if (limits := _word_limits(types)) and len(data) >= 32 * len(limits):
        chunks = (data[at : at + 32] for at in range(0, 32 * len(limits), 32))
        values = tuple(map(_from_word, chunks, limits))
        if None not in values:
            return values
    try:
        return _codec.decode(_split(types), data)
    except (DecodingError, OverflowError, UnicodeDecodeError):
        pass
    raise ValueError(f"not an encoding of ({types})")


@cache
def selector(signature: str) -> bytes:
    """The four bytes that select a function or name an error."""
    return keccak(signature.encode())[:4]


@frozen
class Call(Generic[T_co]):
    """Calldata for an address, and how to read the result. It can be read or sent."""

    to: bytes
    data: bytes = field(repr=False)  # it may hold a signature that is not public yet
    name: str
    parse: Callable[[bytes], T_co] = field(eq=False, repr=False)
    value: int = 0


@frozen
class Contract:
    """Builds calls to one address."""

    address: bytes

    @overload
    def call(self, signature: str, *args: Any) -> Call[None]: ...

    @overload
    def call(self, signature: str, *args: Any, returns: str, into: Callable[..., T]) -> Call[T]: ...

    def call(
        self, signature: str, *args: Any, returns: str = "", into: Callable[..., Any] | None = None
    ) -> Call[Any]:
        """A call whose return values, of types `returns`, are passed to `into`.

        For example `token.call("balanceOf(address)", owner, returns="uint256", into=int)`.
        """
        name, _, types = signature.removesuffix(")").partition("(")

        def parse_result(data: bytes) -> Any:
            values: Sequence[Any] = decode(returns, data)
            return into(*values) if into else None

        return Call(self.address, selector(signature) + encode(types, *args), name, parse_result)
