"""Solidity's `abi.encode` and `abi.decode`, for types that are given as text."""

from functools import lru_cache
from typing import Any

from botkit.abi.entries import Function, encode_arguments
from botkit.abi.parsing import parse_parameters, parse_signature, struct_of
from botkit.abi.types import Struct


def encode(types: str, *values: Any) -> bytes:
    """Solidity's `abi.encode`, with `types` written like `"address,(uint256,bytes)[]"`.

    Raises:
        ValueError: If `types` cannot be read, or a value does not fit. No value is quoted.
        TypeError: If there is not one value for each type.

    Example:
        >>> decode("uint256,string", encode("uint256,string", 7, "seven"))
        (7, 'seven')
    """
    return encode_arguments("encode", struct_for(types), values, {})


def decode(types: str, data: bytes) -> tuple[Any, ...]:
    """Solidity's `abi.decode`: a tuple with a value for each of `types`, even if there is one.

    Raises:
        ValueError: If `data` is not such an encoding. The message never quotes it.
    """
    values: tuple[Any, ...] = struct_for(types).decode_all(data)
    return values


def selector(signature: str) -> bytes:
    """The four bytes that select a function or name an error.

    Spaces, parameter names and aliases such as `uint` make no difference. Text that is no
    signature raises `ValueError`.
    """
    return function_for(signature).selector


@lru_cache(maxsize=1024)
def struct_for(types: str) -> Struct:
    return struct_of(parse_parameters(types), pads=True)


@lru_cache(maxsize=1024)
def function_for(signature: str) -> Function:
    return Function.from_json(parse_signature(signature), pads=True)
