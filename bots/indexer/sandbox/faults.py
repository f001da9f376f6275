"""The faults of the indexer's drills, and the rare paths that they should reach."""

import re
from collections.abc import Awaitable, Callable, Mapping
from math import inf
from typing import TYPE_CHECKING, cast

import httpx
import trio
from attrs import evolve

from botkit import Event
from botkit.testing import KINDS, SUPERVISION_PATHS, Fault, Handler, RpcServer, Stage, rate_limited

if TYPE_CHECKING:
    from bots.indexer.sandbox.world import IndexerSandbox

_PASSING: tuple[Fault, ...] = (408, 429, 500, 503, "reset", "cut", "html", "rate_limit")
_LASTING: tuple[Fault, ...] = (*_PASSING, 401, 404, "hang", "drip", rate_limited(120))
_FAILOVER_SECONDS = 30
_FLICKER_SECONDS = 0.6  # the third attempt at a read comes 0.75 s after the first, or later
_NEED_A_SENDER = (
    "lost send replies",
    "one transaction at a time",
    "dropped transactions",
    "stuck transactions",
    "fee spike",
    "nonce reorg",
    "stranger with the key",
    "halt in trouble",
)


def _world(stage: Stage) -> "IndexerSandbox":
    return cast("IndexerSandbox", stage.sandbox)


async def _hiccup(stage: Stage) -> None:
    """A blip of the sort that asking again is meant to cure."""
    faults = stage.rng.choices(_PASSING, k=stage.rng.randint(1, 2))
    stage.provider(node=True).fail_next(*faults)


async def _flicker(stage: Stage) -> None:
    """From its next request, a node is down for a moment. Retries that do not wait all fail."""
    provider, ends_at = stage.provider(node=True), inf

    async def refuse(request: httpx.Request, inner: Handler) -> httpx.Response:
        nonlocal ends_at
        if ends_at == inf:
            ends_at = trio.current_time() + _FLICKER_SECONDS
            provider.failures += 2
        return httpx.Response(502) if trio.current_time() < ends_at else await inner(request)

    await stage.intercept(provider, refuse)


async def _first_node_lost(stage: Stage) -> None:
    """It fails or stands still. With no fallback, nothing happens."""
    world, seconds = stage.sandbox, stage.seconds + 300
    if "fallback" not in world.providers or world.faults.seconds_since("failover") < seconds:
        return
    if frozen := stage.rng.random() < 0.4:
        world.rpc.frozen_at = world.node.head.number
    else:
        world.providers["rpc"].fail(stage.rng.choice(_LASTING), seconds=seconds)
    with world.faults.during("failover"):
        await trio.sleep(_FAILOVER_SECONDS)
    await trio.sleep(seconds - _FAILOVER_SECONDS)
    if frozen:
        world.rpc.frozen_at = None


async def _pruned_node(stage: Stage) -> None:
    """It never begins while history is being read: a node's proof that it has that lasts a time."""
    if stage.process.ready or not stage.process.alive:
        await KINDS["pruned node"](stage)


async def _orderbook_outage(stage: Stage) -> None:
    stage.sandbox.providers["orderbook"].fail(stage.rng.choice(_LASTING), seconds=stage.seconds)
    await trio.sleep(stage.seconds)


async def _error_items(stage: Stage) -> None:
    book = _world(stage).orderbook
    broken = {uid for uid in book.posted if stage.rng.random() < 0.5}
    book.names_what_is_broken = stage.rng.random() < 0.7
    await stage.hold(book, "broken", broken, set())


async def _deep_reorg(stage: Stage) -> None:
    """Past the overlap, and within the time for which a final status is checked again."""
    node = stage.sandbox.node
    forked = node.block_at(node.head.timestamp - stage.rng.randint(30, 600))
    stage.tell(f"it undoes {(depth := node.head.number - forked.number)} blocks")
    node.reorg(depth, requeue=stage.rng.random() < 0.5)


async def _trade_undone(stage: Stage) -> None:
    """A reorg takes back a few trades, soon after the indexer could have stored them."""
    node = stage.sandbox.node
    forked = node.head.number
    for _ in range(3):
        stage.sandbox.trade()
    await trio.sleep(node.block_seconds + stage.rng.uniform(0, 30))
    node.reorg(node.sync().number - forked + 1, requeue=stage.rng.random() < 0.5)


async def _reorg_under_a_read(stage: Stage) -> None:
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


async def _hidden_trade(stage: Stage) -> None:
    """There are new logs just as the backend that serves logs lags, by less than the overlap."""
    behind = RpcServer(stage.sandbox.node)
    behind.lag_blocks = stage.sandbox.node.blocks_in(stage.rng.choice([4, 24, 36]))

    async def route(request: httpx.Request, inner: Handler) -> httpx.Response:
        return await (behind if b"eth_getLogs" in request.content else inner)(request)

    for _ in range(3):
        stage.sandbox.trade()
    _world(stage).new_twap(stage.rng.randbytes(20), n=2, t=120)
    await evolve(stage, seconds=60).intercept(stage.sandbox.providers["rpc"], route)


async def _late_calls(stage: Stage) -> None:
    """The backend that runs calls is some blocks behind, just as there is a removal to see."""
    world = _world(stage)
    undo = world.delay_calls(max(2, world.node.blocks_in(stage.rng.choice([1, 10, 24]))))
    try:
        twap = world.new_twap(stage.rng.randbytes(20), n=2, t=900)
        await trio.sleep(30)
        world.market.remove(twap)
        await trio.sleep(stage.seconds)
    finally:
        undo()


async def _burst(stage: Stage) -> None:
    """A node stands still for three busy blocks, and then shows them all at once."""
    world = _world(stage)
    world.rpc.frozen_at = world.node.sync().number
    try:
        with world.faults.during("frozen node"):
            for _ in range(3):
                world.traders.create()
                world.trade()
                await trio.sleep(max(2, world.node.block_seconds))
    finally:
        world.rpc.frozen_at = None


async def _stamps_in_milliseconds(stage: Stage) -> None:
    async def restamp(request: httpx.Request, inner: Handler) -> httpx.Response:
        response = await inner(request)
        content = re.sub(
            rb'("blockTimestamp": ?")(0x\w+)',
            lambda found: found[1] + hex(1000 * int(found[2], 16)).encode(),
            response.content,
        )
        return httpx.Response(response.status_code, content=content)

    undo = stage.sandbox.providers["rpc"].intercept(restamp)
    await _burst(stage)
    await trio.sleep(max(stage.seconds, 30))
    undo()


async def _last_moment_fill(stage: Stage) -> None:
    """A part is filled just before it expires, and the orderbook shows that only afterwards."""
    world = _world(stage)
    twap = world.new_twap(stage.rng.randbytes(20), n=2, t=120)
    await trio.sleep(100)
    world.node.sync()
    world.market.fill(twap, 100, delay=stage.rng.choice([60, 150]))


async def _removal_undone(stage: Stage) -> None:
    """A reorg takes back removals and a balance, which have no logs, as a reply shows them."""
    world, overtaken = _world(stage), trio.Event()
    forked, delay_seconds = world.node.head.number, stage.rng.choice([0, 9])
    for generator in list(world.market.generators.values())[-8:]:
        world.market.remove(generator)
    world.traders.change_a_balance()
    await trio.sleep(world.node.block_seconds)

    async def overtake(request: httpx.Request, inner: Handler) -> httpx.Response:
        response = await inner(request)
        if b"eth_call" in request.content and not overtaken.is_set():
            overtaken.set()
            world.node.reorg(world.node.sync().number - forked, requeue=False)
            await trio.sleep(delay_seconds)
        return response

    undo = world.providers["rpc"].intercept(overtake)
    await trio.sleep(60)
    undo()


INDEXER_KINDS: Mapping[str, Callable[[Stage], Awaitable[None]]] = {
    **{name: fault for name, fault in KINDS.items() if name not in _NEED_A_SENDER},
    "pruned node": _pruned_node,
    "hiccup": _hiccup,
    "flicker": _flicker,
    "first node lost": _first_node_lost,
    "orderbook outage": _orderbook_outage,
    "error items": _error_items,
    "deep reorg": _deep_reorg,
    "trade undone": _trade_undone,
    "reorg under a read": _reorg_under_a_read,
    "hidden trade": _hidden_trade,
    "late calls": _late_calls,
    "burst": _burst,
    "stamps in milliseconds": _stamps_in_milliseconds,
    "last-moment fill": _last_moment_fill,
    "removal undone": _removal_undone,
}

BEARABLE = frozenset(
    {
        *("hiccup", "flicker", "empty answer", "head from the future", "first node lost"),
        *("metered provider", "batch cap", "range cap", "shuffled replies"),
        *("reorg", "deep reorg", "trade undone", "reorg under a read", "removal undone"),
        *("stamps in milliseconds", "last-moment fill", "late calls", "burst"),
        *("orderbook outage", "error items", "impatient operator"),
    }
)
"""These may neither halt the indexer nor keep it from following the chain."""

RESTARTS = ("death", "death without state", "stop")
HIDING_LOGS = ("lagging backend", "hidden trade", "lagging node", "frozen node", "failover")

CUES = ("generators.created", "orders.updated", "chain.reorg", "bot.halted", "bot.started")


def _turned(status: str) -> Callable[[Event], bool]:
    return lambda event: event.name == "orders.updated" and status in event.fields["counts"]


RARE_PATHS: Mapping[str, str | Callable[[Event], object]] = {
    **SUPERVISION_PATHS,
    "a rollback": "chain.reorg",
    "a late log": "log.late",
    "a stalled sync": "sync.stalled",
    "a pruned node": lambda event: event.fields.get("kind") == "pruned",
    "an implausible head": lambda event: event.fields.get("kind") == "implausible",
    "a lookup given up": "ob:unavailable",
    "an unreadable item": "ob:unreadable",
    "an order cancelled": _turned("cancelled"),
    "a status taken back": _turned("candidate"),
}
