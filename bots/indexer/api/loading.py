"""Fetches rows for one GraphQL request. A relation is one statement for all the rows of a page."""

import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import sqlalchemy as sa
from attrs import define, field
from sqlalchemy import ColumnElement, Connection

from bots.indexer.api.entities import ENTITIES, Entity, Relation
from bots.indexer.api.filters import Filter, storable, tests_of
from bots.indexer.api.paging import Paging
from bots.indexer.store.rows import Query

MOST_ROWS = 20_000
MOST_STATEMENTS = 50
MOST_VALUES = 200_000
MOST_SECONDS = 10

Key = tuple[Any, ...]


class TooMuch(BaseException):
    """Not an `Exception`, as graphql-core would note that and go on with the query."""


@define
class Loader:
    connection: Connection
    _rows: int = 0
    _statements: int = 0
    _values: int = 0
    _deadline: float = field(factory=lambda: time.monotonic() + MOST_SECONDS)

    def count_value(self) -> None:
        self._values += 1
        if time.monotonic() > self._deadline:
            raise TooMuch(f"a query may take {MOST_SECONDS} seconds")
        if self._values > MOST_VALUES:
            raise TooMuch(f"a query may return {MOST_VALUES:,} values; ask for smaller pages")

    def fetch(self, query: Query) -> Sequence[Any]:
        self._statements += 1
        if self._statements > MOST_STATEMENTS:
            raise TooMuch(f"a query may make {MOST_STATEMENTS} selections of rows or counts")
        rows = self.connection.execute(query).fetchmany(MOST_ROWS + 1 - self._rows)
        self._rows += len(rows)
        if self._rows > MOST_ROWS:
            raise TooMuch(f"a query may read {MOST_ROWS:,} rows; ask for smaller pages")
        return rows

    def one(self, entity: Entity, key: Mapping[str, Any]) -> "Node | None":
        columns = entity.fields
        found = (
            columns[name] == storable(name, columns[name], value) for name, value in key.items()
        )
        return next(iter(self.nodes(entity, _select(entity).where(*entity.only, *found))), None)

    def nodes(self, entity: Entity, query: Query) -> list["Node"]:
        family = Family(self)
        family.nodes = [
            Node(dict(zip(entity.fields, row, strict=False)), family) for row in self.fetch(query)
        ]
        return family.nodes


@define
class Family:
    """Rows that were fetched together, and what has been fetched for all of them since."""

    loader: Loader
    nodes: list["Node"] = field(factory=list)
    _related: dict[object, Any] = field(factory=dict)

    def one(self, node: "Node", relation: Relation) -> "Node | None":
        if relation not in self._related:
            entity = ENTITIES[relation.entity]
            found = self.loader.nodes(entity, _select(entity).where(*self._among(relation)))
            self._related[relation] = {each.key(relation.theirs): each for each in found}
        return self._related[relation].get(node.key(relation.ours))  # type: ignore[no-any-return]

    def many(self, node: "Node", relation: Relation, args: Mapping[str, Any], asked: int) -> "Page":
        """`asked` tells apart the places in the query that select this relation."""
        if asked not in self._related:
            entity = ENTITIES[relation.entity]
            self._related[asked] = Selection(
                self.loader, entity, args, relation.theirs, self._among(relation)
            )
        return Page(self._related[asked], node.key(relation.ours))

    def _among(self, relation: Relation) -> list[ColumnElement[bool]]:
        theirs = ENTITIES[relation.entity].fields[relation.theirs]
        return [theirs.in_(sorted({node.row[relation.ours] for node in self.nodes}))]


@define
class Node:
    row: Mapping[str, Any]
    family: Family

    def key(self, name: str) -> Key:
        return self.row["chainId"], self.row[name]


@define
class Selection:
    """A list with its arguments: one page of it or, `per` a parent's field, one for each parent."""

    loader: Loader
    entity: Entity
    args: Mapping[str, Any]
    per: str | None = None
    parents: Sequence[ColumnElement[bool]] = ()
    paging: Paging = field(init=False)
    _where: list[ColumnElement[bool]] = field(init=False)

    def __attrs_post_init__(self) -> None:
        self.paging = Paging.of(self.entity, self.args)
        wanted = Filter(tests_of(self.entity)).build(self.args.get("where"))
        self._where = [*self.entity.only, *self.parents, wanted]

    @cached_property
    def counts(self) -> dict[Key, int]:
        query = sa.select(*self._parent, sa.func.count()).select_from(self.entity.table)
        return {
            tuple(key): n
            for *key, n in self.loader.fetch(query.where(*self._where).group_by(*self._parent))
        }

    @cached_property
    def pages(self) -> dict[Key, list[Node]]:
        """Each with one row too many, if there are more."""
        paging = self.paging
        query = _select(self.entity).where(*self._where, paging.beyond_cursor())
        if not self.per:
            query = query.order_by(*paging.order()).offset(paging.offset).limit(paging.limit + 1)
            return {(): self.loader.nodes(self.entity, query)}
        place = sa.func.row_number().over(partition_by=self._parent, order_by=paging.order())
        numbered = query.add_columns(place.label("place")).subquery()
        within = numbered.c.place.between(paging.offset + 1, paging.offset + paging.limit + 1)
        query = numbered.select().where(within).order_by(numbered.c.place).limit(MOST_ROWS + 1)
        pages = defaultdict[Key, list[Node]](list)
        for node in self.loader.nodes(self.entity, query):
            pages[node.key(self.per)].append(node)
        return pages

    @property
    def _parent(self) -> list[sa.Column[Any]]:
        return [self.entity.fields[name] for name in ("chainId", self.per)] if self.per else []


@define
class Page:
    selection: Selection
    parent: Key = ()

    def items(self) -> list[Node]:
        paging = self.selection.paging
        nodes = self.selection.pages.get(self.parent, [])[: paging.limit]
        return nodes[::-1] if paging.before else nodes

    def total_count(self) -> int:
        return self.selection.counts.get(self.parent, 0)

    def page_info(self) -> dict[str, Any]:
        paging, items = self.selection.paging, self.items()
        more = len(self.selection.pages.get(self.parent, [])) > paging.limit
        return {
            "hasNextPage": True if paging.before else more,
            "hasPreviousPage": more if paging.before else bool(paging.after or paging.offset),
            "startCursor": paging.cursor(items[0].row) if items else None,
            "endCursor": paging.cursor(items[-1].row) if items else None,
        }


def _select(entity: Entity) -> Query:
    return sa.select(*entity.fields.values())
