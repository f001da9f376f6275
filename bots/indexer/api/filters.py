"""`where` arguments as SQL. Every value is bound, so text stays text."""

import operator
import re
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import sqlalchemy as sa
from attrs import define
from sqlalchemy import Column, ColumnElement

from bots.indexer.api.entities import NUMBERS, TEXTS, BadRequest, Entity, kind_of

Test = Callable[[Column[Any], Any], ColumnElement[bool]]

_MOST_CONDITIONS = 100
_MOST_VALUES = 2000
_DEEPEST = 8
_TEXT = re.compile("[^\0\ud800-\udfff]{0,4000}")
_ANY: dict[str, Test] = {
    "": operator.eq,
    "_not": operator.ne,
    "_in": lambda column, values: column.in_(values),
    "_not_in": lambda column, values: column.not_in(values),
}
_ORDERED: dict[str, Test] = {
    "_gt": operator.gt,
    "_gte": operator.ge,
    "_lt": operator.lt,
    "_lte": operator.le,
}
_MATCHES: dict[str, Test] = {
    "_contains": lambda column, text: column.contains(text, autoescape=True),
    "_starts_with": lambda column, text: column.startswith(text, autoescape=True),
    "_ends_with": lambda column, text: column.endswith(text, autoescape=True),
}


def _negated(test: Test) -> Test:
    return lambda column, value: ~test(column, value)


_TEXTUAL = _MATCHES | {f"_not{suffix}": _negated(test) for suffix, test in _MATCHES.items()}


@cache
def tests_of(entity: Entity) -> dict[str, tuple[Column[Any], Test]]:
    """Every key that the entity's `where` may have, besides `AND` and `OR`."""
    found = {}
    for name, column in entity.fields.items():
        kind = kind_of(column)
        more = _ORDERED if kind in NUMBERS else _TEXTUAL if kind in TEXTS else {}
        for suffix, test in ({} if kind == "JSON" else _ANY | more).items():
            found[name + suffix] = column, test
    return found


def storable(name: str, column: Column[Any], value: Any) -> Any:
    """A client's value as the column would hold it."""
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


@define
class Filter:
    """Builds one `where`, and refuses one that is too large."""

    tests: Mapping[str, tuple[Column[Any], Test]]
    _conditions: int = 0
    _values: int = 0

    def build(self, where: Mapping[str, Any] | None, depth: int = 0) -> ColumnElement[bool]:
        self._conditions += max(1, len(where or ()))
        if self._conditions > _MOST_CONDITIONS or depth > _DEEPEST:
            raise BadRequest("where", f"may have {_MOST_CONDITIONS} conditions, {_DEEPEST} deep")
        return sa.and_(sa.true(), *(self._one(*pair, depth) for pair in (where or {}).items()))

    def _one(self, name: str, value: Any, depth: int) -> ColumnElement[bool]:
        if name in ("AND", "OR"):
            members = [self.build(each, depth + 1) for each in value or ()]
            return (sa.and_ if name == "AND" else sa.or_)(*members) if members else sa.true()
        column, test = self.tests[name]
        if value is None:
            return test(column, None) if test in (operator.eq, operator.ne) else sa.true()
        if not isinstance(value, list):
            return test(column, storable(name, column, value))
        self._values += len(value)
        if self._values > _MOST_VALUES:
            raise BadRequest(name, f"and the other lists may hold {_MOST_VALUES} values in all")
        return test(column, [storable(name, column, each) for each in value if each is not None])
