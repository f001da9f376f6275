"""Orders: adding them, and storing what `transition` makes of each fact."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

import sqlalchemy as sa
from attrs import evolve, frozen

from botkit import now
from botkit.abi import from_hex, to_hex
from botkit.reads import Lookup, Unavailable
from bots.indexer.cow.orders import owner_of, valid_to_of
from bots.indexer.policies import (
    Answered,
    BookOrder,
    Creation,
    Moment,
    OrderFact,
    Rewound,
    Traded,
    Withdrawal,
    transition,
)
from bots.indexer.policies.lifecycle import needs_listing
from bots.indexer.store import requests
from bots.indexer.store.changes import Changes
from bots.indexer.store.order_records import NewOrder, OrderState, StoredOrder
from bots.indexer.store.rows import BLOCK, CHAIN, KEYS, Rows, on, select
from bots.indexer.store.tables import creations, generators, orders, trades, yields

RETRY_SECONDS = 7
_MOST_AMOUNT = 2**256 - 1  # a token of the owner's making can be bought for more, in all


@frozen
class Yield:
    """A row of `tables.yields`, which links a creation to one of its orders."""

    creation_id: str
    order_uid: str
    block_number: int


@frozen
class _Source:
    """A creation that yields an order."""

    order_uid: str
    generator_id: str
    ended_block: int | None
    ended_time: int
    start: int
    newest_start: int

    @property
    def is_current_run(self) -> bool:
        """An order that was over before the start is of a run that was never logged."""
        return self.newest_start == self.start <= valid_to_of(from_hex(self.order_uid))


@frozen
class _Parentage:
    order_uid: str
    conditional_order_generator_id: str
    current_run: bool
    updated_at_block: int


@frozen
class _Dated:
    order_uid: str
    creation_date: int
    updated_at_block: int


@frozen
class _Amounts:
    order_uid: str
    sell_amount: int
    buy_amount: int


@frozen
class _Awaiting:
    order_uid: str
    awaited_listing: str
    due_at: None = None
    retry_at: None = None


_newest = creations.alias("newest")
_SOURCES = (
    sa.select(
        yields.c.order_uid,
        *creations.c["generator_id", "ended_block", "ended_time", "start"],
        _newest.c.start,
    )
    .join_from(yields, creations, on(creations.c.id, yields.c.creation_id))
    .join(generators, on(generators.c.event_id, creations.c.generator_id))
    .join(
        _newest,
        sa.and_(_newest.c.id == generators.c.creation_id, _newest.c.chain_id == yields.c.chain_id),
    )
    .where(yields.c.chain_id == CHAIN, yields.c.order_uid.in_(KEYS))
)
_GENERATORS_OF = (
    sa.select(creations.c.generator_id)
    .distinct()
    .join_from(yields, creations, on(creations.c.id, yields.c.creation_id))
    .where(yields.c.chain_id == CHAIN, yields.c.order_uid.in_(KEYS))
)
_YIELDED = sa.select(yields.c.order_uid).where(
    yields.c.chain_id == CHAIN, yields.c.creation_id.in_(KEYS)
)
_ANSWERED_AFTER = select(StoredOrder, orders).where(orders.c.answered_block > BLOCK)


def add(changes: Changes, new: Sequence[NewOrder]) -> None:
    """Store new orders. One that is stored already is only linked to its new creation.

    Creations can share an order. It has the earliest date, whichever of them is written first.
    """
    rows, oldest_first = changes.rows, sorted(new, key=lambda order: order.created_at)
    by_uid = {order.uid: order for order in reversed(oldest_first)}
    stored = rows.among(_Dated, orders.c.order_uid, by_uid)
    known = {order.order_uid for order in stored}
    fresh = sorted(by_uid.keys() - known)
    backdated = [
        _Dated(order.order_uid, date, changes.stamp)
        for order in stored
        if (date := by_uid[order.order_uid].created_at) < order.creation_date
    ]
    rows.update(orders, backdated)
    rows.insert(orders, [by_uid[uid].candidate(changes.stamp) for uid in fresh])
    rows.insert(yields, [Yield(order.creation.id, order.uid, order.block) for order in new])
    relink(changes, known | {order.uid for order in new if not order.creation.is_open})
    count_trades(changes, rows.present(trades.c.order_uid, fresh))


def yielded_by(rows: Rows, creation_ids: Iterable[str]) -> set[str]:
    """The UIDs of these creations' orders."""
    return rows.values_for(_YIELDED, creation_ids)


def hand_over(rows: Rows, old: Creation, new: Creation) -> None:
    """Have `new` yield the orders of `old`, in its place. Each keeps its block, for reorgs."""
    moved = rows.among(Yield, yields.c.creation_id, [old.id])
    rows.delete_among(yields.c.creation_id, [old.id])
    rows.insert(yields, [evolve(link, creation_id=new.id) for link in moved])


def relink(changes: Changes, uids: Collection[str]) -> None:
    """Bring orders into line with the creations that yield them. One with none goes."""
    rows, sources = changes.rows, defaultdict[str, list[_Source]](list)
    for source in rows.fetch_for(_Source, _SOURCES, uids):
        sources[source.order_uid].append(source)
    orphans = set(uids) - sources.keys()
    moved = []
    for stored in rows.among(_Parentage, orders.c.order_uid, uids):
        uid, parent = stored.order_uid, stored.conditional_order_generator_id
        if uid in orphans:
            changes.touched.add(parent)
            continue
        first = min(source.generator_id for source in sources[uid])
        current = any(s.is_current_run for s in sources[uid] if s.generator_id == first)
        if (first, current) != (parent, stored.current_run):
            changes.touched.update((first, parent))
            moved.append(_Parentage(uid, first, current, changes.stamp))
    rows.update(orders, moved)
    rows.delete_among(orders.c.order_uid, orphans)
    rows.set(trades.c.order_uid, orphans, retry_at=int(now()), attempts=0)  # strays again

    def withdrawal(order: StoredOrder) -> Withdrawal:
        own = sources[order.order_uid]
        ends = [(s.ended_block, s.ended_time) for s in own if s.ended_block is not None]
        return Withdrawal(Moment(*max(ends)) if len(ends) == len(own) else None, changes.head)

    _apply(changes, rows.among(StoredOrder, orders.c.order_uid, sources), withdrawal)


def count_trades(changes: Changes, uids: Collection[str], undone_at: int | None = None) -> None:
    """Bring orders into line with their Trade logs, of which a reorg may have undone some."""
    rows, sums = changes.rows, dict[str, tuple[int, int]]()
    stored = rows.among(StoredOrder, orders.c.order_uid, uids)
    for trade in rows.among(_Amounts, trades.c.order_uid, [order.order_uid for order in stored]):
        sold, bought = sums.get(trade.order_uid, (0, 0))
        sold, bought = sold + trade.sell_amount, bought + trade.buy_amount
        sums[trade.order_uid] = min(sold, _MOST_AMOUNT), min(bought, _MOST_AMOUNT)
    rows.set(trades.c.order_uid, sums, retry_at=None, signed_hash=None)  # they are no strays

    def traded(order: StoredOrder) -> Traded:
        proven = order.proven(*sums.get(order.order_uid, (None, None)))
        return Traded(proven, undone_at or changes.head.time, undone=undone_at is not None)

    _apply(changes, stored, traded)


def answer(changes: Changes, lookups: Mapping[bytes, Lookup[BookOrder]], asked: Moment) -> None:
    """Take in lookups by UID. One that decides nothing leaves its order waiting."""
    rows, window = changes.rows, changes.rows.chain.window_seconds
    answers = {to_hex(uid): Answered(lookup, asked) for uid, lookup in lookups.items()}
    decided, deferred, awaiting = [], [], defaultdict[str, list[StoredOrder]](list)
    for order in rows.among(StoredOrder, orders.c.order_uid, answers):
        fact = answers[order.order_uid]
        if isinstance(fact.lookup, Unavailable):
            deferred.append(order.order_uid)
        elif needs_listing(order.tracked(), fact, window):
            awaiting[to_hex(owner_of(from_hex(order.order_uid)))].append(order)
        else:
            decided.append(order)
    _apply(changes, decided, lambda order: answers[order.order_uid])
    look_up_at(rows, deferred, int(now()) + RETRY_SECONDS)
    rows.update(
        orders, [_Awaiting(o.order_uid, owner) for owner, own in awaiting.items() for o in own]
    )
    requests.for_listings(
        rows,
        [
            requests.ListingRequest(
                owner,
                owed_at=min(asked.time if o.due_at is None else o.due_at for o in own),
                back_to=min(o.possible_valid_after_timestamp for o in own) - window,
            )
            for owner, own in awaiting.items()
        ],
    )


def settle(changes: Changes, lookups: Mapping[str, Lookup[BookOrder]], asked: Moment) -> None:
    """Take in answers that need no second opinion, for those orders that still await any."""
    stored = changes.rows.among(StoredOrder, orders.c.order_uid, lookups)
    unsettled = [order for order in stored if order.tracked().due_at is not None]
    _apply(changes, unsettled, lambda order: Answered(lookups[order.order_uid], asked))


def look_up_at(rows: Rows, uids: Collection[str], clock_time: int) -> None:
    """Have orders looked up by the clock, in a way that readiness does not wait for."""
    rows.set(orders.c.order_uid, uids, due_at=None, retry_at=clock_time, awaited_listing=None)


def rewind(changes: Changes) -> None:
    """Distrust the answers that were asked for after the head."""
    doubtful = changes.rows.fetch(StoredOrder, _ANSWERED_AFTER, block=changes.head.block)
    _apply(changes, doubtful, lambda _: Rewound(changes.head))


def _apply(
    changes: Changes, stored: Iterable[StoredOrder], fact_of: Callable[[StoredOrder], OrderFact]
) -> None:
    rows, updates, changed = changes.rows, list[OrderState](), list[str]()
    for order in stored:
        before, fact = order.tracked(), fact_of(order)
        after = transition(before, fact, rows.chain.window_seconds)
        if after == before and not isinstance(fact, Answered):
            continue
        stamp, promoted_at = order.updated_at_block, order.promoted_at
        if after.status != before.status or after.executed != before.executed:
            stamp = changes.stamp
            promoted_at = (promoted_at or changes.head.time) if after.status else None
            changed.append(order.order_uid)
            changes.statuses[after.status or "candidate"] += 1
        state = OrderState.of(order.order_uid, after, stamp, promoted_at)
        if order.is_waiting and not isinstance(fact, Answered):
            state = evolve(
                state, due_at=None, retry_at=order.retry_at, awaited_listing=order.awaited_listing
            )
        updates.append(state)
    rows.update(orders, updates)
    changes.touched.update(rows.values_for(_GENERATORS_OF, changed))
