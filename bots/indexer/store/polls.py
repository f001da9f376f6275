"""Stores what the contract says of creations, and what their handlers yield."""

from collections.abc import Sequence

import sqlalchemy as sa
from attrs import evolve, frozen

from botkit.abi import from_hex
from bots.indexer.facts import Check, Polled
from bots.indexer.policies import Creation
from bots.indexer.policies import creations as rules
from bots.indexer.store import creations, orders, tables
from bots.indexer.store.changes import Changes
from bots.indexer.store.order_records import NewOrder
from bots.indexer.store.rows import CHAIN, KEYS, on, select
from bots.indexer.store.tables import generators


@frozen
class _LastPoll:
    event_id: str
    last_check_block: int
    last_poll_result: str
    consecutive_try_next_block: int
    next_check_block: int
    next_check_timestamp: int | None


@frozen
class _Owner:
    event_id: str
    owner: str


_C = tables.creations.c
_NEWEST = (
    select(Creation, tables.creations)
    .join(generators, on(generators.c.event_id, _C.generator_id))
    .where(_C.id.in_(KEYS), generators.c.creation_id == _C.id)
)
_STILL_POLLED = sa.select(_C.id).where(_C.chain_id == CHAIN, _C.poll_at.is_not(None))


def record_checks(changes: Changes, checks: Sequence[Check]) -> None:
    """Store what the contract said, except of creations that were logged again after that."""
    rows, by_id = changes.rows, {check.creation_id: check for check in checks}
    confirmed, turned = list[Creation](), list[Creation]()
    for creation in rows.fetch_for(Creation, _NEWEST, by_id):
        check = by_id[creation.id]
        if creation.renewed_block > check.at.block:
            continue
        if creation.root_id and creation.check_at is None:  # the cabinet is now another root's
            continue
        if not check.authorised:
            turned.append(rules.ended(creation, check.at, "removal"))
        elif check.cabinet is not None and check.cabinet != creation.start:
            creations.restart(changes, creation, check.cabinet, check.at)
        elif creation.is_open:
            confirmed.append(rules.verified(creation, check.at.block))
        else:  # a recheck has found it alive
            turned.append(rules.verified(rules.reopened(creation, check.at.time), check.at.block))
    rows.update(tables.creations, confirmed)
    changes.touched.update(creation.generator_id for creation in confirmed)
    creations.save(changes, turned)


def record_gap(changes: Changes) -> None:
    """After a time without polls, have the listings read for the orders that were missed."""
    creations.ask_for_unpolled_orders(changes, changes.rows.values(_STILL_POLLED))


def record_polls(changes: Changes, polled: Polled) -> None:
    """Store the handlers' verdicts, and the orders that they yielded."""
    rows, at = changes.rows, polled.at
    current = [
        creation
        for creation in rows.among(Creation, _C.id, polled.verdicts)
        if creation.poll_at is not None and creation.renewed_block <= at.block
    ]
    yielding = [c.generator_id for c in current if polled.verdicts[c.id].order]
    owners = {
        parent.event_id: from_hex(parent.owner)
        for parent in rows.among(_Owner, generators.c.event_id, yielding)
    }
    rescheduled, last_polls, new_orders, finished = [], [], [], []
    for creation in current:
        verdict, generator_id = polled.verdicts[creation.id], creation.generator_id
        finished_block = at.block if verdict.finished else None
        rescheduled.append(
            evolve(creation, poll_at=verdict.next_time, finished_block=finished_block)
        )
        last_polls.append(
            _LastPoll(
                event_id=generator_id,
                last_check_block=at.block,
                last_poll_result=verdict.result,
                consecutive_try_next_block=verdict.misses,
                next_check_block=verdict.next_block,
                next_check_timestamp=verdict.next_time,
            )
        )
        if verdict.finished:
            finished.append(creation.id)
            changes.touched.add(generator_id)
        if verdict.order:
            uid = verdict.order.uid(rows.chain.id, owners[generator_id])
            new_orders.append(NewOrder.yielded(creation, uid, verdict.order, at.time, at))
    rows.update(tables.creations, rescheduled)
    rows.update(generators, last_polls)
    orders.add(changes, new_orders)
    creations.ask_for_unpolled_orders(changes, finished)
