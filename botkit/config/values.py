"""Text into typed values: a cattrs converter that guesses nothing.

Left to itself, cattrs would make True of "false" and 2 of 2.9.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from decimal import Decimal
from enum import Enum, IntEnum
from math import isfinite
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NoReturn, Union, get_args, get_origin

import attrs
import cattrs
from cattrs.cols import list_structure_factory, mapping_structure_factory
from cattrs.errors import IterableValidationError

from botkit.config.document import parse_json, printable
from botkit.config.messages import message_of
from botkit.secrets import Secret

_LISTS: dict[Any, type] = {
    tuple: tuple,
    Sequence: tuple,
    list: list,
    frozenset: frozenset,
    set: set,
}


class UnsupportedType(TypeError):
    """A settings class has a field that no text can fill. It is the fault of the bot's author."""


def structure(value: Any, kind: Any) -> Any:
    """`value` as a `kind`. Raises `UnsupportedType`, or an error for `problems_of`."""
    return _converter.structure(value, kind)


def problems_of(error: Exception, path: str) -> Iterator[tuple[str, str]]:
    """The path and the problem of each bad value behind an error from `structure`."""
    if isinstance(error, IterableValidationError):
        of_items, of_whole = error.group_exceptions()
        for inner, note in of_items:
            step = f"[{note.index}]" if isinstance(note.index, int) else f".{printable(note.index)}"
            yield from problems_of(inner, path + step)
        for inner in of_whole:
            yield from problems_of(inner, path)
    elif isinstance(error, ValueError):
        yield path, str(error)
    else:
        raise error


def collection_of(kind: Any) -> Any:
    """The class that holds a list of this kind, or None if it is no list."""
    is_fixed = get_origin(kind) is tuple and get_args(kind)[-1] is not ...
    return None if is_fixed else _LISTS.get(get_origin(kind))


def as_list(value: Any, *, commas: bool = True) -> list[Any]:
    """A list as it is, or from text that holds JSON or values between commas."""
    if isinstance(value, str) and (not commas or value.lstrip().startswith("[")):
        value = parse_json(value)
    elif isinstance(value, str):
        value = [item for item in value.split(",") if item.strip()]
    if not isinstance(value, list):
        raise ValueError("must be a list")
    return value


def as_mapping(value: Any) -> dict[str, Any]:
    """A mapping as it is, or from text that holds a JSON object."""
    if isinstance(value, str) and value.lstrip().startswith("{"):
        value = parse_json(value)
    if not isinstance(value, dict):
        raise ValueError("must hold `key: value` pairs")
    return value


def _single(value: Any) -> str:
    if not isinstance(value, str):
        raise ValueError("must be a single value")
    return value


def _text(value: Any) -> str:
    return _single(value).strip()


def _str(value: Any, kind: Any) -> Any:
    return _choice(value, kind) if issubclass(kind, Enum) else _text(value)


def _bool(value: Any, kind: Any) -> bool:
    if isinstance(value, bool):
        return value
    if (word := _text(value).lower()) not in ("true", "false"):
        raise ValueError("must be true or false")
    return word == "true"


def _int(value: Any, kind: Any) -> int:
    if not re.fullmatch(r"-?[0-9]{1,78}", text := _text(value)):
        raise ValueError("must be a whole number in plain digits: no point, comma or exponent")
    return int(text)


def _fraction(value: Any, kind: Callable[[str], float | Decimal]) -> float | Decimal:
    text = _text(value)
    is_number = re.fullmatch(r"-?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,3})?", text)
    if not (is_number and isfinite(float(text))):  # NaN would pass every bound
        raise ValueError("must be a number such as 0.25: no comma or unit")
    return kind(text)


def _choice(value: Any, kind: Any) -> Any:
    options = get_args(kind) if get_origin(kind) is Literal else kind
    by_text = {str(getattr(option, "value", option)): option for option in options}
    if (text := _text(value)) not in by_text:
        raise ValueError(f"must be one of: {', '.join(by_text)}")
    return by_text[text]


def _annotated(value: Any, kind: Any) -> Any:
    bare, parser, *_ = get_args(kind)
    if not callable(parser):
        return structure(value, bare)
    text = _text(value)
    try:
        return parser(text)
    except (ValueError, ArithmeticError, LookupError) as error:
        raise ValueError(message_of(error, text)) from None


def _path(value: Any, kind: Any) -> Path:
    try:
        return Path(_text(value)).expanduser()
    except RuntimeError:
        raise ValueError("starts with the home folder of an unknown user") from None


def _refuse(value: Any, kind: Any) -> NoReturn:
    raise UnsupportedType(f"a setting cannot be a {kind}; use `Annotated[{kind}, parser]`")


def _list(value: Any, kind: Any) -> Any:
    if not collection_of(kind):
        _refuse(value, kind)
    items = list_structure_factory(kind, _converter)(as_list(value), kind)
    return collection_of(kind)(items)


def _mapping(value: Any, kind: Any) -> Any:
    return mapping_structure_factory(kind, _converter)(as_mapping(value), kind)


def _is_a(*origins: object) -> Callable[[Any], bool]:
    return lambda kind: get_origin(kind) in origins


def _is_ambiguous(kind: Any) -> bool:
    return _is_a(Union, UnionType)(kind) and len({*get_args(kind)} - {NoneType}) > 1


def _strict_converter() -> cattrs.Converter:
    converter = cattrs.Converter(structure_fallback_factory=lambda kind: _refuse)
    hooks: dict[Any, Callable[[Any, Any], Any]] = {
        str: _str,
        Secret: lambda value, kind: Secret(_single(value)),  # spaces may be part of a password
        bool: _bool,
        int: _int,
        float: _fraction,
        Decimal: _fraction,
        Path: _path,
        bytes: _refuse,
        Enum: _choice,
        IntEnum: _choice,
    }
    for scalar, hook in hooks.items():
        converter.register_structure_hook(scalar, hook)
    converter.register_structure_hook_func(_is_a(Literal), _choice)
    converter.register_structure_hook_func(_is_a(Annotated), _annotated)
    converter.register_structure_hook_func(_is_a(*_LISTS), _list)
    converter.register_structure_hook_func(_is_a(dict, Mapping), _mapping)
    converter.register_structure_hook_func(_is_ambiguous, _refuse)
    # Sections are the loader's to build: here they would escape their rules and variables.
    converter.register_structure_hook_func(attrs.has, _refuse)
    return converter


_converter = _strict_converter()
