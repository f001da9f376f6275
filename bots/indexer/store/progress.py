"""How far each chain is indexed, and what is still missing behind that block."""

from typing import Any

import sqlalchemy as sa
from attrs import frozen

from bots.indexer.config import Config
from bots.indexer.cow.chains import BY_ID, Chain
from bots.indexer.policies.scans import OWED
from bots.indexer.store.cursor import GRACE_SECONDS
from bots.indexer.store.tables import (
    creations,
    cursors,
    flash_loan_orders,
    listings,
    orders,
    rechecks,
    scans,
    trades,
)


@frozen
class Progress:
    """It is `complete` when it has reached the head, and no work on the blocks before is overdue.

    Work is overdue if it was due when the head was last reached from afar, or has been due for
    `GRACE_SECONDS` since.
    """

    chain: Chain
    start_block: int = 0
    block: int | None = None
    time: int | None = None
    head_block: int = 0
    backfilled: bool = False
    complete: bool = False

    @property
    def total_blocks(self) -> int:
        return max(0, self.head_block + 1 - self.start_block) if self.block is not None else 0

    @property
    def done_blocks(self) -> int:
        return self.block + 1 - self.start_block if self.block is not None else 0

    @property
    def percent(self) -> float:
        return self.done_blocks * 1000 // max(1, self.total_blocks) / 10


@frozen
class Backlog:
    """The overdue work of one chain, and beside it the work that readiness does not wait for."""

    lookups: int = 0
    listings: int = 0
    schedules: int = 0
    checks: int = 0
    blocks: int = 0
    rechecks: int = 0
    recheck_blocks: int = 0
    refused_listings: int = 0


_CURSOR = cursors.c
_GRACE_ENDED = _CURSOR.time - GRACE_SECONDS
_HORIZON = sa.case((_CURSOR.caught_up_at > _GRACE_ENDED, _CURSOR.caught_up_at), else_=_GRACE_ENDED)


def _rows(table: sa.Table, *where: sa.ColumnElement[bool]) -> sa.Select[Any]:
    return sa.select(table.c.chain_id).where(table.c.chain_id == _CURSOR.chain_id, *where)


def _total(query: sa.Select[Any], amount: sa.ColumnElement[Any]) -> sa.ColumnElement[int]:
    total = query.with_only_columns(sa.func.sum(amount), maintain_column_froms=True)
    return sa.cast(sa.func.coalesce(total.scalar_subquery(), 0), sa.BigInteger)


_ONE = sa.literal_column("1", sa.Integer)
_BLOCKS = scans.c.last_block + 1 - scans.c.next_block
_ORDERS = _rows(orders, orders.c.due_at <= _HORIZON)
_STRAYS = _rows(trades, trades.c.retry_at <= _HORIZON)
_FLASH_LOANS = _rows(flash_loan_orders, flash_loan_orders.c.retry_at <= _HORIZON)
_LISTINGS = _rows(listings, listings.c.owed_at <= _HORIZON, ~listings.c.refused)
_SCHEDULES = _rows(creations, creations.c.more_at <= _HORIZON)
_CHECKS = _rows(creations, creations.c.check_at <= _HORIZON)
_SCAN = _rows(scans, scans.c.id == OWED)
_OVERDUE = (_ORDERS, _STRAYS, _FLASH_LOANS, _LISTINGS, _SCHEDULES, _CHECKS, _SCAN)
_IS_COMPLETE = sa.and_(
    _CURSOR.backfilled,
    sa.func.coalesce(_CURSOR.swept_at >= _HORIZON, False),
    *(~overdue.exists() for overdue in _OVERDUE),
)
_PROGRESS = sa.select(
    *_CURSOR["chain_id", "start_block", "block", "time", "head_block", "backfilled"], _IS_COMPLETE
).order_by(_CURSOR.chain_id)
_BACKLOGS = sa.select(
    _CURSOR.chain_id,
    _total(_ORDERS, _ONE) + _total(_STRAYS, _ONE) + _total(_FLASH_LOANS, _ONE),
    *(_total(query, _ONE) for query in (_LISTINGS, _SCHEDULES, _CHECKS)),
    _total(_SCAN, _BLOCKS),
    _total(_rows(rechecks), _ONE),
    _total(_rows(scans, scans.c.id != OWED), _BLOCKS),
    _total(_rows(listings, listings.c.owed_at <= _HORIZON, listings.c.refused), _ONE),
)


def progress(connection: sa.Connection, config: Config) -> list[Progress]:
    """Of the chains that are configured or, where none is, of all that the database has."""
    stored = {id_: Progress(BY_ID[id_], *rest) for id_, *rest in connection.execute(_PROGRESS)}
    chains = [on.chain for on in config.chains] or [found.chain for found in stored.values()]
    return [stored.get(chain.id, Progress(chain)) for chain in chains]


def backlogs(connection: sa.Connection) -> dict[int, Backlog]:
    """By chain id. This counts rows, so it takes longer than `progress` while there are many."""
    return {id_: Backlog(*counts) for id_, *counts in connection.execute(_BACKLOGS)}
