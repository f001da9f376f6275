"""What the orderbook's answers, and its failures, do to orders."""

import httpx
import pytest
import trio

from botkit import now
from botkit.abi import to_hex
from botkit.ops import problems
from botkit.testing import simulated
from bots.indexer.sandbox import stand_ins
from bots.indexer.sandbox.world import SAFE, USER
from tests.support.cow import created, hide_trades, indexing, meddle, sandbox, status_of


@simulated
async def test_an_outage_decides_nothing_halts_nothing_and_shows_in_readiness(database_url):
    async with indexing(world := sandbox(database_url)) as client:
        world.providers["orderbook"].fail(503)
        twap = await created(world, stand_ins.twap(1, t=120))
        world.market.fill(twap)
        world.market.remove(twap)
        await trio.sleep(150)
        assert await client.statuses() == ["fulfilled", None, None]  # by its log alone
        assert await status_of(client) == ["Cancelled"]
        assert "orderbook unavailable" in " ".join(problems(client.process.root))
        world.providers["orderbook"].recover()
        await trio.sleep(10)
        assert await client.statuses() == ["fulfilled", "cancelled", "cancelled"]
        assert (problems(client.process.root), client.events.named("bot.halted")) == ([], [])


@simulated
async def test_an_error_item_defers_that_order_alone_for_under_ten_seconds(database_url):
    async with indexing(world := sandbox(database_url)) as client:
        twap = await created(world, stand_ins.twap(1, t=120))
        world.orderbook.broken.add(twap.uids[0])
        await trio.sleep(400)
        assert await client.statuses() == ["open", "expired", "expired"]
        world.orderbook.broken.clear()
        await trio.sleep(10)
        assert await client.statuses() == ["expired"] * 3


@simulated
async def test_an_expired_order_turns_fulfilled_when_the_orderbook_catches_up(database_url):
    hide_trades(world := sandbox(database_url))
    async with indexing(world) as client:
        world.market.fill(await created(world, stand_ins.twap(1, n=2, t=60)), delay=300)
        await trio.sleep(200)
        assert await client.statuses() == ["expired", "expired"]
        await trio.sleep(170)
        assert await client.statuses() == ["fulfilled", "expired"]


@simulated
async def test_an_old_fill_that_by_uids_forgot_is_found_in_the_owners_listing(database_url):
    world = sandbox(database_url, history=True)
    world.orderbook.forgotten = set(world.orderbook.posted)
    hide_trades(world)
    async with indexing(world) as client:
        assert (await client.statuses())[:6] == ["fulfilled"] * 4 + ["expired"] * 2


@simulated
async def test_an_open_order_that_fills_unseen_and_is_then_forgotten_is_found():
    hide_trades(world := sandbox())
    async with indexing(world) as client:
        twap = await created(world, stand_ins.twap(1, n=2, t=60))
        world.providers["orderbook"].fail(503, seconds=1500)
        world.orderbook.forgotten.add(world.market.fill(twap))
        await trio.sleep(1520)
        assert await client.statuses() == ["fulfilled", "expired"]


@pytest.mark.parametrize(
    "reply", [httpx.Response(403), httpx.Response(200, json=[None])], ids=["403", "null item"]
)
@simulated
async def test_one_owners_failing_listing_holds_up_no_other_and_is_asked_for_again(reply):
    world, broken = sandbox(), [True]
    for owner in (USER, SAFE):
        world.new_twap(
            owner, n=300 if owner == SAFE else 2, t=1, t0=int(now()) - 5000 + (owner == SAFE) * 100
        )
        world.market.create(owner, stand_ins.trade_above_threshold(1, threshold=10**6))

    async def fail_for_one(request):
        return reply if broken and to_hex(SAFE) in request.url.path else None

    meddle(world, "orderbook", fail_for_one)
    async with indexing(world) as client:
        assert await client.statuses() == ["expired"] * 2 + [None] * 300
        assert [row["historyBackfilled"] for row in await client.generators()] == [
            True,
            True,
            True,
            False,
        ]
        broken.clear()
        await trio.sleep(60)
        assert await client.statuses() == ["expired"] * 302
