"""Halts and stops: whatever else fails, the offers are cancelled or named."""

import sqlite3

import pytest
import trio

from botkit.abi import to_hex
from botkit.testing import running, simulated
from bots.quoter.cli import bot
from bots.quoter.midnight.deployments import BASE
from tests.support.quoter import failing, quoting, sandbox, sent


@simulated
async def test_a_halt_cancels_from_the_journal_when_no_contract_can_be_read():
    async with quoting(world := sandbox()):
        ratifier = BASE.ecrecover.hex().encode()
        failing(world, "rpc", lambda r: b"eth_call" in r.content and ratifier in r.content)
        await trio.sleep(30)
        assert (sent(world), world.takeable()) == (["publish", "cancel"], [])


@pytest.mark.parametrize("ratifier", [BASE.ecrecover, BASE.setter], ids=["ecrecover", "setter"])
@simulated
async def test_a_stop_in_the_middle_of_a_publish_leaves_nothing_that_can_come_alive(ratifier):
    world = sandbox(ratifier=ratifier)
    world.node.least_tip_wei = 1_050_000
    async with running(bot, world) as process:
        await process.events.next("tx.sent")
        assert await process.stop()
        world.node.least_tip_wei = 0
        await trio.sleep(30)
        assert (world.takeable(), world.node.pool) == ([], {})
        assert sent(world) == (["cancel"] if ratifier == BASE.ecrecover else ["void"])


@simulated
async def test_a_stop_with_no_node_names_the_tree_that_may_be_live():
    async with quoting(world := sandbox()) as process:
        world.providers["rpc"].fail(503)
        assert not await process.stop()
        (root,) = world.auditor.trees
        assert process.events[-1].fields["leftovers"][0] == f"ladder tree {to_hex(root)}"


@simulated
async def test_a_cancel_that_a_reorg_undoes_during_a_halt_is_sent_again():
    async with quoting(world := sandbox()) as process:
        process.root.halt("operator")
        await process.events.next("cleanup.confirmed")
        world.node.reorg(3, requeue=False)
        assert world.takeable()
        await trio.sleep(10)
        assert not world.takeable()


@simulated
async def test_with_an_unwritable_journal_nothing_more_is_signed_and_the_cancel_goes_out():
    async with quoting(world := sandbox()) as process:
        other = sqlite3.connect(process.folder.path / "journal.db")
        other.execute("DROP TABLE records")
        other.close()
        world.fill(world.markets[0], buy=True)
        await trio.sleep(60)
        assert (sent(world), len(world.auditor.trees)) == (["publish", "cancel"], 1)
        assert "cannot write" in process.folder.latches()["quoting"]


@pytest.mark.parametrize("trouble", ["silent", "frozen"])
@simulated
async def test_a_stop_goes_through_the_second_node_whatever_ails_the_first(trouble):
    async with quoting(
        world := sandbox(fallback_rpc=True, setup={"requestTimeoutMs": 20_000}), wait=1300
    ) as process:
        assert world.takeable()
        if trouble == "silent":
            world.providers["rpc"].fail("hang")
        else:
            world.rpc.frozen_at, world.rpc.drop_sends = world.node.sync().number, True
        await trio.sleep(120)
        assert (await process.stop(), world.takeable()) == (True, [])
