"""A fault in which orders come and go while the indexer cannot watch."""

import trio

from botkit.testing import Stage
from bots.indexer.sandbox import stand_ins
from bots.indexer.sandbox.staging import world_of

_ABSENCE_SECONDS = 400


async def absence(stage: Stage) -> None:
    """The indexer is dead, stopped or cut off for minutes, and must find out what it missed.

    By the time that it is back, neither a log nor a poll shows some of those orders.
    """
    world, rng = world_of(stage), stage.rng
    market, owner = world.market, rng.randbytes(20)
    polled = market.create(owner, stand_ins.perpetual_swap(rng.getrandbits(128)))
    old_twap = world.new_twap(rng.randbytes(20), n=2, t=900)

    async def after_a_minute() -> None:
        await trio.sleep(60)
        stage.sandbox.node.sync()

    await after_a_minute()
    async with trio.open_nursery() as nursery:
        nursery.start_soon(_keep_away, stage, rng.choice(["death", "stop", "outage"]))
        await after_a_minute()
        market.hold(owner, 777)
        market.remove(old_twap)
        brief_twap = world.new_twap(rng.randbytes(20), n=2, t=120)
        await after_a_minute()
        market.fill(polled, 0)  # which only posts the order for that balance
        market.hold(owner, 888)
        market.fill(brief_twap, 40)
        market.remove(brief_twap)


async def _keep_away(stage: Stage, kind: str) -> None:
    sandbox, process = stage.sandbox, stage.process
    stage.tell(f"with it comes: {kind}")
    with sandbox.faults.during(kind):
        if kind == "outage":
            for name in sandbox.providers.keys() - {"orderbook"}:
                sandbox.providers[name].fail(503, seconds=_ABSENCE_SECONDS)
            await trio.sleep(_ABSENCE_SECONDS)
        elif process.alive:
            await (process.kill() if kind == "death" else process.stop())
            await trio.sleep(_ABSENCE_SECONDS)
            await process.start()
