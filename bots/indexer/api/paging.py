"""Order and cursors. Null sorts after every value, on both databases."""

import base64
import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import sqlalchemy as sa
from attrs import frozen
from sqlalchemy import ColumnElement

from bots.indexer.api.entities import TEXTS, Entity, kind_of
from bots.indexer.api.filters import storable
from bots.indexer.api.limits import BadRequest

DEFAULT_LIMIT = 50
MOST_LIMIT = 1000


class Ordering(NamedTuple):
    """The shape of a page: its sort, and which of its cursor's values are null, if it has one."""

    fields: tuple[str, ...]
    downwards: bool
    cursor_nulls: tuple[bool, ...]

    def terms(self, entity: Entity, *, from_an_index: bool = True) -> list[ColumnElement[Any]]:
        """The ORDER BY. Without `from_an_index`, the database must find rows and then sort."""
        terms: list[ColumnElement[Any]] = []
        for name in self.fields:
            column: ColumnElement[Any] = entity.fields[name]
            if not from_an_index and kind_of(entity.fields[name]) in TEXTS:
                column = column.concat("")
            term = column.desc() if self.downwards else column.asc()
            with_nulls = term.nulls_first() if self.downwards else term.nulls_last()
            terms.append(term if entity.required(name) else with_nulls)
        return terms

    def beyond_cursor(self, entity: Entity) -> ColumnElement[bool]:
        """The condition that a row comes after the cursor.

        Each field must reach the cursor's value, and either pass it or leave the choice to the next
        field. Unlike a list of alternatives, this form lets an index seek to the first row.
        """
        if not self.cursor_nulls:
            return sa.true()
        beyond: ColumnElement[bool] = sa.false()
        for name, null in reversed(list(zip(self.fields, self.cursor_nulls, strict=True))):
            reaches, passes = self._against_cursor(entity, name, null)
            beyond = sa.and_(reaches, sa.or_(passes, beyond))
        return beyond

    def _against_cursor(
        self, entity: Entity, name: str, null: bool
    ) -> tuple[ColumnElement[bool], ColumnElement[bool]]:
        column = entity.fields[name]
        if null and self.downwards:
            return sa.true(), column.is_not(None)
        if null:
            return column.is_(None), sa.false()
        value = sa.bindparam(f"cursor_{name}", type_=column.type)
        if self.downwards:
            return column <= value, column < value
        is_null = sa.false() if entity.required(name) else column.is_(None)
        return sa.or_(column >= value, is_null), sa.or_(column > value, is_null)


@frozen(kw_only=True)
class Paging:
    """The paging arguments of one list field, checked.

    With `before`, rows are fetched in the opposite order and then turned round.
    """

    ordering: Ordering
    cursor_parameters: Mapping[str, Any]
    limit: int
    offset: int
    after: bool
    before: bool

    @classmethod
    def of(cls, entity: Entity, arguments: Mapping[str, Any]) -> Self:
        """Raises `BadRequest`."""
        given = {name: value for name, value in arguments.items() if value is not None}
        by, direction = given.get("orderBy"), given.get("orderDirection", "asc")
        limit, offset = given.get("limit", DEFAULT_LIMIT), given.get("offset", 0)
        after, before = given.get("after", ""), given.get("before", "")
        if by is not None and (by not in entity.fields or kind_of(entity.fields[by]) == "JSON"):
            raise BadRequest("orderBy", f"must be a field of {entity.name}")
        if direction not in ("asc", "desc"):
            raise BadRequest("orderDirection", 'must be "asc" or "desc"')
        if not 0 <= limit <= MOST_LIMIT:
            raise BadRequest("limit", f"must be from 0 to {MOST_LIMIT}")
        if offset < 0:
            raise BadRequest("offset", "must not be negative")
        if sum(map(bool, (after, before, offset))) > 1:
            raise BadRequest(
                "after", "goes with neither before nor offset, nor they with each other"
            )
        fields = tuple(dict.fromkeys([*([by, *entity.then_by] if by else []), *entity.key]))
        cursor = {}
        if after or before:
            cursor = _decode(entity, fields, "after" if after else "before", after or before)
        return cls(
            ordering=Ordering(
                fields,
                downwards=(direction == "desc") != bool(before),
                cursor_nulls=tuple(value is None for value in cursor.values()),
            ),
            cursor_parameters={f"cursor_{name}": value for name, value in cursor.items()},
            limit=limit,
            offset=offset,
            after=bool(after),
            before=bool(before),
        )

    def page(self, fetched: Sequence[dict[str, Any]]) -> "Page":
        """The page made of the `fetched` rows, which have one too many if there are more."""
        rows = fetched[: self.limit]
        return Page(self, rows[::-1] if self.before else rows, more=len(fetched) > self.limit)


@frozen
class Page:
    """The rows of one page, and whether there are `more` in the direction of travel."""

    paging: Paging
    rows: Sequence[dict[str, Any]]
    more: bool

    @property
    def total(self) -> int | None:
        """How many rows all the pages have, if this one shows that."""
        past_the_end = self.paging.offset and not self.rows
        if self.more or past_the_end or self.paging.after or self.paging.before:
            return None
        return self.paging.offset + len(self.rows)

    def info(self, name: str) -> bool | str | None:
        """A field of `pageInfo`."""
        paging = self.paging
        if name == "hasNextPage":
            return paging.before or self.more
        if name == "hasPreviousPage":
            return self.more if paging.before else paging.after or paging.offset > 0
        if not self.rows:
            return None
        row = self.rows[0 if name == "startCursor" else -1]
        values = {field: row[field] for field in paging.ordering.fields}
        return base64.b64encode(json.dumps(values).encode()).decode()


def _decode(entity: Entity, fields: Sequence[str], argument: str, text: str) -> dict[str, Any]:
    try:
        values = json.loads(base64.b64decode(text, validate=True))
        if values.keys() == set(fields):
            return {
                name: None if values[name] is None else storable(argument, column, values[name])
                for name, column in ((name, entity.fields[name]) for name in fields)
            }
    except (ValueError, TypeError, AttributeError, RecursionError):
        pass
    raise BadRequest(argument, "is not a cursor from a query with this orderBy")
