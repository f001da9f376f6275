"""Offers of the maker's that the journal does not have."""

import json

import pytest
import trio
from attrs import evolve

from botkit.abi import checksummed, keccak, selector, to_hex
from botkit.ops import CommandFailed, problems
from botkit.testing import network, running, simulated
from bots.quoter.cli import bot
from bots.quoter.midnight import contracts
from bots.quoter.midnight.contracts import Midnight
from bots.quoter.midnight.deployments import BASE
from bots.quoter.midnight.ticks import units_bought
from bots.quoter.midnight.trees import Item
from bots.quoter.sandbox.setting import ONE
from bots.quoter.sandbox.venue import TAKER, take
from tests.support.quoter import (
    command,
    invocation,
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
        assert world.venue.takeable(theirs)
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
    world.venue.lag_seconds, world.node.least_tip_wei = 200, 10**9 * (when == "tx.sent")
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


@simulated
async def test_the_references_groups_are_adopted_and_cancelled_in_one_multicall():
    world = sandbox()
    old = [
        world.sign(world.key, world.markets[0], buy=True, rate_bps=500, assets=n * ONE)
        for n in (1, 2, 3)
    ]
    for item in old:
        world.node.transact(TAKER, contracts.publish([item]))
    world.node.transact(
        world.maker, Midnight(BASE.midnight, world.maker).cancel_group(old[2].offer.group)
    )
    async with running(bot, world) as process:
        await process.kill()
        ids = tuple(item.offer.group for item in old)
        process.config = evolve(
            process.config, markets=evolve(process.config.markets, v0_offer_group_ids=ids)
        )
        await process.start()
        await trio.sleep(60)
        assert sent(world) == ["multicall", "publish"]
        assert world.transactions()[0].data.count(selector(contracts.SET_CONSUMED)) == 2
        assert not any(map(world.venue.takeable, old))
        await process.kill()
        await process.start()
        await trio.sleep(60)
        assert len(sent(world)) == 2


@simulated
async def test_the_references_state_file_is_adopted_checked_on_chain_and_left_unchanged():
    world = sandbox()
    live, filled = (
        world.sign(world.key, world.markets[0], buy=True, rate_bps=500, assets=n * ONE)
        for n in (1, 2)
    )
    world.node.transact(TAKER, take(filled, units_bought(2 * ONE, filled.offer.tick)))
    rungs = [
        {"index": n, "assets": str(item.offer.max_assets)} for n, item in enumerate((live, filled))
    ]
    groups = [
        {"groupId": to_hex(item.offer.group), "side": "higher", "rungIndexes": [n]}
        for n, item in enumerate((live, filled))
    ]
    text = json.dumps(
        {"version": 1, "publications": [{"quote": {"higher": rungs}, "groups": groups}]}
    )
    name = keccak(f'{{"strategy":"ladder","maker":"{checksummed(world.maker)}"}}'.encode())
    async with running(bot, world) as process:
        await process.kill()
        path = process.folder.path.parents[1] / "morpho-quoter-bot" / f"{to_hex(name)}.json"
        path.parent.mkdir()
        path.write_text(text)
        await process.start()
        await trio.sleep(30)
        assert (sent(world), path.read_text()) == (["multicall", "publish"], text)
        assert [item.offer.group in world.transactions()[0].data for item in (live, filled)] == [
            True,
            False,
        ]


async def lose_the_journal(process, seconds_ago):
    """Leaves a ladder live that only the Mempool's logs know of."""
    await process.events.next("ladder.published")
    await process.kill(lose_folder=True)
    await trio.sleep(seconds_ago)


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
        world.venue.lag_seconds = 3700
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
        world.venue.lag_seconds = 600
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


@pytest.mark.parametrize(("seconds_ago", "cap"), [(600, None), (3500, None), (3000, 10)])
@simulated
async def test_invalidate_finds_a_whole_lifetime_of_offers_with_no_journal_or_api(seconds_ago, cap):
    async with running(bot, world := sandbox()) as process:
        await lose_the_journal(process, seconds_ago)
        world.providers["api"].fail(503)
        world.providers["rpc"].cap_ranges(cap)
        assert len(world.takeable()) == 10
        code, _ = await command("invalidate", process, world)
        assert (code, world.takeable()) == (0, [])


@pytest.mark.parametrize("headers", [False, True])
@pytest.mark.parametrize(("kept_seconds", "left"), [(700, 0), (500, 10)])
@simulated
async def test_invalidate_cancels_what_a_pruned_node_shows_and_exits_1(kept_seconds, left, headers):
    async with running(bot, world := sandbox()) as process:
        await lose_the_journal(process, 600)
        world.providers["api"].fail(503)
        world.providers["rpc"].prune(world.node.sync().number - 5 * kept_seconds, headers=headers)
        code, events = await command("invalidate", process, world)
        assert (code, len(world.takeable())) == (1, left)
        assert "could not see the Mempool's logs" in events[-1].message
        assert not events.named("invalidate.confirmed")


@pytest.mark.parametrize("lose_folder", [False, True])
@simulated
async def test_without_logs_invalidate_cancels_what_the_journal_or_api_knows(lose_folder):
    async with quoting(world := sandbox()) as process:
        await process.kill(lose_folder=lose_folder)
        world.providers["rpc"].lack("eth_getLogs")
        code, _ = await command("invalidate", process, world)
        assert (code, world.takeable()) == (1, [])


@pytest.mark.parametrize(("pruned", "says"), [(False, "live offers"), (True, "could not see")])
@simulated
async def test_halt_with_no_journal_is_not_confirmed_while_offers_may_be_live(pruned, says):
    async with running(bot, world := sandbox()) as process:
        await lose_the_journal(process, 3000)
        world.providers["rpc"].prune(world.node.sync().number - 500 if pruned else None)
        with network(world), pytest.raises(CommandFailed, match=says):
            await bot.confirm_halt(invocation(process))


@simulated
async def test_halt_is_not_confirmed_while_a_lost_ladder_is_live_beside_a_newer_market():
    world = sandbox(markets=2, setup={"offerLifetimeSeconds": 300})
    world.delist(world.markets[1])
    async with quoting(world, wait=5) as process:
        await process.kill(lose_folder=True)
        world.relist(world.markets[1])
        await process.start()
        await process.events.next("ladder.published")
        process.halt("operator")
        await process.events.next("cleanup.confirmed")
        assert markets_quoted(world) == {world.markets[0]}
        with network(world):
            with pytest.raises(CommandFailed, match="live offers"):
                await bot.confirm_halt(invocation(process))
            await trio.sleep(300)
            await bot.confirm_halt(invocation(process))


@simulated
async def test_a_group_that_the_api_still_lists_long_after_its_expiry_is_not_found_every_cycle():
    world = sandbox(ladder={"loopIntervalSeconds": 60}, setup={"fillPollSeconds": 60})
    old = world.sign(
        world.key, world.unquoted_market, buy=True, rate_bps=500, assets=200 * ONE, seconds=300
    )
    world.node.transact(TAKER, contracts.publish([old]))
    await trio.sleep(2000)
    world.venue.lag_seconds = 1990
    async with quoting(world, wait=130) as process:
        assert old in [entry.item for entry in world.index.listed(world.maker)]
        assert len(process.events.named("offers.unknown")) <= 1
