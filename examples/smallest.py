"""The smallest supervised bot. An outage halts it, it cleans up, and it resumes by itself."""

import trio
from attrs import define

from botkit import Actor, Outage, ResumePolicy, Supervisor, emit, listen
from botkit.ops import Printer
from botkit.reads import Reader


@define(kw_only=True)
class Prices(Reader[int]):
    feed: list[int | None]

    async def read(self) -> int:
        if (price := self.feed.pop(0)) is None:
            raise Outage("the feed is down")
        return price


class Trader(Actor[int]):
    async def receive(self, price: int) -> None:
        emit("offer.posted", f"offering at {price + 1}")
        if price == 105:
            bot.stop()


async def cancel_offers() -> None:
    emit("offers.cancelled", "nothing is live")


bot = Supervisor("bot", cleanup=cancel_offers, resume=ResumePolicy(first_wait_seconds=0.1))
feed = [100, 101, None, None, *range(102, 200)]
bot.add(Prices, subscriber=bot.add(Trader), interval_seconds=0.1, feed=feed)

with listen(Printer()):
    trio.run(bot.run)
