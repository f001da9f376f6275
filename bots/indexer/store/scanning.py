"""How far each scan has come, and whose trades it looks for."""

from collections.abc import Iterable

import sqlalchemy as sa
from attrs import evolve, frozen

from bots.indexer.policies import Scan
from bots.indexer.policies.scans import advanced
from bots.indexer.store.changes import Changes
from bots.indexer.store.rows import BLOCK, CHAIN, Rows, on, select
from bots.indexer.store.tables import creations, generators, merkle_roots, scans, transactions


@frozen
class Trader:
    """An owner that could have traded, from `first_block` on."""

    owner: str
    first_block: int


@frozen
class _BlockTime:
    hash: str
    block_timestamp: int


_C, _R, _T = creations.c, merkle_roots.c, transactions.c
_SCANS = select(Scan, scans).order_by(scans.c.id)  # the owed one first
_LAST = sa.bindparam("last", type_=sa.BigInteger)
# No later than the time of `BLOCK`.
_TIME_BY_THEN = (
    sa.select(_T.block_timestamp)
    .where(_T.chain_id == CHAIN, _T.block_number <= BLOCK)
    .order_by(_T.block_number.desc())
    .limit(1)
    .scalar_subquery()
)
IN_FORCE = sa.and_(
    _C.chain_id == CHAIN,
    _C.block_number <= _LAST,
    sa.or_(_C.ended_block.is_(None), _C.ended_block >= BLOCK),
    sa.or_(_C.runs_until.is_(None), _C.runs_until >= sa.func.coalesce(_TIME_BY_THEN, 0)),
)
"""Picks the creations that could have traded between blocks `block` and `last`."""
_WITH_GENERATORS = (
    sa.select(generators.c.owner, sa.func.min(_C.block_number))
    .join_from(creations, generators, on(generators.c.event_id, _C.generator_id))
    .where(IN_FORCE)
    .group_by(generators.c.owner)
)
_WITH_ROOTS = sa.select(_R.owner, _R.block_number).where(
    _R.chain_id == CHAIN,
    _R.block_number <= _LAST,
    sa.or_(_R.status == "Active", _R.replaced_at_block >= BLOCK),
)


def next_scan(rows: Rows) -> Scan | None:
    """The scan that readiness waits for, or else the oldest recheck's."""
    return next(iter(rows.fetch(Scan, _SCANS)), None)


def traders(rows: Rows, blocks: range) -> list[Trader]:
    """The owners that had a generator or a root in force in these blocks, some more than once."""
    where = {"block": blocks.start, "last": blocks.stop - 1}
    return rows.fetch(Trader, _WITH_GENERATORS, **where) + rows.fetch(Trader, _WITH_ROOTS, **where)


def times_of(rows: Rows, transaction_hashes: Iterable[str]) -> dict[str, int]:
    """The block times of those transactions that are stored."""
    stored = rows.among(_BlockTime, _T.hash, transaction_hashes)
    return {transaction.hash: transaction.block_timestamp for transaction in stored}


def advance(rows: Rows, began_as: Scan, through: int) -> None:
    """Note that a scan has come `through` a block, and delete it if that was its last."""
    for scan in rows.among(Scan, scans.c.id, [began_as.id]):
        _save(rows, advanced(scan, began_as, through))


def rewind(changes: Changes) -> None:
    """End every scan at the head. What follows is the Follower's to read again."""
    for scan in changes.rows.fetch(Scan, _SCANS):
        _save(changes.rows, evolve(scan, last_block=min(scan.last_block, changes.head.block)))


def _save(rows: Rows, scan: Scan) -> None:
    if scan.blocks:
        rows.update(scans, [scan])
    else:
        rows.delete_among(scans.c.id, [scan.id])
