import json

import pytest
import trio
from attrs import evolve

from botkit import emit
from botkit.ops import run_command
from botkit.testing import Scenario, Trouble, drill
from bots.quoter.actors import Cancel, Canceller, Publisher
from bots.quoter.cli import bot
from bots.quoter.clients.chain import ChainReader
from bots.quoter.ledger import Ledger
from bots.quoter.policies import decision
from bots.quoter.sandbox import QuoterSandbox, Setting
from bots.quoter.sandbox.setting import ONE
from tests.support.processes import botkit, events_of


class Plain(QuoterSandbox):
    def __init__(self, rng, scenario):
        caps = {"targetMarketExposureAssets": 3000 * ONE}
        super().__init__(rng, scenario, Setting(ladder={"loopIntervalSeconds": 30, **caps}))


def violation(*troubles):
    scenario = Scenario(seconds=600, seconds_between_trades=60, script=troubles)
    return drill(bot, 0, scenario, sandbox=Plain).violation


@pytest.mark.parametrize("seed", [0, 1, 2])
def test_the_mixed_drill_passes(seed):
    report = drill(bot, seed)
    assert report.violation is None
    assert len(report.faults) >= 8


def test_the_planted_faults_below_are_what_fails_their_drills():
    assert violation(Trouble(10, "death", 5, cue="tx.sent")) is None


def test_no_cancel_on_halt_is_caught(monkeypatch):
    real = Canceller._cancel

    async def only_for_replacements(self, request):
        if request.keys is not None:
            await real(self, request)

    monkeypatch.setattr(Canceller, "_cancel", only_for_replacements)
    assert "clean-up was confirmed while" in violation()


def test_a_journal_written_after_the_send_is_caught(monkeypatch):
    held, commit, mark = [], Ledger.commit, Ledger.mark_published
    monkeypatch.setattr(Ledger, "commit", lambda _, publication: held.append(publication))
    monkeypatch.setattr(
        Ledger, "mark_published", lambda self, *a: (commit(self, held.pop()), mark(self, *a))
    )
    found = violation(
        Trouble(10, "death", 5, seed=1, cue="offers.cancelled"),
        Trouble(0, "death", 5, cue="tx.sent"),
    )
    assert "clean-up was confirmed while" in found or "second live ladder" in found


def test_publishing_before_the_cancel_confirms_is_caught(monkeypatch):
    real = Publisher.carry_out

    async def hasty(self, plan):
        await real(self, evolve(plan, replaces=(), revise=None))
        await self.canceller.ask(Cancel, plan.replaces, plan.reason)

    async def unchecked(self, plan, tree, book):
        return None

    monkeypatch.setattr(Publisher, "carry_out", hasty)
    monkeypatch.setattr(Publisher, "_misfit", unchecked)
    assert "second live ladder" in violation()


def test_a_breached_cap_is_caught(monkeypatch):
    real = decision.exposure
    monkeypatch.setattr(decision, "exposure", lambda *a: evolve(real(*a), market=0))
    assert "past a cap" in violation()


def test_a_leaked_url_is_caught(monkeypatch):
    real = ChainReader.read

    async def chatty(self):
        emit("debugging", "using a node", url=self.config.chain.rpc_url.reveal())
        return await real(self)

    monkeypatch.setattr(ChainReader, "read", chatty)
    assert "shows a secret" in violation()


def test_a_violation_exits_1_with_its_timeline_and_the_command_that_replays_it(monkeypatch, capsys):
    monkeypatch.setattr(Canceller, "_cancel", lambda *_: trio.lowlevel.checkpoint())
    assert run_command(bot, ["drill", "--seed", "7", "--json"]) == 1
    *timeline, verdict = map(json.loads, capsys.readouterr().out.splitlines())
    assert verdict["replay"] == "botkit quoter drill --scenario mixed --seed 7"
    assert verdict["event"] == "drill.failed"
    assert len(timeline) > 5


def test_one_seed_prints_the_same_bytes_in_any_process(monkeypatch, capsys):
    monkeypatch.setenv("PYTHONHASHSEED", "12345")
    assert run_command(bot, ["drill", "--seed", "3", "--json"]) == 0
    assert capsys.readouterr().out == botkit("quoter", "drill", "--seed", 3, "--json").stdout


def test_the_incident_halts_seven_times_with_one_attempt_and_never_by_default(capsys):
    assert run_command(bot, ["drill", "--scenario", "incident", "--json"]) == 0
    halts = {each["variant"]: each["halts"] for each in events_of(capsys.readouterr().out)}
    assert halts == {"one attempt": 7, "default policy": 0}
