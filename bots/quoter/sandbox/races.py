"""Faults that race one of the quoter's transactions, at a moment that chance would seldom hit."""

from collections.abc import Awaitable, Callable, Mapping

import trio
from attrs import evolve

from botkit import now
from botkit.abi import Call
from botkit.testing import KINDS, Stage
from bots.quoter.midnight.contracts import Ratifier
from bots.quoter.sandbox.aiming import provoke_a_replacement, scene_of, until


async def fill_before_the_cancel(stage: Stage) -> None:
    """A taker who watches the pool empties one side of a ladder, just ahead of its cancel."""
    market = provoke_a_replacement(stage)
    await until(stage, "tx.sent")
    buy, spared = stage.rng.random() < 0.75, stage.rng.choice([0, 1])
    stage.tell(f"a taker sweeps the {'buys' if buy else 'sells'}")
    scene_of(stage).sweep(market, buy=buy, spared=spared)
    if stage.rng.random() < 0.3:  # and some reads then reach a node that has not seen it
        with stage.sandbox.faults.during("lagging backend"):
            await KINDS["lagging backend"](evolve(stage, seconds=10))


async def crossing_stranger(stage: Stage) -> None:
    """Between a plan and its cancel, a stranger's offer lands where the new ladder would be."""
    market, buy = provoke_a_replacement(stage), stage.rng.random() < 0.5
    await until(stage, "tx.sent")
    scene_of(stage).cross(market, buy=buy, rungs=1.6)


async def second_halt(stage: Stage) -> None:
    """The operator halts it, resumes it, and halts it again as it publishes."""
    await KINDS["operator's halt"](stage)
    await until(stage, stage.rng.choice(["tx.sent", "ladder.published"]))
    await trio.sleep(stage.rng.choice([0, 0.05]))
    await KINDS["operator's halt"](stage)


async def undone_cancel(stage: Stage) -> None:
    """A reorg loses a confirmed cancel, in a halt or not. A stranger may then spend its nonce.

    Half the time the cancel is someone else's, so that the Sender knows nothing of it.
    """
    world, process, rng = scene_of(stage), stage.process, stage.rng
    halts = rng.random() < 0.5 and process.alive and not process.ordered_to_halt
    if rng.random() < 0.5:
        before_the_cancel = world.node.head.number
        stage.tell("someone else cancels its offers")
        for tree in world.auditor.live():
            revoke = Ratifier(tree.first.ratifier, world.maker).revoke(tree.root)
            world.node.queue(world.maker, revoke)
        await trio.sleep(world.node.block_seconds)
        if halts and process.alive:
            process.halt("a drill")
        with trio.move_on_after(45):  # within the reach of a reorg
            await until(stage, "cleanup.confirmed" if halts else "ladder.published")
    else:
        if halts:
            process.halt("a drill")
        else:
            provoke_a_replacement(stage)
        await until(stage, "offers.cancelled")
        before_the_cancel = world.node.block_at(now() - max(4, 2 * world.node.block_seconds)).number
    await trio.sleep(rng.uniform(0, 20))
    stage.tell("a reorg loses the cancel")
    world.node.reorg(world.node.sync().number - before_the_cancel, requeue=False)
    if rng.random() < 0.6:
        stage.tell("someone else spends its nonce")
        world.node.queue(world.maker, Call(world.maker, b"", "a stranger's", bytes))
    if halts:
        await trio.sleep(max(stage.seconds, 90))
        process.resume()


async def stop_during_a_fault(stage: Stage) -> None:
    kind = stage.rng.choice(["outage", "stuck transactions", "dropped transactions", "fee spike"])
    stage.tell(f"the fault is: {kind}")
    async with trio.open_nursery() as nursery:
        nursery.start_soon(KINDS[kind], stage)
        provoke_a_replacement(stage)
        with trio.move_on_after(stage.seconds * 0.9):
            await until(stage, "tx.sent")
        await KINDS["stop"](stage)


async def stuck_publish(stage: Stage) -> None:
    """A new tree's transaction waits in the pool, and the operator halts the bot."""
    provoke_a_replacement(stage)
    await until(stage, "offers.cancelled")
    async with trio.open_nursery() as nursery:
        nursery.start_soon(KINDS["stuck transactions"], stage)
        await until(stage, "tx.sent")
        await trio.sleep(1)
        await KINDS["operator's halt"](stage)


async def stolen_publish(stage: Stage) -> None:
    """Someone else spends the nonce of a publish, whose offers have been seen all the same."""
    world = scene_of(stage)
    provoke_a_replacement(stage)
    await until(stage, "offers.cancelled")
    for _ in range(2):  # a ratification may come first
        await until(stage, "tx.sent")
        if any(tx.to == world.deployment.mempool for tx in world.node.pool.values()):
            await stage.inflict("stranger with the key", KINDS["stranger with the key"], 0)
            return


RACE_KINDS: Mapping[str, Callable[[Stage], Awaitable[None]]] = {
    "fill before the cancel": fill_before_the_cancel,
    "crossing stranger": crossing_stranger,
    "second halt": second_halt,
    "undone cancel": undone_cancel,
    "stop during a fault": stop_during_a_fault,
    "stuck publish": stuck_publish,
    "stolen publish": stolen_publish,
}
