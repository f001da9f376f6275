"""One chain's rows, inside one transaction, as typed records.

A record is an attrs class whose fields are named after columns of one table. It need not have them
all: a query reads, and an update sets, only those that it has.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import cache
from typing import Any, TypeVar, cast

import sqlalchemy as sa
from attrs import define, field, fields
from sqlalchemy import Column, ColumnElement, Connection, Table
from sqlalchemy.dialects import postgresql, sqlite

from bots.indexer.cow.chains import Chain

R = TypeVar("R")
Query = sa.Select[*tuple[Any, ...]]

# Building a statement costs more than running it, so they are built once, with these parameters.
CHAIN = sa.bindparam("chain", type_=sa.BigInteger)
BLOCK = sa.bindparam("block", type_=sa.BigInteger)
TIME = sa.bindparam("time", type_=sa.BigInteger)
NOW = sa.bindparam("now", type_=sa.BigInteger)
MOST = sa.bindparam("most", type_=sa.Integer)
KEYS: sa.BindParameter[list[str]] = sa.bindparam("keys", expanding=True)

_KEYS_PER_QUERY = 500  # well within what either database lets a statement hold


def select(record: type, table: Table) -> Query:
    """A query for the records of one chain."""
    return on_any_chain(record, table).where(table.c.chain_id == CHAIN)


def on_any_chain(record: type, table: Table) -> Query:
    """A query for records, whichever chain they are of."""
    return sa.select(*table.c[_names(record)])


def on(left: Column[Any], right: Column[Any]) -> ColumnElement[bool]:
    """Joins two columns' tables, within a chain."""
    return sa.and_(left == right, left.table.c.chain_id == right.table.c.chain_id)


@define
class Rows:
    """Reads and writes records. Every statement made through it is confined to its chain."""

    connection: Connection
    chain: Chain
    written: set[Table] = field(factory=set, init=False)

    def fetch(self, record: Callable[..., R], query: Query, **parameters: object) -> list[R]:
        """Each row's columns are the record's arguments, in order."""
        result = self.connection.execute(query, {"chain": self.chain.id, **parameters})
        return [record(*row) for row in result.all()]

    def values(self, query: Query, **parameters: object) -> list[Any]:
        """The first column of each row."""
        return list(self.connection.scalars(query, {"chain": self.chain.id, **parameters}).all())

    def fetch_for(self, record: Callable[..., R], query: Query, keys: Iterable[str]) -> list[R]:
        """As `fetch`, for a query that takes `KEYS`. They may be any number."""
        return [row for some in chunks(keys) for row in self.fetch(record, query, keys=some)]

    def values_for(self, query: Query, keys: Iterable[str]) -> set[str]:
        """As `values`, for a query that takes `KEYS`."""
        return {value for some in chunks(keys) for value in self.values(query, keys=some)}

    def among(self, record: type[R], column: Column[Any], keys: Iterable[str]) -> list[R]:
        """The rows whose `column` is one of `keys`."""
        return self.fetch_for(record, _among(cast(type, record), column), keys)

    def present(self, column: Column[Any], keys: Iterable[str]) -> set[str]:
        """Those of `keys` that some row has in `column`."""
        return self.values_for(_present(column), keys)

    def insert(self, table: Table, records: Sequence[object]) -> None:
        """Records of one class. One whose key is already there is left as it is."""
        if records:
            names, chain_id = _names(_class_of(records)), self.chain.id
            values = [
                {name: getattr(record, name) for name in names} | {"chain_id": chain_id}
                for record in records
            ]
            self._write(table, _insert(table, self.connection.dialect.name), values)

    def update(self, table: Table, records: Sequence[object]) -> None:
        """Records of one class, which has the table's key."""
        if records:
            labels = _labels(_class_of(records), table)
            values = [
                {label: getattr(record, name) for name, label in labels} for record in records
            ]
            self._write(table, _update(table, self.chain.id), values)

    def set(self, column: Column[Any], keys: Collection[str], /, **values: object) -> None:
        """Give the same values to every row whose `column` is one of `keys`."""
        for some in chunks(keys):
            parameters = {"chain": self.chain.id, "keys": some, **values}
            self._write(column.table, _set(column), parameters)

    def delete(self, table: Table, *where: ColumnElement[bool]) -> None:
        self._write(table, table.delete().where(table.c.chain_id == self.chain.id, *where), {})

    def delete_among(self, column: Column[Any], keys: Collection[str]) -> None:
        for some in chunks(keys):
            self.delete(column.table, column.in_(some))

    def _write(self, table: Table, statement: sa.Executable, parameters: Any) -> None:
        self.written.add(table)
        self.connection.execute(statement, parameters)


def chunks(keys: Iterable[str]) -> Iterator[list[str]]:
    """Each key once, in order, as many at a time as a statement takes."""
    ordered = sorted(set(keys))
    return (ordered[at : at + _KEYS_PER_QUERY] for at in range(0, len(ordered), _KEYS_PER_QUERY))


def _class_of(records: Sequence[object]) -> type:
    return type(records[0])


@cache
def _names(record: type) -> tuple[str, ...]:
    return tuple(attribute.name for attribute in fields(record))


@cache
def _labels(record: type, table: Table) -> list[tuple[str, str]]:
    """Each field, and its parameter in an update. SQLAlchemy sets any that is named as a column."""
    return [(name, f"_{name}" if table.c[name].primary_key else name) for name in _names(record)]


@cache
def _among(record: type, column: Column[Any]) -> Query:
    return select(record, column.table).where(column.in_(KEYS))


@cache
def _present(column: Column[Any]) -> Query:
    return sa.select(column).distinct().where(column.table.c.chain_id == CHAIN, column.in_(KEYS))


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


@cache
def _set(column: Column[Any]) -> sa.Update:
    return column.table.update().where(column.table.c.chain_id == CHAIN, column.in_(KEYS))
