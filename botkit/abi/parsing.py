"""From signatures to the ABI's JSON, and from that JSON to types."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from botkit.abi.types import (
    AbiType,
    AddressType,
    Array,
    Bool,
    Bytes,
    FixedBytes,
    FixedPoint,
    Integer,
    String,
    Struct,
)

Json = Mapping[str, Any]

IDENTIFIER = re.compile(r"[A-Za-z_$][A-Za-z0-9_$]*")
_TOKEN = re.compile(rf"{IDENTIFIER.pattern}|\[\s*[0-9]*\s*\]|\S")
_ALIASES = {
    "uint": "uint256",
    "int": "int256",
    "byte": "bytes1",
    "fixed": "fixed128x18",
    "ufixed": "ufixed128x18",
}
_UNSIZED = {"address": AddressType(), "bool": Bool(), "bytes": Bytes(), "string": String()}
_KINDS = ("function", "event", "error")
_PARAMETER_WORDS = ("indexed", "memory", "calldata", "payable")
_ENTRY_WORDS = ("external", "public", "view", "pure", "payable", "nonpayable", "anonymous")


def parse_signature(text: str) -> Json:
    """The ABI entry for text such as `event Sent(address indexed to, uint)` or `f(uint) view`."""
    tokens = _Tokens(text)
    kind = tokens.take_if(*_KINDS) if tokens.peek(1) != "(" else None
    name = tokens.take_identifier() or tokens.refuse("a name")
    entry = {"type": kind or "function", "name": name, "inputs": tokens.take_parameters()}
    if name == "constructor" and not kind:
        entry["type"] = name
    while word := tokens.take_if(*_ENTRY_WORDS):
        entry[word] = True
    if tokens.take_if("returns"):
        entry["outputs"] = tokens.take_parameters()
    tokens.finish()
    return entry


def parse_parameters(text: str) -> list[Json]:
    """The ABI parameters for text such as `address owner, (uint,bytes)[]`."""
    tokens = _Tokens(f"({text})")
    parameters = tokens.take_parameters()
    tokens.finish()
    return parameters


def struct_of(parameters: Sequence[Json], title: str = "Struct", *, pads: bool = False) -> Struct:
    """The type of a list of parameters. `pads` lets a short value pass for a `bytesN`."""
    names = [parameter.get("name") or "" for parameter in parameters]
    members = [_type_of(parameter["type"], parameter, pads) for parameter in parameters]
    return Struct(members, names, title if any(names) else None)


def has_library_type(entry: Json) -> bool:
    """Whether a function, or a parameter, has a type that solc writes only in a library's ABI.

    Those are storage pointers, and enums and contracts that go by their own names.
    """
    kind = entry.get("type", "")
    by_own_name = entry.get("internalType") in (f"enum {kind}", f"contract {kind}")
    parts = [part for key in ("inputs", "outputs", "components") for part in entry.get(key) or ()]
    return kind.endswith(" storage") or by_own_name or any(map(has_library_type, parts))


def _type_of(name: str, parameter: Json, pads: bool) -> AbiType:
    if array := re.fullmatch(r"(.+)\[([1-9][0-9]*)?\]", name):
        return Array(_type_of(array[1], parameter, pads), int(array[2]) if array[2] else None)
    if name == "tuple" and parameter.get("components"):
        title = IDENTIFIER.findall(parameter.get("internalType") or "Struct")[-1]
        return struct_of(parameter["components"], title, pads=pads)
    if found := _elementary(name, pads):
        return found
    raise ValueError(f"{name!r} is not an ABI type")


def _elementary(name: str, pads: bool = False) -> AbiType | None:
    name = _ALIASES.get(name, name)
    if name == "function":  # an address and a selector
        return FixedBytes(name, 24, pads=pads)
    sized = re.fullmatch(r"([a-z]+)([1-9][0-9]*)(?:x([1-9][0-9]*))?", name)
    if not sized:
        return _UNSIZED.get(name)
    base, size, places = sized[1], int(sized[2]), int(sized[3] or 0)
    if base == "bytes" and size <= 32 and not places:
        return FixedBytes(name, size, pads=pads)
    if size % 8 or size > 256:
        return None
    if base in ("int", "uint") and not places:
        return Integer(size, signed=base == "int")
    if base in ("fixed", "ufixed") and 1 <= places <= 80:
        return FixedPoint(size, places, signed=base == "fixed")
    return None


class _Tokens:
    """The words and punctuation of a signature, taken from left to right."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._left: list[str] = _TOKEN.findall(text)

    def peek(self, ahead: int = 0) -> str:
        return self._left[ahead] if ahead < len(self._left) else ""

    def take_if(self, *wanted: str) -> str | None:
        return self._left.pop(0) if self.peek() in wanted else None

    def take_identifier(self) -> str | None:
        return self._left.pop(0) if IDENTIFIER.fullmatch(self.peek()) else None

    def take_parameters(self) -> list[Json]:
        if not self.take_if("("):
            self.refuse("'('")
        parameters: list[Json] = []
        while not self.take_if(")"):
            if parameters and not self.take_if(","):
                self.refuse("',' or ')'")
            parameters.append(self._take_parameter())
        return parameters

    def finish(self) -> None:
        if self._left:
            self.refuse("nothing more")

    def refuse(self, wanted: str) -> Any:
        found = repr(self.peek()) if self._left else "the end"
        raise ValueError(f"cannot read {self._text!r}: expected {wanted}, found {found}")

    def _take_parameter(self) -> Json:
        parameter: dict[str, Any]
        if self.take_if("tuple") or self.peek() == "(":
            parameter = {"type": "tuple", "components": self.take_parameters()}
        elif _elementary(self.peek()):
            parameter = {"type": self._left.pop(0)}
        else:
            self.refuse("an ABI type")
        while self.peek().startswith("["):
            parameter["type"] += "".join(self._left.pop(0).split())
        while word := self.take_if(*_PARAMETER_WORDS):
            parameter[word] = True
        if _elementary(self.peek()):  # a forgotten comma must not turn a type into a name
            self.refuse("',' or a name")
        return {**parameter, "name": self.take_identifier()}
