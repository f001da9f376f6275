"""A generator's parameters, wherever they appear. Anyone can log or sign any bytes."""

from functools import cached_property
from typing import Self

from attrs import frozen

from botkit.abi import decode, from_hex, keccak, sized, words

_SAFE_SIGNATURE = from_hex("0x5fd7e97d")


def number_at(data: bytes, at: int) -> int:
    """The word at a byte offset. Raises `ValueError` if the data is too short."""
    if at + 32 > len(data):
        raise ValueError("past the end")
    return int.from_bytes(data[at : at + 32])


def bytes_at(data: bytes, offset_at: int, *, base: int = 0) -> bytes:
    """The `bytes` that an offset leads to, counted from `base`. Raises `ValueError`.

    As in Solidity, its padding is not looked at.
    """
    start = base + number_at(data, offset_at) + 32
    end = start + number_at(data, start - 32)
    if end > len(data):
        raise ValueError("past the end")
    return data[start:end]


@frozen
class Params:
    """ComposableCoW's `ConditionalOrderParams`, which define a generator."""

    handler: bytes
    salt: bytes
    static_input: bytes

    @classmethod
    def at(cls, data: bytes, offset_at: int = 0, *, base: int = 0) -> Self:
        """From ABI data, following an offset that counts from `base`. Raises `ValueError`."""
        start = base + number_at(data, offset_at)
        handler, salt = decode("address,bytes32", data[start : start + 64])
        return cls(handler, salt, bytes_at(data, start + 64, base=start))

    @property
    def encoded(self) -> bytes:
        """The ABI encoding of the struct, without the offset that leads to it."""
        return words(self.handler, self.salt, 96) + sized(self.static_input)

    @cached_property
    def hash(self) -> bytes:
        return keccak(words(32), self.encoded)


def signed_params(signature: bytes) -> Params | None:
    """The generator behind an order's signature, from a Safe or from a forwarder like CoWShed."""
    try:
        if signature.startswith(_SAFE_SIGNATURE):
            payload = bytes_at(signature[4:], 3 * 32)
            return Params.at(payload[number_at(payload, 0) :], 32)
        return Params.at(signature[number_at(signature, 12 * 32) :], 32)
    except ValueError:
        return None
