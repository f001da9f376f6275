"""Fetches rows for one GraphQL request. A relation is one statement for all the rows of a page."""

from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, Self

import sqlalchemy as sa
from attrs import frozen
from sqlalchemy import ColumnElement, Connection, Executable

from bots.indexer.api.entities import Entity, kind_of
from bots.indexer.api.filters import ConditionGroup, comparisons, filter_sql, keys_of, read_filter
from bots.indexer.api.limits import UsageCounter
from bots.indexer.api.paging import Ordering, Paging

Row = dict[str, Any]
"""Values by GraphQL field name. One of kind JSON is still text."""

Parent = tuple[Any, ...]
"""The chain and the id that a row's children refer to. Empty for the root of the query."""

_SYNC_KEYS = {"updatedAtBlock_gt", "updatedAtBlock_gte"}
_SHAPES_KEPT = 128
_ROWS_BUFFERED = 8  # of those whose values can be of any length


class _Shape(NamedTuple):
    entity: Entity
    where: ConditionGroup
    per: str | None


@frozen
class Selection:
    """The rows that pass a filter, grouped `per` the field that names their parent, if any."""

    shape: _Shape
    parameters: Mapping[str, Any]

    @classmethod
    def of(
        cls,
        entity: Entity,
        where: Mapping[str, Any] | None,
        per: str | None = None,
        parents: Collection[Parent] = (),
    ) -> Self:
        """Raises `BadRequest`."""
        shape, parameters = read_filter(entity, where)
        if per:
            parameters["parents"] = sorted({id_ for _, id_ in parents if id_ is not None})
        return cls(_Shape(entity, shape, per), parameters)


@frozen
class Loader:
    """Reads rows and counts. Each method is one statement, and may raise `OverLimit`."""

    connection: Connection
    meter: UsageCounter

    def counts(self, selection: Selection) -> dict[Parent, int]:
        self._count_search(selection.shape)
        rows = self._fetch(_counting(selection.shape), selection.parameters)
        return {tuple(parent): count for *parent, count in rows}

    def rows(
        self, selection: Selection, fields: Collection[str], paging: Paging | None = None
    ) -> dict[Parent, list[Row]]:
        """Each parent's page, with one row too many if there are more."""
        entity, _, per = selection.shape
        self._count_search(selection.shape, paging.ordering.fields if paging else ())
        parent_fields = _parent_fields(per)
        names = tuple(sorted({"chainId", *fields, *parent_fields}))
        parameters = dict(selection.parameters)
        if paging:
            parameters |= paging.cursor_parameters
            parameters |= {"offset": paging.offset, "limit": paging.limit + 1}
            parameters |= {"most_rows": self.meter.rows_left + 1}
        statement = _listing(selection.shape, names, paging.ordering if paging else None)
        unbounded = [index for index, name in enumerate(names) if name in entity.unbounded]
        pages: dict[Parent, list[Row]] = {}
        for values in self._fetch(statement, parameters, unbounded):
            row = dict(zip(names, values, strict=True))
            pages.setdefault((row["chainId"], row[per]) if per else (), []).append(row)
        return pages

    def _count_search(self, shape: _Shape, sorted_by: Sequence[str] = ()) -> None:
        filtered_by = {comparisons(shape.entity)[key][0] for key in keys_of(shape.where)}
        if not filtered_by.union(sorted_by).isdisjoint(shape.entity.unbounded):
            self.meter.count_long_search()

    def _fetch(
        self, statement: Executable, parameters: Mapping[str, Any], unbounded: Sequence[int] = ()
    ) -> Sequence[Sequence[Any]]:
        self.meter.count_statement()
        with self.connection.execute(statement, parameters) as result:
            if not unbounded:
                rows = result.fetchmany(self.meter.rows_left + 1)
                self.meter.count_read(rows=len(rows))
                return rows
            measured = []
            for row in result:
                size = sum(len(row[index] or "") for index in unbounded)
                self.meter.count_read(rows=1, stored_bytes=size)
                measured.append(row)
            return measured


# SQLAlchemy takes several times longer to build a statement than SQLite takes to run it.
@lru_cache(_SHAPES_KEPT)
def _counting(shape: _Shape) -> Executable:
    parent = [shape.entity.fields[name] for name in _parent_fields(shape.per)]
    query = sa.select(*parent, sa.func.count()).select_from(shape.entity.table)
    return query.where(*_conditions(shape)).group_by(*parent)


@lru_cache(_SHAPES_KEPT)
def _listing(shape: _Shape, names: tuple[str, ...], ordering: Ordering | None) -> Executable:
    entity = shape.entity
    query = sa.select(*(_selected(entity, name) for name in names)).where(*_conditions(shape))
    offset, limit = (sa.bindparam(name, type_=sa.BigInteger) for name in ("offset", "limit"))
    if ordering and not shape.per:
        # A client that syncs finds few changes, and SQLite would walk every key in search of them.
        # One with a cursor has found many, and for those the walk is the quickest way.
        few = keys_of(shape.where) & _SYNC_KEYS and not ordering.cursor_nulls
        query = query.where(ordering.beyond_cursor(entity)).offset(offset).limit(limit)
        query = query.order_by(*ordering.terms(entity, from_an_index=not few))
    elif ordering:
        parent = [entity.fields[name] for name in _parent_fields(shape.per)]
        place = sa.func.row_number().over(partition_by=parent, order_by=ordering.terms(entity))
        numbered = query.where(ordering.beyond_cursor(entity)).add_columns(place.label("place"))
        *columns, number = numbered.subquery().c
        query = sa.select(*columns).where(number > offset, number <= offset + limit)
        query = query.order_by(number).limit(sa.bindparam("most_rows", type_=sa.BigInteger))
    if any(name in entity.unbounded for name in names):
        # PostgreSQL's driver would otherwise take in every row before the first is measured.
        return query.execution_options(stream_results=True, max_row_buffer=_ROWS_BUFFERED)
    return query


def _selected(entity: Entity, name: str) -> ColumnElement[Any]:
    column = entity.fields[name]
    return sa.cast(column, sa.Text).label(column.name) if kind_of(column) == "JSON" else column


def _conditions(shape: _Shape) -> list[ColumnElement[bool]]:
    conditions = [*shape.entity.only, filter_sql(shape.entity, shape.where)]
    if shape.per:
        parents: Any = sa.bindparam("parents", expanding=True)
        conditions.append(shape.entity.fields[shape.per].in_(parents))
    return conditions


def _parent_fields(per: str | None) -> tuple[str, ...]:
    return ("chainId", per) if per else ()
