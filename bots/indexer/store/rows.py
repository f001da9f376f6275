"""One chain's rows, inside one transaction."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cache, cached_property
from typing import Any

import sqlalchemy as sa
from attrs import define
from sqlalchemy import ColumnElement, Connection, Table
from sqlalchemy.dialects import postgresql, sqlite

from botkit.chain import Mark, Trail
from bots.indexer.cow.chains import Chain
from bots.indexer.policies import Moment
from bots.indexer.store.tables import cursors

Row = dict[str, Any]
Query = sa.Select[*tuple[Any, ...]]

_KEYS_PER_QUERY = 500  # well within what either database lets a statement hold
_CURSOR = cursors.select().where(cursors.c.chain_id == sa.bindparam("chain"))


def chunks(keys: Iterable[Any]) -> Iterator[list[Any]]:
    ordered = sorted(keys)
    return (ordered[at : at + _KEYS_PER_QUERY] for at in range(0, len(ordered), _KEYS_PER_QUERY))


def trail_of(cursor: Mapping[str, Any] | None) -> Trail:
    if not cursor:
        return Trail()
    return Trail.from_json({"marks": cursor["trail"], "overlap": cursor["overlap"]})


def tip_of(cursor: Mapping[str, Any] | None) -> Mark | None:
    """As `trail_of(cursor).tip`, without parsing the rest."""
    newest = cursor["trail"][-1:] if cursor else []
    return Trail.from_json({"marks": newest, "overlap": None}).tip


def trail_columns(trail: Trail) -> Row:
    json = trail.to_json()
    return {"trail": json["marks"], "overlap": json["overlap"]}


# Building a statement costs more than running it, so the common ones are built once.


@cache
def _among(column: sa.Column[Any]) -> Query:
    table, keys = column.table, sa.bindparam("keys", expanding=True, type_=column.type)
    return table.select().where(table.c.chain_id == sa.bindparam("chain"), column.in_(keys))


@cache
def _insert(table: Table, dialect_name: str) -> sa.Insert:
    dialect = postgresql if dialect_name == "postgresql" else sqlite
    statement: sa.Insert = dialect.insert(table).on_conflict_do_nothing()
    return statement


@cache
def _update(table: Table, chain_id: int) -> sa.Update:
    keys = [column for column in table.primary_key.columns if column.name != "chain_id"]
    found = [column == sa.bindparam(f"_{column.name}") for column in keys]
    return table.update().where(table.c.chain_id == chain_id, *found)


@define
class Rows:
    """Every statement made through it is confined to its chain."""

    connection: Connection
    chain: Chain
    stamp: int = 0
    """The `updatedAtBlock` of what this transaction changes. It never goes back."""

    @cached_property
    def cursor(self) -> Row:
        """Empty until the first step is stored."""
        return next(iter(self.fetch(_CURSOR, chain=self.chain.id)), {})

    @property
    def head(self) -> Moment:
        return Moment(self.cursor["head_block"], self.cursor["head_time"])

    def within(self, table: Table) -> ColumnElement[bool]:
        return table.c.chain_id == self.chain.id

    def fetch(self, query: Query, **parameters: object) -> list[Row]:
        result = self.connection.execute(query, parameters)
        names = list(result.keys())
        return [dict(zip(names, row, strict=True)) for row in result.all()]

    def select(self, table: Table, *where: ColumnElement[bool]) -> list[Row]:
        return self.fetch(table.select().where(self.within(table), *where))

    def among(
        self, column: sa.Column[Any], keys: Collection[Any], *also: ColumnElement[bool]
    ) -> list[Row]:
        """The rows whose `column` is one of `keys`."""
        query = _among(column).where(*also) if also else _among(column)
        pages = (self.fetch(query, chain=self.chain.id, keys=some) for some in chunks(keys))
        return [row for page in pages for row in page]

    def insert(self, table: Table, rows: Sequence[Row]) -> None:
        """A row whose key is already there is left as it is."""
        if rows:
            statement = _insert(table, self.connection.dialect.name)
            self.connection.execute(statement, [{"chain_id": self.chain.id, **row} for row in rows])

    def update(self, table: Table, rows: Sequence[Row]) -> None:
        """Each row has its key and the same columns to set."""
        if rows:
            names = {column.name for column in table.primary_key.columns}
            values = [{f"_{k}" if k in names else k: v for k, v in row.items()} for row in rows]
            self.connection.execute(_update(table, self.chain.id), values)

    def delete(self, table: Table, *where: ColumnElement[bool]) -> None:
        self.connection.execute(table.delete().where(self.within(table), *where))

    def delete_among(self, column: sa.Column[Any], keys: Collection[Any]) -> None:
        for some in chunks(keys):
            self.delete(column.table, column.in_(some))
