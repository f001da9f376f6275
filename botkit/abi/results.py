"""Turns decoded values into the classes that a caller asks for with `into`."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from operator import itemgetter
from typing import Any, get_args, get_origin, get_type_hints

from botkit.abi.records import is_record_class, position_of
from botkit.abi.types import AbiType, Array, Struct

Convert = Callable[[Any], Any]


def converter(owner: str, results: Struct, into: Callable[..., Any] | None) -> Convert:
    """A function that turns a call's decoded results into the one value that its caller gets.

    Without `into`, that is None, the only result, or a tuple of them all.
    """
    if into:
        return filler(owner, results, into)
    if len(results.members) == 1:
        return itemgetter(0)
    return _unchanged if results.members else lambda values: None


def filler(owner: str, results: Struct, into: Callable[..., Any]) -> Convert:
    """A function that builds `into` from decoded values.

    A record class is filled by name, and if it cannot be, this raises `TypeError` at once. Any
    other callable is passed the values in order.
    """
    if is_record_class(into):
        return _record_filler(owner, results, into)
    return in_order(into)


def in_order(into: Callable[..., Any]) -> Convert:
    return lambda values: into(*values)


@lru_cache(maxsize=1024)
def _record_filler(owner: str, results: Struct, record: Any) -> Convert:
    match results.members:
        case [Struct() as only] if not _has_field_for(record, results):
            fill = _by_name(owner, only, record)
            return lambda values: fill(values[0])
    return _by_name(owner, results, record)


def _has_field_for(record: Any, results: Struct) -> bool:
    """Whether the class holds a lone struct in a field, and does not stand for the struct."""
    names = list(inspect.signature(record).parameters)
    return len(names) == 1 and position_of(names[0], results.names) is not None


def _by_name(owner: str, struct: Struct, record: Any) -> Convert:
    parameters = inspect.signature(record).parameters
    hints: dict[str, Any] = {name: found.annotation for name, found in parameters.items()}
    with suppress(NameError):  # a postponed annotation may name a class that is local
        hints |= get_type_hints(record)
    in_order = not any(struct.names) and len(parameters) == len(struct.members)
    plan = []
    for order, (name, parameter) in enumerate(parameters.items()):
        position = order if in_order else position_of(name, struct.names)
        if position is not None:
            plan.append((name, position, _nested(owner, struct.members[position], hints[name])))
        elif parameter.default is parameter.empty:
            offered = ", ".join(filter(None, struct.names)) or struct.name
            raise TypeError(f"{owner} has nothing for {record.__name__}.{name}; it has {offered}")
    if not plan:
        raise TypeError(f"{owner} has nothing for any field of {record.__name__}")
    return lambda values: record(**{name: convert(values[at]) for name, at, convert in plan})


def _nested(owner: str, kind: AbiType, hint: Any) -> Convert:
    """Follows a field's annotation to the classes of inner structs."""
    if isinstance(kind, Struct) and is_record_class(hint):
        return _by_name(owner, kind, hint)
    if isinstance(kind, Array) and get_args(hint):
        convert = _nested(owner, kind.item, get_args(hint)[0])
        collect = list if get_origin(hint) is list else tuple
        return lambda items: collect(map(convert, items))
    return _unchanged


def _unchanged(value: Any) -> Any:
    return value
