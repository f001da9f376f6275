"""Faults that race one of the quoter's transactions, at a moment that chance would seldom hit."""

from collections.abc import Awaitable, Callable, Mapping

import trio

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
    # Reads may then reach a node that has seen neither the sweep nor the cancel.
    lag = stage.rng.choice([None, "lagging backend", "lagging node"])
    if lag == "lagging node":
        await until(stage, "tx.confirmed")
    if lag:
        await stage.inflict(lag, KINDS[lag], 10)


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


async def outside_cancel(stage: Stage) -> None:
    world = scene_of(stage)
    stage.tell("someone else cancels its offers")
    for tree in world.auditor.live():
        world.node.queue(world.maker, Ratifier(tree.first.ratifier, world.maker).revoke(tree.root))


async def undone_cancel(stage: Stage) -> None:
    """A reorg loses a confirmed cancel, in a halt or not. A stranger may then spend its nonce.

    Half the time the cancel is someone else's, so that the Sender knows nothing of it.
    """
    world, process, rng = scene_of(stage), stage.process, stage.rng
    halts = rng.random() < 0.5 and process.alive and not process.ordered_to_halt
    if rng.random() < 0.5:
        before_the_cancel = world.node.head.number
        await outside_cancel(stage)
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
    if await _provoke_a_publish(stage):
        await stage.inflict("stranger with the key", KINDS["stranger with the key"], 0)


async def killed_publish(stage: Stage) -> None:
    """The bot is killed just after it has broadcast a publish, which the node then loses."""
    if await _provoke_a_publish(stage):
        async with trio.open_nursery() as nursery:
            for kind in ("dropped transactions", "death"):
                nursery.start_soon(stage.inflict, kind, KINDS[kind], 5)


async def _provoke_a_publish(stage: Stage) -> bool:
    """Have a ladder replaced, and return whether its publish is now in the pool."""
    world = scene_of(stage)
    provoke_a_replacement(stage)
    await until(stage, "offers.cancelled")
    for _ in range(2):  # a ratification may come first
        await until(stage, "tx.sent")
        if any(tx.to == world.deployment.mempool for tx in world.node.pool.values()):
            return True
    return False


RACE_KINDS: Mapping[str, Callable[[Stage], Awaitable[None]]] = {
    "fill before the cancel": fill_before_the_cancel,
    "crossing stranger": crossing_stranger,
    "second halt": second_halt,
    "outside cancel": outside_cancel,
    "undone cancel": undone_cancel,
    "stop during a fault": stop_during_a_fault,
    "stuck publish": stuck_publish,
    "stolen publish": stolen_publish,
    "killed publish": killed_publish,
}
