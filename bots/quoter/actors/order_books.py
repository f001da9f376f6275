"""Fits plans to the order book, which is read only when a plan's turn has come."""

import trio
from attrs import define, field

from bots.quoter.clients.api import MorphoApi
from bots.quoter.policies import Book, Plan
from bots.quoter.policies.settings import SlotId
from bots.quoter.policies.usage import crossed_interval_seconds


@define
class OrderBooks:
    """Reads markets' order books from the API, and fits plans to them.

    While a stranger's offer displaces rungs, every cycle plans to put them back, and the book
    turns that plan down. Such a book is reused for a while, so that it is not read every cycle.
    """

    api: MorphoApi
    _blocking_books: dict[SlotId, tuple[Book, float]] = field(factory=dict, init=False)

    async def read(self, plan: Plan) -> Book:
        """The order book of a plan's market, without its dust offers. May raise `Outage`."""
        return await self.api.book(plan.market_id, plan.dust_assets)

    async def fit(self, plan: Plan) -> tuple[Plan, Book] | None:
        """The plan, made again with the order book in view, and that book.

        Returns None if the book leaves nothing to do. May raise `Outage`.
        """
        if not plan.revise:
            return plan, Book()
        if remembered := self._blocking_books.get(plan.slot):
            book, read_at = remembered
            reuse_seconds = crossed_interval_seconds(len(self._blocking_books))
            if trio.current_time() - read_at < reuse_seconds and not plan.revise(book):
                return None
            del self._blocking_books[plan.slot]
        book = await self.read(plan)
        if revised := plan.revise(book):
            return revised, book
        self._blocking_books[plan.slot] = book, trio.current_time()
        return None
