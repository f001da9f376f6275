"""Offers that must get smaller or go wait for nothing that their successors need."""

import pytest
import trio

from botkit.testing import simulated
from tests.support.quoter import failing, quoting, reading_book_of, sandbox, sent


def validating(request):
    return request.url.path.endswith("/validate")


def buys(world, market):
    return [item for item in world.takeable() if item.offer.buy and item.offer.market == market]


@pytest.mark.parametrize("failure", ["hang", 503])
@simulated
async def test_buys_go_after_a_loss_though_their_successor_cannot_be_validated(failure):
    async with quoting(world := sandbox(), wait=29):
        failing(world, "api", validating, failure)
        world.inflict_loss(world.markets[0])
        await trio.sleep(4)
        assert buys(world, world.markets[0]) == []


@simulated
async def test_a_smaller_ladder_follows_its_early_cancel_once_the_api_answers():
    async with quoting(world := sandbox(), wait=29):
        mend = failing(world, "api", validating, "hang")
        world.inflict_loss(world.markets[0])
        await trio.sleep(4)
        assert sent(world) == ["publish", "cancel"]
        mend()
        await trio.sleep(15)
        assert sent(world) == ["publish", "cancel", "publish"]
        assert [item.offer.buy for item in world.takeable()] == [False] * 5


@simulated
async def test_a_refill_leaves_the_live_ladder_up_while_the_api_is_slow():
    async with quoting(world := sandbox(ladder={"loopIntervalSeconds": 60})):
        failing(world, "api", validating, "hang")
        world.fill(world.markets[0], buy=True)
        await trio.sleep(8)
        assert len(world.takeable()) == 9


@simulated
async def test_a_loss_that_is_seen_while_a_ladder_is_on_its_way_withdraws_that_ladder():
    lending = {"loopIntervalSeconds": 600, "lowerRateBudgetAssets": 0, "rungCount": 2}
    async with quoting(world := sandbox(markets=2, ladder=lending)) as process:
        struck, other = world.markets

        async def slow_after_the_cancel(request, inner):
            if reading_book_of(struck)(request) and "cancel" in sent(world):
                await trio.sleep(4)
            return await inner(request)

        world.providers["api"].intercept(slow_after_the_cancel)
        world.fill(struck, buy=True)
        await process.events.next("offers.cancelled")
        await trio.sleep(1)
        world.inflict_loss(struck)
        world.fill(other, buy=True, percent=1)  # which has the chain read
        await trio.sleep(15)
        assert buys(world, struck) == []
