"""What is due to be asked of the chain and of the orderbook."""

from collections.abc import Sequence

import sqlalchemy as sa
from attrs import frozen

from botkit import now
from botkit.abi import from_hex
from bots.indexer.cow.handlers import PRECOMPUTED, decode_input
from bots.indexer.cow.params import Params
from bots.indexer.facts import Asked
from bots.indexer.policies import Moment
from bots.indexer.store.creations import params_of
from bots.indexer.store.rows import Rows
from bots.indexer.store.tables import creations, flash_loan_orders, generators, orders


@frozen
class Watched:
    """The newest creation of an active generator. `start` is None unless its cabinet sets that."""

    generator_id: str
    creation_id: str
    owner: bytes
    hash: bytes
    start: int | None
    verified: bool


@frozen
class Pollable:
    creation_id: str
    owner: bytes
    params: Params
    misses: int
    suspect: bool  # its last poll may have burnt all the gas of its batch
    ends_at: int | None


@frozen
class OwnerHistory:
    owner: bytes
    offset: int
    generator_ids: Sequence[str]


@frozen
class Due:
    """`never_found` are those of `orders` that the orderbook has yet to know."""

    asked: Asked
    orders: Sequence[bytes]
    never_found: set[bytes]
    flash_loans: Sequence[bytes]
    history: OwnerHistory | None
    more_parts: bool


def _active(rows: Rows, block: int) -> sa.Select[*tuple[object, ...]]:
    g, c = generators.c, creations.c
    joined = generators.join(creations, sa.and_(c.chain_id == g.chain_id, c.id == g.creation_id))
    query = sa.select(generators, c.start, c.verified_block).select_from(joined)
    return query.where(g.status == "Active", g.chain_id == rows.chain.id, c.block_number <= block)


def watched(rows: Rows, block: int, after: str, most: int, *, only_new: bool) -> list[Watched]:
    query = _active(rows, block).where(generators.c.event_id > after)
    query = query.where(creations.c.verified_block.is_(None)) if only_new else query
    return [
        Watched(
            row["event_id"],
            row["creation_id"],
            from_hex(row["owner"]),
            from_hex(row["hash"]),
            row["start"] if _starts_by_cabinet(rows, row) else None,
            row["verified_block"] is not None,
        )
        for row in rows.fetch(query.order_by(generators.c.event_id).limit(most))
    ]


def _starts_by_cabinet(rows: Rows, row: dict[str, object]) -> bool:
    fields = decode_input(rows.chain.id, params_of(row)).fields
    return row["order_type"] == "TWAP" and fields is not None and fields["t0"] == 0


def pollable(rows: Rows, at: Moment, most: int) -> list[Pollable]:
    g, coalesce = generators.c, sa.func.coalesce
    query = _active(rows, at.block).where(
        g.order_type.not_in(PRECOMPUTED),
        g.decode_error.is_(None),
        coalesce(g.next_check_block, 0) <= at.block,
        coalesce(g.next_check_timestamp, 0) <= at.time,
    )
    return [
        Pollable(
            row["creation_id"],
            from_hex(row["owner"]),
            params_of(row),
            row["consecutive_try_next_block"],
            row["last_poll_result"] in ("undecodable", "unavailable"),
            int(row["decoded_params"]["endTime"]) if row["order_type"] == "GoodAfterTime" else None,
        )
        for row in rows.fetch(
            query.order_by(coalesce(g.last_check_block, 0), g.event_id).limit(most)
        )
    ]


def due(rows: Rows, most: int) -> Due | None:
    """The newest first, so that a backlog of old orders never delays those that are live."""
    if not rows.cursor:
        return None
    o, f, time = orders.c, flash_loan_orders.c, rows.head.time
    query = sa.select(o.order_uid, o.book_status).where(
        rows.within(orders), o.due_at <= time, o.retry_at <= now()
    )
    found = rows.fetch(query.order_by(o.due_at.desc()).limit(most))
    loans = (
        sa.select(f.order_uid)
        .where(rows.within(flash_loan_orders), f.retry_at <= now())
        .limit(most)
    )
    more = (
        sa.select(creations.c.id)
        .where(rows.within(creations), creations.c.more_at <= time)
        .limit(1)
    )
    return Due(
        Asked(rows.head, rows.cursor["rewinds"]),
        [from_hex(row["order_uid"]) for row in found],
        {from_hex(row["order_uid"]) for row in found if row["book_status"] is None},
        [from_hex(row["order_uid"]) for row in rows.fetch(loans)],
        _history(rows) if rows.cursor["backfilled"] else None,
        bool(rows.fetch(more)),
    )


def _history(rows: Rows) -> OwnerHistory | None:
    g = generators.c
    waiting = sa.select(g.owner, g.history_offset, g.event_id).where(
        g.history_backfilled == sa.false(), g.chain_id == rows.chain.id
    )
    # The least advanced first, so that one owner's long listing holds up no other.
    for first in rows.fetch(waiting.order_by(g.history_offset, g.event_id).limit(1)):
        alike = rows.fetch(
            waiting.where(g.owner == first["owner"], g.history_offset == first["history_offset"])
        )
        return OwnerHistory(
            from_hex(first["owner"]), first["history_offset"], [row["event_id"] for row in alike]
        )
    return None
