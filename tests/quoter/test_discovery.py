"""Offers of the maker's that the journal does not have."""

import pytest
import trio
from attrs import evolve

from botkit.ops import problems
from botkit.testing import running, simulated
from bots.quoter.cli import bot
from bots.quoter.midnight import contracts
from bots.quoter.midnight.contracts import Midnight
from bots.quoter.midnight.deployments import BASE
from bots.quoter.midnight.trees import Item
from bots.quoter.sandbox.setting import ONE
from bots.quoter.sandbox.stand_ins import TAKER
from tests.support.quoter import (
    lose_the_journal,
    markets_quoted,
    quoting,
    sandbox,
    sent,
)
from tests.support.quotes import depth


@simulated
async def test_an_unknown_group_keeps_its_market_unquoted_and_is_left_alone():
    world = sandbox(markets=2, cash=3000 * ONE)
    theirs = world.sign(
        world.key, world.markets[0], buy=True, rate_bps=500, assets=2000 * ONE, seconds=600
    )
    world.node.transact(TAKER, contracts.publish([theirs]))
    async with quoting(world) as process:
        assert markets_quoted(world) == {world.markets[1]}
        cash = world.node.read(Midnight(BASE.midnight, world.maker).balance(BASE.usdc))
        assert depth(world, buy=True) == cash - theirs.offer.max_assets
        assert not await process.stop()
        (leftover,) = process.events[-1].fields["leftovers"]
        assert leftover.endswith("which this bot did not make")
        assert world.stand_ins.takeable(theirs)
        await process.start()
        await trio.sleep(620)
        assert markets_quoted(world) == set(world.markets)


@simulated
async def test_a_forged_or_garbled_payload_in_the_makers_name_changes_nothing():
    world = sandbox()
    real = world.sign(world.key, world.markets[0], buy=True, rate_bps=500, assets=ONE)
    for forged in (evolve(real, offer=evolve(real.offer, tick=4000)), Item(real.offer)):
        world.node.transact(TAKER, contracts.publish([forged]))
    world.node.transact(TAKER, evolve(contracts.publish([real]), data=b"\x01junk" + world.maker))
    async with quoting(world):
        assert len(world.takeable()) == 10


@pytest.mark.parametrize("when", ["tx.sent", "ladder.published"])
@simulated
async def test_with_its_state_lost_and_the_api_behind_it_publishes_no_second_ladder(when):
    world = sandbox(setup={"offerLifetimeSeconds": 600})
    world.api_chain.lag_seconds, world.node.least_tip_wei = 200, 10**9 * (when == "tx.sent")
    async with running(bot, world) as process:
        await process.events.next(when)
        await process.kill(lose_folder=True)
        await process.start()
        await trio.sleep(20)
        world.node.least_tip_wei = 0
        await trio.sleep(500)
        assert sent(world) == ["publish"]
        await process.events.next("ladder.published", within=120)


@simulated
async def test_a_restart_carries_on_with_its_live_ladder():
    async with quoting(world := sandbox()) as process:
        await process.kill()
        await process.start()
        await trio.sleep(60)
        assert sent(world) == ["publish"]
        assert await process.stop()
        assert not world.takeable()


def set_block_seconds(world, seconds):
    world.node.sync()
    world.node.block_seconds = seconds


@pytest.mark.parametrize(
    ("before", "after", "cap"), [(0.2, 0.2, None), (2, 0.2, None), (0.2, 2, None), (0.2, 2, 10)]
)
@simulated
async def test_the_start_up_scan_covers_the_lifetime_at_any_block_rate(before, after, cap):
    world = sandbox(block_seconds=before)
    world.providers["rpc"].cap_ranges(cap)
    async with running(bot, world) as process:
        await lose_the_journal(process, 1750)
        set_block_seconds(world, after)
        await trio.sleep(1750)
        world.api_chain.lag_seconds = 3700
        await process.start()
        await trio.sleep(60)
        assert (sent(world), len(process.events.named("offers.unknown"))) == (["publish"], 1)
        await process.events.next("ladder.published", within=60)


@pytest.mark.parametrize("trouble", ["pruned logs", "pruned headers", "no eth_getLogs"])
@simulated
async def test_with_no_journal_and_no_old_logs_it_says_so_and_waits_a_lifetime(trouble):
    world = sandbox(setup={"offerLifetimeSeconds": 600})
    async with running(bot, world) as process:
        await lose_the_journal(process, 100)
        world.api_chain.lag_seconds = 600
        if trouble == "no eth_getLogs":
            world.providers["rpc"].lack("eth_getLogs")
        else:
            world.providers["rpc"].prune(
                world.node.sync().number - 50, headers=trouble == "pruned headers"
            )
        await process.start()
        await trio.sleep(480)
        assert sent(world) == ["publish"]
        assert "will have expired" in problems(process.root)[0]
        await process.events.next("ladder.published", within=200)
        assert len(world.takeable()) == 10


@simulated
async def test_a_scan_that_an_outage_interrupts_goes_on_where_it_failed():
    world = sandbox()
    node = world.providers["rpc"]
    node.cap_ranges(100)
    node.latency_seconds = 0.05
    async with running(bot, world) as process:
        while node.calls["eth_getLogs"] < 300:  # each range goes with a canary
            await trio.sleep(0.05)
        node.fail(503, seconds=20)
        await process.events.next("ladder.published", within=120)
        assert process.events.named("bot.halted")
        assert node.calls["eth_getLogs"] < 600


@simulated
async def test_a_group_that_the_api_still_lists_long_after_its_expiry_is_not_found_every_cycle():
    world = sandbox(ladder={"loopIntervalSeconds": 60}, setup={"fillPollSeconds": 60})
    old = world.sign(
        world.key, world.unquoted_market, buy=True, rate_bps=500, assets=200 * ONE, seconds=300
    )
    world.node.transact(TAKER, contracts.publish([old]))
    await trio.sleep(2000)
    world.api_chain.lag_seconds = 1990
    async with quoting(world, wait=130) as process:
        assert old in [entry.item for entry in world.index.listed(world.maker)]
        assert len(process.events.named("offers.unknown")) <= 1
