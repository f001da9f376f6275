"""A bot whose one offer is an entry in a list. Run as a program, it can be told to misbehave."""

import os
import re
import sys
import time
from argparse import Namespace
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

import trio
from attrs import Factory, define, evolve, frozen

from botkit import Actor, Supervisor, config, emit, listen
from botkit.chain import Journal
from botkit.ops import Bot, Command, Invocation, Printer, run_command, start, supervise
from botkit.testing import Events


@frozen(kw_only=True)
class Essentials:
    maker_name: str = "toy"


@frozen(kw_only=True)
class Settings(Essentials):
    spread_bps: int = 10


@define
class OrderBook:
    offers: list = Factory(list)
    cancels_work: bool = True
    cancels: int = 0

    async def cancel(self):
        if not self.cancels_work:
            raise OSError("the book is down")
        self.cancels += 1
        self.offers.clear()


@define
class Maker(Actor):
    book: OrderBook

    async def run(self):
        self.book.offers.append("offer")
        emit("offer.posted", "posted")


def toy(book, *actors, **changes):
    @asynccontextmanager
    async def build(settings, folder):
        with Journal(folder / "journal.db"):
            root = Supervisor("toy", permanent=True)
            making = Supervisor("making", cleanup=book.cancel, leftovers=lambda: book.offers)
            root.nest(making).add(Maker, book)
            for actor in actors:
                making.add(actor)
            yield root

    load = partial(config.load, Settings)
    bot = Bot(name="toy", summary="", load=load, identity=lambda c: c.maker_name, build=build)
    return evolve(bot, **changes)


def invocation(bot, *, emergency=False, **options):
    defaults = {"config": None, "port": None, "host": "127.0.0.1", "stop_timeout": 1}
    args = Namespace(**{**defaults, "reason": "asked", "timeout": 10, **options})
    return Invocation(bot, args, os.environ, Printer(), emergency=emergency)


@asynccontextmanager
async def in_process(bot, **options):
    """`start`, for the length of the block. Yields its events."""
    events = Events()
    with listen(events), trio.fail_after(60):
        async with trio.open_nursery() as nursery:
            nursery.start_soon(start, invocation(bot, **options))
            while not events.named("bot.started"):
                await trio.sleep(0.01)
            await trio.sleep(0.01)
            yield events
            nursery.cancel_scope.cancel()


class Sleeper(Actor):
    async def run(self):
        emit("trouble.begins", "")
        time.sleep(3600)


class Backtracker(Actor):
    async def run(self):
        emit("trouble.begins", "")
        await trio.sleep(0.1)
        re.match("(a+)+b", "a" * 100)


class Immortal(Actor):
    async def run(self):
        with trio.CancelScope(shield=True):
            await trio.sleep_forever()


async def once(call):
    async with call.bot.build(call.config, call.folder.path) as root:
        await supervise(call, root, partial(trio.sleep, 0.01), stop_seconds=0.1)
    return 0


if __name__ == "__main__":
    from botkit.ops import watchdog

    watchdog.BLOCKED_SECONDS = 1
    actors = [globals()[name] for name in os.environ.get("TOY_ACTORS", "").split()]
    bot = toy(OrderBook(), *actors, commands=[Command("once", "", once)])
    sys.exit(run_command(bot, sys.argv[1:]))

PROGRAM = Path(__file__)
