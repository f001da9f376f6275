"""Why a call reverted."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from attrs import frozen

from botkit.abi.codec import decode, selector
from botkit.abi.entries import Function
from botkit.abi.primitives import to_hex

_MOST_SHOWN = 160
_MOST_ITEMS_SHOWN = 8
_ERROR = selector("Error(string)")
_PANIC = selector("Panic(uint256)")
_PANICS = {
    0x01: "an assertion failed",
    0x11: "arithmetic overflow or underflow",
    0x12: "division by zero",
    0x21: "not a value of the enum",
    0x22: "a badly encoded storage array",
    0x31: "pop from an empty array",
    0x32: "an index out of bounds",
    0x41: "out of memory",
    0x51: "a call to an unset function",
}


@frozen(repr=False)
class Revert:
    """The reason that a contract gave for reverting, and the `data` that it was decoded from.

    `name` is "Error" for a `require` with a message, "Panic", the name of a custom error in the
    contract's ABI, or None if the data is none of those. `args` are that error's arguments.

    Any contract that the call reached may have written all this. `str` and `repr` are safe to
    print: one short line of printable ASCII, with long byte strings cut. The fields are not.
    """

    name: str | None
    args: tuple[Any, ...]
    data: bytes

    @property
    def message(self) -> str | None:
        """The text of an `Error`, as in `require(ok, "position is healthy")`."""
        return str(self.args[0]) if self.name == "Error" and self.args else None

    def __str__(self) -> str:
        if self.name is None:
            return f"unknown error {to_hex(self.data[:4])}" if self.data else "no reason given"
        if self.name == "Panic" and len(self.args) == 1 and self.args[0] in _PANICS:
            return f"Panic({self.args[0]:#04x}): {_PANICS[self.args[0]]}"
        text = self.name + _shown(self.args)
        return text if len(text) <= _MOST_SHOWN else text[: _MOST_SHOWN - 3] + "..."

    def __repr__(self) -> str:
        return f"<Revert {self}>"


def decode_revert(data: bytes, errors: Mapping[bytes, Function]) -> Revert:
    """Data that is not a whole encoding of a known error gives a `Revert` with no name."""
    with suppress(ValueError):
        if data.startswith(_ERROR):
            (text,) = decode("bytes", data[4:])  # a reason need not be valid UTF-8
            return Revert("Error", (text.decode(errors="replace"),), data)
        if data.startswith(_PANIC):
            return Revert("Panic", decode("uint256", data[4:]), data)
        if error := errors.get(data[:4]):
            return Revert(error.name, error.inputs.decode_all(data[4:]), data)
    return Revert(None, (), data)


def _shown(value: object) -> str:
    if isinstance(value, str):
        return ascii(value[:_MOST_SHOWN])
    if isinstance(value, bytes):
        # An error may echo its calldata, and so a signature that is not public yet.
        return to_hex(value) if len(value) <= 20 else to_hex(value[:4]) + "..."
    if isinstance(value, tuple):
        items = [_shown(item) for item in value[:_MOST_ITEMS_SHOWN]]
        return f"({', '.join(items)}{', ...' if len(value) > _MOST_ITEMS_SHOWN else ''})"
    return ascii(value)
