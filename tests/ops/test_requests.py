"""Requests that a bot's own commands make of the running bot."""

import json
from pathlib import Path

import pytest
import trio
from attrs import evolve

from botkit import Outage
from botkit.config import ConfigError
from botkit.ops import HALT, Command, CommandFailed, halting, run_command
from tests.ops.toy import OrderBook, in_process, invocation, toy


async def test_the_running_bot_answers():
    async def answer(call, root, request):
        return [root.name, call.config.spread_bps, request]

    async with in_process(bot := toy(OrderBook(), answer=answer)):
        assert await invocation(bot).folder.request({"a": None}) == ["toy", 10, {"a": None}]


@pytest.mark.parametrize(
    ("error", "raised", "says"),
    [
        (ConfigError("spreadBps: must be even"), ConfigError, "must be even"),
        (Outage("the node is down"), CommandFailed, "the node is down"),
        (ExceptionGroup("", [KeyError()]), CommandFailed, "KeyError"),
    ],
)
async def test_a_failure_reaches_the_command_and_leaves_the_bot_running(error, raised, says):
    async def answer(call, root, request):
        raise error

    async with in_process(bot := toy(book := OrderBook(), answer=answer)):
        for _ in range(2):
            with pytest.raises(raised, match=says):
                await invocation(bot).folder.request("reload")
        assert book.offers == ["offer"]


async def test_a_request_that_hangs_does_not_hold_up_a_halt(nursery):
    asked = trio.Event()

    async def answer(call, root, request):
        asked.set()
        await trio.sleep_forever()

    async def ask():
        with pytest.raises(CommandFailed, match="no running bot answered"):
            await invocation(bot).folder.request("reload")

    async with in_process(bot := toy(book := OrderBook(), answer=answer)):
        nursery.start_soon(ask)
        await asked.wait()
        assert (await halting.halt(invocation(bot, emergency=True)), book.offers) == (0, [])


async def test_a_request_fails_with_no_bot_to_take_it():
    with pytest.raises(CommandFailed, match="no running bot answered"):
        await invocation(bot := toy(OrderBook())).folder.request("reload")
    async with in_process(bot):
        with pytest.raises(CommandFailed, match="takes no requests"):
            await invocation(bot).folder.request("reload")


def test_loading_again_reads_the_env_file_again(capsys):
    def show(call):
        Path("x.env").write_text("SPREAD=2\n")
        print(json.dumps([call.config, call.load_again()]))
        return 0

    Path("x.env").write_text("SPREAD=1\n")
    bot = toy(
        OrderBook(), load=lambda _, environ: environ["SPREAD"], commands=[Command("s", "", show)]
    )
    assert run_command(bot, ["s", "--env-file", "x.env"]) == 0
    assert json.loads(capsys.readouterr().out) == ["1", "2"]


def test_a_bots_own_command_takes_the_place_of_a_standard_one():
    assert run_command(toy(OrderBook(), commands=[evolve(HALT, run=lambda call: 7)]), ["halt"]) == 7


def test_a_broken_line_in_the_env_file_does_not_defeat_halt():
    Path("x.env").write_text("NOTE=fine\nnot a setting\n")
    bot = toy(book := OrderBook(["old offer"]))
    assert run_command(bot, ["start", "--env-file", "x.env"]) == 2
    assert (run_command(bot, ["halt", "--env-file", "x.env"]), book.offers) == (0, [])
