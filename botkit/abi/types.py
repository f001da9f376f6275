"""The ABI's types. Each encodes and decodes its own values.

This replaces eth-abi, against which it is tested. eth-abi is many times slower, and it follows
overlapping offsets, so a few kilobytes from a stranger's contract could fill all memory.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from fractions import Fraction
from functools import cached_property
from itertools import accumulate, repeat
from typing import Any

from botkit.abi.primitives import checksummed, from_hex, sized, words
from botkit.abi.records import named_parts, named_tuple, position_of

_ZEROS = bytes(32)


class BadValue(ValueError):
    """A value does not fit its type. It is never quoted, as it may be secret.

    `path` leads to it from the outermost value, as in `.offers[2].maker`.
    """

    def __init__(self, problem: str, path: str = "") -> None:
        super().__init__(problem, path)
        self.problem, self.path = problem, path


class Allowance:
    """How many more bytes one decoding may read. In an honest encoding, no byte is read twice."""

    __slots__ = ("_left",)

    def __init__(self, size: int) -> None:
        self._left = size

    def claim(self, data: bytes, at: int, size: int) -> None:
        self._left -= size
        if self._left < 0 or at + size > len(data):
            raise ValueError("it is cut short, or its parts overlap")


class AbiType(ABC):
    """One type of the ABI.

    Attributes:
        name: As in a canonical signature.
        head_size: The bytes that it takes in its container's head. A dynamic type has only an
            offset there.
    """

    name: str
    is_dynamic = False
    head_size = 32

    @abstractmethod
    def encode(self, value: Any) -> bytes:
        """The encoding of `value`. Raises `BadValue` if it does not fit this type."""

    @abstractmethod
    def decode(self, data: bytes, at: int, allowance: Allowance) -> Any:
        """The value that is encoded at offset `at`. Raises `ValueError` if the data is malformed.

        A dynamic type claims its own bytes from `allowance`. A static type's were claimed by its
        container.
        """

    def _wrong_kind(self, wanted: str, value: object) -> BadValue:
        return BadValue(f"must be {wanted} for {self.name}, not {type(value).__name__}")


class Integer(AbiType):
    def __init__(self, bits: int, *, signed: bool) -> None:
        self.name = f"int{bits}" if signed else f"uint{bits}"
        self._signed = signed
        self._least, self._limit = (-(1 << bits - 1), 1 << bits - 1) if signed else (0, 1 << bits)

    def encode(self, value: Any) -> bytes:
        if not isinstance(value, int) or isinstance(value, bool):
            raise self._wrong_kind("an int", value)
        if not self._least <= value < self._limit:
            raise BadValue(f"is out of range for {self.name}")
        return value.to_bytes(32, signed=self._signed)

    def decode(self, data: bytes, at: int, allowance: Allowance) -> Any:
        number = int.from_bytes(data[at : at + 32], signed=self._signed)
        if not self._least <= number < self._limit:
            raise ValueError("a number is out of range")
        return number


class FixedPoint(Integer):
    def __init__(self, bits: int, places: int, *, signed: bool) -> None:
        super().__init__(bits, signed=signed)
        self.name = f"{'' if signed else 'u'}fixed{bits}x{places}"
        self._places = places

    def encode(self, value: Any) -> bytes:
        if type(value) is not int and not (isinstance(value, Decimal) and value.is_finite()):
            raise self._wrong_kind("a finite Decimal", value)
        scaled = Fraction(value) * 10**self._places
        if scaled.denominator != 1:
            raise BadValue(f"has too many decimal places for {self.name}")
        return super().encode(scaled.numerator)

    def decode(self, data: bytes, at: int, allowance: Allowance) -> Decimal:
        return Decimal(f"{super().decode(data, at, allowance)}e-{self._places}")


class Bool(AbiType):
    name = "bool"

    def encode(self, value: Any) -> bytes:
        if not isinstance(value, bool):
            raise self._wrong_kind("True or False", value)
        return value.to_bytes(32)

    def decode(self, data: bytes, at: int, allowance: Allowance) -> bool:
        if (number := int.from_bytes(data[at : at + 32])) > 1:
            raise ValueError("a bool is neither 0 nor 1")
        return number == 1


class AddressType(AbiType):
    name = "address"

    def encode(self, value: Any) -> bytes:
        if isinstance(value, str):
            value = self._from_text(value)
        if not isinstance(value, bytes | bytearray):
            raise self._wrong_kind("20 bytes", value)
        if len(value) != 20:
            raise BadValue(f"must be 20 bytes for address, not {len(value)}")
        return _ZEROS[:12] + value

    def decode(self, data: bytes, at: int, allowance: Allowance) -> bytes:
        if not data.startswith(_ZEROS[:12], at):
            raise ValueError("an address is too long")
        return data[at + 12 : at + 32]

    @staticmethod
    def _from_text(text: str) -> bytes:
        digits = text.removeprefix("0x")
        with suppress(ValueError):
            address = from_hex(f"0x{digits}", 20)
            if digits in (digits.lower(), digits.upper(), checksummed(address)[2:]):
                return address
        raise BadValue("must be 0x and 40 hex digits, with the right checksum if in mixed case")


class FixedBytes(AbiType):
    """A `bytesN`. With `pads`, a shorter value is filled with zeros, as Solidity does."""

    def __init__(self, name: str, size: int, *, pads: bool) -> None:
        self.name, self._size, self._pads = name, size, pads

    def encode(self, value: Any) -> bytes:
        if not isinstance(value, bytes | bytearray):
            raise self._wrong_kind("bytes", value)
        if len(value) > self._size or (len(value) < self._size and not self._pads):
            raise BadValue(f"must be {self._size} bytes for {self.name}, not {len(value)}")
        return bytes(value).ljust(32, b"\0")

    def decode(self, data: bytes, at: int, allowance: Allowance) -> bytes:
        if not data.startswith(_ZEROS[self._size :], at + self._size):
            raise ValueError("its padding is not zero")
        return data[at : at + self._size]


class Bytes(AbiType):
    name = "bytes"
    is_dynamic = True

    def content(self, value: Any) -> bytes:
        if not isinstance(value, bytes | bytearray):
            raise self._wrong_kind("bytes", value)
        return bytes(value)

    def encode(self, value: Any) -> bytes:
        return sized(self.content(value))

    def decode(self, data: bytes, at: int, allowance: Allowance) -> Any:
        size = int.from_bytes(data[at : at + 32])
        padding, end = -size % 32, at + 32 + size
        allowance.claim(data, at, 32 + size + padding)
        if not data.startswith(_ZEROS[:padding], end):
            raise ValueError("its padding is not zero")
        return data[at + 32 : end]


class String(Bytes):
    name = "string"

    def content(self, value: Any) -> bytes:
        if not isinstance(value, str):
            raise self._wrong_kind("a str", value)
        with suppress(UnicodeEncodeError):
            return value.encode()
        raise BadValue("is not valid Unicode")

    def decode(self, data: bytes, at: int, allowance: Allowance) -> Any:
        return super().decode(data, at, allowance).decode()


class Container(AbiType):
    """An array or a struct."""

    @abstractmethod
    def parts(self, value: Any) -> list[tuple[AbiType, Any]]:
        """Each part of a value, in order, with its type."""

    @abstractmethod
    def label(self, position: int) -> str:
        """How a part appears in a `BadValue`'s path."""

    def encode(self, value: Any) -> bytes:
        return self._join(self.parts(value))

    def _join(self, parts: Sequence[tuple[AbiType, Any]]) -> bytes:
        heads, tails = [], []
        offset = sum([kind.head_size for kind, _ in parts])
        for position, (kind, part) in enumerate(parts):
            try:
                encoded = kind.encode(part)
            except BadValue as bad:
                raise BadValue(bad.problem, self.label(position) + bad.path) from None
            if kind.is_dynamic:
                heads.append(offset.to_bytes(32))
                tails.append(encoded)
                offset += len(encoded)
            else:
                heads.append(encoded)
        return b"".join(heads + tails)


class Array(Container):
    """An array of `item`, whose `length` is None if each value has its own."""

    def __init__(self, item: AbiType, length: int | None) -> None:
        self.item, self._length = item, length
        self.name = f"{item.name}[{length or ''}]"
        self.is_dynamic = length is None or item.is_dynamic
        self.head_size = length * item.head_size if length and not item.is_dynamic else 32

    def parts(self, value: Any) -> list[tuple[AbiType, Any]]:
        if not _is_list(value):
            raise self._wrong_kind("a list or tuple", value)
        if self._length not in (None, len(value)):
            raise BadValue(f"must have {self._length} items, not {len(value)}")
        return list(zip(repeat(self.item), value))

    def label(self, position: int) -> str:
        return f"[{position}]"

    def encode(self, value: Any) -> bytes:
        items = super().encode(value)
        return items if self._length else words(len(value)) + items

    def decode(self, data: bytes, at: int, allowance: Allowance) -> tuple[Any, ...]:
        item, length = self.item, self._length
        if length is None:
            allowance.claim(data, at, 32)
            length, at = int.from_bytes(data[at : at + 32]), at + 32
        size = length * item.head_size
        if self.is_dynamic:
            allowance.claim(data, at, size)
        places: Sequence[int] = range(at, at + size, item.head_size)
        if item.is_dynamic:
            places = [_follow(data, place, at, size) for place in places]
        return tuple([item.decode(data, place, allowance) for place in places])


class Struct(Container):
    """A tuple type, or a list of arguments or results. With a `title`, it is a named tuple."""

    def __init__(self, members: Sequence[AbiType], names: Sequence[str], title: str | None) -> None:
        self.members, self.names, self._title = tuple(members), tuple(names), title
        self.name = f"({','.join(member.name for member in members)})"
        self.is_dynamic = any(member.is_dynamic for member in members)
        *offsets, self.size = accumulate((member.head_size for member in members), initial=0)
        self.head_size = 32 if self.is_dynamic else self.size
        self._layout = list(zip(members, offsets, strict=True))

    @cached_property
    def make(self) -> Callable[[list[Any]], Any]:
        """Builds a value from its parts."""
        return tuple if self._title is None else named_tuple(self._title, self.names)._make

    def parts(self, value: Any) -> list[tuple[AbiType, Any]]:
        if type(value) not in (tuple, list):
            value = self._in_order(value)
        if len(value) != len(self.members):
            raise BadValue(f"must have {len(self.members)} fields, not {len(value)}")
        return list(zip(self.members, value, strict=True))

    def label(self, position: int) -> str:
        return f".{self.names[position] or position}"

    def decode(self, data: bytes, at: int, allowance: Allowance) -> Any:
        if not self.is_dynamic:
            return self.make([kind.decode(data, at + to, allowance) for kind, to in self._layout])
        allowance.claim(data, at, self.size)
        values = []
        for kind, offset in self._layout:
            place = _follow(data, at + offset, at, self.size) if kind.is_dynamic else at + offset
            values.append(kind.decode(data, place, allowance))
        return self.make(values)

    def decode_all(self, data: bytes) -> Any:
        """Solidity's `abi.decode`. Raises `ValueError`, which never quotes the data."""
        try:
            if len(data) >= self.size:
                return self.decode(bytes(data), 0, Allowance(len(data)))
        except ValueError:
            pass
        raise ValueError(f"not an encoding of {self.name}")

    def _in_order(self, value: Any) -> Sequence[Any]:
        """A value's parts in the ABI's order. Names are matched where both sides have them."""
        fields = named_parts(value)
        if fields is None:
            if not _is_list(value):
                raise self._wrong_kind("a tuple, a mapping or an attrs instance", value)
            return list(value)
        if not all(self.names):
            if isinstance(value, Mapping):
                raise BadValue("cannot be a mapping, as its fields have no names")
            return list(fields.values())
        if getattr(value, "_abi_names", None) == self.names:
            return list(value)
        found = {position_of(name, self.names): part for name, part in fields.items()}
        if missing := [name for at, name in enumerate(self.names) if at not in found]:
            raise BadValue(f"lacks {', '.join(missing)}")
        return [found[position] for position in range(len(self.names))]


def _follow(data: bytes, pointer_at: int, start: int, heads_size: int) -> int:
    """Where an offset leads, which must be past the heads of the container at `start`."""
    offset = int.from_bytes(data[pointer_at : pointer_at + 32])
    if offset < heads_size:
        raise ValueError("an offset leads backwards")
    return start + offset


def _is_list(value: object) -> bool:
    return isinstance(value, Sequence) and not isinstance(value, str | bytes | bytearray)
