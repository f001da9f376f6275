"""The drills' taker who looks for a sure profit."""

import pytest
import trio

from botkit.testing import simulated
from bots.quoter.actors import Planner
from bots.quoter.midnight.deployments import BASE
from bots.quoter.sandbox.setting import ONE
from tests.support.quoter import quoting, sandbox


async def hunt(world, process):
    world.hunter.buy(world.markets[0], world.auditor.live())
    await process.events.next("ladder.published", within=30)
    await trio.sleep(10)
    world.node.sync()
    return [
        violation for violation in world.violations(process, None) if "sure profit" in violation
    ]


@pytest.mark.parametrize("ratifier", [BASE.ecrecover, BASE.rate], ids=["ecrecover", "rate"])
@simulated
async def test_it_gains_nothing_by_making_a_keen_bootstrap_refill(ratifier):
    setting = {"credit": 2_000 * ONE, "bootstrap": True, "bootstrap_entry": {"premiumBps": -80}}
    async with quoting(world := sandbox(ratifier=ratifier, **setting)) as process:
        assert not process.events.named("bootstrap.published")
        assert await hunt(world, process) == []
        assert process.events.named("bootstrap.published")


@simulated
async def test_it_catches_a_maker_that_chases_the_credit_that_it_has_sold(monkeypatch):
    monkeypatch.setattr(
        Planner, "target_bps", lambda _, __, view: 300 if view.credit < 1_400 * ONE else 400
    )
    async with quoting(world := sandbox()) as process:
        assert await hunt(world, process)
