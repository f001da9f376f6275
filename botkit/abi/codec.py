"""Solidity's `abi.encode` and `abi.decode`."""

from functools import cache
from typing import Any

from eth_abi.codec import ABICodec
from eth_abi.decoding import AddressDecoder
from eth_abi.exceptions import DecodingError
from eth_abi.grammar import parse
from eth_abi.registry import BaseEquals, registry

from botkit.abi.primitives import keccak, words

_WORDS: dict[str, tuple[type, int]] = {
    "address": (bytes, 20),
    "bytes32": (bytes, 32),
    "bool": (bool, 1),
    **{f"uint{bits}": (int, bits) for bits in range(8, 257, 8)},
}


class _AddressAsBytes(AddressDecoder):
    decoder_fn = staticmethod(bytes)  # type: ignore[assignment]


_registry = registry.copy()  # type: ignore[no-untyped-call]
_registry.unregister_decoder("address")
_registry.register_decoder(BaseEquals("address"), _AddressAsBytes, label="address")  # type: ignore[no-untyped-call]
_codec = ABICodec(_registry)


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
