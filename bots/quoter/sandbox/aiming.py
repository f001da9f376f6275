"""Helpers with which the quoter's faults bring about the moment that they are aimed at."""

from collections.abc import Callable
from contextlib import suppress
from math import inf
from typing import cast

import trio

from botkit import now
from botkit.testing import Stage
from bots.quoter.midnight.market import Market
from bots.quoter.sandbox.scene import Scene

WAIT_SECONDS = 120  # for the moment that a fault is aimed at
_PAST_REORGS_SECONDS = 75  # no reorg of a drill's reaches further back


def scene_of(stage: Stage) -> Scene:
    return cast(Scene, stage.sandbox)


async def until(stage: Stage, event_name: str) -> None:
    """Wait for the bot's next event of this name, or give up after two minutes."""
    with suppress(TimeoutError):
        await stage.process.events.next(event_name, within=WAIT_SECONDS)
    stage.sandbox.node.sync()


def provoke_a_replacement(stage: Stage) -> Market:
    """Fill a best offer, so that the bot replaces its ladder. Returns the market."""
    world = scene_of(stage)
    market = stage.rng.choice(world.markets)
    stage.tell("a taker fills the best offer")
    if not world.fill(market, buy=True):
        world.fill(market, buy=False)
    return market


async def repeat_until_final(stage: Stage, mend: Callable[[], None]) -> None:
    """Call `mend`, wait until no reorg can reach it, and start again if there was a reorg."""
    node, mended_at = stage.sandbox.node, -inf
    while node.reorged_at >= mended_at:
        node.sync()
        mend()
        mended_at = now()
        await trio.sleep(_PAST_REORGS_SECONDS + 4 * node.block_seconds)
