"""Judges each change to the stored orders by what the indexer can have been told."""

from collections.abc import Iterator
from itertools import combinations
from math import inf

from botkit.abi import short
from bots.indexer.cow.orders import owner_of, valid_to_of
from bots.indexer.sandbox.fills import Executed
from bots.indexer.sandbox.market import Market
from bots.indexer.sandbox.stored import FINAL, Snapshot, StoredOrder


def unfounded_changes(market: Market, before: Snapshot, after: Snapshot) -> Iterator[str]:
    """The changes that nothing bears out, however late the indexer may be."""
    rewound = before.cursor.rewinds != after.cursor.rewinds
    if after.cursor.block < before.cursor.block and not rewound:
        yield f"the cursor went back to block {after.cursor.block:,} with no rollback"
    if after.newest_fact_block > after.cursor.block:
        yield f"it keeps a fact of block {after.newest_fact_block:,}, which is past its cursor"
    for uid, order in after.orders.items():
        if (old := before.orders.get(uid)) is order:
            continue
        if reason := _unfounded_fill(market, uid, order) or _unfounded_status(market, uid, order):
            yield f"{short(uid)} is stored as {order.status or 'a candidate'}, {reason}"
        if not old or (old.status, old.sold) == (order.status, order.sold):
            continue
        if order.updated_at_block <= before.cursor.block:
            yield f"{short(uid)} changed, and a client that syncs by block would not see it"
        if not (rewound or _may_change(market, uid, old, order)):
            yield f"{short(uid)} went from {old.status} to {order.status}, with no reorg"


def _may_have_lost_a_fill(market: Market, uid: bytes) -> bool:
    return market.node.reorged_at >= market.solver.first_offered_at.get(uid, inf)


def _unfounded_fill(market: Market, uid: bytes, order: StoredOrder) -> str | None:
    book, executed = market.orderbook, Executed(order.sold, order.bought)
    if order.fee and order.fee not in (said.fee for said in book.said.get(uid, ())):
        return "with a fee that the orderbook never showed"
    if _may_have_lost_a_fill(market, uid):
        return "with more than was ever sold" if order.sold > market.solver.offered[uid] else None
    fills = book.fills.of(uid)
    # While it catches up, it may have a later fill before an earlier one.
    subsets = (some for count in range(len(fills), -1, -1) for some in combinations(fills, count))
    if executed not in map(Executed.of, subsets):
        return "with a fill that the chain never had"
    if order.status == "fulfilled" and (not fills or executed.left_of(book.posted[uid].order)):
        return "though it is not filled"
    return None


def _unfounded_status(market: Market, uid: bytes, order: StoredOrder) -> str | None:
    book, valid_to = market.orderbook, valid_to_of(uid)
    asked_at = book.answered_at.get(uid, 0)
    withdrawn_at = market.withdrawn_at.get(owner_of(uid), inf)
    if order.status == "open" and not (order.sold or uid in book.said):
        return "though the orderbook never showed it"
    if order.status == "expired" and asked_at <= valid_to:
        return "with no answer since it expired"
    if order.status == "cancelled" and asked_at <= withdrawn_at:
        return "with no answer since a removal"
    if order.status == "cancelled" and withdrawn_at > valid_to:
        return "though it expired before any removal"
    return None


def _may_change(market: Market, uid: bytes, old: StoredOrder, new: StoredOrder) -> bool:
    if new.sold < old.sold or (old.status == "fulfilled" and new.status != "fulfilled"):
        return _may_have_lost_a_fill(market, uid)
    if old.status == new.status or old.status not in FINAL or new.status == "fulfilled":
        return True
    if owner_of(uid) in market.created_again:
        return old.status == "cancelled" or new.status == "cancelled"
    return (old.status, new.status) == ("expired", "cancelled")  # a removal that was seen late
