"""Reorgs that are aimed at the indexer's dangerous moments."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

import httpx
import trio

from botkit.testing import Handler, Stage
from bots.indexer.sandbox import stand_ins
from bots.indexer.sandbox.staging import world_of


async def deep_reorg(stage: Stage) -> None:
    """A reorg of 30 s to ten minutes, within the time for which final statuses are rechecked."""
    node = stage.sandbox.node
    forked = node.block_at(node.head.timestamp - stage.rng.randint(30, 600))
    stage.tell(f"it undoes {(depth := node.head.number - forked.number)} blocks")
    node.reorg(depth, requeue=stage.rng.random() < 0.5)


async def trade_undone(stage: Stage) -> None:
    """A reorg takes back a few trades, soon after the indexer could have stored them."""
    node = stage.sandbox.node
    forked = node.head.number
    for _ in range(3):
        stage.sandbox.trade()
    await trio.sleep(node.block_seconds + stage.rng.uniform(0, 30))
    node.reorg(node.sync().number - forked + 1, requeue=stage.rng.random() < 0.5)


async def reorg_under_a_read(stage: Stage) -> None:
    """A reorg takes back a few trades while an answer that shows them is on its way."""
    node, providers = stage.sandbox.node, stage.sandbox.providers
    forked, requeue = node.head.number, stage.rng.random() < 0.5
    for _ in range(4):
        stage.sandbox.trade()
    await trio.sleep(node.block_seconds)
    wanted = stage.rng.choice([b"eth_getLogs", b"eth_getBlock", b"eth_call", b""])
    skipped, delay_seconds = stage.rng.randint(0, 2), stage.rng.choice([0, 9])

    async def overtake(request: httpx.Request, inner: Handler) -> httpx.Response:
        nonlocal skipped
        response = await inner(request)
        skipped -= (hit := wanted in request.content)
        if hit and skipped == -1:
            node.reorg(node.sync().number - forked + 1, requeue=requeue)
            await trio.sleep(delay_seconds)
        return response

    undo = providers["rpc" if wanted else "orderbook"].intercept(overtake)
    try:
        await trio.sleep(60)
    finally:
        undo()


async def removal_undone(stage: Stage) -> None:
    """A reorg takes back a removal, which has no log, just as a reply shows it."""
    world = world_of(stage)
    twap = world.new_twap(stage.rng.randbytes(20), n=2, t=900)
    await _undo_under_a_reply(stage, partial(world.market.remove, twap), twap.params.hash)


async def deposit_undone(stage: Stage) -> None:
    """A reorg takes back what funded a polled generator, just as a reply shows its order."""
    market, owner = world_of(stage).market, stage.rng.randbytes(20)
    market.hold(owner, 0)
    market.create(owner, stand_ins.perpetual_swap(stage.rng.getrandbits(128)))
    await _undo_under_a_reply(stage, partial(market.hold, owner, 777), owner)


async def _undo_under_a_reply(stage: Stage, act: Callable[[], None], subject: bytes) -> None:
    """Do `act`, and reorg it away while the reply to a call about `subject` is on its way.

    That reply is held up, so that the indexer may hear of the reorg first.
    """
    node, replies_left = stage.sandbox.node, stage.rng.choice([1, 2])
    delay_seconds = stage.rng.choice([9, 9, 20])
    await trio.sleep(40)
    forked = node.sync().number
    act()
    await trio.sleep(node.block_seconds)

    async def overtake(request: httpx.Request, inner: Handler) -> httpx.Response:
        nonlocal replies_left
        response = await inner(request)
        is_about_it = b"eth_call" in request.content and subject.hex().encode() in request.content
        is_about_it &= node.block(forked).hash.hex().encode() not in request.content
        replies_left -= is_about_it
        if is_about_it and replies_left == 0:
            node.reorg(node.sync().number - forked, requeue=False)
            await trio.sleep(delay_seconds)
        return response

    with ExitStack() as undoing:
        for name in sorted(stage.sandbox.providers.keys() - {"orderbook"}):
            undoing.callback(stage.sandbox.providers[name].intercept(overtake))
        await trio.sleep(60)
