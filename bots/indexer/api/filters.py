"""`where` arguments as SQL.

A filter's shape is kept apart from its values, which are all bound. So text stays text, and a
statement is built once for each shape.
"""

import operator
import re
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, NamedTuple

import sqlalchemy as sa
from attrs import define, field, frozen
from sqlalchemy import Column, ColumnElement, FunctionElement
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler

from bots.indexer.api.entities import NUMBERS, TEXTS, Entity, kind_of
from bots.indexer.api.limits import BadRequest

_MOST_CONDITIONS = 100
_MOST_VALUES = 2000
_DEEPEST = 8
_TEXT = re.compile("[^\0\ud800-\udfff]{0,4000}")


Test = Callable[[Column[Any], Any], ColumnElement[bool]]


@frozen
class Comparison:
    """What a suffix does. One that `takes_pattern` gets the client's text as a prefix for LIKE."""

    description: str
    sql: Test
    takes_list: bool = False
    takes_pattern: bool = False


class _Position(FunctionElement[int]):
    """Where one text first occurs in another, counting from 1; or 0."""

    inherit_cache = True


@compiles(_Position)
def _position_sql(element: _Position, compiler: SQLCompiler, **options: Any) -> str:
    function = "strpos" if compiler.dialect.name == "postgresql" else "instr"
    return f"{function}({compiler.process(element.clauses, **options)})"


# With a pattern that begins with %, LIKE can take seconds over one long value.
def _contains(column: Column[Any], text: Any) -> ColumnElement[bool]:
    return _Position(column, text) > 0


def _ends_with(column: Column[Any], text: Any) -> ColumnElement[bool]:
    start = sa.func.length(column) - sa.func.length(text) + 1
    return sa.func.substr(column, start) == text  # type: ignore[no-any-return]


def _starts_with(column: Column[Any], pattern: Any) -> ColumnElement[bool]:
    return column.like(pattern, escape="/")  # which an index can serve


def _negated(test: Test) -> Test:
    return lambda column, value: ~test(column, value)


_FOR_ALL = {
    "": Comparison("equals this", operator.eq),
    "_not": Comparison("differs from this", operator.ne),
    "_in": Comparison("is one of these", Column.in_, takes_list=True),
    "_not_in": Comparison("is none of these", Column.not_in, takes_list=True),
}
_FOR_NUMBERS = {
    "_gt": Comparison("is more than this", operator.gt),
    "_gte": Comparison("is at least this", operator.ge),
    "_lt": Comparison("is less than this", operator.lt),
    "_lte": Comparison("is at most this", operator.le),
}
_FOR_TEXT = {
    "_contains": Comparison("contains this", _contains),
    "_starts_with": Comparison("starts with this", _starts_with, takes_pattern=True),
    "_ends_with": Comparison("ends with this", _ends_with),
    "_not_contains": Comparison("does not contain this", _negated(_contains)),
    "_not_starts_with": Comparison(
        "does not start with this", _negated(_starts_with), takes_pattern=True
    ),
    "_not_ends_with": Comparison("does not end with this", _negated(_ends_with)),
}


@cache
def comparisons(entity: Entity) -> dict[str, tuple[str, Comparison]]:
    """Every key that the entity's `where` may have besides `AND` and `OR`, with its field."""
    found = {}
    for name, column in entity.fields.items():
        if (kind := kind_of(column)) != "JSON":
            more = _FOR_NUMBERS if kind in NUMBERS else _FOR_TEXT if kind in TEXTS else {}
            for suffix, comparison in (_FOR_ALL | more).items():
                found[name + suffix] = name, comparison
    return found


def storable(name: str, column: Column[Any], value: Any) -> Any:
    """A client's value as the column would hold it. Raises `BadRequest`, naming `name`."""
    kind = kind_of(column)
    if kind in NUMBERS:
        low, high = (0, 2**256) if kind == "Amount" else (-(2**63), 2**63)
        if type(value) is not int or not low <= value < high:
            raise BadRequest(name, "is out of range")
    elif kind == "Boolean":
        if type(value) is not bool:
            raise BadRequest(name, "must be true or false")
    elif not isinstance(value, str) or not _TEXT.fullmatch(value):
        raise BadRequest(name, "must be text of at most 4,000 characters, with no NUL")
    return value.lower() if kind == "Hex" else value


class Condition(NamedTuple):
    """One key of a `where`, and the name under which its value is bound. None compares to null."""

    key: str
    parameter: str | None


class ConditionGroup(NamedTuple):
    """Conditions of which all must hold, or with `any_of` one. An empty group holds."""

    members: tuple["Condition | ConditionGroup", ...]
    any_of: bool = False


def read_filter(
    entity: Entity, where: Mapping[str, Any] | None
) -> tuple[ConditionGroup, dict[str, Any]]:
    """A filter's shape, and the values to bind. Raises `BadRequest` if it is too large."""
    reader = _FilterReader(entity)
    return reader.group(where, depth=0), reader.parameters


def keys_of(shape: Condition | ConditionGroup) -> set[str]:
    """The keys that a filter uses, at any depth."""
    if isinstance(shape, Condition):
        return {shape.key}
    return {key for member in shape.members for key in keys_of(member)}


def filter_sql(entity: Entity, shape: Condition | ConditionGroup) -> ColumnElement[bool]:
    if isinstance(shape, ConditionGroup):
        members = [filter_sql(entity, member) for member in shape.members]
        return (sa.or_ if shape.any_of else sa.and_)(*members) if members else sa.true()
    name, comparison = comparisons(entity)[shape.key]
    column = entity.fields[name]
    if shape.parameter is None:
        return comparison.sql(column, None)
    bound = sa.bindparam(shape.parameter, type_=column.type, expanding=comparison.takes_list)
    return comparison.sql(column, bound)


@define
class _FilterReader:
    entity: Entity
    parameters: dict[str, Any] = field(factory=dict)
    _conditions: int = 0
    _listed_values: int = 0

    def group(self, where: Mapping[str, Any] | None, depth: int) -> ConditionGroup:
        where = where or {}
        self._conditions += max(1, len(where))
        if self._conditions > _MOST_CONDITIONS or depth > _DEEPEST:
            raise BadRequest("where", f"may have {_MOST_CONDITIONS} conditions, {_DEEPEST} deep")
        return ConditionGroup(
            tuple(self._member(key, value, depth) for key, value in where.items())
        )

    def _member(self, key: str, value: Any, depth: int) -> Condition | ConditionGroup:
        if key in ("AND", "OR"):
            members = tuple(self.group(where, depth + 1) for where in value or ())
            return ConditionGroup(members, any_of=key == "OR")
        name, comparison = comparisons(self.entity)[key]
        if value is None:
            tests_null = comparison.sql in (operator.eq, operator.ne)
            return Condition(key, None) if tests_null else ConditionGroup(())
        parameter = f"where_{len(self.parameters)}"
        self.parameters[parameter] = self._bound(key, self.entity.fields[name], comparison, value)
        return Condition(key, parameter)

    def _bound(self, key: str, column: Column[Any], comparison: Comparison, value: Any) -> Any:
        if comparison.takes_list:
            self._listed_values += len(value)
            if self._listed_values > _MOST_VALUES:
                raise BadRequest(key, f"and the other lists may hold {_MOST_VALUES} values in all")
            return [storable(key, column, member) for member in value if member is not None]
        value = storable(key, column, value)
        return re.sub("[/%_]", r"/\g<0>", value) + "%" if comparison.takes_pattern else value
