"""The caps on one transaction that Morpho's own quoter has. None stops a cancel."""

import pytest

from botkit.testing import simulated
from bots.quoter.midnight.deployments import BASE
from tests.support.quoter import quoting, sandbox, sent

NO_ROOM_TO_CANCEL = {"maxCancellationGas": 1, "maxBatchCancellationGas": 1}


@pytest.mark.parametrize(
    ("cap", "value"),
    [
        ("maxPublicationGas", 60_000),
        ("maxPublicationDataBytes", 500),
        ("maxRatificationGas", 40_000),
    ],
)
@simulated
async def test_a_tree_over_a_cap_is_not_sent_and_the_cap_is_named(cap, value):
    async with quoting(
        world := sandbox(ratifier=BASE.setter, setup={cap: value}), wait=4
    ) as process:
        assert cap in process.events.named("market.unquoted")[0].message
        assert (sent(world), process.ready) == ([], False)


@simulated
async def test_a_publish_that_could_cost_too_much_is_not_sent():
    async with quoting(world := sandbox(setup={"maxTransactionSpendWei": 1000}), wait=4) as process:
        assert "could cost more" in process.events.named("bot.halted")[0].message
        assert sent(world) == []


@simulated
async def test_within_the_caps_it_quotes_and_cancels():
    caps = {
        "maxPublicationGas": 200_000,
        "maxPublicationDataBytes": 3000,
        "maxRatificationGas": 50_000,
    }
    world = sandbox(ratifier=BASE.setter, setup=caps | NO_ROOM_TO_CANCEL)
    async with quoting(world, wait=4) as process:
        assert len(world.takeable()) == 10
        assert await process.stop()
        assert (sent(world), world.takeable()) == (["ratify", "publish", "cancel"], [])
