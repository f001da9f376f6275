"""Ready means complete, and getting there asks for each thing once."""

import sqlite3
from contextlib import closing

import httpx
import pytest
import sqlalchemy as sa
import trio
from attrs import evolve

from botkit import now
from botkit.abi import words
from botkit.ops import problems
from botkit.testing import RpcServer, simulated
from bots.indexer.cow import contracts
from bots.indexer.sandbox import stand_ins
from bots.indexer.sandbox.world import SAFE
from tests.support.cow import (
    Asked,
    created,
    indexing,
    meddle,
    sandbox,
    status_of,
    until_ready,
)
from tests.support.meddling import per_call

OWNERS = [(number + 1).to_bytes(20) for number in range(30)]


def gauges(client, name):
    found = client.process.root.gauges()
    return {gauge.labels.get("kind"): gauge.value for gauge in found if gauge.name == name}


def pad_listing(world, owner, count):
    """With ordinary orders, which are newer than any there."""
    posted = world.orderbook.posted
    plain = evolve(next(iter(posted.values())), signature=b"", created_at=int(now()))
    for number in range(len(posted), len(posted) + count):
        posted[words(number) + owner + bytes(4)] = plain


@simulated
async def test_it_is_unready_until_every_past_part_is_decided_and_asks_for_each_once():
    world = sandbox(ORDERBOOK_REQUESTS_PER_SECOND=1)
    for owner in OWNERS * 2:
        world.new_twap(owner, n=20, t=60)
    await trio.sleep(7200)
    asked = Asked(world)
    async with indexing(world, wait=3) as client:
        assert "orders to look up" in problems(client.process.root)[0]
        assert gauges(client, "indexer_backlog")["lookups"] > 500
        assert gauges(client, "indexer_backlog_seconds")[None] >= 5
        await until_ready(client)
        assert await client.all("candidateDiscreteOrders", "validTo") == []
        assert await status_of(client) == ["Completed"] * 60
        assert set(gauges(client, "indexer_backlog").values()) == {0}
    assert (len(asked.uids), asked.uids.total()) == (1200, 1200)
    assert sorted(asked.pages) == [(owner, 0) for owner in OWNERS]


@simulated
async def test_a_removal_during_a_stop_is_known_before_it_is_ready_again():
    async with indexing(world := sandbox()) as client:
        twap = await created(world, stand_ins.twap(1, t=86_400))
        await client.process.kill()
        world.market.remove(twap)
        await trio.sleep(200)
        await client.process.start()
        await trio.sleep(1)
        await until_ready(client)
        assert await status_of(client) == ["Cancelled"]


@simulated
async def test_more_polled_generators_than_a_round_takes_leave_it_ready_and_the_listings_read_once(
    monkeypatch,
):
    monkeypatch.setattr("bots.indexer.actors.poller._POLLS_PER_ROUND", 2)
    world = sandbox()
    for salt, owner in enumerate(OWNERS[:5] * 4):
        world.market.create(owner, stand_ins.trade_above_threshold(salt, threshold=10**6))
    await trio.sleep(3600)
    asked = Asked(world)
    async with indexing(world, wait=0) as client:
        await until_ready(client)
        for _ in range(30):
            await trio.sleep(10)
            assert client.process.ready
        assert all(generator["lastPollResult"] for generator in await client.generators())
    assert sorted(asked.pages) == [(owner, 0) for owner in OWNERS[:5]]


@pytest.mark.parametrize(("newer", "offsets"), [(3, [0]), (150, [0, 100])])
@simulated
async def test_after_a_stop_only_what_is_new_in_a_listing_is_read(newer, offsets):
    world = sandbox()
    polled = await created(world, stand_ins.good_after_time(1, end=int(now()) + 86_400))
    world.market.fill(polled, 0)
    pad_listing(world, SAFE, 1500)
    asked = Asked(world)
    async with indexing(world) as client:
        assert asked.pages == [(SAFE, 0), (SAFE, 1000)]
        await client.process.kill()
        world.market.fill(polled, 0, price=451)
        pad_listing(world, SAFE, newer)
        await trio.sleep(300)
        await client.process.start()
        await trio.sleep(1)
        await until_ready(client)
        assert await client.statuses() == ["open", "open"]
    assert asked.pages[2:] == [(SAFE, offset) for offset in offsets]


@simulated
async def test_a_long_listing_is_read_to_its_end_once_though_the_process_dies_on_the_way(
    monkeypatch,
):
    monkeypatch.setattr("bots.indexer.policies.listings.PAGE_SIZE", 10)
    world = sandbox(ORDERBOOK_REQUESTS_PER_SECOND=1)
    world.market.fill(await created(world, stand_ins.twap(1, t=60)), 0)
    pad_listing(world, SAFE, 250)
    await trio.sleep(7200)
    asked = Asked(world)
    async with indexing(world, wait=10) as client:
        await client.process.kill()
        await client.process.start()
        await trio.sleep(300)
        assert (await client.statuses(), client.process.ready) == (["expired"] * 3, True)
    assert sorted(set(asked.pages)) == [(SAFE, offset) for offset in range(0, 260, 10)]
    assert len(asked.pages) <= 27


@simulated
async def test_an_unfilled_order_that_no_poll_can_see_comes_with_the_next_refresh(monkeypatch):
    monkeypatch.setattr("bots.indexer.policies.listings._REFRESH_SECONDS", 200)
    async with indexing(world := sandbox()) as client:
        polled = await created(world, stand_ins.good_after_time(1, end=int(now()) + 86_400))
        world.market.fill(polled, 0)
        await trio.sleep(150)
        assert await client.statuses() == []
        await trio.sleep(50)
        assert await client.statuses() == ["open"]


@pytest.mark.parametrize(("block_seconds", "blocks_late"), [(12, 2), (5, 2), (0.25, 100)])
@simulated
async def test_a_removal_is_seen_though_calls_are_served_late(block_seconds, blocks_late):
    async with indexing(world := sandbox(block_seconds=block_seconds)) as client:
        twap = await created(world, stand_ins.twap(1, t=3600))
        world.delay_calls(blocks_late)
        await trio.sleep(60)
        world.market.remove(twap)
        await trio.sleep(100)
        assert await status_of(client) == ["Cancelled"]
        assert (problems(client.process.root), client.events.named("bot.halted")) == ([], [])


@simulated
async def test_it_says_so_if_calls_are_too_late_to_see_removals():
    async with indexing(world := sandbox()) as client:
        await created(world, stand_ins.twap(1, t=3600))
        world.delay_calls(20)
        await trio.sleep(160)
        assert not client.process.ready
        assert "the state of block" in client.events.named("bot.halted")[0].message


@pytest.mark.parametrize(("block_seconds", "phase"), [(12, 0), (12, 12), (0.25, 0), (0.25, 18)])
@simulated
async def test_a_removal_is_seen_within_a_minute(block_seconds, phase):
    async with indexing(world := sandbox(block_seconds=block_seconds), wait=1) as client:
        twap = await created(world, stand_ins.twap(1, t=3600))
        await trio.sleep(phase)
        world.node.sync()
        world.market.remove(twap)
        await trio.sleep(50)
        assert await status_of(client) == ["Cancelled"]


@pytest.mark.parametrize("lies", ["once", "always, with a fallback"])
@simulated
async def test_one_nodes_word_cancels_nothing(lies):
    world = sandbox(MAINNET_FALLBACK_RPC_URLS="http://sandbox.invalid/spare")
    world.add_provider("spare", "/spare", RpcServer(world.node))
    lied = []

    def say_false(call):
        if call["method"] != "eth_call" or (lied and lies == "once"):
            return None
        lied.append(call)
        return {"result": "0x" + words(32, 1, 32, True, 64, 32, False).hex()}

    async with indexing(world) as client:
        await created(world, stand_ins.twap(1, t=3600, t0=int(now())))
        per_call(world.providers["rpc"], say_false)
        await trio.sleep(90)
        assert contracts.COMPOSABLE_COW.hex() in lied[0]["params"][0]["data"]
        assert await status_of(client) == ["Active"]


@simulated
async def test_an_order_that_the_orderbook_cannot_render_does_not_keep_it_unready():
    async with indexing(world := sandbox()) as client:
        twap = await created(world, stand_ins.twap(1, t=3600))
        world.orderbook.broken.add(twap.uids[0])
        await trio.sleep(200)
        assert client.process.ready
        assert client.events.named("ob:unreadable")


@simulated
async def test_while_every_listing_fails_it_is_unready_and_asks_ever_more_rarely():
    async def refuse_listings(request):
        return httpx.Response(403) if request.method == "GET" else None

    meddle(world := sandbox(history=True), "orderbook", refuse_listings)
    asked = Asked(world)
    async with indexing(world, wait=400) as client:
        assert "listings to read" in " ".join(problems(client.process.root))
    owners = [owner for owner, _ in asked.pages if any(owner)]
    assert len(owners) == 8  # after 5, 10, 20, 40, 80, 120 and 120 s


@simulated
async def test_a_stream_of_corrected_starts_and_past_parts_does_not_make_it_unready():
    async with indexing(world := sandbox()) as client:
        for salt in range(20):
            world.node.sync()
            world.market.create(SAFE, stand_ins.twap(salt), with_context=False)
            await trio.sleep(12)
            assert client.process.ready
        assert (await status_of(client))[:15] == ["Completed"] * 15


@simulated
async def test_no_statement_of_a_step_reads_a_whole_table():
    asked = {}

    def note(_connection, _cursor, sql, values, _context, many):
        if sql.startswith(("SELECT", "UPDATE", "DELETE")):
            asked[sql] = values[0] if many else values

    async with indexing(world := sandbox(history=True)) as client:
        sa.event.listen(sa.Engine, "before_cursor_execute", note)
        try:
            fork = world.node.sync().number
            world.market.set_root(
                SAFE, [stand_ins.twap(101, n=20), stand_ins.trade_above_threshold(102)]
            )
            world.market.fill(await created(world, stand_ins.good_after_time(103, end=2**32 - 1)))
            world.market.remove(
                await created(world, params := stand_ins.twap(104), with_context=False)
            )
            await created(world, params)
            world.market.set_root(SAFE, [])
            world.market.solver.flash_loan(SAFE)
            await trio.sleep(60)
            world.node.reorg(world.node.sync().number - fork - 1, requeue=False)
            await trio.sleep(30)
        finally:
            sa.event.remove(sa.Engine, "before_cursor_execute", note)
        with closing(sqlite3.connect(client.process.folder.path / "indexer.db")) as db:
            plans = {
                sql: db.execute(f"EXPLAIN QUERY PLAN {sql}", values).fetchall()
                for sql, values in asked.items()
            }
    small = ("cursors", "scans", "rechecks", "CONSTANT", "anon_1")
    scanning = {
        step[3]: sql
        for sql, plan in plans.items()
        for step in plan
        if step[3].startswith("SCAN") and step[3].split()[1] not in small
    }
    assert len(plans) > 70
    assert scanning == {}
