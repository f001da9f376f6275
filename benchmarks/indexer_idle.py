"""The indexer's requests: a cold sync of 2,000 live TWAPs, then an idle hour, in virtual time.

The indexed owners do nothing in that hour, but a stranger trades every 12 s. The node gives no
timestamps with its logs, which is the dearest case. For speed, it answers the checks for removals
without running the EVM.
"""

import json
from functools import lru_cache

import httpx
import trio

from botkit.abi import decode, from_hex, selector, sized, to_hex, words
from botkit.testing import running, simulate
from bots.indexer.cli import bot
from bots.indexer.sandbox import stand_ins
from tests.support.cow import meddle, sandbox
from tests.support.meddling import per_call

_BLOCK_SECONDS = {"mainnet": 12, "arbitrum": 0.25}
_CABINET = selector("cabinet(address,bytes32)")
_STRANGER = bytes([0x77] * 20)


async def _all_open(request):
    terms = {"status": "open", "kind": "sell", "creationDate": "2026-01-01T00:00:00Z"}
    terms |= dict.fromkeys(("sellAmount", "buyAmount"), "1")
    terms |= dict.fromkeys(("feeAmount", "executedSellAmount", "executedBuyAmount"), "0")
    uids = json.loads(request.content)
    return httpx.Response(200, json=[{"order": {"uid": uid, **terms}} for uid in uids])


def _answer_sweeps(world, starts):
    """Every TWAP is still there, and starts when `starts` says of its owner."""

    @lru_cache(maxsize=16)
    def answer(data):
        (calls,) = decode("(address,bool,bytes)[]", from_hex(data)[4:])
        values = [starts[call[16:36]] if call[:4] == _CABINET else True for _, _, call in calls]
        results = [words(True, 64) + sized(words(value)) for value in values]
        offsets = [32 * len(results) + 128 * place for place in range(len(results))]
        return {"result": to_hex(words(32, len(results), *offsets) + b"".join(results))}

    per_call(
        world.providers["rpc"],
        lambda call: answer(call["params"][0]["data"]) if call["method"] == "eth_call" else None,
    )


async def _count_requests(block_seconds, twaps, idle_seconds):
    world, starts = sandbox(block_seconds=block_seconds), {}
    world.rpc.log_timestamps = False
    for number in range(twaps):
        await trio.sleep(24)
        world.node.sync()
        owner = (number + 1).to_bytes(20)
        world.node.queue(owner, stand_ins.create(stand_ins.twap(number, n=10, t=86_400)))
        starts[owner] = world.node.mine().timestamp
    await trio.sleep(7200)
    _answer_sweeps(world, starts)
    meddle(world, "orderbook", _all_open)
    node, book = world.providers["rpc"], world.providers["orderbook"]
    node.latency_seconds = book.latency_seconds = 0.05
    began = trio.current_time()
    async with running(bot, world) as process:
        while not process.ready:
            await trio.sleep(0.5)
        cold = node.calls.total(), book.requests, round(trio.current_time() - began)
        for _ in range(idle_seconds // 12):
            world.node.sync()
            world.market.solver.swap(_STRANGER)
            await trio.sleep(12)
            assert process.ready
        created = process.events.named("generators.created")
        assert sum(event.fields["count"] for event in created) == twaps
    hours = idle_seconds / 3600
    return {
        "cold_sync_calls": cold[0],
        "cold_sync_lookups": cold[1],
        "cold_sync_s": cold[2],
        "idle_calls": round((node.calls.total() - cold[0]) / hours),
        "idle_lookups": round((book.requests - cold[1]) / hours),
    }


def measure(tiny):
    twaps, idle_seconds = (5, 48) if tiny else (2000, 3600)
    return {
        f"{figure}_{chain}": value
        for chain, block_seconds in _BLOCK_SECONDS.items()
        for figure, value in simulate(_count_requests, block_seconds, twaps, idle_seconds).items()
    }
