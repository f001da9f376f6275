"""What a `Refresh` costs the reader, and what it does not wait for."""

import trio

from botkit.testing import simulated
from tests.support.quoter import failing, quoting, sandbox


def listing_groups(request):
    return "offer-groups" in request.url.path


@simulated
async def test_a_fill_is_answered_without_the_listings_or_the_reference_rate():
    world, asked = sandbox(variable_rate=True, ladder={"loopIntervalSeconds": 300}), []
    async with quoting(world, wait=70) as process:
        failing(world, "api", lambda request: asked.append(request.url.path.split("/")[-1]))
        before = world.providers["archive"].requests
        world.fill(world.markets[0], buy=True)
        await process.events.next("ladder.published", within=5)
        assert set(asked) == {"takeable-offers", "validate"}
        assert world.providers["archive"].requests == before


@simulated
async def test_a_fill_is_answered_while_a_whole_cycle_waits_for_the_api():
    async with quoting(world := sandbox(ladder={"loopIntervalSeconds": 60}), wait=59) as process:
        failing(world, "api", listing_groups, "hang")
        await trio.sleep(2)
        world.fill(world.markets[0], buy=True)
        await process.events.next("ladder.published", within=5)


@simulated
async def test_a_stream_of_fills_puts_off_no_whole_cycle():
    async with quoting(world := sandbox(ladder={"loopIntervalSeconds": 20}), wait=5):
        listings = []
        failing(world, "api", lambda request: listing_groups(request) and listings.append(request))
        for _ in range(12):
            world.fill(world.markets[0], buy=True, percent=1)
            await trio.sleep(4)
        assert len(listings) == 2


@simulated
async def test_a_side_comes_back_as_its_breaker_eases_whatever_the_loop():
    breaker = {"periodSeconds": 30, "maximumFills": 1}
    world = sandbox(ladder={"loopIntervalSeconds": 3000, "fillBreaker": breaker})
    async with quoting(world, wait=5):
        world.fill(world.markets[0], buy=True)
        await trio.sleep(25)
        assert {item.offer.buy for item in world.takeable()} == {False}
        await trio.sleep(10)
        assert {item.offer.buy for item in world.takeable()} == {False, True}
