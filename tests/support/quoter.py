"""The quoter on its sandbox, in virtual time."""

from argparse import Namespace
from contextlib import asynccontextmanager
from random import Random

import httpx
import trio
from attrs import evolve

from botkit import emit
from botkit.abi import (
    MULTICALL3,
    decode,
    encode,
    from_hex,
    to_hex,
)
from botkit.ops import Invocation
from botkit.ops.output import Printer
from botkit.testing import capture_events, network, running
from bots.quoter.cli import bot
from bots.quoter.clients.chain import ChainReader
from bots.quoter.sandbox import QuoterSandbox, Setting
from tests.support.meddling import rewrite


def sandbox(**setting):
    return QuoterSandbox(Random(1), setting=Setting(**setting))


@asynccontextmanager
async def quoting(world, *, wait=30):
    async with running(bot, world) as process:
        await trio.sleep(wait)
        yield process
        assert not process.events.named("actor.crashed")


def reuse_the_publishers_first_reading(monkeypatch):
    """It reads every market before each tree, which for 100 takes the sandbox's EVM 20 s."""
    read, readings = ChainReader.snapshot, []

    async def snapshot(self):
        readings[:] = readings or [await read(self)]
        return readings[0]

    monkeypatch.setattr(ChainReader, "snapshot", snapshot)


async def publish_in_every_market(world, process):
    while len(process.events.named("ladder.published")) < len(world.markets):
        await process.events.next("ladder.published", within=200)


async def lose_the_journal(process, seconds_ago):
    """Leaves a ladder live that only the Mempool's logs know of."""
    await process.events.next("ladder.published")
    await process.kill(lose_folder=True)
    await trio.sleep(seconds_ago)


def sent(world):
    """What each of the maker's mined transactions was for, in order."""
    at = world.deployment
    names = {at.mempool: "publish", at.ecrecover: "cancel", at.midnight: "multicall"}
    names[world.maker] = "void"
    return [
        names.get(tx.to) or ("ratify" if tx.data[-1] else "cancel") for tx in world.transactions()
    ]


def markets_quoted(world):
    return {item.offer.market for item in world.takeable()}


def failing(world, provider, when, fault=503):
    """Make one provider fail the requests that `when` picks. Returns a function that ends it."""

    async def middleware(request, inner):
        if not when(request):
            return await inner(request)
        if fault == "hang":
            await trio.sleep_forever()
        return fault if isinstance(fault, httpx.Response) else httpx.Response(fault)

    return world.providers[provider].intercept(middleware)


def reading_book_of(market):
    return lambda request: f"books/{to_hex(market.id)}" in request.url.path


def answering(world, selected, answer, provider="rpc"):
    """Have the contract reads that `selected(data)` picks return `answer`, or revert if it is None.

    It reaches inside multicalls too. Returns a function that ends it.
    """

    def change(call, reply):
        if call["method"] != "eth_call" or "result" not in reply:
            return
        to, data = (from_hex(call["params"][0][name]) for name in ("to", "data"))
        if to == MULTICALL3:
            (asked,) = decode("(address,bool,bytes)[]", data[4:])
            (results,) = decode("(bool,bytes)[]", from_hex(reply["result"]))
            changed = [
                (answer is not None, answer or b"") if selected(inner) else result
                for (_, _, inner), result in zip(asked, results, strict=True)
            ]
            reply["result"] = to_hex(encode("(bool,bytes)[]", changed))
        elif selected(data):
            del reply["result"]
            reverted = {"error": {"code": 3, "message": "execution reverted"}}
            reply.update(reverted if answer is None else {"result": to_hex(answer)})

    return rewrite(world.providers[provider], change)


async def command(name, process, world, **args):
    """Run one of the quoter's own commands. Returns its exit code and its events."""
    (found,) = (command for command in bot.commands if command.name == name)
    with network(world), capture_events() as events:
        return await found.run(invocation(process, emergency=found.emergency, **args)), events


class EventPrinter(Printer):
    """Turns a command's result into an event."""

    def result(self, name, lines, level="info", **fields):
        emit(name, "\n".join(lines), level, **fields)


def invocation(process, *, emergency=False, **args):
    return Invocation(
        evolve(bot, load=lambda path, environ: process.config, load_essentials=None),
        Namespace(**{"config": None, "group": None, "monitor": False, **args}),
        {"XDG_STATE_HOME": str(process.folder.path.parent.parent)},
        EventPrinter(),
        emergency=emergency,
    )
