"""The parts of long TWAPs, which are written a few hundred at a time."""

import sqlalchemy as sa
from attrs import evolve

from bots.indexer.policies import Creation
from bots.indexer.policies.generators import EAGER_PARTS
from bots.indexer.store import orders, tables
from bots.indexer.store.changes import Changes
from bots.indexer.store.generators import Generator, with_more_parts
from bots.indexer.store.order_records import NewOrder
from bots.indexer.store.rows import CHAIN, KEYS, MOST, TIME, Rows, select
from bots.indexer.store.tables import creations, generators

_PARTS_PER_TURN = 600  # more than a round of lookups, which so sees that a backlog goes on
_CREATIONS_PER_TURN = 100

_C, _G, _O = creations.c, generators.c, tables.orders.c
_PARTS_DUE = select(Creation, creations).where(_C.more_at <= TIME).order_by(_C.more_at).limit(MOST)
_RUN_BEGAN = sa.select(sa.func.min(_C.time)).where(
    _C.chain_id == CHAIN, _C.generator_id.in_(KEYS), _C.start == sa.bindparam("start")
)
_UNASKED = sa.select(sa.func.count()).where(
    _O.conditional_order_generator_id.in_(KEYS), _O.status.is_(None), _O.due_at.is_not(None)
)


def write_parts(changes: Changes) -> None:
    """Write more parts of long TWAPs. None gets so many waiting that it holds up others."""
    rows, time = changes.rows, changes.head.time
    due = rows.fetch(Creation, _PARTS_DUE, time=time, most=_CREATIONS_PER_TURN)
    advanced, new_orders = list[Creation](), list[NewOrder]()
    for creation in due:
        if len(new_orders) >= _PARTS_PER_TURN:
            break
        if creation.next_part >= EAGER_PARTS and _is_crowded(rows, creation.generator_id):
            advanced.append(evolve(creation, more_at=time + 1))
            continue
        (generator,) = rows.among(Generator, _G.event_id, [creation.generator_id])
        fields = generator.fields(rows.chain.id)
        further, parts = with_more_parts(changes, generator, fields, creation, _PARTS_PER_TURN)
        advanced.append(further)
        # It may have taken over from a creation that had not written all of its parts.
        (began_at,) = rows.values(_RUN_BEGAN, keys=[generator.event_id], start=creation.start)
        new_orders += [evolve(part, created_at=began_at) for part in parts]
        changes.touched.add(generator.event_id)
    rows.update(creations, advanced)
    orders.add(changes, new_orders)


def _is_crowded(rows: Rows, generator_id: str) -> bool:
    (unasked,) = rows.values(_UNASKED, keys=[generator_id])
    return bool(unasked >= EAGER_PARTS)
