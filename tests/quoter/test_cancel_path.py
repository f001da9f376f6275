"""A halt's cancel lands, and is confirmed, whatever else is slow or failing."""

from functools import partial

import pytest
import trio
from attrs import define, evolve

from botkit.abi import Call, from_hex
from botkit.chain import GWEI
from botkit.ops import problems
from botkit.testing import decode_transaction, running, simulated
from bots.quoter.actors import Planner
from bots.quoter.cli import bot
from bots.quoter.tree import build
from tests.support.meddling import per_call
from tests.support.quoter import (
    publish_in_every_market,
    quoting,
    reuse_the_publishers_first_reading,
    sandbox,
    sent,
)
from tests.support.rpc import error

SMALL = {"rungCount": 1, "loopIntervalSeconds": 60}
CONFIRMATION_NEEDS = ["eth_getBlockByNumber", "eth_getTransactionCount", "eth_call"]
ADVISORY = [
    *("eth_chainId", "eth_getBalance", "eth_maxPriorityFeePerGas", "eth_getTransactionReceipt"),
    *("eth_estimateGas", "eth_getLogs"),
]
BROADCAST = "eth_sendRawTransaction"
REQUEST_FAULTS = [403, 413, 429, 503, "reset", "hang", "drip", "cut", "html", "rate_limit"]
CALL_FAULTS = {
    "lacking": error("the method does not exist/is not available", -32601),
    "timeout": error("execution aborted (timeout = 5s)"),
    "null": {"result": None},
    "empty": {"result": "0x"},
}
FAULTS = [*REQUEST_FAULTS, "lost_reply", *CALL_FAULTS]


def break_method(provider, method, fault):
    """Returns a function that mends it."""
    if fault in CALL_FAULTS:
        return per_call(provider, lambda call: call["method"] == method and CALL_FAULTS[fault])

    async def middleware(request, inner):
        if f'"{method}"'.encode() not in request.content:
            return await inner(request)
        (broken := type(provider)(inner)).fail(fault)
        return await broken(request)

    return provider.intercept(middleware)


@pytest.mark.parametrize("method", [*CONFIRMATION_NEEDS, *ADVISORY, BROADCAST])
@simulated
async def test_the_cancel_lands_whichever_method_fails_and_however(method):
    world = sandbox(credit=0, ladder=SMALL)
    async with running(bot, world) as process:
        for fault in FAULTS:
            await process.events.next("ladder.published", within=60)
            mend = break_method(world.providers["rpc"], method, fault)
            confirmed, mined = len(process.events.named("cleanup.confirmed")), len(sent(world))
            process.root.halt(f"{method} fails by {fault}")
            await trio.sleep(10)
            if method != BROADCAST or fault in ("drip", "cut", "lost_reply"):
                assert not world.takeable(), fault
            if method in ADVISORY:
                assert len(process.events.named("cleanup.confirmed")) == confirmed + 1, fault
            mend()
            with trio.fail_after(60):
                while len(process.events.named("cleanup.confirmed")) == confirmed:
                    await trio.sleep(1)
            assert (world.takeable(), sent(world)[mined:]) == ([], ["cancel"]), fault
            process.root.resume()


@simulated
async def test_a_cancel_that_cannot_be_seen_is_not_paid_for_again():
    async with quoting(world := sandbox(ladder=SMALL), wait=5) as process:
        break_method(world.providers["rpc"], "eth_call", "timeout")
        await trio.sleep(400)
        assert (sent(world), world.takeable()) == (["publish", "cancel"], [])
        assert not await process.stop()


@simulated
async def test_a_cancel_whose_nonce_a_stranger_takes_is_sent_again():
    async with quoting(world := sandbox(ladder=SMALL), wait=5) as process:
        world.rpc.drop_sends = True
        process.root.halt("operator")
        await process.events.next("tx.sent")
        world.node.transact(world.maker, Call(world.maker, b"", "another program's", bytes))
        world.rpc.drop_sends = False
        await process.events.next("cleanup.confirmed", within=10)
        assert not world.takeable()


@pytest.mark.parametrize("nodes", [["rpc"], ["rpc", "fallback"]], ids=["one", "two"])
@simulated
async def test_nodes_that_each_take_three_and_a_half_seconds_can_cancel(nodes):
    world = sandbox(fallback_rpc=len(nodes) > 1, ladder=SMALL)
    async with quoting(world, wait=5) as process:
        for name in nodes:
            world.providers[name].latency_seconds = 3.5
        process.root.halt("operator")
        await trio.sleep(10)
        assert not world.takeable()
        assert (await process.stop(30), sent(world)) == (True, ["publish", "cancel"])


def add_a_silent_fallback(world):
    world.providers["rpc"].latency_seconds = 0.15
    world.providers["fallback"].fail("hang")


def silence_the_first_node(world):
    world.providers["fallback"].latency_seconds = 0.15
    world.providers["rpc"].fail("hang")


def meter_the_only_node(world):
    world.providers["rpc"].latency_seconds = 0.05
    world.providers["rpc"].meter(15)
    world.providers["fallback"].fail("reset")


@pytest.mark.parametrize(
    ("markets", "trouble"),
    [(30, silence_the_first_node), (100, add_a_silent_fallback), (100, meter_the_only_node)],
)
@simulated
async def test_a_stop_of_many_markets_is_confirmed_within_the_default_deadline(
    markets, trouble, monkeypatch
):
    reuse_the_publishers_first_reading(monkeypatch)
    ladder = {**SMALL, "maximumTotalExposureAssets": 10**12}
    world = sandbox(markets=markets, cash=10**12, credit=0, fallback_rpc=True, ladder=ladder)
    async with running(bot, world) as process:
        await publish_in_every_market(world, process)
        trouble(world)
        assert (await process.stop(), world.takeable()) == (True, [])
        assert sent(world).count("cancel") == markets


@simulated
async def test_a_delegated_account_sends_its_cancels_in_turn_and_bumps_none():
    async with quoting(world := sandbox(markets=3, ladder=SMALL), wait=5) as process:

        def one_at_a_time(call):
            if call["method"] == BROADCAST:
                world.node.sync()
                nonce = decode_transaction(from_hex(call["params"][0])).nonce
                if nonce > world.node.nonce(world.maker):
                    return error("in-flight transaction limit reached for delegated accounts")
            return None

        per_call(world.providers["rpc"], one_at_a_time)
        assert (await process.stop(), world.takeable()) == (True, [])
        assert len(process.events.named("tx.sent")) == 6


@simulated
async def test_a_cancel_signed_in_a_fee_spike_can_still_raise_its_tip():
    async with quoting(world := sandbox(ladder=SMALL), wait=5) as process:
        node = world.node
        node.base_fee_wei, node.least_tip_wei = 50 * GWEI, 2_000_000
        node.mine()
        process.root.halt("operator")
        await process.events.next("tx.sent")
        node.base_fee_wei = node.usual_base_fee_wei
        await process.events.next("cleanup.confirmed", within=120)
        assert not world.takeable()


@simulated
async def test_with_no_ether_it_claims_nothing_and_cancels_once_it_is_topped_up():
    async with quoting(world := sandbox(markets=2, ladder=SMALL), wait=5) as process:
        world.node.sync()
        world.node.edit(world.maker, balance=0)
        await process.events.next("bot.halted")
        await trio.sleep(60)
        assert not process.events.named("cleanup.confirmed")
        world.node.sync()
        world.node.edit(world.maker, balance=10**18)
        await process.events.next("cleanup.confirmed", within=30)
        assert not world.takeable()


def with_a_planner_that_hangs(hanging, *, shielded):
    @define
    class Hanging(Planner):
        async def receive(self, snapshot):
            with trio.CancelScope(shield=shielded):
                await trio.sleep(900 if hanging.is_set() else 0)
            await super().receive(snapshot)

    return evolve(bot, build=partial(build, planner=Hanging))


@simulated
async def test_a_planner_that_hangs_is_restarted_and_at_last_halts_the_bot():
    hanging, world = trio.Event(), sandbox(ladder=SMALL)
    async with running(with_a_planner_that_hangs(hanging, shielded=False), world) as process:
        await process.events.next("ladder.published")
        hanging.set()
        await process.events.next("actor.restarted", within=125)
        assert "keeps crashing" in (await process.events.next("bot.halted", within=600)).message
        await process.events.next("cleanup.confirmed")
        assert (bool(problems(process.root)), world.takeable()) == (True, [])


@simulated
async def test_a_planner_that_is_slow_to_end_does_not_hold_up_the_cancel():
    hanging, world = trio.Event(), sandbox(ladder=SMALL)
    async with running(with_a_planner_that_hangs(hanging, shielded=True), world) as process:
        await process.events.next("ladder.published")
        hanging.set()
        await trio.sleep(70)
        with trio.fail_after(21):
            assert not await process.stop()
        (leftover,) = process.events[-1].fields["leftovers"]
        assert ("Hanging" in leftover, world.takeable()) == (True, [])


@simulated
async def test_a_slow_provider_trips_no_actors_deadline():
    world = sandbox(ladder=SMALL, setup={"requestTimeoutMs": 120_000})
    world.providers["api"].latency_seconds = 100
    async with quoting(world, wait=900) as process:
        assert not process.events.named("actor.restarted")
        assert process.events.named("cycle.read")
