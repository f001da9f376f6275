"""What is due to be asked of the chain and of the orderbook."""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa
from attrs import frozen

from botkit.abi import from_hex
from bots.indexer.cow.params import Params
from bots.indexer.policies import Listing, Moment
from bots.indexer.store.rows import BLOCK, CHAIN, KEYS, MOST, NOW, TIME, Rows, on, select
from bots.indexer.store.tables import (
    creations,
    flash_loan_orders,
    generators,
    listings,
    orders,
    scans,
    trades,
)

_MOST_INPUT_CHARACTERS = 4 * 2**20


@frozen
class Agenda:
    """When each kind of work is next due, or None if there is none.

    The Recorder works this out as it writes, so that the others query nothing until then.
    """

    # By the chain's time.
    lookups_at: int | None = None
    parts_at: int | None = None
    checks_at: int | None = None
    polls_at: int | None = None
    # By the clock.
    retries_at: int | None = None
    strays_at: int | None = None
    flash_loans_at: int | None = None
    listings_at: int | None = None
    # At once.
    has_scans: bool = False


@frozen
class CheckTarget:
    """A generator's newest creation, and what the contract is expected to say of it."""

    generator_id: str
    creation_id: str
    owner: str
    hash: str
    start: int
    by_cabinet: bool
    is_under_root: bool
    is_open: bool
    awaits_check: bool


@frozen
class Pollable:
    """A creation that is due to be polled, with what its call and its verdict need."""

    creation_id: str
    owner: str
    handler: str
    salt: str
    static_input: str
    proof: Sequence[str] | None
    misses: int
    last_result: str | None
    order_type: str
    decoded_params: dict[str, Any] | None

    @property
    def params(self) -> Params:
        return Params(from_hex(self.handler), from_hex(self.salt), from_hex(self.static_input))

    @property
    def ends_at(self) -> int | None:
        """When it can trade no more, where its handler would not say so to an empty input."""
        ends = self.order_type == "GoodAfterTime" and self.decoded_params
        return int(ends["endTime"]) if ends else None


@frozen
class _DuePoll:
    creation_id: str
    input_characters: int


@frozen
class Due:
    """UIDs to look up, by what they are."""

    orders: Sequence[bytes]
    strays: Sequence[bytes]
    flash_loans: Sequence[bytes]


def _soonest(column: sa.Column[Any]) -> sa.ScalarSelect[Any]:
    of_chain = sa.select(column).where(column.table.c.chain_id == CHAIN, column.is_not(None))
    return of_chain.order_by(column).limit(sa.literal_column("1")).scalar_subquery()


def _retries(table: sa.Table) -> sa.Select[Any]:
    due = sa.select(table.c.order_uid).where(table.c.chain_id == CHAIN, table.c.retry_at <= NOW)
    return due.order_by(table.c.retry_at).limit(MOST)


_G, _C, _O = generators.c, creations.c, orders.c
_AGENDA = sa.select(
    *map(_soonest, (_O.due_at, _C.more_at, _C.check_at, _C.poll_at)),
    *(_soonest(table.c.retry_at) for table in (orders, trades, flash_loan_orders, listings)),
    sa.exists().where(scans.c.chain_id == CHAIN),
)
_CHECK_TARGETS = sa.select(
    _G.event_id,
    _C.id,
    *_G["owner", "hash"],
    *_C["start", "by_cabinet"],
    _C.root_id.is_not(None),
    _C.ended_block.is_(None),
    _C.check_at.is_not(None),
).where(_C.chain_id == CHAIN, _C.renewed_block <= BLOCK)
# A root is replaced only with a log, so what is under one needs no sweep.
_ACTIVE = (
    _CHECK_TARGETS.join_from(generators, creations, on(_C.id, _G.creation_id))
    .where(_G.status == "Active", _G.chain_id == CHAIN, _C.root_id.is_(None))
    .where(_G.event_id > sa.bindparam("after"))
    .order_by(_G.event_id)
    .limit(MOST)
)
_AWAITING_CHECK = (
    _CHECK_TARGETS.join_from(creations, generators, on(_G.event_id, _C.generator_id))
    .where(_C.check_at.is_not(None))
    .order_by(_C.check_at)
    .limit(MOST)
)
_POLLABLE = (
    sa.select(
        _C.id,
        *_G["owner", "handler", "salt", "static_input"],
        _C.proof,
        *_G["consecutive_try_next_block", "last_poll_result", "order_type", "decoded_params"],
    )
    .join_from(creations, generators, on(_G.event_id, _C.generator_id))
    .where(_C.chain_id == CHAIN, _C.id.in_(KEYS))
)
_DUE_POLLS = (
    sa.select(_C.id, sa.func.length(_G.static_input))
    .join_from(creations, generators, on(_G.event_id, _C.generator_id))
    .where(_C.chain_id == CHAIN, _C.poll_at <= TIME, _C.renewed_block <= BLOCK)
    .order_by(_C.poll_at)
    .limit(MOST)
)
# The newest first, so that a backlog of old orders never delays those that are live.
_DUE_ORDERS = (
    sa.select(_O.order_uid)
    .where(_O.chain_id == CHAIN, _O.due_at <= TIME)
    .order_by(_O.due_at.desc())
    .limit(MOST)
)
_RETRIED_ORDERS, _STRAYS, _FLASH_LOANS = map(_retries, (orders, trades, flash_loan_orders))
# The one that has waited longest, so that one owner's long listing holds up no other.
_NEXT_LISTING = (
    select(Listing, listings).where(listings.c.retry_at <= NOW).order_by(listings.c.retry_at)
).limit(1)


def is_due(at: int | None, time: float) -> bool:
    """Whether a time on the `Agenda` has come."""
    return at is not None and at <= time


def agenda(rows: Rows) -> Agenda:
    """When each kind of work is next due."""
    (found,) = rows.fetch(Agenda, _AGENDA)
    return found


def active(rows: Rows, block: int, after: str, most: int) -> list[CheckTarget]:
    """The single orders that were active by `block`, by generator, from `after` one on."""
    return rows.fetch(CheckTarget, _ACTIVE, block=block, after=after, most=most)


def awaiting_check(rows: Rows, block: int, most: int) -> list[CheckTarget]:
    """The creations that are to be checked against the contract, oldest first."""
    return rows.fetch(CheckTarget, _AWAITING_CHECK, block=block, most=most)


def pollable(rows: Rows, at: Moment, most: int) -> list[Pollable]:
    """Those that have waited longest come first. There are fewer if their inputs are large."""
    ids, characters = [], 0
    for poll in rows.fetch(_DuePoll, _DUE_POLLS, block=at.block, time=at.time, most=most):
        if characters < _MOST_INPUT_CHARACTERS:
            ids.append(poll.creation_id)
            characters += poll.input_characters
    by_id = {found.creation_id: found for found in rows.fetch_for(Pollable, _POLLABLE, ids)}
    return [by_id[id_] for id_ in ids if id_ in by_id]


def due(rows: Rows, agenda: Agenda, time: int, now: int, most: int) -> Due:
    """At most so many of each kind, by the chain's `time` and by the clock."""

    def uids(query: sa.Select[Any], *, if_due: bool, most: int = most) -> list[bytes]:
        found = rows.values(query, time=time, now=now, most=most) if if_due and most else []
        return [from_hex(uid) for uid in dict.fromkeys(found)]

    timely = uids(_DUE_ORDERS, if_due=is_due(agenda.lookups_at, time))
    retried = uids(_RETRIED_ORDERS, if_due=is_due(agenda.retries_at, now), most=most - len(timely))
    return Due(
        timely + retried,
        uids(_STRAYS, if_due=is_due(agenda.strays_at, now)),
        uids(_FLASH_LOANS, if_due=is_due(agenda.flash_loans_at, now)),
    )


def next_listing(rows: Rows, now: int) -> Listing | None:
    """The listing that has been due for longest, if any is."""
    return next(iter(rows.fetch(Listing, _NEXT_LISTING, now=now)), None)
