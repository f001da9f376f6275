"""Fits plans to the order book, which is read only when a plan's turn has come."""

import trio
from attrs import define, field

from bots.quoter.clients.api import MorphoApi
from bots.quoter.policies import Book, Plan
from bots.quoter.policies.state import SlotId
from bots.quoter.policies.usage import crossed_interval_seconds


@define
class Books:
    """Reads books for one publisher, and remembers those that left a plan with nothing to do.

    While a stranger's offer displaces rungs, each cycle plans them again. The book that said so
    answers those plans for a while, so that such a market is not read every cycle.
    """

    api: MorphoApi
    _in_the_way: dict[SlotId, tuple[Book, float]] = field(factory=dict, init=False)

    async def read(self, plan: Plan) -> Book:
        """Its market's book, without what is dust to its strategy. May raise `Outage`."""
        return await self.api.book(plan.market_id, plan.dust_assets)

    async def fit(self, plan: Plan) -> tuple[Plan, Book] | None:
        """The plan as the book allows it, with that book, or None to rest. May raise `Outage`."""
        if not plan.revise:
            return plan, Book()
        if remembered := self._in_the_way.get(plan.slot):
            book, read_at = remembered
            recent = trio.current_time() - read_at < crossed_interval_seconds(len(self._in_the_way))
            if recent and not plan.revise(book):
                return None
            del self._in_the_way[plan.slot]
        book = await self.read(plan)
        if revised := plan.revise(book):
            return revised, book
        self._in_the_way[plan.slot] = book, trio.current_time()
        return None
