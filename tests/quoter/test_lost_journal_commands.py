"""`invalidate` and `halt`, when the journal lacks offers that are live."""

import pytest
import trio

from botkit.ops import CommandFailed
from botkit.testing import network, running, simulated
from bots.quoter.cli import bot
from tests.support.quoter import (
    command,
    invocation,
    lose_the_journal,
    markets_quoted,
    quoting,
    sandbox,
)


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
        assert world.takeable()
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
