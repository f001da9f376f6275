"""Asks the orderbook about orders that are due. If it cannot answer, they stay as they are."""

from collections import defaultdict
from collections.abc import Container, Iterator
from functools import partial
from itertools import islice
from typing import Never

import trio
from attrs import Factory, define, field

from botkit import Actor, Gauge, Health
from botkit.reads import Absent, Lookup, Unavailable
from bots.indexer.actors.recorder import Store
from bots.indexer.cow.orders import owner_of, valid_to_of
from bots.indexer.facts import Answers, History, Tick
from bots.indexer.listings import Listings
from bots.indexer.orderbook import UIDS_PER_REQUEST, Orderbook
from bots.indexer.policies import BookOrder
from bots.indexer.store import work

_IDLE_SECONDS = 30
_RETRY_WATCH_SECONDS = 10
_OUTAGE_PAUSE_SECONDS = 5
_ORDERS_PER_ROUND = 4 * UIDS_PER_REQUEST
_LISTINGS_PER_ROUND = 20


@define
class Confirmer(Actor[Never]):
    """An unavailable orderbook halts nothing. It shows in readiness and in the metrics."""

    store: Store
    orderbook: Orderbook
    _listings: Listings = field(
        default=Factory(lambda self: Listings(self.orderbook), takes_self=True), init=False
    )
    _retry_until: float = field(default=0, init=False)

    async def run(self) -> None:
        await self.store.lead()
        self._retry_until = trio.current_time() + _RETRY_WATCH_SECONDS  # the last run's deferrals
        while True:
            changed, resting = self.store.next_change, self._listings.resting()
            due = await self.store.read(partial(work.due, most=_ORDERS_PER_ROUND, resting=resting))
            if due and due.more_parts:
                await self.store.record(Tick())
            if due and (due.orders or due.flash_loans or due.history):
                if await self._confirm(due):
                    await self._recover_history(due)
                else:
                    await trio.sleep(_OUTAGE_PAUSE_SECONDS)
                continue
            retrying = resting or trio.current_time() < self._retry_until
            if not retrying:
                self.orderbook.failure = None  # nothing waits on it
            with trio.move_on_after(1 if retrying else _IDLE_SECONDS):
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

    async def _confirm(self, due: work.Due) -> bool:
        """False if the orderbook is down."""
        orders = await self.orderbook.by_uids(due.orders)
        if self.orderbook.failure and due.orders and isinstance(orders[due.orders[0]], Unavailable):
            return False
        await self._second_opinion(orders, due.undecided, due.asked.head.time)
        loans = await self.orderbook.by_uids(due.flash_loans)
        await self._second_opinion(loans, loans.keys(), due.asked.head.time)
        if any(isinstance(each, Unavailable) for each in (*orders.values(), *loans.values())):
            self._retry_until = trio.current_time() + _RETRY_WATCH_SECONDS
        if orders or loans:
            await self.store.record(Answers(due.asked, orders, loans))
        return True

    async def _second_opinion(
        self, lookups: dict[bytes, Lookup[BookOrder]], undecided: Container[bytes], time: int
    ) -> None:
        """`by_uids` is reported to forget old orders, so the owner's listing has the last word."""
        by_owner = defaultdict[bytes, list[bytes]](list)
        for uid in list(lookups):
            old = valid_to_of(uid) < time - self.store.config.chain.window_seconds
            if old and uid in undecided and isinstance(lookups[uid], Absent):
                by_owner[owner_of(uid)].append(uid)
                del lookups[uid]  # if its turn does not come, it stays due for the next round
        for owner, uids in islice(by_owner.items(), _LISTINGS_PER_ROUND):
            lookups |= await self._listings.look_up(owner, uids, time)

    async def _recover_history(self, due: work.Due) -> None:
        """Polled types leave no trace on chain, so their past orders come from the listing."""
        if wanted := due.history:
            orders, following = await self._listings.page(wanted.owner, wanted.offset)
            if orders or following != wanted.offset:
                await self.store.record(History(due.asked, wanted.generator_ids, orders, following))
