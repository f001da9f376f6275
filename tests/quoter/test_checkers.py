"""Each checker objects to a bug that is planted for it, in a drill that otherwise passes."""

import pytest
import trio
from attrs import evolve

from botkit import Outage, emit
from botkit.chain import FeePolicy
from botkit.reads import RetryPolicy
from botkit.testing import Trouble, simulated
from bots.quoter.actors import Cancel, Canceller, Publisher, snapshots
from bots.quoter.actors.snapshots import SnapshotSource
from bots.quoter.clients.api import MorphoApi
from bots.quoter.clients.chain import ChainReader
from bots.quoter.clients.rate import ReferenceRate
from bots.quoter.config import Config
from bots.quoter.ledger import Ledger
from bots.quoter.policies import Book, decision, ladder_sides, safety
from bots.quoter.sandbox.setting import ONE
from tests.support.quoter import quoting, sandbox
from tests.support.quoter_drills import scripted


def violation(*troubles):
    return scripted(*troubles, seconds=300, seconds_between_trades=60).violation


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
        Ledger, "mark_published", lambda self, *args: (commit(self, held.pop()), mark(self, *args))
    )
    found = violation(Trouble(0, "stuck transactions", 20, 1), Trouble(3, "death", 5))
    assert "clean-up was confirmed while" in found


def test_publishing_before_the_cancel_confirms_is_caught(monkeypatch):
    real = Publisher.carry_out

    async def hasty(self, plan):
        await real(self, evolve(plan, replaces=(), revise=None))
        await self.canceller.ask(Cancel, plan.replaces, plan.reason)

    monkeypatch.setattr(Publisher, "carry_out", hasty)
    monkeypatch.setattr(Publisher, "_why_it_no_longer_fits", lambda *_: None)
    assert "second live ladder" in violation()


def test_a_breached_cap_is_caught(monkeypatch):
    real = decision.exposure
    for module in (decision, safety):
        monkeypatch.setattr(module, "exposure", lambda *args: evolve(real(*args), market=0))
    assert "past a cap" in violation()


def test_a_leaked_url_is_caught(monkeypatch):
    real = ChainReader.read

    async def chatty(self):
        emit("debugging", "using a node", url=self.config.chain.rpc_url.reveal())
        return await real(self)

    monkeypatch.setattr(ChainReader, "read", chatty)
    assert "shows a secret" in violation()


def answering(value):
    async def answer(*_):
        return value

    return answer


def ignores_the_api(monkeypatch):
    real = SnapshotSource._read_api

    async def read_api(self):
        try:
            await real(self)
        except Outage:
            await trio.lowlevel.checkpoint()

    monkeypatch.setattr(SnapshotSource, "_read_api", read_api)


def never_retries(monkeypatch):
    monkeypatch.setattr(RetryPolicy, "wait", lambda *_: None)


def trusts_its_cancels(monkeypatch):
    monkeypatch.setattr(Canceller, "_is_still_clean", answering(True))


def forgets_cancelled_trees(monkeypatch):
    monkeypatch.setattr(Ledger, "watched", lambda self, time: self.open())


def never_checks_a_plan_again(monkeypatch):
    monkeypatch.setattr(Publisher, "_why_it_no_longer_fits", lambda *_: None)


def never_reads_the_book(monkeypatch):
    monkeypatch.setattr(MorphoApi, "book", answering(Book()))


def keeps_its_first_rate(monkeypatch):
    monkeypatch.setattr(ReferenceRate, "read", answering(400))


def keeps_no_reserve(monkeypatch):
    monkeypatch.setattr(FeePolicy, "reserve", lambda *_: 0)


def has_no_ceiling(monkeypatch):
    monkeypatch.setattr(Config, "fees", FeePolicy(ceiling_wei=10**13))


def replaces_every_cycle(monkeypatch):
    monkeypatch.setattr(decision.SlotState, "why_it_must_go", lambda *_: "it feels like it")


def misses_a_lost_publish(monkeypatch):
    monkeypatch.setattr(Ledger, "notice_lost_publishes", lambda _: None)


def forgets_the_bootstrap_once_it_is_done(monkeypatch):
    monkeypatch.setattr(snapshots, "with_bootstrap_rates", lambda snapshot, *_: snapshot)


KEEN_BOOTSTRAP = {"bootstrap": True, "bootstrap_entry": {"premiumBps": -50}, "credit": 1900 * ONE}
LOST_PUBLISH = [Trouble(0, "nonce reorg", 0, 1, cue="ladder.published"), Trouble(300, "blip")]
CASES = [
    (ignores_the_api, [Trouble(10, "outage", 200, 0)], {}, "it halts when the API is down"),
    (never_retries, [Trouble(200, "blip", 0, 7)], {"seconds": 250}, "no more than a blip"),
    (trusts_its_cancels, [Trouble(10, "undone cancel", 5, 4)], {}, "while it is halted"),
    (
        forgets_cancelled_trees,
        [Trouble(10, "undone cancel", 5, 10)],
        {"seconds": 200},
        "a tree that a reorg revived",
    ),
    (never_checks_a_plan_again, [Trouble(10, "fill before the cancel", 0, 1)], {}, "past a cap"),
    (
        never_reads_the_book,
        [Trouble(10, "crossing stranger"), Trouble(60, "fill before the cancel")],
        {},
        "crosses an offer",
    ),
    (
        keeps_its_first_rate,
        [Trouble(10, "rate jump", 400)],
        {"variable_rate": True},
        "follow the reference rate",
    ),
    (keeps_no_reserve, [Trouble(10, "low ether", 60)], {}, "kept for cancels"),
    (
        has_no_ceiling,
        [Trouble(10, "fee spike", 60, 5), Trouble(20, "operator's halt", 60)],
        {},
        "past the fee ceiling",
    ),
    (replaces_every_cycle, [Trouble(300, "blip")], {}, "in an hour"),
    (misses_a_lost_publish, LOST_PUBLISH, {}, "stops saying that it is ready"),
    (
        forgets_the_bootstrap_once_it_is_done,
        [],
        {**KEEN_BOOTSTRAP, "seconds": 200, "seconds_between_trades": 20},
        "a taker has a sure profit",
    ),
]


@pytest.mark.parametrize(
    ("plant", "script", "setting", "objection"), CASES, ids=[case[0].__name__ for case in CASES]
)
def test_a_script_fails_only_once_its_bug_is_planted(
    plant, script, setting, objection, monkeypatch
):
    assert scripted(*script, **setting).violation is None
    plant(monkeypatch)
    assert objection in (scripted(*script, **setting).violation or "it passed")


@pytest.mark.parametrize(
    ("cause", "objection"), [("loss", "after a loss"), ("fee", "fee above the cap")]
)
@simulated
async def test_lending_that_a_risk_control_forbids_is_caught(cause, objection, monkeypatch):
    for module in (safety, ladder_sides):
        monkeypatch.setattr(module, "side_barred", lambda *_, buy: None)
    world = sandbox(setup={"maxContinuousFeeCap": 0})
    if cause == "loss":
        world.inflict_loss(world.markets[0])
    else:
        world.stand_ins.set_fee(world.markets[0], 1)
    await trio.sleep(30)
    async with quoting(world, wait=2) as process:
        (found,) = world.auditor.violations(process, None)
    assert objection in found
