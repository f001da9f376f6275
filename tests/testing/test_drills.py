"""The drill engine, on the template's bot with bugs planted in it."""

import io
import json
import os
import signal
import subprocess
import sys
import time
from contextlib import redirect_stderr, suppress
from math import inf
from random import Random

import pytest
import trio
from attrs import evolve

import botkit.testing.process
from botkit import Event, Halt, Outage, emit
from botkit.ops import run_command
from botkit.template.mybot import actors
from botkit.template.mybot.bot import bot as template_bot
from botkit.template.mybot.sandbox import World
from botkit.testing import KINDS, Deadline, Scenario, Trouble, capture_events, drill, simulated
from botkit.testing.drills import stopwatch
from botkit.testing.drills.deadlines import Timekeeper
from botkit.testing.drills.report import highlights
from botkit.testing.drills.schedule import TRADE, draw_schedule, draw_solos


class ShortWorld(World):
    scenarios = {"mixed": Scenario(seconds=900, seconds_between_faults=40)}  # noqa: RUF012


bot = evolve(template_bot, sandbox=f"{__name__}:ShortWorld")


@pytest.fixture
def never_withdraws(monkeypatch):
    async def receive(self, request):
        request.reply.send(None)

    monkeypatch.setattr(actors.Canceller, "receive", receive)


def run(capsys, *arguments):
    code = run_command(bot, ["drill", *arguments])
    return code, capsys.readouterr().out.splitlines()


def test_each_seed_draws_its_own_subset_of_faults_and_all_are_drawn():
    schedules = [draw_schedule(Scenario(), list(KINDS), Random(seed)) for seed in range(30)]
    subsets = [frozenset(trouble.kind for trouble in drawn) - {TRADE} for drawn in schedules]
    assert len(set(subsets)) == 30
    assert min(map(len, subsets)) < len(KINDS) / 4
    assert frozenset.union(*subsets) == set(KINDS)


@pytest.mark.parametrize("first_seed", [0, 7, 10**9])
def test_any_eight_consecutive_seeds_play_every_kind_alone(first_seed):
    seeds = range(first_seed, first_seed + 8)
    solos = [draw_solos(Scenario(), list(KINDS), seed, Random(seed)) for seed in seeds]
    assert {solo.kind for drawn in solos for solo in drawn} == set(KINDS)


def test_a_solo_meets_a_recovered_bot_and_no_other_fault_and_then_the_mix_begins():
    met = []

    async def outage(stage):
        alone = stage.sandbox.faults.counts.total() == len(met) + 1
        began_halted = stage.process.halted
        await KINDS["operator's halt"](stage)
        await KINDS["outage"](stage)
        met.append(alone and not began_halted and stage.seconds >= 180)

    scenario = Scenario(seconds=2400, kinds={"outage": outage}, seconds_between_faults=100)
    assert drill(bot, 1, scenario).violation is None
    assert met[:3] == [True] * 3
    assert False in met[3:]


def test_a_deadline_counts_while_its_condition_lasts():
    world = {"down": True, "gone": False}
    deadline = Deadline("it is gone", lambda: world["gone"], 10, whenever=lambda: world["down"])
    timekeeper = Timekeeper([deadline])
    assert not [*timekeeper.missed(None, 0), *timekeeper.missed(None, 10)]
    world["down"] = False
    assert not list(timekeeper.missed(None, 11))
    world["down"] = True
    assert not [*timekeeper.missed(None, 12), *timekeeper.missed(None, 22)]
    assert list(timekeeper.missed(None, 23)) == ["a deadline of 10 s was missed: it is gone"]


def test_a_deadline_counts_from_an_event():
    timekeeper = Timekeeper([Deadline("it is gone", lambda: False, 10, whenever="bot.halted")])
    assert not [*timekeeper.missed(None, 0), *timekeeper.missed(None, 100)]
    halted = Event(name="bot.halted", message="", level="info", time=100, fields={})
    assert not list(timekeeper.missed(halted, 100))
    assert list(timekeeper.missed(None, 111))


def test_a_bot_that_ignores_an_outage_misses_a_deadline(monkeypatch):
    read, last = actors.PriceReader.read, []

    async def read_or_repeat(self):
        with suppress(Outage):
            last.append(await read(self))
        return last[-1]

    async def feed_goes_down(stage):
        stage.sandbox.providers["feed"].fail(503, seconds=400)

    scenario = Scenario(seconds=500, kinds={"down": feed_goes_down}, script=[Trouble(30, "down")])
    assert drill(bot, 0, scenario).violation is None
    monkeypatch.setattr(actors.PriceReader, "read", read_or_repeat)
    assert drill(bot, 0, scenario).violation.endswith("an outage withdraws the offer")


def test_a_failure_is_shrunk_to_its_cause_and_its_script_fails_again():
    class Fussy(ShortWorld):
        def violations(self, process, event):
            if self.faults.counts["reorg"] and self.faults.counts["crash"]:
                yield "both came"

    kinds = {kind: KINDS[kind] for kind in ("blip", "reorg", "crash")}
    script = [Trouble(10 * n, {7: "reorg", 19: "crash"}.get(n, "blip"), 5, n) for n in range(30)]
    scenario = Scenario(seconds=300, kinds=kinds, script=script)
    report = drill(bot, 0, scenario, sandbox=Fussy, shrink=True)
    assert [trouble.kind for trouble in report.script] == ["reorg", "crash"]
    assert drill(bot, 0, scenario, sandbox=Fussy, script=report.script).violation == "both came"


def test_a_failures_last_line_can_be_pasted_into_a_test(never_withdraws, capsys):
    code, lines = run(capsys)
    assert (code, len(lines) <= 15) == (1, True)
    with pytest.raises(AssertionError):
        exec(lines[-1].removeprefix("In a test: "))


def test_a_script_lasts_until_a_failure_that_comes_long_after_the_last_trouble():
    class Impatient(ShortWorld):
        def violations(self, process, event):
            if 400 < self.faults.seconds_since("reorg") < inf:
                yield "a reorg came long ago"

    scenario = Scenario(seconds=900, seconds_between_trades=None, script=[Trouble(50, "reorg")])
    for shrink in (False, True):
        report = drill(bot, 0, scenario, sandbox=Impatient, shrink=shrink)
        assert [trouble.kind for trouble in report.script] == ["reorg", "wait"]
        assert drill(bot, 0, scenario, sandbox=Impatient, script=report.script).violation


def test_a_script_with_an_unknown_kind_is_refused_with_the_known_ones():
    with pytest.raises(ValueError, match=r"'outtage' is no kind.*blip, outage"):
        drill(bot, script=[Trouble(10**6, "outtage")])


@pytest.mark.parametrize("jobs", "12")
def test_a_sandbox_that_raises_fails_that_seed_alone(monkeypatch, capsys, jobs):
    def shortfall(self, process):
        raise KeyError("oops")

    monkeypatch.setattr(ShortWorld, "shortfall", shortfall)
    code, lines = run(capsys, "--seeds", "2", "--jobs", jobs, "--keep-going")
    assert (code, lines[-1]) == (1, "Failed: 0, 1.")
    assert lines[0].startswith("VIOLATION: the drill itself failed: KeyError: 'oops'")
    assert lines[0].endswith("in shortfall)")


def test_a_worker_that_dies_is_named_by_its_seed_and_leaves_no_folder(
    monkeypatch, capsys, tmp_path
):
    monkeypatch.setattr(ShortWorld, "trade", lambda self: os.kill(os.getpid(), signal.SIGKILL))
    monkeypatch.setattr(botkit.testing.process, "_MEMORY_DISK", str(tmp_path))
    assert run_command(bot, ["drill", "--seed", "5", "--seeds", "2", "--jobs", "2"]) == 1
    assert "the process that ran seed 5 died" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_it_stops_at_a_failure_unless_told_to_keep_going(never_withdraws, capsys):
    for options, failures in (([], 1), (["--keep-going"], 3)):
        code, lines = run(capsys, "--seeds", "3", "--jobs", "1", "--no-shrink", *options)
        assert (code, sum(line.startswith("VIOLATION") for line in lines)) == (1, failures)


def test_many_seeds_give_the_same_bytes_on_any_number_of_cores_and_say_what_they_reached(capsys):
    one, two = (run(capsys, "--seeds", "2", "--json", "--jobs", jobs) for jobs in "12")
    assert one == two
    *passed, coverage = map(json.loads, one[1])
    met = {kind for report in passed for kind in report["faults"]}
    assert (set(coverage["faults"]), set(coverage["never_met"])) == (met, set(KINDS) - met)
    assert "a reopened clean-up" in {*coverage["paths"], *coverage["never_reached"]}


def test_the_replay_command_runs_the_script_whose_bot_failed(tmp_path):
    (tmp_path / "variant.py").write_text(
        "import sys, attrs, botkit.ops, bots.quoter.cli, bots.quoter.sandbox\n"
        "bots.quoter.sandbox.QuoterSandbox.violations = lambda *_: ['it is always wrong']\n"
        "variant = attrs.evolve(bots.quoter.cli.bot)\n"
        "sys.exit(botkit.ops.run_command(variant, sys.argv[1:]))\n"
    )
    command = [sys.executable, "variant.py", "drill"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, timeout=100)
    assert "Replay it with: python variant.py drill --scenario mixed --seed 0" in done.stdout


def test_a_slow_checker_is_named(monkeypatch, capsys):
    monkeypatch.setattr(stopwatch, "SLOW_SECONDS", 0.0001)
    drill(bot, script=[])
    assert "warning: ShortWorld.violations has taken" in capsys.readouterr().err


def test_a_bot_that_blocks_is_named(monkeypatch):
    async def block_until_named(self, reading):
        give_up_at = time.monotonic() + 30
        while not named() and time.monotonic() < give_up_at:
            time.sleep(0.01)
        raise Halt("that is enough")

    def named():
        return "in block_until_named" in errors.getvalue()

    monkeypatch.setattr(stopwatch, "SLOW_SECONDS", 0.5)
    monkeypatch.setattr(actors.Planner, "receive", block_until_named)
    with redirect_stderr(io.StringIO()) as errors:
        drill(bot, script=[])
    assert named()


def test_a_bot_that_spins_fails_the_drill_and_does_not_hang_it(monkeypatch):
    async def retry_at_once(self, reading):
        while True:
            await trio.sleep(0)

    monkeypatch.setattr(actors.Planner, "receive", retry_at_once)
    violation = drill(bot, script=[]).violation
    assert violation.startswith("it spins")
    assert violation.endswith("retry_at_once")


def test_a_checker_that_raises_fails_the_drill():
    class Broken(ShortWorld):
        def violations(self, process, event):
            raise KeyError("oops")

    assert drill(bot, sandbox=Broken, script=[]).violation.startswith("the checker itself failed")


@simulated
async def test_a_report_keeps_the_order_of_events_that_repeat_within_one_instant():
    with capture_events() as events:
        for name in ("bot.halted", "bot.resumed", "bot.halted"):
            emit(name, "as before")
    assert [event.name for event in highlights(events)] == ["bot.resumed", "bot.halted"]


def test_a_demo_ends_at_once_if_the_bot_halts_before_any_fault(monkeypatch, capsys):
    async def refuse(self, reading):
        raise Outage("post has no permit")

    monkeypatch.setattr(actors.Planner, "receive", refuse)
    assert run_command(bot, ["demo"], {}) == 1
    shown = capsys.readouterr()
    assert "caused no fault yet, but offering halted" in shown.err
    assert len(shown.out.splitlines()) < 40
