"""Generators whose orders come from polling their handlers."""

import httpx
import pytest
import trio
from attrs import evolve

from botkit.abi import to_hex, words
from botkit.testing import simulated
from bots.indexer.cow.params import Params
from bots.indexer.sandbox import stand_ins
from bots.indexer.sandbox.world import SAFE, SHED, USER
from tests.support.cow import created, indexing, meddle, sandbox, status_of


@simulated
async def test_a_polled_type_yields_orders_without_end_beside_a_handler_that_burns_gas(
    database_url,
):
    world, burner = sandbox(database_url), bytes([9] * 20)
    world.node.edit(burner, code=b"\xfe")
    for salt in range(3):
        world.node.queue(USER, stand_ins.create(Params(burner, words(salt), b"")))
    async with indexing(world) as client:
        world.market.fill(
            polled := await created(world, stand_ins.trade_above_threshold(1, bucket_seconds=120))
        )
        await trio.sleep(300)
        assert [row["orderUid"] for row in await client.orders()] == [
            to_hex(uid) for uid in polled.uids
        ]
        assert await client.statuses() == ["fulfilled", "expired", "open"]


@pytest.mark.parametrize("owner", [SAFE, SHED], ids=["safe", "forwarder"])
@simulated
async def test_past_polled_orders_are_recovered_and_a_failed_page_is_resumed(database_url, owner):
    world = sandbox(database_url)
    polled = await created(world, stand_ins.trade_above_threshold(1, bucket_seconds=60), owner)
    uid = world.market.fill(polled)
    for n in range(1100):
        world.orderbook.posted[words(n) + owner + bytes(4)] = evolve(
            world.orderbook.posted[uid], signature=b""
        )
    await trio.sleep(600)
    offsets, inner = [], world.providers["orderbook"]._handler

    async def second_page_fails_at_first(request):
        offsets.extend(request.url.params.get_list("offset"))
        fails = offsets == ["0", "1000"] and "offset" in request.url.params
        return httpx.Response(403) if fails else await inner(request)

    world.providers["orderbook"]._handler = second_page_fails_at_first
    async with indexing(world) as client:
        assert offsets == ["0", "1000", "1000"]
        assert (await client.orders())[0]["status"] == "fulfilled"
        assert (await client.generators())[0]["historyBackfilled"]


@simulated
async def test_a_polled_order_that_traded_while_the_indexer_was_down_is_recovered():
    async with indexing(world := sandbox()) as client:
        polled = await created(world, stand_ins.trade_above_threshold(1, bucket_seconds=60))
        await client.process.kill()
        await trio.sleep(200)
        world.node.sync()
        world.market.fill(polled)
        await trio.sleep(200)
        await client.process.start()
        await trio.sleep(30)
        assert "fulfilled" in await client.statuses()


@pytest.mark.parametrize("fault", ["hang", 504])
@simulated
async def test_handlers_that_hang_or_break_the_node_delay_no_removal_and_halt_nothing(fault):
    async def fail_their_polls(request):
        if b"09" * 20 in request.content:
            return await trio.sleep_forever() if fault == "hang" else httpx.Response(fault)
        return None

    meddle(world := sandbox(), "rpc", fail_their_polls)
    for salt in range(6):
        world.node.queue(USER, stand_ins.create(Params(bytes([9] * 20), words(salt), b"")))
    async with indexing(world) as client:
        world.market.remove(await created(world, stand_ins.twap(1, t=3600)))
        await trio.sleep(60)
        assert (await status_of(client))[-1] == "Cancelled"
        assert client.events.named("bot.halted") == []
