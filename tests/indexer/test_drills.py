"""The indexer's drill: that it passes, that its checkers can fail, and what it has found."""

import pytest
import trio
from attrs import evolve

from botkit.chain import Rewind
from botkit.reads import Absent, HttpClient, RetryPolicy, Unavailable
from botkit.testing import RpcServer, Trouble, drill
from bots.indexer import tree
from bots.indexer.actors import Confirmer, OrderFollower, Poller, Readiness
from bots.indexer.cli import bot
from bots.indexer.clients.orderbook import Orderbook
from bots.indexer.sandbox import IndexerSandbox
from bots.indexer.store import owners


class Fixed(IndexerSandbox):
    """The demo's world, whatever the seed."""

    def __init__(self, rng, scenario=None):
        super().__init__(rng)


def trades(count, at=10):
    return [Trouble(at + 5 * number, "trade", seed=number) for number in range(count)]


def until(seconds):
    """Keeps a script going, and does no harm."""
    return Trouble(seconds, "impatient operator")


def test_a_short_mixed_drill_passes_and_gives_the_same_report_again():
    scenario = evolve(IndexerSandbox.scenarios["mixed"], seconds=600, seconds_between_faults=40)
    report = drill(bot, 1, scenario)
    assert report.violation is None
    assert len(report.faults) >= 3
    assert drill(bot, 1, scenario) == report


def unavailable_is_absent(patch):
    real = Orderbook.by_uids

    async def careless(self, uids):
        lookups, self.failure = await real(self, uids), None
        return {
            uid: Absent() if isinstance(lookup, Unavailable) else lookup
            for uid, lookup in lookups.items()
        }

    patch.setattr(Orderbook, "by_uids", careless)


def reorgs_undo_nothing(patch):
    real = OrderFollower.apply

    async def apply(self, step):
        if not isinstance(step, Rewind):
            await real(self, step)

    patch.setattr(OrderFollower, "apply", apply)


def nothing_is_polled(patch):
    patch.setattr(Poller, "_poll", lambda *_, **__: trio.lowlevel.checkpoint())


def proxies_are_not_resolved(patch):
    patch.setattr(owners, "resolve", lambda *_: None)


def old_data_is_ready(patch):
    patch.setattr(Readiness, "_unready", lambda *_: None)


def a_lost_orderbook_is_ready(patch):
    patch.delattr(Confirmer, "health")


def reads_are_not_retried(patch):
    def client(*args, **options):
        return HttpClient(*args, **options, retry=RetryPolicy(attempts=1))

    patch.setattr(tree, "HttpClient", client)


def the_head_is_polled_without_pause(patch):
    patch.setattr(OrderFollower, "pause", lambda *_: 0.18)


@pytest.mark.parametrize(
    ("plant", "script", "words"),
    [
        (unavailable_is_absent, [*trades(9), Trouble(60, "orderbook outage", 500)], "no answer"),
        (
            reorgs_undo_nothing,
            [*trades(9), Trouble(80, "deep reorg"), until(200)],
            "no answer since a removal",
        ),
        (nothing_is_polled, [Trouble(10, "trade", seed=4), until(250)], "is missing"),
        (proxies_are_not_resolved, [until(150)], "has not the user"),
        (old_data_is_ready, [Trouble(10, "frozen node", 400)], "while its data is old"),
        (
            a_lost_orderbook_is_ready,
            [*trades(9), Trouble(70, "orderbook outage", 300)],
            "no orderbook",
        ),
        (reads_are_not_retried, [Trouble(10, "hiccup", seed=5), until(30)], "should have borne"),
        (the_head_is_polled_without_pause, [until(400)], "calls in a minute"),
    ],
)
def test_a_planted_bug_is_caught(plant, script, words):
    with pytest.MonkeyPatch.context() as patch:
        plant(patch)
        assert words in (drill(bot, sandbox=Fixed, script=script).violation or "")


class Forgetful(Fixed):
    def __init__(self, rng, scenario=None):
        super().__init__(rng)
        self.orderbook.forgets_after_seconds = 3600


def test_a_flash_loan_that_the_lookup_by_uid_has_forgotten_is_found_in_the_listing():
    assert drill(bot, sandbox=Forgetful, script=[until(200)]).violation is None


class WithFallback(Fixed):
    def __init__(self, rng, scenario=None):
        super().__init__(rng)
        self.scenario = scenario
        self.add_provider("fallback", "/fallback/", RpcServer(self.node))


@pytest.mark.parametrize("planted", [False, True])
def test_a_head_that_stands_still_at_the_cursor_is_left_for_the_fallback(monkeypatch, planted):
    if planted:
        monkeypatch.setattr("botkit.chain.rpc.client._FROZEN_SECONDS", 10**6)
    script = [Trouble(30, "first node lost", seed=1), *trades(3, at=40)]
    report = drill(bot, sandbox=WithFallback, script=script)
    assert (bool(report.violation), report.halts) == (planted, 0)
