"""What is due to be asked of the chain and of the orderbook."""

from collections.abc import Collection, Sequence
from functools import lru_cache, partial

import sqlalchemy as sa
from attrs import frozen

from botkit import now
from botkit.abi import from_hex, to_hex
from bots.indexer.cow.handlers import PRECOMPUTED, decode_input
from bots.indexer.cow.params import Params
from bots.indexer.facts import Asked
from bots.indexer.policies import Moment
from bots.indexer.store.creations import params_of
from bots.indexer.store.rows import Rows
from bots.indexer.store.tables import creations, cursors, flash_loan_orders, generators, orders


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
    """`undecided` are those of `orders` that the orderbook has never called final."""

    asked: Asked
    orders: Sequence[bytes]
    undecided: set[bytes]
    flash_loans: Sequence[bytes]
    history: OwnerHistory | None
    more_parts: bool


# These run at every block, so they are built once.
_G, _C, _O, _F = generators.c, creations.c, orders.c, flash_loan_orders.c
_CHAIN, _BLOCK, _TIME, _NOW, _MOST = (
    sa.bindparam(name, type_=sa.BigInteger) for name in ("chain", "block", "time", "now", "most")
)
_ACTIVE = (
    sa.select(generators, _C.start, _C.verified_block)
    .join_from(generators, creations, sa.and_(_C.chain_id == _G.chain_id, _C.id == _G.creation_id))
    .where(_G.status == "Active", _G.chain_id == _CHAIN, _C.block_number <= _BLOCK)
    .limit(_MOST)
)
_WATCHED = _ACTIVE.where(_G.event_id > sa.bindparam("after")).order_by(_G.event_id)
_UNVERIFIED = _WATCHED.where(_C.verified_block.is_(None))
_POLLABLE = _ACTIVE.where(
    _G.order_type.not_in(PRECOMPUTED),
    _G.decode_error.is_(None),
    sa.or_(
        _G.next_check_timestamp <= _TIME,
        sa.and_(
            _G.next_check_timestamp.is_(None), sa.func.coalesce(_G.next_check_block, 0) <= _BLOCK
        ),
    ),
).order_by(sa.func.coalesce(_G.last_check_block, 0), _G.event_id)
_UNPOLLED = _POLLABLE.where(_G.next_check_block.is_(None))
# The newest first, so that a backlog of old orders never delays those that are live.
_ORDERS = (
    sa.select(_O.order_uid, _O.book_status)
    .where(_O.chain_id == _CHAIN, _O.due_at <= _TIME, _O.retry_at <= _NOW)
    .order_by(_O.due_at.desc())
    .limit(_MOST)
)
_LOANS = sa.select(_F.order_uid).where(_F.chain_id == _CHAIN, _F.retry_at <= _NOW).limit(_MOST)
_NO_HISTORY = sa.select(_G.owner, _G.history_offset, _G.event_id).where(
    _G.history_backfilled == sa.false(), _G.chain_id == _CHAIN
)
# The least advanced first, so that one owner's long listing holds up no other.
_NEXT_HISTORY = _NO_HISTORY.order_by(_G.history_offset, _G.event_id).limit(1)
# Mostly nothing is due, and this one statement says so.
_HEAD_TIME = cursors.c.head_time
_WHAT_IS_DUE = sa.select(
    *cursors.c["head_block", "head_time", "rewinds", "backfilled"],
    sa.exists()
    .where(_O.chain_id == _CHAIN, _O.due_at <= _HEAD_TIME, _O.retry_at <= _NOW)
    .label("orders"),
    sa.exists().where(_F.chain_id == _CHAIN, _F.retry_at <= _NOW).label("loans"),
    sa.exists().where(_C.chain_id == _CHAIN, _C.more_at <= _HEAD_TIME).label("parts"),
    _NO_HISTORY.exists().label("history"),
).where(cursors.c.chain_id == _CHAIN)


def watched(rows: Rows, block: int, after: str, most: int, *, only_new: bool) -> list[Watched]:
    query = _UNVERIFIED if only_new else _WATCHED
    return [
        Watched(
            row["event_id"],
            row["creation_id"],
            from_hex(row["owner"]),
            from_hex(row["hash"]),
            row["start"] if _starts_by_cabinet(rows, row) else None,
            row["verified_block"] is not None,
        )
        for row in rows.fetch(query, chain=rows.chain.id, block=block, after=after, most=most)
    ]


def _starts_by_cabinet(rows: Rows, row: dict[str, object]) -> bool:
    return row["order_type"] == "TWAP" and _starts_now(rows.chain.id, params_of(row))


@lru_cache(maxsize=4096)
def _starts_now(chain_id: int, twap: Params) -> bool:
    fields = decode_input(chain_id, twap).fields
    return fields is not None and fields["t0"] == 0


def pollable(rows: Rows, at: Moment, most: int, *, only_new: bool) -> list[Pollable]:
    query = _UNPOLLED if only_new else _POLLABLE
    return [
        Pollable(
            row["creation_id"],
            from_hex(row["owner"]),
            params_of(row),
            row["consecutive_try_next_block"],
            row["last_poll_result"] in ("undecodable", "unavailable"),
            int(row["decoded_params"]["endTime"]) if row["order_type"] == "GoodAfterTime" else None,
        )
        for row in rows.fetch(query, chain=rows.chain.id, block=at.block, time=at.time, most=most)
    ]


def due(rows: Rows, most: int, resting: Collection[bytes] = ()) -> Due | None:
    ask = partial(rows.fetch, chain=rows.chain.id, now=int(now()), most=most)
    if not (waiting := next(iter(ask(_WHAT_IS_DUE)), None)):
        return None
    head = Moment(waiting["head_block"], waiting["head_time"])
    found, history = ask(_ORDERS, time=head.time) if waiting["orders"] else [], None
    others = (
        _NEXT_HISTORY.where(_G.owner.not_in([*map(to_hex, resting)])) if resting else _NEXT_HISTORY
    )
    for first in ask(others) if waiting["history"] and waiting["backfilled"] else ():
        owner, offset = first["owner"], first["history_offset"]
        alike = ask(_NO_HISTORY.where(_G.owner == owner, _G.history_offset == offset))
        history = OwnerHistory(from_hex(owner), offset, [row["event_id"] for row in alike])
    return Due(
        Asked(head, waiting["rewinds"]),
        [from_hex(row["order_uid"]) for row in found],
        {from_hex(row["order_uid"]) for row in found if row["book_status"] in (None, "open")},
        [from_hex(row["order_uid"]) for row in ask(_LOANS)] if waiting["loans"] else [],
        history,
        bool(waiting["parts"]),
    )
