"""Faults of the providers between a bot and the world."""

from collections.abc import Callable
from typing import Any

import httpx
import trio
from attrs import evolve

from botkit.abi import from_hex
from botkit.ops.web import Handler
from botkit.testing.drills.stage import Stage
from botkit.testing.jsonrpc import Json, answer_some, calls_in, replies_in, respond
from botkit.testing.node.evm import decode_transaction
from botkit.testing.node.rpc_server import RpcServer
from botkit.testing.provider import FAILURE_BODY, FAULTS, Provider


def depth_blocks(stage: Stage, most_seconds: int) -> int:
    """A random number of blocks that spans up to `most_seconds`, or more if blocks are slow.

    It is drawn in steps of two seconds, or of one block where blocks take longer than that.
    """
    return stage.rng.randint(1, most_seconds // 2) * stage.sandbox.node.blocks_in(2)


async def blip(stage: Stage) -> None:
    """One provider fails its next one or two requests."""
    stage.provider().fail_next(*stage.rng.choices(FAULTS, k=stage.rng.randint(1, 2)))


async def outage(stage: Stage) -> None:
    """One provider fails every request or, as when the bot's own link is down, all of them do."""
    fault, everything = stage.rng.choice(FAULTS), stage.rng.random() < 0.2
    for provider in stage.sandbox.providers.values() if everything else [stage.provider()]:
        provider.fail(fault, seconds=stage.seconds)
    await trio.sleep(stage.seconds)


async def slow_provider(stage: Stage) -> None:
    await stage.hold(stage.provider(), "latency_seconds", stage.rng.uniform(0.5, 4), 0)


async def _limit(stage: Stage, limit: Callable[..., None], most: int, **options: Any) -> None:
    """Set a limit for the fault's duration, half the time in words that no bot could know."""
    limit(most, wording=stage.rng.choice([None, FAILURE_BODY]), **options)
    try:
        await trio.sleep(stage.seconds)
    finally:
        limit(None)


async def metered_provider(stage: Stage) -> None:
    calls, refuse = stage.rng.choice([5, 15, 25]), stage.rng.choice(["call", "request"])
    await _limit(stage, stage.sandbox.providers["rpc"].meter, calls, refuse=refuse)


async def batch_cap(stage: Stage) -> None:
    await _limit(stage, stage.sandbox.providers["rpc"].cap_batches, stage.rng.choice([1, 3, 10]))


async def range_cap(stage: Stage) -> None:
    blocks, suggest = stage.rng.choice([10, 100, 500]), stage.rng.random() < 0.5
    await _limit(stage, stage.sandbox.providers["rpc"].cap_ranges, blocks, suggest=suggest)


async def lagging_node(stage: Stage) -> None:
    await stage.hold(stage.sandbox.rpc, "lag_blocks", depth_blocks(stage, 20), 0)


async def frozen_node(stage: Stage) -> None:
    """The node stops at its current block, often for long enough that reads from it are stale."""
    stage = evolve(stage, seconds=stage.rng.choice([stage.seconds, 400]))
    await stage.hold(stage.sandbox.rpc, "frozen_at", stage.sandbox.node.sync().number, None)


async def lagging_backend(stage: Stage) -> None:
    """Behind a load balancer, some requests reach a node that is a few seconds behind."""
    behind = RpcServer(stage.sandbox.node)
    behind.lag_blocks = depth_blocks(stage, 8)
    only = stage.rng.choice([b"eth_getLogs", b"eth_"])

    async def route(request: httpx.Request, inner: Handler) -> httpx.Response:
        astray = only in request.content and stage.rng.random() < 0.5
        return await (behind if astray else inner)(request)

    await stage.intercept(stage.sandbox.providers["rpc"], route)


async def pruned_node(stage: Stage) -> None:
    """For a time, the provider's backends keep only the last five minutes."""
    provider, node = stage.sandbox.providers["rpc"], stage.sandbox.node
    provider.prune(max(0, node.sync().number - node.blocks_in(300)))
    provider.active_faults += 1
    try:
        await trio.sleep(stage.seconds)
    finally:
        provider.active_faults -= 1
        provider.prune(None)


async def failing_method(stage: Stage) -> None:
    """One method errs, hangs or answers null, and the others work."""
    provider = stage.provider(node=True)
    await _fail_methods(stage, provider, {stage.rng.choice(sorted(provider.calls) or ["eth_call"])})


async def failing_reads(stage: Stage) -> None:
    """Every node still takes broadcasts, and does nothing else."""
    async with trio.open_nursery() as nursery:
        for provider in stage.sandbox.providers.values():
            if reads := set(provider.calls) - {"eth_sendRawTransaction"}:
                nursery.start_soon(_fail_methods, stage, provider, reads)


async def _fail_methods(stage: Stage, provider: Provider, methods: set[str]) -> None:
    how = stage.rng.choice(["errs", "hangs", "is null"])
    stage.tell(f"{min(methods) if len(methods) == 1 else 'every read'} {how}")
    outcome: Json = {"result": None} if how == "is null" else _error("request timed out")

    async def fail(request: httpx.Request, inner: Handler) -> httpx.Response:
        failing = [call["method"] in methods for call in calls_in(request)]
        if how == "hangs" and any(failing):
            await trio.sleep_forever()
        return await answer_some(request, [outcome if fails else None for fails in failing], inner)

    provider.failing_methods.update(methods)
    try:
        await stage.intercept(provider, fail)
    finally:
        provider.failing_methods.subtract(methods)


async def shuffled_replies(stage: Stage) -> None:
    """A batch's replies come in any order. JSON-RPC allows that, so it excuses nothing."""

    async def shuffle(request: httpx.Request, inner: Handler) -> httpx.Response:
        response, calls = await inner(request), calls_in(request)
        if len(calls) < 2 or not (replies := replies_in(response, calls)):
            return response
        return httpx.Response(200, json=stage.rng.sample(replies, len(replies)))

    undo = stage.provider(node=True).intercept(shuffle)
    try:
        await trio.sleep(stage.seconds)
    finally:
        undo()


async def empty_answer(stage: Stage) -> None:
    """One `eth_call` of a healthy contract is answered `0x`."""

    def spoil(call: Json, reply: Json) -> bool:
        if spoilt := call["method"] == "eth_call" and "result" in reply:
            reply["result"] = "0x"
        return spoilt

    _spoil_once(stage.provider(node=True), spoil)


async def head_from_the_future(stage: Stage) -> None:
    """One reply gives the head a number or a timestamp that is far ahead of the truth."""
    field, by = stage.rng.choice([("number", 10**6), ("number", 5000), ("timestamp", 4000)])

    def spoil(call: Json, reply: Json) -> bool:
        if spoilt := call.get("params") == ["latest", False] and bool(reply.get("result")):
            reply["result"][field] = hex(int(reply["result"][field], 16) + by)
        return spoilt

    _spoil_once(stage.provider(node=True), spoil)


async def lost_send_replies(stage: Stage) -> None:
    """The node takes each transaction, but answers with an error that no bot could know."""
    await stage.hold(stage.sandbox.rpc, "send_error", "an error that nobody listed", None)


async def one_transaction_at_a_time(stage: Stage) -> None:
    """As for an account that has delegated its code, the pool queues nothing."""
    node = stage.sandbox.node

    def refusal(call: Json) -> Json | None:
        if call["method"] != "eth_sendRawTransaction":
            return None
        sent = decode_transaction(from_hex(call["params"][0]))
        queued = sent.nonce > node.sync().state.get(sent.sender, "nonce")
        return _error("in-flight transaction limit reached") if queued else None

    async def limit(request: httpx.Request, inner: Handler) -> httpx.Response:
        return await answer_some(request, [refusal(call) for call in calls_in(request)], inner)

    await stage.intercept(stage.sandbox.providers["rpc"], limit)


def _error(message: str) -> Json:
    return {"error": {"code": -32000, "message": message}}


def _spoil_once(provider: Provider, spoil: Callable[[Json, Json], bool]) -> None:
    """Edit one response. `spoil(call, reply)` changes a reply, and returns whether it did."""

    async def middleware(request: httpx.Request, inner: Handler) -> httpx.Response:
        response, calls = await inner(request), calls_in(request)
        replies = replies_in(response, calls)
        if not replies or not any(map(spoil, calls, replies)):
            return response
        undo()
        provider.failures += 1
        return respond(request, replies)

    undo = provider.intercept(middleware)
