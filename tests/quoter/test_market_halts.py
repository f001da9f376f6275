"""`halt --market` and `resume --market`."""

import errno
from functools import partial

import pytest
import trio
from attrs import evolve

from botkit.abi import short, to_hex
from botkit.chain.journal import salvaging
from botkit.config import ConfigError
from botkit.ops import CommandFailed, latches
from botkit.testing import running, simulated
from bots.quoter.actors import MarketSwitch, SwitchMarket
from bots.quoter.cli import bot
from bots.quoter.ledger import open_halted_markets
from bots.quoter.sandbox.setting import ONE
from bots.quoter.tree import build
from tests.support.quoter import command, markets_quoted, quoting, sandbox

TWO_MARKETS = {"markets": 2, "ladder": {"loopIntervalSeconds": 600}}


async def switch(process, market, reason):
    return await process.root.address(MarketSwitch).ask(SwitchMarket, market, reason)


@pytest.mark.parametrize("seconds", [0.1 * step for step in range(8)])
@simulated
async def test_a_market_that_is_halted_in_the_midst_of_a_replacement_stays_empty(seconds):
    async with quoting(world := sandbox(**TWO_MARKETS), wait=5) as process:
        halted, other = world.markets
        world.fill(halted, buy=True)
        await process.events.next("offer.filled")
        await trio.sleep(seconds)
        with trio.fail_after(5):
            while (await switch(process, to_hex(halted.id), "news")).live:
                await trio.sleep(0.05)
        for _ in range(20):
            assert markets_quoted(world) == {other}
            await trio.sleep(0.2)
        assert process.ready


@simulated
async def test_a_markets_halt_outlives_the_process_and_a_resume_of_the_whole_bot():
    async with quoting(world := sandbox(**TWO_MARKETS), wait=5) as process:
        halted, other = world.markets
        await switch(process, short(halted.id), "news")
        await process.kill()
        await process.start()
        process.resume()
        await trio.sleep(5)
        assert markets_quoted(world) == {other}
        await switch(process, halted.id.hex().upper(), None)
        await trio.sleep(3)
        assert markets_quoted(world) == {halted, other}


@pytest.mark.parametrize("market", ["", "0x", "*", "0x" + "07" * 32, "USDC"])
@simulated
async def test_a_market_that_is_mistyped_is_refused(market):
    async with quoting(sandbox(), wait=5) as process:
        with pytest.raises(ConfigError, match="--market"):
            await switch(process, market, "news")


@simulated
async def test_halting_a_market_with_no_bot_running_cancels_its_offers_alone():
    async with quoting(world := sandbox(**TWO_MARKETS), wait=5) as process:
        await process.kill()
        options = {"market": to_hex(world.markets[0].id), "reason": "news", "timeout": 60}
        code, _ = await command("halt", process, world, **options)
        assert (code, markets_quoted(world)) == (0, {world.markets[1]})


async def halt_market(process, world, market):
    code, _ = await command("halt", process, world, market=market.id.hex(), reason="", timeout=60)
    return code


@simulated
async def test_it_fails_while_offers_that_the_journal_lacks_are_live_in_that_market():
    async with quoting(world := sandbox(**TWO_MARKETS), wait=5) as process:
        await process.kill()
        assert await halt_market(process, world, world.markets[0]) == 0
        for path in process.folder.path.glob("journal.db*"):
            path.unlink()
        assert await halt_market(process, world, world.markets[0]) == 0
        with pytest.raises(CommandFailed, match="did not make"):
            await halt_market(process, world, world.markets[1])


@simulated
async def test_it_fails_if_the_journal_is_damaged():
    async with quoting(world := sandbox(), wait=5) as process:
        await process.kill()
        (process.folder.path / "journal.db").write_text("junk")
        with salvaging(), pytest.raises(CommandFailed, match="cannot be read whole"):
            await halt_market(process, world, world.markets[0])


@simulated
async def test_with_no_bot_running_it_cancels_a_tree_that_a_reorg_brought_back():
    async with quoting(world := sandbox(), wait=5) as process:
        await process.kill()
        before = world.node.sync().number
        assert await halt_market(process, world, world.markets[0]) == 0
        world.node.reorg(world.node.sync().number - before, requeue=False)
        await trio.sleep(2)
        assert world.takeable()
        assert (await halt_market(process, world, world.markets[0]), world.takeable()) == (0, [])


@simulated
async def test_with_no_bot_running_it_cancels_adopted_groups_whose_market_is_unknown():
    async with quoting(world := sandbox(), wait=5) as process:
        await process.stop()
        item = world.sign(world.key, world.markets[0], buy=True, rate_bps=500, assets=200 * ONE)
        markets = evolve(process.config.markets, v0_offer_group_ids=(item.offer.group,))
        process.config = evolve(process.config, markets=markets)
        assert world.stand_ins.takeable(item)
        assert await halt_market(process, world, world.markets[0]) == 0
        assert not world.stand_ins.takeable(item)


@simulated
async def test_resuming_one_market_after_damage_leaves_the_others_halted():
    async with quoting(world := sandbox(**TWO_MARKETS), wait=5) as process:
        await process.stop()
        (process.folder.path / "halted-markets.json").touch()
        await process.start()
        await switch(process, to_hex(world.markets[0].id), None)
        await trio.sleep(5)
        assert markets_quoted(world) == {world.markets[0]}


@simulated
async def test_a_halt_that_the_disk_refused_is_stored_when_it_can_be(monkeypatch):
    def refuse(path, value):
        raise OSError(errno.EROFS, "Read-only file system")

    async with quoting(world := sandbox(), wait=5) as process:
        with monkeypatch.context() as patched:
            patched.setattr(latches, "record_halt", refuse)
            await switch(process, market := to_hex(world.markets[0].id), "news")
            await trio.sleep(3)
        await trio.sleep(3)
        assert open_halted_markets(process.folder.path) == {market: "news"}


@simulated
async def test_a_quoter_of_one_strategy_withdraws_the_others_offer_from_a_halted_market():
    world = sandbox(bootstrap=True)
    strategies = ["ladder", "bootstrap"]
    async with running(evolve(bot, build=partial(build, strategies=strategies)), world) as process:
        await trio.sleep(5)
        await process.kill()
        strategies.remove("bootstrap")
        await process.start()
        await trio.sleep(5)
        assert len(world.takeable()) == 11
        await switch(process, to_hex(world.markets[0].id), "news")
        await trio.sleep(3)
        assert world.takeable() == []
