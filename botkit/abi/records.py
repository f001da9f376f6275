"""How the ABI's named values meet Python's: named tuples, attrs classes and dataclasses."""

import inspect
import keyword
import re
from collections import namedtuple
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, cast

import attrs


@lru_cache(maxsize=4096)
def python_name(name: str) -> str:
    """`onBehalf` is `on_behalf`, `_to` is `to`, and `from` is `from_`."""
    bare = name.strip("_$")
    snake = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", "_", bare).lower()
    return f"{snake}_" if keyword.iskeyword(snake) else snake


def position_of(name: str, names: Sequence[str]) -> int | None:
    """Which of the ABI's `names` is meant by `name`, in the ABI's spelling or in Python's."""
    if name in names:
        return names.index(name)
    alike = [at for at, other in enumerate(names) if python_name(other) == python_name(name)]
    return alike[0] if len(alike) == 1 else None


def named_tuple(title: str, names: Sequence[str]) -> Any:
    """A class with those fields. One whose name is missing or repeated is `_` and its position."""
    title = title if title.isidentifier() and not keyword.iskeyword(title) else "Struct"
    fields = [python_name(name) for name in names]
    fields = [field if fields.count(field) == 1 else "" for field in fields]
    record = cast(Any, namedtuple(title, fields, rename=True))
    record.__bool__ = lambda self: True  # an event with no arguments still happened
    record._abi_names = tuple(names)  # so that it is taken back as it is, renamed fields too
    return record


def is_record_class(candidate: object) -> bool:
    """Whether it is an attrs class, a dataclass or a named tuple."""
    marks = ("__attrs_attrs__", "__dataclass_fields__", "_fields")
    return inspect.isclass(candidate) and any(hasattr(candidate, mark) for mark in marks)


def named_parts(value: Any) -> Mapping[str, Any] | None:
    """The named parts of a record or a mapping. None for anything else."""
    if isinstance(value, Mapping):
        return value if all(isinstance(key, str) for key in value) else None
    if attrs.has(type(value)):
        return attrs.asdict(value, recurse=False)
    if is_record_class(type(value)):
        names = getattr(value, "_fields", None) or getattr(value, "__dataclass_fields__", ())
        return {name: getattr(value, name) for name in names}
    return None
