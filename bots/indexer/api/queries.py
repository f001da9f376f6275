"""The database queries behind the REST routes."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any, Generic, TypeVar

import sqlalchemy as sa
from attrs import asdict, evolve, frozen
from sqlalchemy import Column, ColumnElement, Connection, Select, Table

from bots.indexer.api import replies
from bots.indexer.api.entities import kind_of
from bots.indexer.api.limits import HEAVY, Limits, OverLimit
from bots.indexer.config import Config
from bots.indexer.store.owners import owned_by
from bots.indexer.store.progress import progress
from bots.indexer.store.tables import flash_loan_orders, generators, merkle_roots, orders

R = TypeVar("R", bound=replies.Reply)


@frozen
class OwnerQuery:
    """The parameters of `by-owner`. `owner` is in lower case, and a None filters nothing."""

    owner: str
    chain_id: int | None = None
    status: str | None = None
    address_type: str | None = None
    limit: int | None = None
    offset: int | None = None


class _Fields(Generic[R]):
    """The fields of a reply that are columns of a table. They come first in the reply."""

    def __init__(self, reply: Callable[..., R], table: Table) -> None:
        names = reply.__annotations__
        self.columns = [table.c[name] for name in names if name in table.c]
        self._reply = reply
        self._as_text = [kind_of(column) in ("BigInt", "Amount") for column in self.columns]

    def read(self, values: Sequence[Any], *other_fields: object) -> R:
        shown = [
            str(value) if as_text and value is not None else value
            for value, as_text in zip(values, self._as_text, strict=True)
        ]
        return self._reply(*shown, *other_fields)


def _unless_null(column: Column[Any], parameter: str) -> ColumnElement[bool]:
    value = sa.bindparam(parameter, type_=column.type)
    return sa.or_(value.is_(None), column == value)


def _paged(query: Select[*tuple[Any, ...]]) -> Select[*tuple[Any, ...]]:
    offset, limit = (sa.bindparam(name, type_=sa.BigInteger) for name in ("offset", "limit"))
    return query.offset(offset).limit(limit)


_ORDER = _Fields(replies.Order, orders)
_GENERATOR = _Fields(replies.Generator, generators)
_LOAN = _Fields(replies.FlashLoanOrder, flash_loan_orders)
_ROOT = _Fields(replies.MerkleRoot, merkle_roots)
_OWNER: Any = sa.bindparam("owner")
_OWNERS_ORDERS = _paged(
    sa.select(*_ORDER.columns, *_GENERATOR.columns)
    .join_from(generators, orders, orders.c.conditional_order_generator_id == generators.c.event_id)
    .where(
        owned_by(_OWNER),
        orders.c.status.is_not(None),
        _unless_null(generators.c.chain_id, "chain_id"),
        _unless_null(generators.c.owner_address_type, "address_type"),
        _unless_null(orders.c.status, "status"),
    )
    .order_by(generators.c.event_id, orders.c.valid_to, orders.c.order_uid)
)
_OWNERS_LOANS = _paged(
    sa.select(*_LOAN.columns)
    .where(
        flash_loan_orders.c.owner == _OWNER, _unless_null(flash_loan_orders.c.chain_id, "chain_id")
    )
    .order_by(flash_loan_orders.c.block_timestamp, flash_loan_orders.c.order_uid)
)
_OWNERS_ROOTS = _paged(
    sa.select(*_ROOT.columns)
    .where(
        owned_by(_OWNER, merkle_roots),
        merkle_roots.c.status == "Active",
        _unless_null(merkle_roots.c.chain_id, "chain_id"),
    )
    .order_by(merkle_roots.c.event_id)
)
_PARTS_BY_STATUS = (
    sa.select(orders.c.status, sa.func.count())
    .where(
        orders.c.conditional_order_generator_id == sa.bindparam("event_id"),
        orders.c.chain_id == sa.bindparam("chain_id"),
        orders.c.status.is_not(None),
        orders.c.current_run,
    )
    .group_by(orders.c.status)
)


def orders_by_owner(
    connection: Connection, asked: OwnerQuery, limits: Limits = HEAVY
) -> replies.OwnersOrders:
    """An owner's orders, flash loans and Merkle roots, with those of its proxies.

    Raises `OverLimit` if a list is longer than `limits.rows`. Every field here has a fixed
    greatest length, so that bounds the reply's bytes too.
    """
    one_too_many = limits.rows + 1
    limit = one_too_many if asked.limit is None else min(asked.limit, one_too_many)
    parameters = asdict(evolve(asked, limit=limit, offset=asked.offset or 0))

    def page(query: Select[*tuple[Any, ...]]) -> Iterator[Sequence[Any]]:
        with connection.execute(query, parameters) as rows:
            for number, row in enumerate(rows, 1):
                if number == one_too_many:
                    problem = f"must be given, and at most {limits.rows}, for this owner"
                    raise OverLimit("limit", problem)
                yield row

    read_generator, split = cache(_GENERATOR.read), len(_ORDER.columns)
    found = []
    for row in page(_OWNERS_ORDERS):
        generator = read_generator(row[split:])
        found.append(_ORDER.read(row[:split], generator.event_id, generator))
    with_loans = asked.status in (None, "fulfilled") and asked.address_type != "cowshed_proxy"
    loans = [_LOAN.read(row) for row in page(_OWNERS_LOANS)] if with_loans else []
    roots = [_ROOT.read(row) for row in page(_OWNERS_ROOTS)]
    return replies.OwnersOrders(found, loans, roots)


def execution_summary(
    connection: Connection, event_id: str, chain_id: int
) -> replies.ExecutionSummary:
    rows = connection.execute(_PARTS_BY_STATUS, {"event_id": event_id, "chain_id": chain_id})
    counts: dict[str, int] = dict(iter(rows))
    return replies.ExecutionSummary(
        generator_id=event_id,
        chain_id=chain_id,
        total_parts=sum(counts.values()),
        filled_parts=counts.get("fulfilled", 0),
        open_parts=counts.get("open", 0),
        unfilled_parts=counts.get("unfilled", 0),
        expired_parts=counts.get("expired", 0),
        cancelled_parts=counts.get("cancelled", 0),
    )


def sync_progress(connection: Connection, config: Config) -> dict[str, replies.SyncProgress]:
    return {
        reached.chain.name: replies.SyncProgress(
            total_blocks=reached.total_blocks,
            processed_blocks=reached.done_blocks,
            historical_blocks_fetched_pct=reached.percent,
            is_realtime=reached.backfilled,
            is_complete=reached.complete,
        )
        for reached in progress(connection, config)
    }


def chain_status(connection: Connection, config: Config) -> dict[str, replies.ChainStatus]:
    return {
        reached.chain.name: replies.ChainStatus(
            reached.chain.id, replies.Block(reached.block or 0, reached.time or 0)
        )
        for reached in progress(connection, config)
    }


def is_backfilled(connection: Connection, config: Config) -> bool:
    chains = progress(connection, config)
    return bool(chains) and all(reached.backfilled for reached in chains)
