"""What a reorg undoes, and what it leaves."""

import trio

from botkit.ops import problems
from botkit.testing import simulated
from bots.indexer.sandbox import stand_ins
from tests.support.cow import created, indexing, sandbox, status_of


@simulated
async def test_a_reorg_undoes_a_creation_a_removal_and_a_fill(database_url):
    async with indexing(world := sandbox(database_url)) as client:
        kept = await created(world, stand_ins.twap(1, t=3600))
        fork = world.node.sync().number
        world.node.mine()
        world.market.fill(kept)
        world.market.remove(kept)
        await created(world, stand_ins.twap(2))
        await trio.sleep(30)
        assert await status_of(client) == ["Cancelled", "Active"]
        stamp = (await client.generators())[0]["updatedAtBlock"]
        world.providers["orderbook"].fail(503)
        world.node.reorg(world.node.sync().number - fork, requeue=False)
        await trio.sleep(30)
        assert await status_of(client) == ["Active"]
        assert await client.statuses() == ["open", None, None]
        assert int((await client.generators())[0]["updatedAtBlock"]) >= int(stamp)
        assert len(await client.all("transactions", "hash")) == 1


@simulated
async def test_a_reorg_deeper_than_all_it_knows_starts_again_and_stays_alive(database_url):
    async with indexing(world := sandbox(database_url, history=True)) as client:
        world.node.reorg(world.node.head.number, requeue=False)
        await trio.sleep(60)
        assert await client.generators() == []
        assert await client.statuses() == []
        assert problems(client.process.root) == []


@simulated
async def test_a_reorg_leaves_alone_the_fills_of_orders_that_ended_before_it():
    async with indexing(world := sandbox(history=True), wait=15) as client:
        world.providers["orderbook"].fail(503)
        world.node.reorg(3)
        await client.events.next("chain.reorg")
        assert (await client.statuses())[:6] == ["fulfilled"] * 4 + ["expired"] * 2
