"""The quoter: its calls, its speed in simulation, its memory, and how soon it cancels."""

import gc
import json
import os
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from functools import partial
from pathlib import Path
from random import Random

import trio
from attrs import evolve

from benchmarks.timing import interleaved, mib, seconds
from botkit import listen
from botkit.ops import StateFolder, run_command
from botkit.testing import capture_events, drill, running, simulate
from bots.quoter.cli import bot
from bots.quoter.sandbox import QuoterSandbox, Setting
from bots.quoter.sandbox.setting import ONE
from tests.support import ROOT
from tests.support.processes import BOTKIT, served, started

_NO_WATCH_FOR_FILLS = {"fillPollSeconds": 3600}


async def calls_per_cycle(markets, cycles, setup):
    """RPC calls per cycle after it publishes, including the Sender's watch for reorgs."""
    cash = markets * 10_000 * ONE  # so that every market has a ladder
    ladder = {"loopIntervalSeconds": 60, "maximumTotalExposureAssets": cash}
    setting = Setting(markets=markets, cash=cash, credit=0, ladder=ladder, setup=setup)
    world = QuoterSandbox(Random(0), setting=setting)
    async with running(bot, world) as process:
        await trio.sleep(90)
        before = world.providers["rpc"].calls.total()
        await trio.sleep(60 * cycles)
        # A bot that had halted, or stopped reading, would make few calls too.
        assert process.ready
        assert len(process.events.named("ladder.published")) == markets
        assert len(process.events.named("cycle.read")) >= cycles
        return (world.providers["rpc"].calls.total() - before) / cycles


def drill_day(length):
    """1,440 cycles, seven blips, a taker every ten minutes, and every checker."""
    day = QuoterSandbox.scenarios["incident"]
    day = evolve(
        day,
        seconds=length,
        seconds_between_trades=600,
        script=[blip for blip in day.script if blip.at < length],
    )

    def minutely(rng, _):
        return QuoterSandbox(rng, "incident")

    assert drill(bot, 0, day, sandbox=minutely).violation is None


class LongestStep(trio.abc.Instrument):
    longest = 0

    def before_task_step(self, task):
        self.began = time.perf_counter()

    def after_task_step(self, task):
        self.longest = max(
            self.longest, time.perf_counter() - getattr(self, "began", time.perf_counter())
        )


async def halts(config, folder, rounds):
    """From `halt` until the node has answered the cancel's broadcast, over loopback."""
    took, steps = [], LongestStep()
    async with bot.build(config, folder) as root, trio.open_nursery() as nursery:
        gc.freeze()  # as `start` does
        with capture_events() as events:
            nursery.start_soon(root.run)
            for _ in range(rounds):
                await events.next("ladder.published")
                trio.lowlevel.add_instrument(steps)  # after the first, which imports things
                await trio.sleep(0.5)
                for worker in root._supervision.branches()[0].workers():
                    for _ in range(worker.inbox.mailbox.capacity):
                        worker.inbox.offer(None)
                began = time.time()
                root.halt("benchmark")
                took.append((await events.next("tx.sent")).time - began)
                root.resume()
            root.stop()
    return 1000 * statistics.median(took), 1000 * steps.longest


class WidestSandbox(QuoterSandbox):
    """A maker rich enough for 128 rungs a side, each over the API's floor.

    Rungs that round to one tick are merged, which leaves about 127 offers.
    """

    def __init__(self, rng, scenario=None):
        plenty = 100_000 * ONE
        ladder = {
            "targetRate": {"strategy": "hardcoded", "hardcodedRateBps": 5400},
            "rungCount": 128,
            "stepBps": 40,
            "maximumRateBps": 11_000,
            "lowerRateBudgetAssets": plenty // 5,
            "higherRateBudgetAssets": plenty // 5,
            "targetMarketExposureAssets": plenty,
            "maximumTotalExposureAssets": plenty,
        }
        super().__init__(rng, scenario, Setting(cash=plenty, credit=plenty // 5, ladder=ladder))


def widest(tiny):
    """`halts` for the widest ladder. Its sandbox is served by this module, in another process."""
    with tempfile.TemporaryDirectory() as home:
        command = [sys.executable, "-m", __name__, "sandbox", "--dir", home, "--json"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=ROOT) as sandbox:
            try:
                config = bot.load(Path(json.loads(sandbox.stdout.readline())["settings"]), {})
                folder = StateFolder(bot.identity(config), {"XDG_STATE_HOME": home}).path
                return trio.run(halts, config, folder, 1 if tiny else 2)
            finally:
                sandbox.kill()


def measure(tiny):
    cycles = 2 if tiny else 55
    with listen(lambda event: None):
        figures = {
            "rpc_calls_per_cycle": max(
                simulate(calls_per_cycle, markets, cycles, _NO_WATCH_FOR_FILLS)
                for markets in (1, 10)
            ),
            "rpc_calls_per_cycle_with_fills": simulate(calls_per_cycle, 10, cycles, {}),
            "drill_day_s": seconds(lambda: drill_day(600 if tiny else 86_400)),
        }
    with tempfile.TemporaryDirectory() as home, served("quoter", home) as sandbox:
        environ = {**os.environ, "XDG_STATE_HOME": home}
        config = bot.load(sandbox.settings, {})
        folder = StateFolder(bot.identity(config), environ).path
        figures["halt_to_broadcast_ms"], _ = trio.run(halts, config, folder, 1 if tiny else 5)
        with started("quoter", "start", "--config", sandbox.settings, env=environ) as quoter:
            quoter.until("ladder.published")
            figures["quoter_peak_mib"] = mib(quoter.process.pid)
    figures["halt_to_broadcast_128_rungs_ms"], figures["longest_step_128_rungs_ms"] = widest(tiny)
    commands = [BOTKIT, "--help"], [sys.executable, "-c", "import trio"]
    cached = {
        name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"
    }
    runs = (
        partial(
            seconds, partial(subprocess.run, command, capture_output=True, check=True, env=cached)
        )
        for command in commands
    )
    helping, importing = interleaved(1 if tiny else 11, *runs)
    return figures | {"help_vs_import_trio": helping / importing}


async def quote_for(days, day_seconds):
    """Quote for some days. Returns memory and journal rows by day, and the bot's allocations.

    This process holds the sandbox too, whose chain keeps every block. So the bot's own share is
    counted apart, as the allocations that its death frees.
    """
    world, memory, rows = QuoterSandbox(Random(0), "incident"), [], []
    async with running(bot, world) as process:
        process.events.keep = 10
        for _ in range(days):
            for _ in range(24):
                await trio.sleep(day_seconds / 24)
                world.node.sync()
                world.fill(world.markets[0], buy=world.rng.random() < 0.5)
            memory.append(round(mib(which="VmRSS")))
            with closing(sqlite3.connect(Path(process.folder.path, "journal.db"))) as db:
                rows += db.execute("SELECT count(*) FROM records").fetchone()
        alive = allocations()
    return memory, rows, alive - allocations()


def allocations():
    gc.collect()
    return sys.getallocatedblocks()


def measure_long(tiny):
    with listen(lambda event: None):
        *_, after_three_days = simulate(quote_for, 3, 240 if tiny else 86_400)
        memory, rows, after_a_week = simulate(quote_for, 7, 240 if tiny else 86_400)
    return {
        "week_mib_by_day": memory,
        "week_journal_rows_by_day": rows,
        "allocations_after_3_days": after_three_days,
        "allocations_after_7_days": after_a_week,
    }


if __name__ == "__main__":
    sys.exit(run_command(evolve(bot, sandbox="benchmarks.quoter:WidestSandbox"), sys.argv[1:]))
