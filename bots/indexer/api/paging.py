"""Order and cursors. Null sorts after every value, on both databases."""

import base64
import json
from collections.abc import Mapping, Sequence
from typing import Any, Self

import sqlalchemy as sa
from attrs import frozen
from sqlalchemy import ColumnElement

from bots.indexer.api.entities import BadRequest, Entity, kind_of
from bots.indexer.api.filters import storable

DEFAULT_LIMIT = 50
MOST_LIMIT = 1000


@frozen
class Paging:
    """With `before`, rows are fetched in the opposite order and then turned round."""

    entity: Entity
    fields: Sequence[str]
    descending: bool
    limit: int
    offset: int
    after: str | None
    before: str | None

    @classmethod
    def of(cls, entity: Entity, args: Mapping[str, Any]) -> Self:
        given = {name: value for name, value in args.items() if value is not None}
        by, direction = given.get("orderBy"), given.get("orderDirection", "asc")
        limit, offset = given.get("limit", DEFAULT_LIMIT), given.get("offset", 0)
        if by is not None and (by not in entity.fields or kind_of(entity.fields[by]) == "JSON"):
            raise BadRequest("orderBy", f"must be a field of {entity.name}")
        if direction not in ("asc", "desc"):
            raise BadRequest("orderDirection", 'must be "asc" or "desc"')
        if not 0 <= limit <= MOST_LIMIT:
            raise BadRequest("limit", f"must be from 0 to {MOST_LIMIT}")
        if offset < 0:
            raise BadRequest("offset", "must not be negative")
        if sum(bool(given.get(name)) for name in ("after", "before", "offset")) > 1:
            raise BadRequest(
                "after", "goes with neither before nor offset, nor they with each other"
            )
        fields = list(dict.fromkeys([*([by, *entity.then_by] if by else []), *entity.key]))
        return cls(
            entity,
            fields,
            direction == "desc",
            limit,
            offset,
            given.get("after"),
            given.get("before"),
        )

    @property
    def _downwards(self) -> bool:
        return self.descending != bool(self.before)

    def order(self) -> list[ColumnElement[Any]]:
        terms: list[ColumnElement[Any]] = []
        for column in (self.entity.fields[name] for name in self.fields):
            term = column.desc() if self._downwards else column.asc()
            nulls = term.nulls_first() if self._downwards else term.nulls_last()
            terms.append(nulls if column.nullable else term)
        return terms

    def beyond_cursor(self) -> ColumnElement[bool]:
        if not (text := self.after or self.before):
            return sa.true()
        beyond: ColumnElement[bool] = sa.false()
        for name, value in reversed(self._decode(text)):
            column = self.entity.fields[name]
            bound = sa.literal(value, column.type)
            past: ColumnElement[bool]
            if value is None:
                past = column.is_not(None) if self._downwards else sa.false()
            else:
                past = (
                    column < bound if self._downwards else sa.or_(column > bound, column.is_(None))
                )
            beyond = sa.or_(past, sa.and_(column == value, beyond))
        return beyond

    def cursor(self, row: Mapping[str, Any]) -> str:
        return base64.b64encode(
            json.dumps({name: row[name] for name in self.fields}).encode()
        ).decode()

    def _decode(self, text: str) -> list[tuple[str, Any]]:
        name, columns = "after" if self.after else "before", self.entity.fields
        try:
            values = json.loads(base64.b64decode(text, validate=True))
            if list(values) == self.fields:
                return [
                    (k, None if v is None else storable(name, columns[k], v))
                    for k, v in values.items()
                ]
        except (ValueError, TypeError, AttributeError, RecursionError):
            pass
        raise BadRequest(name, "is not a cursor from a query with this orderBy")
