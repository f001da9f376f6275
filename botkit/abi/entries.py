"""The functions and errors that an ABI lists, and how arguments are matched to their parameters."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

from attrs import frozen

from botkit.abi.parsing import IDENTIFIER, Json, struct_of
from botkit.abi.primitives import keccak
from botkit.abi.records import position_of
from botkit.abi.types import BadValue, Struct


@frozen(eq=False)
class Function:
    """A function, or an error, which is encoded as a call is. `signature` is canonical."""

    name: str
    signature: str
    selector: bytes
    inputs: Struct
    outputs: Struct

    @classmethod
    def from_json(cls, entry: Json, *, pads: bool = False) -> Self:
        name = name_of(entry)
        inputs = struct_of(entry.get("inputs") or (), name, pads=pads)
        signature = name + inputs.name
        outputs = struct_of(entry.get("outputs") or (), name)
        return cls(name, signature, keccak(signature.encode())[:4], inputs, outputs)


def name_of(entry: Json) -> str:
    """An entry's name, which is safe to print."""
    name: str = entry["name"]
    if not IDENTIFIER.fullmatch(name):
        raise ValueError(f"{name!a} is not a name")
    return name


def encode_arguments(
    function: str, inputs: Struct, args: Sequence[Any], named: Mapping[str, Any]
) -> bytes:
    """The encoding of a call's arguments, which may be given by position or by name.

    Raises:
        TypeError: If an argument is missing, unknown or given twice.
        ValueError: If one does not fit its type.
    """
    if named or len(args) != len(inputs.members):
        args = _bind(function, inputs, args, named)
    try:
        return inputs.encode(args)
    except BadValue as bad:
        raise bad_argument(function, bad.path.removeprefix("."), bad) from None


def bad_argument(function: str, argument: str, bad: BadValue) -> ValueError:
    return ValueError(f"{function}: argument {argument} {bad.problem}")


def _bind(
    function: str, inputs: Struct, args: Sequence[Any], named: Mapping[str, Any]
) -> list[Any]:
    pairs = zip(inputs.members, inputs.names, strict=True)
    parameters = [f"{kind.name} {name}".strip() for kind, name in pairs]

    def misuse(problem: str) -> TypeError:
        return TypeError(f"{function}({', '.join(parameters)}): {problem}")

    if len(args) > len(parameters):
        raise misuse(f"takes {len(parameters)} arguments, not {len(args)}")
    given = dict(enumerate(args))
    for name, value in named.items():
        if (position := position_of(name, inputs.names)) is None:
            raise misuse(f"has no argument {name}")
        if position in given:
            raise misuse(f"argument {name} is given twice")
        given[position] = value
    for position, name in enumerate(inputs.names):
        if position not in given:
            raise misuse(f"argument {name or position} is missing")
    return [given[position] for position in range(len(parameters))]
