"""The indexer's drill: that it passes, that its checkers can fail, and what it has found."""

from itertools import pairwise
from random import Random

import pytest
import trio
from attrs import evolve

from botkit.chain import Rewind
from botkit.reads import Absent, HttpClient, RetryPolicy, Unavailable
from botkit.testing import RpcServer, Trouble, drill, running, simulated
from bots.indexer import tree
from bots.indexer.actors import Confirmer, OrderFollower, Poller, Readiness, checking, readiness
from bots.indexer.cli import bot
from bots.indexer.clients import adapters
from bots.indexer.clients.orderbook import Orderbook
from bots.indexer.policies import polling
from bots.indexer.sandbox import IndexerSandbox, stand_ins
from bots.indexer.sandbox.world import SAFE
from bots.indexer.store import owners, polls, roots
from bots.indexer.store import trades as trade_logs

OWNER = bytes([0x0E] * 20)
TWAP = stand_ins.twap(99, t=900)


class Fixed(IndexerSandbox):
    """The demo's world, whatever the seed."""

    def __init__(self, rng, scenario=None):
        super().__init__(rng)


def where(*acts):
    """The demo's world, in which each trade is the next of these acts."""

    class Scripted(Fixed):
        def __init__(self, rng, scenario=None):
            super().__init__(rng)
            self._acts = iter(acts)

        def trade(self):
            next(self._acts)(self.market)

    return Scripted


def create(params):
    return lambda market: market.create(OWNER, params)


def fill(percent=100, **how):
    return lambda market: market.fill([*market.generators.values()][-1], percent, **how)


def set_root(*tree):
    return lambda market: market.set_root(OWNER, tree)


def hold(balance):
    return lambda market: market.hold(OWNER, balance)


def forge(market):
    market.solver.flash_loan(OWNER, factory=stand_ins.IMPOSTOR_ADAPTER_FACTORY)


def one_a_minute(acts):
    return [Trouble(30 + 60 * number, "trade") for number in range(len(acts))]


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
    patch.setattr(readiness, "now", lambda: 0)


def a_backlog_is_ready(patch):
    real = Readiness._unready
    patch.setattr(
        Readiness,
        "_unready",
        lambda self, indexed, backlog: real(self, evolve(indexed, complete=True), backlog),
    )


def a_lost_orderbook_is_ready(patch):
    patch.delattr(Confirmer, "health")
    real, was_ready = Readiness._unready, False

    def ready_for_good(self, *progress):
        nonlocal was_ready
        was_ready = was_ready or not real(self, *progress)
        return None if was_ready else "it has yet to sync"

    patch.setattr(Readiness, "_unready", ready_for_good)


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
        (a_backlog_is_ready, [until(10)], "it is ready at block"),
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


def fills_wait_for_the_orderbook(patch):
    patch.setattr(trade_logs, "add", lambda *_: None)
    patch.setattr("bots.indexer.sandbox.order_audit.OrderAudit._trades", lambda *_: ())


def forgeries_are_believed(patch):
    real = adapters.AdapterReader.identify

    async def credulous(self, clones, at_least):
        genuine = await real(self, clones, at_least)
        return {
            clone: adapters.Adapter(OWNER, None) if found == adapters.Forgery() else found
            for clone, found in genuine.items()
        }

    patch.setattr(adapters.AdapterReader, "identify", credulous)


def a_root_is_never_replaced(patch):
    patch.setattr(roots, "root_replaced", lambda creation, at: creation)


def a_passing_refusal_is_final(patch):
    patch.setattr(polling, "_FINAL_REASONS", ("not funded",))


def an_absence_goes_unnoticed(patch):
    patch.setattr(polls, "record_gap", lambda _: None)


def one_answer_is_believed(patch):
    patch.setattr(checking, "_is_surprising", lambda *_: False)
    real = checking.CreationChecker._check

    def hasty(self, targets, at, **options):
        return real(self, [evolve(target, awaits_check=True) for target in targets], at, **options)

    patch.setattr(checking.CreationChecker, "_check", hasty)


@pytest.mark.parametrize("planted", [False, True])
@pytest.mark.parametrize(
    ("plant", "acts", "faults", "words"),
    [
        (
            nothing_is_polled,
            [create(stand_ins.trade_above_threshold(99, bucket_seconds=150))],
            [],
            "is missing",
        ),
        (
            fills_wait_for_the_orderbook,
            [create(TWAP), fill(40)],
            [Trouble(60, "orderbook outage", 120)],
            "after 20 s with nothing in its way",
        ),
        (forgeries_are_believed, [forge], [], "believes the forged adapter"),
        (a_root_is_never_replaced, [set_root(TWAP), fill(), set_root()], [], "not Cancelled"),
        (
            a_passing_refusal_is_final,
            [hold(0), create(stand_ins.perpetual_swap(99)), hold(7), fill()],
            [],
            "is Completed, and not Active",
        ),
        (an_absence_goes_unnoticed, [], [Trouble(10, "absence", seed=1), until(600)], "is missing"),
        (one_answer_is_believed, [], [Trouble(10, "wrong no")], "no answer since a removal"),
    ],
)
def test_a_scene_passes_unless_its_bug_is_planted(monkeypatch, plant, acts, faults, words, planted):
    if planted:
        plant(monkeypatch)
    script = sorted([*one_a_minute(acts), *faults], key=lambda trouble: trouble.at)
    script.append(until(script[-1].at + 120))
    violation = drill(bot, sandbox=where(*acts), script=script).violation
    assert words in (violation or "") if planted else violation is None, violation


@simulated
async def test_a_live_indexer_and_a_fresh_one_end_with_the_same_fills_for_every_type():
    world = IndexerSandbox(Random(0), history=False)
    market, end = world.market, world.node.head.timestamp + 3600

    def fills_of(process):
        orders = world.stored(process).items()
        return {uid: (order.sold, order.bought, order.fee) for uid, order in orders if order.sold}

    async with running(bot, world) as live:
        generators = [
            market.create(OWNER, TWAP),
            market.create(OWNER, stand_ins.stop_loss(1, valid_to=end, sells=False)),
            market.create(OWNER, stand_ins.perpetual_swap(2, bucket_seconds=10**9)),
            keeper := market.create(SAFE, stand_ins.good_after_time(3, end=end)),
            threshold := market.create(
                SAFE, stand_ins.trade_above_threshold(4, bucket_seconds=10**9)
            ),
            *market.set_root(OWNER, [stand_ins.twap(5), stand_ins.good_after_time(6, end=end)]),
        ]
        await trio.sleep(30)
        traded = {market.fill(generator, 40, delay=20) for generator in generators}
        await trio.sleep(36)
        traded |= {market.fill(keeper, price=460), market.fill_in_passing(threshold, 77)}
        market.solver.swap(SAFE)
        await trio.sleep(120)
        async with running(bot, world) as fresh:
            await trio.sleep(30)
            assert fills_of(live).keys() == traded
            assert fills_of(live) == fills_of(fresh)


class Forgetful(Fixed):
    def __init__(self, rng, scenario=None):
        super().__init__(rng)
        self.orderbook.forgets_after_seconds = 3600


def test_a_flash_loan_that_the_lookup_by_uid_has_forgotten_is_found_in_the_listing():
    assert drill(bot, sandbox=Forgetful, script=[until(200)]).violation is None


def test_a_flash_loan_halts_nothing_while_calls_are_served_late():
    report = drill(bot, sandbox=Fixed, script=[Trouble(30, "late calls", 180)])
    assert (report.violation, report.halts) == (None, 0)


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


def test_a_twap_that_ran_out_before_its_root_was_replaced_may_wait_for_the_orderbook():
    script = [
        Trouble(30, "trade", 0, 54578),
        Trouble(463.9, "slow cold sync", 9, 17667, cue="bot.started"),
        Trouble(794.6, "orderbook outage", 259, 11917),
    ]
    assert drill(bot, 2023, script=script).violation is None


def created_again_two_periods_later(market):
    for _ in range(2):
        market.create(OWNER, stand_ins.twap(99, n=40, t=60))
        market.node.mine(10)


def kept_under_the_next_root(market):
    twap = stand_ins.twap(99, n=40, t=60, t0=market.node.head.timestamp)
    for other in (1, 2):
        market.set_root(OWNER, [twap, stand_ins.twap(other)])
        market.node.mine(10)


@pytest.mark.parametrize("history", [created_again_two_periods_later, kept_under_the_next_root])
def test_a_backfill_dates_a_part_that_two_creations_share_by_the_first(history):
    class WithHistory(Fixed):
        def _write_history(self):
            history(self.market)

    assert drill(bot, sandbox=WithHistory, script=[until(10)]).violation is None


def test_a_new_start_that_a_reorg_puts_in_an_older_block_cancels_from_that_block():
    twap = stand_ins.twap(99, n=2, t=120)

    def create_again_in_the_past(market):
        market.create(OWNER, twap)
        market.node.reorg(12)

    world = where(create(twap), create_again_in_the_past)
    script = [Trouble(30, "trade"), Trouble(210, "trade")]
    report = drill(bot, sandbox=world, script=script)
    assert report.violation is None
    assert report.paths["an order cancelled"]


@simulated
async def test_a_slow_reply_does_not_put_off_the_next_poll():
    world, polled_at = IndexerSandbox(Random(0), history=False), []

    async def slow_logs(request, inner):
        if b'"latest"' in request.content:
            polled_at.append(trio.current_time())
        response = await inner(request)
        await trio.sleep(9 if b"eth_getLogs" in request.content else 0)
        return response

    async with running(bot, world):
        await trio.sleep(30)
        world.providers["rpc"].intercept(slow_logs)
        await trio.sleep(90)
    assert max(later - earlier for earlier, later in pairwise(polled_at)) <= 12.01


def test_a_hidden_log_of_a_new_start_may_cost_the_old_parts_until_it_is_found():
    world = where(create(TWAP), create(TWAP), hold(1), hold(2))
    script = [
        Trouble(10, "death", 300, seed=0),
        Trouble(20, "trade"),
        Trouble(298, "hidden trade", seed=5),
    ]
    report = drill(bot, sandbox=world, script=script)
    assert report.violation is None
    assert report.paths["a late log"]


def test_a_restart_between_a_twaps_creation_and_its_parts_may_be_ready():
    script = [
        Trouble(1192.7, "stuck actor", 23, 57585, cue="generators.created"),
        Trouble(1195.9, "stop", 267, 35922, cue="generators.created"),
        Trouble(1196.2, "crash", 12, 32242, cue="bot.halted"),
        Trouble(1211.4, "crash", 232, 61949),
        Trouble(1218.6, "trade", 0, 41375),
    ]
    assert drill(bot, 3617, script=script).violation is None


def test_what_a_rollback_undoes_is_not_overdue_at_that_instant():
    script = [
        Trouble(30, "absence", 17, 55633),
        Trouble(48, "trade", 0, 37903),
        Trouble(51.9, "trade", 0, 28780),
        Trouble(83.8, "trade", 0, 3156),
        Trouble(387.9, "hidden trade", 13, 29990, cue="generators.created"),
        Trouble(443.9, "trade", 0, 7053),
        Trouble(496, "flicker", 136, 14186),
        Trouble(511.9, "stop", 89, 7052),
    ]
    report = drill(bot, 3883, script=script)
    assert (report.violation, "a late log" in report.paths) == (None, True)
