"""Asks the orderbook about orders that are due. If it cannot answer, they stay as they are."""

from collections.abc import Iterator
from functools import partial
from typing import Never

import trio
from attrs import define, field

from botkit import Actor, Gauge, Health
from botkit.reads import Absent, Lookup, Unavailable
from bots.indexer.actors.recorder import Store
from bots.indexer.cow.orders import owner_of, valid_to_of
from bots.indexer.facts import Answers, History, Tick
from bots.indexer.orderbook import PAGE_SIZE, UIDS_PER_REQUEST, Orderbook, Page
from bots.indexer.policies import BookOrder
from bots.indexer.store import work

_IDLE_SECONDS = 30
_RETRY_WATCH_SECONDS = 10
_OUTAGE_PAUSE_SECONDS = 5
_LISTINGS_PER_ROUND = 5
_LISTINGS_KEPT = 256


@define
class Confirmer(Actor[Never]):
    """An unavailable orderbook halts nothing. It shows in readiness and in the metrics."""

    store: Store
    orderbook: Orderbook
    _fills: dict[bytes, tuple[int, Page]] = field(factory=dict, init=False)
    _retry_until: float = field(default=0, init=False)

    async def run(self) -> None:
        await self.store.lead()
        self._retry_until = (
            trio.current_time() + _RETRY_WATCH_SECONDS
        )  # of the last run's deferrals
        while True:
            changed = self.store.next_change
            due = await self.store.read(partial(work.due, most=UIDS_PER_REQUEST))
            if due and due.more_parts:
                await self.store.record(Tick())
            if due and (due.orders or due.flash_loans or due.history):
                await self._confirm(due)
                await self._recover_history(due)
                await trio.sleep(_OUTAGE_PAUSE_SECONDS if self.orderbook.failure else 0)
                continue
            retrying = trio.current_time() < self._retry_until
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

    async def _confirm(self, due: work.Due) -> None:
        orders = await self.orderbook.by_uids(due.orders)
        if due.orders and self.orderbook.failure:
            return
        await self._second_opinion(due, orders)
        loans = await self.orderbook.by_uids(due.flash_loans)
        if any(isinstance(each, Unavailable) for each in (*orders.values(), *loans.values())):
            self._retry_until = trio.current_time() + _RETRY_WATCH_SECONDS
        if orders or loans:
            await self.store.record(Answers(due.asked, orders, loans))

    async def _second_opinion(self, due: work.Due, lookups: dict[bytes, Lookup[BookOrder]]) -> None:
        """`by_uids` is reported to forget old orders, so the owner's listing has the last word."""
        time, fetched = due.asked.head.time, 0
        old = time - self.store.config.chain.window_seconds
        absent = (uid for uid, lookup in lookups.items() if isinstance(lookup, Absent))
        for uid in [uid for uid in absent if uid in due.never_found and valid_to_of(uid) < old]:
            owner = owner_of(uid)
            if owner not in self._fills or self._fills[owner][0] <= valid_to_of(uid):
                if fetched == _LISTINGS_PER_ROUND:
                    del lookups[uid]  # it stays due, for the next round
                    continue
                fetched += 1
                listing = await self.orderbook.account_fills(owner)
                if isinstance(listing, Unavailable):
                    lookups[uid], fetched = listing, _LISTINGS_PER_ROUND
                    continue
                self._fills[owner] = time, listing
            lookups |= self._fills[owner][1].lookups([uid])
        for owner in list(self._fills)[:-_LISTINGS_KEPT]:
            del self._fills[owner]

    async def _recover_history(self, due: work.Due) -> None:
        """Polled types leave no trace on chain, so their past orders come from the listing."""
        if wanted := due.history:
            page = await self.orderbook.account_page(wanted.owner, wanted.offset)
            if isinstance(page, Page):
                following = wanted.offset + PAGE_SIZE if page.size >= PAGE_SIZE else None
                await self.store.record(
                    History(due.asked, wanted.generator_ids, page.orders, following)
                )
