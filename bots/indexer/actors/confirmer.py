"""Asks the orderbook about orders that are due. If it cannot answer, they stay as they are."""

from collections.abc import Iterator, Sequence
from functools import partial
from math import inf
from typing import Never

import trio
from attrs import define

from botkit import Actor, Gauge, Health, emit, now
from botkit.abi import from_hex, short
from botkit.reads import Lookup, Unavailable
from bots.indexer.actors.store import Store
from bots.indexer.clients.orderbook import UIDS_PER_REQUEST, Orderbook
from bots.indexer.facts import Answers, Listed, PartsDue
from bots.indexer.policies import BookOrder
from bots.indexer.policies.listings import MOST_ORDERS
from bots.indexer.store import work
from bots.indexer.store.work import is_due

_OUTAGE_PAUSE_SECONDS = 5
_ORDERS_PER_ROUND = 4 * UIDS_PER_REQUEST


@define
class Confirmer(Actor[Never]):
    """Looks up orders and reads owners' listings at the orderbook, as they fall due.

    An unavailable orderbook halts nothing. It shows in readiness and in the metrics.
    """

    store: Store
    orderbook: Orderbook

    async def run(self) -> None:
        await self.store.lead()
        while True:
            changed = self.store.next_change
            if await self._round():
                continue
            self.orderbook.failure = None  # nothing waits on it
            with trio.move_on_after(self._seconds_until_due()):
                await changed.wait()

    def health(self) -> Health:
        failure = self.orderbook.failure
        return Health(f"finds the orderbook unavailable: {failure}" if failure else None)

    def gauges(self) -> Iterator[Gauge]:
        where, book = {"chain": self.store.config.chain.name}, self.orderbook
        yield Gauge("indexer_orderbook_available", "0 while lookups fail", not book.failure, where)
        yield Gauge(
            "indexer_unreadable_items", "Items that did not parse", book.unreadable_items, where
        )

    def _seconds_until_due(self) -> float:
        """How long until work falls due by the clock. Other work comes with a new block."""
        agenda = self.store.agenda
        times = agenda.retries_at, agenda.strays_at, agenda.flash_loans_at, agenda.listings_at
        return max(1, min((time - now() for time in times if time is not None), default=inf))

    async def _round(self) -> bool:
        """Write parts, look up orders and read a listing's page. False if none was due."""
        store = self.store
        if wrote_parts := is_due(store.agenda.parts_at, store.cursor.head_time):
            await store.record(PartsDue())
        asked = await self._look_up()
        # A listing waits for the backlog of lookups, so that one pass serves all that need it.
        is_drained = asked < _ORDERS_PER_ROUND and store.cursor.backfilled
        if is_drained and is_due(store.agenda.listings_at, now()):
            return await self._list() or wrote_parts or asked > 0
        return wrote_parts or asked > 0

    async def _look_up(self) -> int:
        """Look up the orders that are due, and return how many there were."""
        cursor, agenda, time = self.store.cursor, self.store.agenda, int(now())
        by_clock = agenda.retries_at, agenda.strays_at, agenda.flash_loans_at
        if not (
            is_due(agenda.lookups_at, cursor.head_time) or any(is_due(at, time) for at in by_clock)
        ):
            return 0
        due = await self.store.read(
            partial(
                work.due, agenda=agenda, time=cursor.head_time, now=time, most=_ORDERS_PER_ROUND
            )
        )
        uids = list(dict.fromkeys([*due.orders, *due.strays, *due.flash_loans]))
        lookups = await self.orderbook.by_uids(uids)
        if is_down := bool(uids and self.orderbook.failure):  # those stay due, as they were
            lookups = {u: got for u, got in lookups.items() if not isinstance(got, Unavailable)}

        def of(some: Sequence[bytes]) -> dict[bytes, Lookup[BookOrder]]:
            return {uid: lookups[uid] for uid in some if uid in lookups}

        if lookups:
            answers = of(due.orders), of(due.strays), of(due.flash_loans)
            await self.store.record(Answers(cursor.rewinds, cursor.head, *answers))
        if is_down:
            await trio.sleep(_OUTAGE_PAUSE_SECONDS)
        return _ORDERS_PER_ROUND if is_down else len(uids)

    async def _list(self) -> bool:
        """Read one page of one owner's listing. False if none was due."""
        cursor = self.store.cursor
        if not (listing := await self.store.read(partial(work.next_listing, now=int(now())))):
            return False
        owner = from_hex(listing.owner)
        page = await self.orderbook.account_page(owner, listing.offset, listing.page_size)
        failure = self.orderbook.failure
        if failure and failure.retry_after:  # no fault of this owner's
            await trio.sleep(_OUTAGE_PAUSE_SECONDS)
            return True
        if listing.offset + listing.page_size >= MOST_ORDERS:
            message = f"only the newest {MOST_ORDERS:,} orders of {short(owner)} are read"
            emit("listing.cut", message, "warning", owner=owner)
        if isinstance(page, Unavailable):
            serves_others = listing.keeps_failing and await self.orderbook.serves_listings()
            listed = Listed(cursor.rewinds, cursor.head, listing, None, serves_others=serves_others)
        else:
            listed = Listed(cursor.rewinds, cursor.head, listing, page)
        await self.store.record(listed)
        return True
