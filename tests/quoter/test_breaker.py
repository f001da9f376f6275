"""The breaker counts a fill from the moment that the bot can see it, and counts it once."""

import pytest
import trio

from botkit.testing import simulated
from tests.support.quoter import quoting, sandbox


def buys_published(world):
    return sum(any(item.offer.buy for item in tree.items) for tree in world.auditor.trees.values())


@simulated
async def test_a_fill_that_a_cycle_sees_before_its_log_trips_the_breaker():
    ladder = {"fillBreaker": {"periodSeconds": 600, "maximumFills": 1}}
    async with quoting(world := sandbox(ladder=ladder, setup={"fillPollSeconds": 60}), wait=130):
        world.fill(world.markets[0], buy=True)
        await trio.sleep(20)
        assert {item.offer.buy for item in world.takeable()} == {False}
        assert buys_published(world) == 1


@pytest.mark.parametrize("poll_seconds", [1, 3, 60])
@simulated
async def test_a_fill_that_is_both_seen_and_logged_counts_once(poll_seconds):
    ladder = {"fillBreaker": {"periodSeconds": 600, "maximumFills": 2}}
    world = sandbox(ladder=ladder, setup={"fillPollSeconds": poll_seconds})
    async with quoting(world, wait=130) as process:
        world.fill(world.markets[0], buy=True)
        await trio.sleep(80)
        assert buys_published(world) == 2
        assert not process.events.named("quotes.limited", "plan.dropped")
