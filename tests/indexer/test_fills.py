"""Fills, as the settlement contract's logs prove them."""

import json

import httpx
import pytest
import trio

from botkit import now
from botkit.abi import to_hex
from botkit.testing import simulated
from bots.indexer.cow import contracts
from bots.indexer.sandbox import stand_ins
from bots.indexer.sandbox.world import SAFE, SHED, USER
from bots.indexer.store import tables
from tests.support.cow import (
    Asked,
    created,
    fills,
    indexing,
    meddle,
    sandbox,
    status_of,
    stored,
    until_ready,
)

A_POLL = 14  # the next block, and the Follower's pause


@simulated
async def test_with_the_orderbook_down_a_fill_is_stored_in_a_poll_and_a_reorg_undoes_it(
    database_url,
):
    async with indexing(world := sandbox(database_url)) as client:
        world.providers["orderbook"].fail(503)
        twap = await created(world, stand_ins.twap(1, t=3600, amount=1000))
        uid = world.market.fill(twap, 40)
        await trio.sleep(A_POLL)
        assert fills(client)[uid][1:] == ("open", 400, 203, 0)
        fork = world.node.sync().number
        world.market.fill(twap)
        await trio.sleep(A_POLL)
        assert fills(client)[uid][1:] == ("fulfilled", 1000, 506, 0)
        (generator,) = await client.generators()
        assert generator["additionalData"]["executedSellAmount"] == "1000"
        world.node.reorg(world.node.sync().number - fork, requeue=False)
        await trio.sleep(2 * A_POLL)
        assert fills(client)[uid][1:] == ("open", 400, 203, 0)
        world.providers["orderbook"].recover()
        await trio.sleep(A_POLL)
        assert fills(client)[uid][4] == world.orderbook.shows(uid).fee > 0


@simulated
async def test_a_buy_order_is_fulfilled_by_what_it_bought():
    async with indexing(world := sandbox()) as client:
        world.providers["orderbook"].fail(503)
        order = await created(world, stand_ins.stop_loss(1, valid_to=int(now()) + 900, sells=False))
        uid = world.market.fill(order)
        await trio.sleep(A_POLL)
        _, status, sold, *_ = fills(client)[uid]
        assert status == "fulfilled"
        assert sold < world.orderbook.posted[uid].order.sell_amount


@simulated
async def test_an_orderbook_that_still_shows_an_undone_fill_is_not_believed():
    async with indexing(world := sandbox()) as client:
        twap = await created(world, stand_ins.twap(1, t=3600))
        fork, uid = world.node.sync().number, world.market.fill(twap)
        await trio.sleep(30)
        reply = await world.orderbook(
            httpx.Request("POST", "http://a.invalid/api/v1/orders/by_uids", json=[to_hex(uid)])
        )
        assert reply.json()[0]["order"]["status"] == "fulfilled"

        async def stale(request):
            return httpx.Response(200, content=reply.content)

        meddle(world, "orderbook", stale)
        world.node.reorg(world.node.sync().number - fork, requeue=False)
        await trio.sleep(120)
        assert (fills(client), await client.statuses()) == ({}, ["open", None, None])


@simulated
async def test_a_live_indexer_and_a_fresh_one_have_the_fills_that_no_poll_saw():
    async with indexing(world := sandbox()) as live:
        keeper = await created(world, stand_ins.good_after_time(1, end=int(now()) + 3600))
        threshold = await created(
            world, stand_ins.trade_above_threshold(2, bucket_seconds=3600), SHED
        )
        swap = await created(world, stand_ins.perpetual_swap(3), USER)
        uids = [world.market.fill(keeper), world.market.fill(threshold)]
        await trio.sleep(36)
        world.node.sync()
        uids += [world.market.fill_in_passing(polled, 777) for polled in (threshold, swap)]
        await trio.sleep(30)
        assert sorted(fills(live)) == sorted(uids)
        assert {status for _, status, *_ in fills(live).values()} == {"fulfilled"}
        await trio.sleep(60)
        async with indexing(world, wait=0) as fresh:
            await until_ready(fresh)
            assert fills(fresh) == fills(live)


@simulated
async def test_a_known_owners_unknown_fill_is_kept_until_the_orderbook_can_link_it(database_url):
    async with indexing(world := sandbox(database_url)) as client:
        keeper = await created(world, stand_ins.good_after_time(1, end=int(now()) + 3600))
        world.providers["orderbook"].fail(503)
        uid, plain = world.market.fill(keeper), world.market.solver.swap(SAFE)
        world.market.solver.swap(bytes([0x77] * 20))  # a stranger's
        await trio.sleep(60)
        await client.process.kill()
        await client.process.start()
        assert stored(client, tables.trades, "order_uid") == sorted(
            [(to_hex(uid),), (to_hex(plain),)]
        )
        assert fills(client) == {}
        world.providers["orderbook"].recover()
        asked = Asked(world)
        await trio.sleep(120)
        (generator,) = await client.generators()
        assert {uid: fill[:2] for uid, fill in fills(client).items()} == {
            uid: (generator["eventId"], "fulfilled")
        }
        assert asked.uids[to_hex(plain)] == 1


@simulated
async def test_a_cold_sync_has_old_fills_whatever_the_orderbook_says_and_reads_no_strangers():
    world = sandbox(history=True)
    async with indexing(world) as client:
        twaps = {
            generator["eventId"]
            for generator in await client.generators()
            if generator["orderType"] == "TWAP"
        }
        expected = {uid: fill[:4] for uid, fill in fills(client).items() if fill[0] in twaps}
    wide_reads = []

    async def note_wide_reads(request):
        calls = json.loads(request.content)
        for call in calls if isinstance(calls, list) else [calls]:
            wanted = call["params"][0] if call["method"] == "eth_getLogs" else {}
            topics = wanted.get("topics", [])
            if "fromBlock" in wanted and len(topics) == 1 and to_hex(contracts.TRADE) in topics[0]:
                wide_reads.append(int(wanted["fromBlock"], 16))

    async def knows_nothing(request):
        return httpx.Response(200, json=[])

    meddle(world, "rpc", note_wide_reads)
    meddle(world, "orderbook", knows_nothing)
    async with indexing(world, wait=0) as client:
        await until_ready(client)
        assert {uid: fill[:4] for uid, fill in fills(client).items()} == expected
        assert len(expected) == 5
    assert min(wide_reads) > world.node.head.number - 400


@pytest.mark.parametrize("stopped_seconds", [300, 30_000])
@simulated
async def test_fills_during_a_stop_are_found_by_their_logs(stopped_seconds):
    async with indexing(world := sandbox()) as client:
        twap = await created(world, stand_ins.twap(1, t=86_400))
        await client.process.kill()
        world.providers["orderbook"].fail(503)
        uid = world.market.fill(twap)
        await trio.sleep(stopped_seconds)
        await client.process.start()
        await trio.sleep(30)
        assert fills(client)[uid][1] == "fulfilled"
        assert client.events.named("log.late") == []


@simulated
async def test_a_provider_that_takes_few_owners_in_a_filter_is_asked_for_fewer():
    world = sandbox()
    twaps = [world.new_twap((number + 1).to_bytes(20), t=86_400) for number in range(12)]
    world.node.mine()
    uids = [world.market.fill(twap) for twap in twaps]
    await trio.sleep(20_000)

    async def refuse_long_filters(request):
        calls = json.loads(request.content)
        for call in calls if isinstance(calls, list) else [calls]:
            topics = call["params"][0].get("topics", []) if call["method"] == "eth_getLogs" else []
            if len(topics) > 1 and isinstance(topics[1], list) and len(topics[1]) > 4:
                return httpx.Response(400)
        return None

    meddle(world, "rpc", refuse_long_filters)
    world.providers["orderbook"].fail(503)
    async with indexing(world, wait=60) as client:
        assert sorted(fills(client)) == sorted(uids)
        assert client.events.named("scan.failed")
        assert client.events.named("bot.halted") == []


@simulated
async def test_a_twaps_totals_cover_its_current_run_and_follow_a_reorg(database_url):
    async def total():
        (generator,) = await client.generators()
        return generator["additionalData"]["executedSellAmount"]

    async with indexing(world := sandbox(database_url)) as client:
        params = stand_ins.twap(1, t=600, amount=100)
        first = world.market.fill(await created(world, params))
        await trio.sleep(30)
        fork = world.node.sync().number
        again = await created(world, params)
        assert await total() == "0"
        world.market.fill(again, 30)
        await trio.sleep(30)
        assert (await total(), fills(client)[first][1:3]) == ("30", ("fulfilled", 100))
        assert stored(client, tables.orders, "current_run") == [(False,)] * 3 + [(True,)] * 3
        world.node.reorg(world.node.sync().number - fork, requeue=False)
        await trio.sleep(30)
        assert (await total(), await status_of(client)) == ("100", ["Active"])
        assert stored(client, tables.orders, "current_run") == [(True,)] * 3


@simulated
async def test_an_order_that_is_listed_from_a_lost_branch_is_not_stored():
    async with indexing(world := sandbox()) as client:
        fork = world.node.sync().number
        params = stand_ins.trade_above_threshold(1, bucket_seconds=60)
        polled = await created(world, params)
        await trio.sleep(200)
        lost = list(polled.uids)
        world.node.reorg(world.node.sync().number - fork, requeue=False)
        await trio.sleep(90)
        await created(world, params)
        kept = {order["orderUid"] for order in await client.orders()}
        assert len(lost) > 2
        assert kept
        assert not kept & set(map(to_hex, lost))


@simulated
async def test_a_filled_part_that_is_yet_to_be_written_is_not_taken_for_a_stray(monkeypatch):
    monkeypatch.setattr("bots.indexer.store.parts._PARTS_PER_TURN", 2)
    world = sandbox()
    twap = await created(world, stand_ins.twap(1, n=60, t=60))
    await trio.sleep(3410)
    world.node.sync()
    uid = world.market.fill(twap)
    await trio.sleep(24)
    async with indexing(world) as client:
        assert list(fills(client)) == [uid]
        assert len(set(stored(client, tables.orders, "creation_date"))) == 1


@simulated
async def test_a_twap_whose_start_could_not_be_checked_still_has_its_fill():
    """Its root keeps an earlier root's start, and is replaced before the indexer first runs."""
    world = sandbox()
    world.market.set_root(SAFE, [stand_ins.twap(1, t=3600)])
    await trio.sleep(120)
    world.node.sync()
    (leaf,) = world.market.set_root(SAFE, [stand_ins.twap(2, t=3600)], with_context=False)
    world.node.mine()
    uid = world.market.fill(leaf)
    world.market.set_root(SAFE, [])
    await trio.sleep(20_000)
    async with indexing(world) as client:
        _, generator = await client.generators()
        assert fills(client)[uid][:2] == (generator["eventId"], "fulfilled")
        assert generator["additionalData"]["executedSellAmount"] == str(10**18)
