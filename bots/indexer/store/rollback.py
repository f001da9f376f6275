"""Undoes every fact after a block."""

from collections.abc import Mapping, Sequence

import sqlalchemy as sa

from bots.indexer.policies import Creation
from bots.indexer.policies import creations as rules
from bots.indexer.store import orders, owners, roots, scanning, tables, trades
from bots.indexer.store.changes import Changes
from bots.indexer.store.creations import ask_for_unpolled_orders, make_newest
from bots.indexer.store.orders import Yield
from bots.indexer.store.rows import BLOCK, CHAIN, on, select
from bots.indexer.store.tables import creations, generators, yields

_C, _G = creations.c, generators.c
_CHANGED_AFTER = [
    select(Creation, creations).where(column > BLOCK)
    for column in _C["renewed_block", "verified_block", "finished_block", "ended_block"]
]
_YIELDED_AFTER = select(Yield, yields).where(yields.c.block_number > BLOCK)
_POLLED_AFTER = (
    select(Creation, creations)
    .join(generators, on(_G.event_id, _C.generator_id))
    .where(_C.poll_at.is_not(None), _G.last_check_block > BLOCK)
)
_GENERATORS_AFTER = sa.select(_G.event_id).where(_G.chain_id == CHAIN, _G.block_number > BLOCK)


def rewind(changes: Changes, noticed_at: int) -> None:
    """Back to `changes.head`, from a head whose time was `noticed_at`."""
    rows, block = changes.rows, changes.head.block
    trades.rewind(changes, noticed_at)
    _rewind_creations(changes)
    orders.rewind(changes)
    roots.rewind(changes)
    rows.delete(tables.flash_loan_orders, tables.flash_loan_orders.c.block_number > block)
    owners.rewind(changes)
    scanning.rewind(changes)
    rows.delete(tables.transactions, tables.transactions.c.block_number > block)


def _rewind_creations(changes: Changes) -> None:
    """Undo every creation, removal and poll after the head."""
    rows, block = changes.rows, changes.head.block
    lost_yields = rows.fetch(Yield, _YIELDED_AFTER, block=block)
    # One that came after the block was also renewed after it.
    affected = {
        c.id: c for query in _CHANGED_AFTER for c in rows.fetch(Creation, query, block=block)
    }
    rewound = {id_: rules.rewound(creation, changes.head) for id_, creation in affected.items()}
    rows.update(creations, [creation for creation in rewound.values() if creation])
    lost_generators = set(rows.values(_GENERATORS_AFTER, block=block))
    generator_ids = {creation.generator_id for creation in affected.values()}
    history = rows.among(Creation, _C.generator_id, generator_ids)
    uids = orders.yielded_by(rows, [creation.id for creation in history])
    gone = {c.id for c in history if c.block_number > block or c.generator_id in lost_generators}
    rows.delete(yields, yields.c.block_number > block)
    kept = sorted((c for c in history if c.id not in gone), key=lambda creation: creation.age)
    newest_kept = {creation.generator_id: creation for creation in kept}
    _hand_back(changes, [c for c in history if c.id in gone], newest_kept)
    rows.delete_among(yields.c.creation_id, gone)
    rows.delete_among(_C.id, gone)
    rows.delete_among(_G.event_id, lost_generators)
    for newest in newest_kept.values():
        make_newest(rows, newest)
    polled = rows.fetch(Creation, _POLLED_AFTER, block=block)
    rows.update(creations, [rules.scheduled_afresh(c, changes.head.time) for c in polled])
    rows.set(_G.event_id, [c.generator_id for c in polled], consecutive_try_next_block=0)
    orders.relink(changes, uids | {lost.order_uid for lost in lost_yields})
    changes.touched.update(generator_ids)
    ask_for_unpolled_orders(changes, [lost.creation_id for lost in lost_yields])


def _hand_back(changes: Changes, gone: Sequence[Creation], newest: Mapping[str, Creation]) -> None:
    """Return the orders that creations took over. `newest` is what remains, by generator."""
    for creation in gone:
        heir = newest.get(creation.generator_id)
        if heir and heir.start == creation.start:
            orders.hand_over(changes.rows, creation, heir)
            changes.rows.update(creations, [rules.scheduled_afresh(heir, changes.head.time)])
