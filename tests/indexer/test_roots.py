"""Orders under Merkle roots."""

import pytest
import trio

from botkit import now
from botkit.abi import to_hex
from botkit.ops import run_command
from botkit.testing import simulated
from bots.indexer.cli import bot
from bots.indexer.sandbox import stand_ins
from bots.indexer.sandbox.world import SAFE, SHED, USER
from bots.indexer.store import tables
from tests.support.cow import created, fills, indexing, sandbox, status_of, stored, until_ready


async def set_root(world, tree, owner=SAFE, **how):
    world.node.sync()
    generators = world.market.set_root(owner, tree, **how)
    await trio.sleep(45)
    world.node.sync()
    return generators


def roots(client):
    rows = stored(client, tables.merkle_roots, "event_id", "status", "proofs", "order_count")
    return [row[1:] for row in rows]


@simulated
async def test_a_roots_orders_trade_and_end_when_it_is_replaced_unless_a_reorg_undoes_that(
    database_url,
):
    async with indexing(world := sandbox(database_url)) as client:
        tree = [
            stand_ins.twap(1, n=2, t=3600),
            stand_ins.trade_above_threshold(2, bucket_seconds=86_400),
        ]
        uids = [world.market.fill(leaf, 50) for leaf in await set_root(world, tree)]
        await trio.sleep(30)
        assert sorted(fills(client)) == sorted(uids)
        assert (await client.generators())[1]["lastPollResult"] == "success"
        fork = world.node.sync().number
        await set_root(world, [])
        assert await status_of(client) == ["Cancelled"] * 2
        assert await client.statuses() == ["cancelled"] * 3
        assert [root[0] for root in roots(client)] == ["Replaced", "Empty"]
        world.node.reorg(world.node.sync().number - fork, requeue=False)
        await trio.sleep(45)
        assert await status_of(client) == ["Active"] * 2
        assert await client.statuses() == ["open", None, "open"]
        assert roots(client) == [("Active", "emitted", 2)]


@simulated
async def test_a_leaf_goes_on_under_the_next_root_and_a_fresh_indexer_agrees():
    async def seen(client):
        columns = "event_id", "status", "merkle_root"
        return stored(client, tables.generators, *columns), await client.statuses(), roots(client)

    async with indexing(world := sandbox()) as live:
        kept, dropped = (stand_ins.twap(salt, n=2, t=3600, t0=int(now())) for salt in (1, 2))
        over = stand_ins.twap(3, n=2, t=12)
        await set_root(world, [kept, dropped, over])
        await set_root(world, [kept, stand_ins.trade_above_threshold(4, bucket_seconds=86_400)])
        assert await status_of(live) == ["Active", "Cancelled", "Completed", "Active"]
        generators, statuses, _ = await seen(live)
        assert generators[0][2] == generators[3][2] != generators[1][2]
        assert sorted(map(str, statuses)) == [
            "None",
            *["cancelled"] * 2,
            *["expired"] * 2,
            *["open"] * 2,
        ]
        async with indexing(world, wait=0) as fresh:
            await until_ready(fresh)
            assert await seen(fresh) == await seen(live)


@simulated
async def test_an_order_that_is_both_single_and_under_a_root_lives_while_either_does():
    async with indexing(world := sandbox()) as client:
        single = await created(world, params := stand_ins.twap(1, n=2, t=3600, t0=int(now())))
        await set_root(world, [params])
        world.market.remove(single)
        await trio.sleep(60)
        assert await status_of(client) == ["Cancelled", "Active"]
        assert await client.statuses() == ["open", None]


@simulated
async def test_a_root_set_without_context_keeps_the_start_that_the_cabinet_has():
    async with indexing(world := sandbox()) as client:
        await set_root(world, [stand_ins.twap(1, n=2, t=3600)])
        await set_root(world, [stand_ins.twap(2, n=2, t=3600)], with_context=False)
        first, second = await client.generators()
        assert second["decodedParams"]["t0"] == first["decodedParams"]["t0"]
        assert len(await client.statuses()) == 4


@simulated
async def test_a_root_whose_orders_are_elsewhere_is_shown_to_its_user(tmp_path, capsys):
    url = f"sqlite:///{tmp_path}/orders.db"
    async with indexing(world := sandbox(url)) as client:
        (leaf,) = await set_root(world, [stand_ins.twap(1)], SHED, location="ipfs")
        world.node.queue(USER, stand_ins.build_shed(SHED))
        uid = world.market.fill(leaf)
        await trio.sleep(30)
        assert (roots(client), await client.generators()) == ([("Active", "elsewhere", 0)], [])
        assert stored(client, tables.trades, "order_uid") == [(to_hex(uid),)]
        run_command(bot, ["orders", to_hex(USER)], {"DATABASE_URL": url, "XDG_STATE_HOME": "."})
    assert "are kept elsewhere" in capsys.readouterr().out


@simulated
async def test_a_part_that_traded_under_a_private_root_is_linked_later_but_is_of_an_earlier_run():
    async with indexing(world := sandbox()) as client:
        tree = [stand_ins.twap(1, n=2, t=120)]
        (leaf,) = await set_root(world, tree, location="private")
        uid = world.market.fill(leaf)
        await client.process.kill()
        await trio.sleep(200)
        await set_root(world, tree)
        await client.process.start()
        await trio.sleep(30)
        (generator,) = await client.generators()
        assert fills(client)[uid][:2] == (generator["eventId"], "fulfilled")
        assert generator["additionalData"]["executedSellAmount"] == "0"


@pytest.mark.parametrize("withdrawn_first", [False, True])
@simulated
async def test_a_reorg_gives_a_leafs_orders_back_to_its_earlier_root(withdrawn_first):
    async with indexing(world := sandbox()) as client:
        twap = stand_ins.twap(1, n=20, t=3600, t0=int(now()))
        tree = [twap, stand_ins.trade_above_threshold(2, bucket_seconds=86_400)]
        world.market.fill((await set_root(world, tree))[0])
        await trio.sleep(30)
        if withdrawn_first:
            await set_root(world, [])
        fork, before = world.node.sync().number, (await status_of(client), await client.statuses())
        for salt in (3, 4):
            await set_root(world, [*tree, stand_ins.twap(salt, n=2, t=3600, t0=int(now()))])
        assert (await status_of(client))[:2] == ["Active"] * 2
        assert (await client.statuses()).count(None) >= 19
        world.node.reorg(world.node.sync().number - fork, requeue=False)
        await trio.sleep(60)
        assert (await status_of(client), await client.statuses()) == before
        assert len(before[1]) == 21
