"""The quoter's `drill` command, and scripts that its checkers must let pass."""

import json

import trio
from attrs import evolve

from botkit.ops import run_command
from botkit.testing import Trouble
from bots.quoter.actors import Canceller
from bots.quoter.cli import bot
from bots.quoter.sandbox import QuoterSandbox
from tests.support.processes import botkit, events_of
from tests.support.quoter_drills import scripted


def test_a_violation_exits_1_with_its_timeline_and_the_command_that_replays_it(monkeypatch, capsys):
    monkeypatch.setattr(Canceller, "_cancel", lambda *_: trio.lowlevel.checkpoint())
    assert run_command(bot, ["drill", "--seed", "7", "--json"]) == 1
    *timeline, verdict = map(json.loads, capsys.readouterr().out.splitlines())
    assert verdict["replay"] == "botkit quoter drill --scenario mixed --seed 7"
    assert verdict["event"] == "drill.failed"
    assert len(timeline) > 5


def test_a_mixed_drill_passes_and_prints_the_same_bytes_in_any_process(monkeypatch, capsys):
    monkeypatch.setenv("PYTHONHASHSEED", "12345")
    assert run_command(bot, ["drill", "--seed", "8", "--json"]) == 0
    assert capsys.readouterr().out == botkit("quoter", "drill", "--seed", 8, "--json").stdout


def test_the_incident_halts_seven_times_with_one_attempt_and_never_by_default(monkeypatch, capsys):
    day = QuoterSandbox.scenarios["incident"]
    script = [evolve(blip, at=blip.at / 8) for blip in day.script]
    three_hours = evolve(day, seconds=day.seconds / 8, script=script)
    monkeypatch.setitem(QuoterSandbox.scenarios, "incident", three_hours)
    assert run_command(bot, ["drill", "--scenario", "incident", "--json"]) == 0
    halts = {report["variant"]: report["halts"] for report in events_of(capsys.readouterr().out)}
    assert halts == {"one attempt": 7, "default policy": 0}


def test_a_publish_that_a_reorg_undid_may_be_bid_up_to_the_whole_ceiling():
    reorg = Trouble(0, "reorg", 0, 0, cue="ladder.published")
    spike = Trouble(0, "fee spike", 90, 24184, cue="ladder.published")
    report = scripted(reorg, spike, block_seconds=2)
    assert report.violation is None
    assert {"a transaction undone", "a bump"} <= set(report.paths)


def test_a_lost_journals_bootstrap_may_keep_its_market_unquoted_until_it_expires():
    death = Trouble(10, "death without state", 1, cue="offers.cancelled")
    report = scripted(Trouble(10, "draining taker", 0, 0), death, bootstrap=True, block_seconds=2)
    assert report.violation is None
    assert report.seconds_not_working > 3000


def test_a_node_that_freezes_again_at_a_newer_block_starts_the_count_again():
    freezes = [Trouble(at, "frozen node", 200, 1) for at in (10, 55, 100)]
    assert scripted(*freezes).violation is None


def test_a_frozen_node_need_not_halt_it_while_another_backend_answers():
    troubles = Trouble(10, "frozen node", 150, 1), Trouble(10, "lagging backend", 400, 19860)
    assert scripted(*troubles).violation is None
