"""Fits plans to the order book, which is read only when a plan's turn has come."""

import trio
from attrs import define, field

from bots.quoter.clients.api import MorphoApi
from bots.quoter.policies import Book, Plan
from bots.quoter.policies.state import SlotId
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
        """Its market's book, without what is dust to its strategy. May raise `Outage`."""
        return await self.api.book(plan.market_id, plan.dust_assets)

    async def fit(self, plan: Plan) -> tuple[Plan, Book] | None:
        """The plan as the book allows it, with that book, or None to rest. May raise `Outage`."""
        if not plan.revise:
            return plan, Book()
        if remembered := self._blocking_books.get(plan.slot):
            book, read_at = remembered
            recent = trio.current_time() - read_at < crossed_interval_seconds(
                len(self._blocking_books)
            )
            if recent and not plan.revise(book):
                return None
            del self._blocking_books[plan.slot]
        book = await self.read(plan)
        if revised := plan.revise(book):
            return revised, book
        self._blocking_books[plan.slot] = book, trio.current_time()
        return None
