import trio

from botkit import Actor, Outage, Supervisor, emit, listen
from botkit.ops import Printer
from botkit.reads import Reader
from botkit.testing import simulate

# This stands in for an API that goes down once.
feed = iter([100, 101, None, *range(102, 200)])


class PriceReader(Reader[int]):
    async def read(self) -> int:
        if (price := next(feed)) is None:
            raise Outage("the feed is down")  # halts, and later resumes
        return price


class Trader(Actor[int]):
    async def receive(self, price: int) -> None:
        emit("offer.posted", f"offering at {price + 1}")


async def cancel_offers() -> None:
    emit("offers.cancelled", "nothing is live")


async def main() -> None:
    bot = Supervisor("bot", cleanup=cancel_offers)
    bot.add(PriceReader, subscriber=bot.add(Trader), interval_seconds=10)
    with listen(Printer()), trio.move_on_after(45):
        await bot.run()


simulate(main)  # in fast-forward; trio.run(main) takes the real 45 seconds
