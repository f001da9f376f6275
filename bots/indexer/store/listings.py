"""Stores the pages of owners' listings, and how far each is read."""

import sqlalchemy as sa

from botkit import now
from botkit.abi import to_hex
from botkit.reads import Absent, Found
from bots.indexer.facts import Listed, OrderbookReply
from bots.indexer.policies import Listing
from bots.indexer.policies.listings import after_failure, after_page, refreshed_later
from bots.indexer.store import flash_loans, orders, tables, trades
from bots.indexer.store.changes import Changes
from bots.indexer.store.rows import CHAIN, KEYS, Rows
from bots.indexer.store.tables import generators, listings

_TRIES_OF_A_DOUBTFUL_PAGE = 4

_G, _O = generators.c, tables.orders.c
_AWAITING = sa.select(_O.order_uid).where(_O.chain_id == CHAIN, _O.awaited_listing.in_(KEYS))
_OF_OWNER = sa.select(_G.event_id).where(_G.chain_id == CHAIN, _G.owner.in_(KEYS))
_WITHOUT_HISTORY = _OF_OWNER.where(~_G.history_backfilled)
_STILL_POLLED = _OF_OWNER.where(
    sa.exists().where(
        tables.creations.c.id == _G.creation_id,
        tables.creations.c.chain_id == _G.chain_id,
        tables.creations.c.poll_at.is_not(None),
    )
).limit(1)


def record(changes: Changes, listed: Listed) -> None:
    """Store a page's orders and how far the pass has come, or else schedule another try."""
    rows, page, owner, time = changes.rows, listed.page, listed.listing.owner, int(now())
    (listing,) = rows.among(Listing, listings.c.owner, [owner])
    if page:
        trades.recover(changes, page.orders)
        found = {order.uid: Found(order) for order in page.orders}
        orders.settle(changes, {to_hex(u): f for u, f in found.items()}, listed.asked)
        flash_loans.answer(changes, found, listed.asked)
    if page is None or _is_doubtful(rows, listing, page):
        serves_others = page is not None or listed.serves_others
        rows.update(listings, [after_failure(listing, time, serves_others=serves_others)])
        return
    size = len(page.orders) + len(page.unreadable)
    listing = after_page(listing, listed.listing, page.orders, size, time)
    if listing.retry_at is None:
        unlisted = dict.fromkeys(rows.values_for(_AWAITING, [owner]), Absent())
        orders.settle(changes, unlisted, listed.asked)
        rows.set(_G.event_id, rows.values_for(_WITHOUT_HISTORY, [owner]), history_backfilled=True)
        if rows.values_for(_STILL_POLLED, [owner]):
            listing = refreshed_later(listing, time)
    rows.update(listings, [listing])


def _is_doubtful(rows: Rows, listing: Listing, page: OrderbookReply) -> bool:
    """Whether to ask for a page again. No order is called absent while it may be on one."""
    if not page.unreadable:
        return False
    awaiting = rows.values_for(_AWAITING, [listing.owner])
    may_be_awaited = any(uid is None or to_hex(uid) in awaiting for uid in page.unreadable)
    return (may_be_awaited and bool(awaiting)) or listing.failures + 1 < _TRIES_OF_A_DOUBTFUL_PAGE
