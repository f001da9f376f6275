"""Clean is an observation: a halted quoter keeps looking, and a stop names what it cannot undo."""

import pytest
import trio

from botkit.abi import to_hex
from botkit.testing import running, simulated
from bots.quoter.cli import bot
from bots.quoter.ledger.store import FINAL_SECONDS
from bots.quoter.midnight.contracts import Ratifier
from bots.quoter.midnight.deployments import BASE
from tests.support.quoter import failing, quoting, sandbox, sent

SMALL = {"rungCount": 1, "loopIntervalSeconds": 60}


async def halt(process):
    process.root.halt("operator")
    await process.events.next("cleanup.confirmed")


def undo_the_last_transaction(world):
    head = world.node.sync().number
    *_, block = world.node.busy_blocks()
    world.node.reorg(head - block.number + 1, requeue=False)
    assert world.takeable()


def leftovers(process):
    return process.events.named("bot.stopped")[-1].fields["leftovers"]


@pytest.mark.parametrize("ratifier", [BASE.ecrecover, BASE.setter], ids=["ecrecover", "setter"])
@simulated
async def test_a_reorg_that_undoes_a_halts_cancel_sends_it_back_to_cleaning(ratifier):
    async with quoting(world := sandbox(ratifier=ratifier, ladder=SMALL), wait=5) as process:
        await halt(process)
        world.rpc.drop_sends = True
        undo_the_last_transaction(world)
        await process.events.next("cleanup.undone", within=11)
        assert process.root.statistics()[-1].phase == "cleaning"
        world.rpc.drop_sends = False
        await process.events.next("cleanup.confirmed", within=30)
        assert (await process.stop(), world.takeable()) == (True, [])


@pytest.mark.parametrize("sends", ["work", "are lost"])
@simulated
async def test_a_stop_looks_once_more(sends):
    async with quoting(world := sandbox(ladder=SMALL), wait=5) as process:
        await halt(process)
        world.rpc.drop_sends = sends == "are lost"
        undo_the_last_transaction(world)
        clean = await process.stop()
        assert (clean, not world.takeable()) == (sends == "work",) * 2


@simulated
async def test_a_stop_that_cannot_look_once_more_names_the_cancelled_tree():
    async with quoting(world := sandbox(ladder=SMALL), wait=5) as process:
        await halt(process)
        world.providers["rpc"].fail(503)
        assert not await process.stop()
        (root,) = world.auditor.trees
        assert leftovers(process) == [
            f"ladder tree {to_hex(root)}, if a reorg has undone its cancel"
        ]


@simulated
async def test_a_publish_that_wins_back_its_nonce_in_a_reorg_is_cancelled():
    world = sandbox(ladder=SMALL)
    world.node.least_tip_wei = 1_050_000
    async with running(bot, world) as process:
        await process.events.next("tx.sent")
        (publish,) = world.node.pool.values()
        await halt(process)
        world.node.least_tip_wei = 0
        undo_the_last_transaction(world)
        world.node.submit(publish)
        world.node.mine()
        await trio.sleep(30)
        assert (bool(process.events.named("tx.reorged")), world.takeable()) == (True, [])


@simulated
async def test_a_cancel_is_final_only_once_it_is_seen_to_be_however_long_the_bot_was_down():
    async with quoting(world := sandbox(ladder=SMALL), wait=5) as process:
        assert await process.stop()
        undo_the_last_transaction(world)
        await trio.sleep(FINAL_SECONDS + 300)
        world.rpc.drop_sends = True
        await process.start()
        await process.events.next("offers.revived", within=10)
        world.rpc.drop_sends = False
        assert (await process.stop(), world.takeable()) == (True, [])


@pytest.mark.parametrize(("lifetime", "watch_seconds"), [(3600, FINAL_SECONDS), (300, 300)])
@simulated
async def test_watching_costs_two_calls_a_look_and_ends_at_finality_or_expiry(
    lifetime, watch_seconds
):
    # The accounts are kept during a halt too, and their reads are not what is counted here.
    setup = {"offerLifetimeSeconds": lifetime, "fillPollSeconds": 3600}
    world = sandbox(markets=2, ladder=SMALL, setup=setup)
    async with quoting(world, wait=5) as process:
        await halt(process)
        calls = world.providers["rpc"].calls
        calls.clear()
        await trio.sleep(FINAL_SECONDS + 100)
        assert calls["eth_call"] == pytest.approx(watch_seconds / 10, abs=2)
        assert calls.total() <= 2 * calls["eth_call"] + 30  # the Sender looks once a minute
        calls.clear()
        await trio.sleep(600)
        assert (await process.stop(), calls.total()) == (True, 0)


@pytest.mark.parametrize("since", ["nothing", "a cancel", "their expiry"])
@simulated
async def test_with_its_journal_lost_a_stop_names_its_old_offers_while_they_are_live(since):
    world = sandbox(ladder=SMALL, setup={"offerLifetimeSeconds": 300})
    async with quoting(world, wait=5) as process:
        (root,) = world.auditor.trees
        await process.kill(lose_folder=True)
        await process.start()
        await process.events.next("cycle.read")
        await halt(process)
        if since == "a cancel":
            world.node.transact(world.maker, Ratifier(BASE.ecrecover, world.maker).revoke(root))
        await trio.sleep(300 if since == "their expiry" else 0)
        clean = await process.stop()
        named = [f"tree {to_hex(root)}, which this bot did not make"] if since == "nothing" else []
        assert (clean, leftovers(process), bool(world.takeable())) == (
            not named,
            named,
            bool(named),
        )


@simulated
async def test_with_its_journal_lost_a_stop_before_the_first_cycle_looks_for_old_offers():
    async with quoting(world := sandbox(ladder=SMALL), wait=5) as process:
        await process.kill(lose_folder=True)
        process.folder.latches()["quoting"] = "operator"
        await process.start()
        assert not await process.stop()
        assert leftovers(process)[0].endswith("which this bot did not make")
        assert sent(world) == ["publish"]


@pytest.mark.parametrize("fault", [503, "hang"])
@pytest.mark.parametrize("since", ["nothing", "a recovery", "their expiry"])
@simulated
async def test_with_its_journal_lost_a_stop_that_cannot_search_is_not_clean(fault, since):
    world = sandbox(ladder=SMALL, setup={"offerLifetimeSeconds": 300})
    async with quoting(world, wait=5) as process:
        await process.kill(lose_folder=True)
        process.folder.latches()["quoting"] = "operator"
        recover = failing(world, "rpc", lambda request: b"eth_getLogs" in request.content, fault)
        await process.start()
        await trio.sleep(310 if since == "their expiry" else 7)
        if since == "a recovery":
            recover()
        assert await process.stop() == (since == "their expiry") == (not world.takeable())
        searched = not any("could not be searched" in name for name in leftovers(process))
        assert searched == (since != "nothing")
