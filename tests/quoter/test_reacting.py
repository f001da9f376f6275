"""How soon the quoter's offers are back, after they expire or are filled."""

import pytest
import trio

from botkit.testing import simulated
from bots.quoter.midnight.deployments import BASE
from tests.support.quoter import failing, markets_quoted, quoting, reading_book_of, sandbox, sent

LATENCY_SECONDS = 0.05


def distant(world):
    async def middleware(request, inner):
        await trio.sleep(LATENCY_SECONDS)
        return await inner(request)

    for provider in world.providers.values():
        provider.intercept(middleware)
    return world


def ten_markets(**setting):
    ladder = {"rungCount": 1, "maximumTotalExposureAssets": 10**12}
    return distant(sandbox(markets=10, cash=10**12, ladder=ladder, **setting))


async def seconds_unquoted(world, seconds):
    """For how long each market was without a takeable offer."""
    gaps = dict.fromkeys(world.markets, 0)
    for _ in range(round(seconds / 0.2)):
        await trio.sleep(0.2)
        for market in gaps.keys() - markets_quoted(world):
            gaps[market] += 0.2
    return list(gaps.values())


@pytest.mark.parametrize("ratifier", [BASE.ecrecover, BASE.setter], ids=["ecrecover", "setter"])
@simulated
async def test_ten_markets_renew_together(ratifier):
    world = ten_markets(ratifier=ratifier, setup={"offerLifetimeSeconds": 300})
    async with quoting(world, wait=299) as process:
        assert len(markets_quoted(world)) == 10
        gaps = await seconds_unquoted(world, 7)
        assert len(process.events.named("ladder.published")) == 20
        assert 0 < min(gaps) <= max(gaps) <= 2
        assert "cancel" not in sent(world)


@simulated
async def test_markets_that_are_replaced_together_share_one_wait_for_their_cancels():
    async with quoting(world := ten_markets(), wait=55) as process:
        for market in world.markets:
            world.stand_ins.set_fee(market, 1000)
        await process.events.next("cycle.read")
        assert max(await seconds_unquoted(world, 4)) <= 2
        assert sent(world)[10:] == ["cancel"] * 10 + ["publish"] * 10


@simulated
async def test_a_book_that_hangs_holds_up_no_other_market():
    world = ten_markets()
    failing(world, "api", reading_book_of(world.markets[0]), "hang")
    async with quoting(world, wait=8):
        assert markets_quoted(world) == set(world.markets[1:])


@simulated
async def test_trees_that_the_sender_refuses_together_cost_no_cancel():
    world = ten_markets(setup={"maximumFeePerGasWei": 2})
    async with quoting(world, wait=10) as process:
        assert "fee ceiling" in process.events.named("bot.halted")[0].message
        assert process.events.named("cleanup.confirmed")
        assert not process.events.named("tx.sent")


@pytest.mark.parametrize("seconds", [0, 0.7, 1.4])
@simulated
async def test_a_fill_is_answered_within_five_seconds_whatever_the_loop(seconds):
    world = distant(sandbox(ladder={"loopIntervalSeconds": 3000}))
    async with quoting(world, wait=30 + seconds) as process:
        world.fill(world.markets[0], buy=True)
        await process.events.next("ladder.published", within=5)
        assert sent(world) == ["publish", "cancel", "publish"]
