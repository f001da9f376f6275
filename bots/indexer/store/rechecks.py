"""Rechecks: any process inserts a request, and the chain's writer works it off.

A recheck deletes nothing. It has everything about its generators asked again, and a row changes
only where the answer differs.
"""

import sqlalchemy as sa
from attrs import evolve, frozen

from botkit import now
from bots.indexer.policies import Creation, Scan
from bots.indexer.policies.creations import rechecked, scheduled_afresh
from bots.indexer.policies.scans import SUBJECTS
from bots.indexer.store import orders, owners, requests, tables
from bots.indexer.store.changes import Changes
from bots.indexer.store.cursor import Cursor
from bots.indexer.store.generators import GeneratorIdentity
from bots.indexer.store.rows import CHAIN, KEYS, MOST, Rows, chunks, on, select
from bots.indexer.store.scanning import IN_FORCE
from bots.indexer.store.tables import (
    creations,
    flash_loan_orders,
    generators,
    owner_mappings,
    rechecks,
    scans,
    trades,
)

_GENERATORS_PER_TURN = 100


@frozen
class Recheck:
    """A row of `tables.rechecks`: an owner, a generator or a range of blocks."""

    id: str
    owner: str | None = None
    generator_id: str | None = None
    first_block: int | None = None
    last_block: int | None = None
    done_through: str | None = None

    def __str__(self) -> str:
        if self.first_block is not None:
            return f"blocks {self.first_block:,} to {self.last_block:,}"
        return f"the owner {self.owner}" if self.owner else f"the generator {self.generator_id}"


@frozen
class _Origin:
    owner: str
    block_number: int


_G = generators.c
_IS_STRAY = ~sa.exists().where(on(tables.orders.c.order_uid, trades.c.order_uid))
_PROXIES_OF = sa.select(owner_mappings.c.address).where(
    owner_mappings.c.chain_id == CHAIN, owner_mappings.c.owner.in_(KEYS)
)
_NEXT = select(Recheck, rechecks).order_by(rechecks.c.id).limit(1)


def next_recheck(rows: Rows) -> Recheck | None:
    """The oldest request, if there is one."""
    return next(iter(rows.fetch(Recheck, _NEXT)), None)


def work_off(changes: Changes, cursor: Cursor) -> None:
    """Take the oldest request a turn further."""
    rows = changes.rows
    if not (recheck := next_recheck(rows)):
        return
    if recheck.done_through is None:
        _begin(rows, recheck, cursor)
    query = select(GeneratorIdentity, generators).where(
        _subjects(recheck), _G.event_id > (recheck.done_through or "")
    )
    some = rows.fetch(
        GeneratorIdentity,
        query.order_by(_G.event_id).limit(MOST),
        most=_GENERATORS_PER_TURN,
        block=recheck.first_block,
        last=recheck.last_block,
    )
    _recheck(changes, some)
    if len(some) < _GENERATORS_PER_TURN:
        rows.delete_among(rechecks.c.id, [recheck.id])
    else:
        rows.update(rechecks, [evolve(recheck, done_through=some[-1].event_id)])


def _subjects(recheck: Recheck) -> sa.ColumnElement[bool]:
    if recheck.owner:
        return owners.owned_by(recheck.owner)
    if recheck.generator_id:
        return _G.event_id == recheck.generator_id
    in_range = _G.block_number.between(recheck.first_block, recheck.last_block)
    return in_range | _G.event_id.in_(sa.select(creations.c.generator_id).where(IN_FORCE))


def _begin(rows: Rows, recheck: Recheck, cursor: Cursor) -> None:
    """Have the logs read again, and the strays and flash loans among them looked up again."""
    first, last, loans = cursor.start_block, cursor.block or 0, flash_loan_orders.c
    if recheck.first_block is not None and recheck.last_block is not None:
        first, last = max(first, recheck.first_block), min(last, recheck.last_block)
        scan = Scan(recheck.id, list(SUBJECTS), first, last)
        _look_up_again(rows, trades, trades.c.block_number.between(first, last), _IS_STRAY)
        _look_up_again(rows, flash_loan_orders, loans.block_number.between(first, last))
    elif recheck.owner:
        addresses = [recheck.owner, *sorted(rows.values_for(_PROXIES_OF, [recheck.owner]))]
        scan = Scan(recheck.id, ["creations", "roots", "trades"], first, last, addresses)
        for some in chunks(addresses):
            _look_up_again(rows, trades, trades.c.owner.in_(some), _IS_STRAY)
        _look_up_again(rows, flash_loan_orders, loans.owner == recheck.owner)
    else:
        origins = rows.among(_Origin, _G.event_id, [recheck.generator_id or ""])
        first = min((origin.block_number for origin in origins), default=last + 1)
        scan = Scan(recheck.id, ["trades"], first, last, [origin.owner for origin in origins])
    if scan.blocks:
        rows.insert(scans, [scan])


def _look_up_again(rows: Rows, table: sa.Table, *where: sa.ColumnElement[bool]) -> None:
    uids = rows.values(sa.select(table.c.order_uid).where(table.c.chain_id == CHAIN, *where))
    rows.set(table.c.order_uid, uids, retry_at=int(now()))


def _recheck(changes: Changes, some: list[GeneratorIdentity]) -> None:
    rows, time = changes.rows, changes.head.time
    newest = {generator.creation_id for generator in some}
    history = rows.among(Creation, creations.c.generator_id, [g.event_id for g in some])
    rows.update(
        creations,
        [
            rechecked(creation, time) if creation.id in newest else scheduled_afresh(creation, time)
            for creation in history
            if creation.ended_by != "correction"  # whose parts never were
        ],
    )
    uids = orders.yielded_by(rows, [creation.id for creation in history])
    orders.relink(changes, uids)
    orders.count_trades(changes, uids)
    orders.look_up_at(rows, uids, int(now()))
    owners.resolve(changes, {generator.owner for generator in some})
    polled = {creation.generator_id for creation in history if creation.is_polled}
    listed = sorted({generator.owner for generator in some if generator.event_id in polled})
    requests.for_listings(rows, [requests.ListingRequest(o, time, back_to=0) for o in listed])
    changes.touched.update(generator.event_id for generator in some)
