"""The faults of the indexer's drills, and the rare paths that they should reach."""

import re
import sqlite3
from collections.abc import Awaitable, Callable, Mapping
from contextlib import closing, suppress
from math import inf

import httpx
import trio
from attrs import evolve

from botkit import Event
from botkit.testing import KINDS, SUPERVISION_PATHS, Fault, Handler, RpcServer, Stage, rate_limited
from bots.indexer.sandbox import reorgs
from bots.indexer.sandbox.absence import absence
from bots.indexer.sandbox.staging import world_of

_RETRIABLE: tuple[Fault, ...] = (408, 429, 500, 503, "reset", "cut", "html", "rate_limit")
_LASTING: tuple[Fault, ...] = (*_RETRIABLE, 401, 404, "hang", "drip", rate_limited(120))
_FAILOVER_SECONDS = 30
_FLICKER_SECONDS = 0.6  # the third attempt at a read comes 0.75 s after the first, or later
_WRONG_NO_SECONDS = 60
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


async def _hiccup(stage: Stage) -> None:
    """A blip of the sort that asking again is meant to cure."""
    faults = stage.rng.choices(_RETRIABLE, k=stage.rng.randint(1, 2))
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
    """The first node fails or stands still. If there is no fallback, this does nothing."""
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


async def _orderbook_outage(stage: Stage) -> None:
    stage.sandbox.providers["orderbook"].fail(stage.rng.choice(_LASTING), seconds=stage.seconds)
    await trio.sleep(stage.seconds)


async def _slow_cold_sync(stage: Stage) -> None:
    """The indexer loses its database, and the orderbook is so slow that the logs come first."""
    async with trio.open_nursery() as nursery:
        orderbook = stage.sandbox.providers["orderbook"]
        nursery.start_soon(evolve(stage, seconds=90).hold, orderbook, "latency_seconds", 4, 0)
        await stage.inflict("death without state", KINDS["death without state"], 5)


async def _error_items(stage: Stage) -> None:
    """The orderbook answers about half of its orders with an error in place of the order."""
    book = world_of(stage).orderbook
    broken = {uid for uid in book.posted if stage.rng.random() < 0.5}
    book.names_what_is_broken = stage.rng.random() < 0.7
    await stage.hold(book, "broken", broken, set())


async def _hidden_trade(stage: Stage) -> None:
    """There are new logs just as the backend that serves logs lags, by less than the overlap."""
    behind = RpcServer(stage.sandbox.node)
    behind.lag_blocks = stage.sandbox.node.blocks_in(stage.rng.choice([4, 24, 36]))

    async def route(request: httpx.Request, inner: Handler) -> httpx.Response:
        return await (behind if b"eth_getLogs" in request.content else inner)(request)

    for _ in range(3):
        stage.sandbox.trade()
    world_of(stage).new_twap(stage.rng.randbytes(20), n=2, t=120)
    await evolve(stage, seconds=60).intercept(stage.sandbox.providers["rpc"], route)


async def _late_calls(stage: Stage) -> None:
    """The backend that runs calls is some blocks behind, just as there are things to ask it."""
    world = world_of(stage)
    undo = world.delay_calls(max(2, stage.sandbox.node.blocks_in(stage.rng.choice([1, 10, 24]))))
    try:
        twap = world.new_twap(stage.rng.randbytes(20), n=2, t=900)
        await trio.sleep(30)
        world.market.remove(twap)
        world.market.solver.flash_loan(stage.rng.randbytes(20))
        await trio.sleep(stage.seconds)
    finally:
        undo()


async def _burst(stage: Stage) -> None:
    """A node stands still for three busy blocks, and then shows them all at once."""
    world = world_of(stage)
    stage.sandbox.rpc.frozen_at = stage.sandbox.node.sync().number
    try:
        with stage.sandbox.faults.during("frozen node"):
            for _ in range(3):
                world.traders.create()
                stage.sandbox.trade()
                await trio.sleep(max(2, stage.sandbox.node.block_seconds))
    finally:
        stage.sandbox.rpc.frozen_at = None


async def _stamps_in_milliseconds(stage: Stage) -> None:
    """The node gives its logs' timestamps in milliseconds, during a burst of activity."""

    async def restamp(request: httpx.Request, inner: Handler) -> httpx.Response:
        response = await inner(request)
        content = re.sub(
            rb'("blockTimestamp": ?")(0x\w+)',
            lambda found: found[1] + hex(1000 * int(found[2], 16)).encode(),
            response.content,
        )
        return httpx.Response(response.status_code, content=content)

    server, undo = stage.sandbox.rpc, stage.sandbox.providers["rpc"].intercept(restamp)
    usual, server.log_timestamps = server.log_timestamps, True
    await _burst(stage)
    await trio.sleep(max(stage.seconds, 30))
    server.log_timestamps = usual
    undo()


async def _last_moment_fill(stage: Stage) -> None:
    """A part is filled just before it expires, and the orderbook shows that only afterwards."""
    world = world_of(stage)
    twap = world.new_twap(stage.rng.randbytes(20), n=2, t=120)
    await trio.sleep(100)
    stage.sandbox.node.sync()
    world.market.fill(twap, 100, delay=stage.rng.choice([60, 150]))


async def _wrong_no(stage: Stage) -> None:
    """A node says once that a live order is not there, by answering from an older block."""
    history, older = stage.sandbox.faults, stage.sandbox.node.head.hash.hex().encode()
    twap = world_of(stage).new_twap(stage.rng.randbytes(20), n=2, t=120)

    async def answer_from_the_past(request: httpx.Request, inner: Handler) -> httpx.Response:
        is_about_it = twap.params.hash.hex().encode() in request.content
        if not is_about_it or history.seconds_since("stale state") < _WRONG_NO_SECONDS:
            return await inner(request)
        content = re.sub(rb'(?<="blockHash":"0x)\w+', older, request.content)
        with history.during("stale state"):
            return await inner(httpx.Request(request.method, request.url, content=content))

    await trio.sleep(stage.rng.choice([0, 40]))
    undo = stage.sandbox.providers["rpc"].intercept(answer_from_the_past)
    try:
        await trio.sleep(_WRONG_NO_SECONDS)
    finally:
        undo()


async def _recheck(stage: Stage) -> None:
    """The operator has the newest blocks read again, which must change nothing that is right."""
    database, head = stage.process.folder.path / "indexer.db", stage.sandbox.node.head.number
    with (
        suppress(sqlite3.OperationalError),  # the database is lost, or its disk is full
        closing(sqlite3.connect(f"{database.as_uri()}?mode=rw", uri=True)) as db,
        db,
    ):
        db.execute(
            "INSERT INTO rechecks (chain_id, id, first_block, last_block) VALUES (1, ?, ?, ?)",
            (stage.rng.randbytes(8).hex(), head - 100, head),
        )


INDEXER_KINDS: Mapping[str, Callable[[Stage], Awaitable[None]]] = {
    **{name: fault for name, fault in KINDS.items() if name not in _NEED_A_SENDER},
    "hiccup": _hiccup,
    "flicker": _flicker,
    "first node lost": _first_node_lost,
    "orderbook outage": _orderbook_outage,
    "slow cold sync": _slow_cold_sync,
    "error items": _error_items,
    "deep reorg": reorgs.deep_reorg,
    "trade undone": reorgs.trade_undone,
    "reorg under a read": reorgs.reorg_under_a_read,
    "hidden trade": _hidden_trade,
    "late calls": _late_calls,
    "burst": _burst,
    "stamps in milliseconds": _stamps_in_milliseconds,
    "last-moment fill": _last_moment_fill,
    "removal undone": reorgs.removal_undone,
    "deposit undone": reorgs.deposit_undone,
    "absence": absence,
    "wrong no": _wrong_no,
    "recheck": _recheck,
}

BEARABLE = frozenset(
    {
        *("hiccup", "flicker", "empty answer", "head from the future", "first node lost"),
        *("metered provider", "batch cap", "range cap", "shuffled replies"),
        *("reorg", "deep reorg", "trade undone", "reorg under a read", "removal undone"),
        *("stamps in milliseconds", "last-moment fill", "late calls", "burst"),
        *("orderbook outage", "error items", "impatient operator", "deposit undone"),
        *("absence", "wrong no", "recheck"),  # the first two name their harmful parts apart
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
    "a recheck": "recheck.started",
    "a stalled sync": "sync.stalled",
    "a pruned node": lambda event: event.fields.get("kind") == "pruned",
    "an implausible head": lambda event: event.fields.get("kind") == "implausible",
    "a lookup given up": "ob:unavailable",
    "an unreadable item": "ob:unreadable",
    "an order cancelled": _turned("cancelled"),
    "a status taken back": _turned("candidate"),
}
