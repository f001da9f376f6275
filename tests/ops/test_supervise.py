"""One-shot commands, which `supervise` runs so that they respect halts."""

import pytest
import trio

from botkit import Actor, Outage
from botkit.ops import CommandFailed, supervise
from tests.ops.orders import halt, starts_halted
from tests.ops.toy import OrderBook, invocation, toy


async def one_shot(bot, work, **options):
    call = invocation(bot, **options)
    with call.folder.lock():
        async with bot.build(call.config, call.folder.path) as root:
            return await supervise(call, root, work)


async def test_a_one_shot_command_refuses_while_halted_unless_it_is_an_emergency():
    async def work():
        return "done"

    bot = toy(OrderBook())
    assert await one_shot(bot, work) == "done"
    await halt(bot)
    with pytest.raises(CommandFailed, match="halted until `resume`: asked"):
        await one_shot(bot, work)
    assert await one_shot(bot, work, emergency=True) == "done"
    assert await starts_halted(bot)


async def test_a_halt_ends_a_one_shot_command_that_is_under_way():
    bot, began, codes = toy(book := OrderBook()), trio.Event(), []

    async def work():
        began.set()
        await trio.sleep_forever()

    async def operator():
        await began.wait()
        codes.append(await halt(bot))

    async with trio.open_nursery() as nursery:
        nursery.start_soon(operator)
        with pytest.raises(CommandFailed, match="asked"):
            await one_shot(bot, work)
    assert (codes, book.offers) == ([0], [])


async def test_an_outage_or_a_failure_ends_a_one_shot_command_with_its_clean_up():
    class Cut(Actor):
        async def run(self):
            raise Outage("no feed")

    async def failing_work():
        raise ValueError("a bug")

    book = OrderBook()
    with pytest.raises(CommandFailed, match="no feed"):
        await one_shot(toy(book, Cut), trio.sleep_forever)
    with pytest.raises(ValueError, match="a bug"):
        await one_shot(toy(book), failing_work)
    assert (book.offers, book.cancels) == ([], 2)
