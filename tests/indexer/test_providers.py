"""The indexer behind providers as they really behave, and on fast chains."""

from collections import Counter

import pytest
import trio

from botkit.chain import RpcLimits
from botkit.config import ConfigError
from botkit.ops import problems
from botkit.testing import Node, RpcServer, simulated
from bots.indexer.config import load
from bots.indexer.sandbox import stand_ins
from bots.indexer.sandbox.world import SAFE, USER
from tests.support.cow import indexing, sandbox, sync_twaps
from tests.support.following import rewrite_logs
from tests.support.meddling import per_call

SPARE = {"MAINNET_FALLBACK_RPC_URLS": "http://sandbox.invalid/spare"}


def errors(events):
    return [event.message for event in events if event.level == "error"]


async def calls_in(world, seconds):
    before = Counter(world.providers["rpc"].calls)
    await trio.sleep(seconds)
    return world.providers["rpc"].calls - before


@pytest.mark.parametrize("wording", [None, "computer says no"])
@pytest.mark.parametrize("refuse", ["call", "request"])
@simulated
async def test_a_sync_through_a_metered_provider_needs_no_setting_and_logs_no_error(
    refuse, wording
):
    world = sandbox()
    rewrite_logs(world.providers["rpc"], blockTimestamp=None)  # so that each TWAP costs a header
    world.providers["rpc"].meter(25, refuse=refuse, wording=wording)
    seconds, events = await sync_twaps(world, 120)
    assert errors(events) == []
    assert world.providers["rpc"].refusals
    assert seconds < 60


@simulated
async def test_limits_that_are_stated_are_never_met():
    limits = {"MAINNET_RPC_CALLS_PER_SECOND": 20, "MAINNET_RPC_BATCH_CALLS": 5}
    world = sandbox(ETH_GET_LOGS_BLOCK_RANGE_1=500, **limits)
    rewrite_logs(world.providers["rpc"], blockTimestamp=None)
    (provider := world.providers["rpc"]).meter(25)
    provider.cap_batches(5)
    provider.cap_ranges(500)
    await sync_twaps(world, 60)
    assert provider.refusals == 0


def test_each_chain_has_its_own_limits():
    urls = dict.fromkeys(("BASE_RPC_URL", "GNOSIS_RPC_URL"), "http://node.invalid")
    gnosis, base = load(None, {**urls, "BASE_RPC_CALLS_PER_SECOND": "15"}).chains
    assert (gnosis.limits, base.limits) == (RpcLimits(), RpcLimits(calls_per_second=15))


@simulated
async def test_a_fallback_on_another_chain_is_refused_at_the_start():
    (world := sandbox(**SPARE)).add_provider("spare", "/spare", RpcServer(Node(100)))
    refused = pytest.RaisesExc(ConfigError, match=r"MAINNET_FALLBACK_RPC_URLS \(number 1\)")
    with pytest.RaisesGroup(refused, flatten_subgroups=True, allow_unwrapped=True):
        async with indexing(world):
            pass


@pytest.mark.parametrize("headers", [False, True])
@simulated
async def test_a_node_that_has_pruned_its_logs_leaves_it_unready_and_says_why(headers):
    world = sandbox(history=True)
    world.providers["rpc"].prune(world.node.head.number - 64, headers=headers)
    async with indexing(world, wait=600) as client:
        assert "pruned" in " ".join(problems(client.process.root))
        assert (await client.get("/ready")).status_code == 503
        assert len(client.events.named("bot.halted")) == 1
        world.providers["rpc"].prune(None)
        await client.events.next("sync.done")
        assert len(await client.generators()) == 5


@simulated
async def test_a_fallback_that_has_the_old_logs_is_used():
    world = sandbox(history=True, **SPARE)
    world.add_provider("spare", "/spare", RpcServer(world.node))
    world.providers["rpc"].prune(world.node.head.number - 64)
    async with indexing(world) as client:
        assert len(await client.generators()) == 5
        assert client.events.named("bot.halted") == []


@simulated
async def test_a_node_that_never_has_the_state_is_named_and_halts_it_once():
    def lack_state(call):
        error = {"code": -32000, "message": "header not found"}
        return {"error": error} if call["method"] == "eth_call" else None

    (world := sandbox()).new_twap(SAFE)
    per_call(world.providers["rpc"], lack_state)
    async with indexing(world, wait=600) as client:
        (halt,) = client.events.named("bot.halted")
        assert "a node that has the state of block" in halt.message
        assert client.events.named("bot.resumed") == []


@simulated
async def test_creations_that_share_a_log_index_are_all_stored_and_the_first_keeps_its_id(
    database_url,
):
    world = sandbox(database_url)
    for _ in range(3):
        world.new_twap(SAFE)
    block = world.node.mine()
    rewrite_logs(world.providers["rpc"], logIndex="0x0", transactionIndex="0x0")
    async with indexing(world) as client:
        ids = [generator["eventId"] for generator in await client.generators()]
        assert ids[0] == f"{block.timestamp:010}{1:016}{block.number:016}{0:016}5{0:016}"
        assert (len(set(ids)), {len(id_) for id_ in ids}) == (3, {75})
        assert len(await client.statuses()) == 9


@simulated
async def test_a_creation_that_a_lagging_backend_hid_is_found_after_a_restart(database_url):
    world = sandbox(database_url)
    (behind := RpcServer(world.node)).lag_blocks = 4

    async def route(request, inner):
        return await (behind if b"eth_getLogs" in request.content else inner)(request)

    async with indexing(world) as client:
        world.new_twap(SAFE)
        await trio.sleep(30)
        await client.process.kill()
        await client.process.start()
        await trio.sleep(20)
        assert client.events.named("log.late") == []
        catch_up = world.providers["rpc"].intercept(route)
        world.new_twap(SAFE)
        await trio.sleep(30)
        assert len(await client.generators()) == 1
        await client.process.kill()
        catch_up()
        await client.process.start()
        await trio.sleep(20)
        assert len(await client.generators()) == 2


@simulated
async def test_the_cost_does_not_grow_with_the_block_rate_and_every_chain_polls_as_often():
    costs = {}
    for block_seconds in (12, 2, 0.2):
        world = sandbox(block_seconds=block_seconds)
        world.new_twap(SAFE, t=86_400)
        for salt in range(5):
            world.node.queue(
                USER, stand_ins.create(stand_ins.trade_above_threshold(salt, threshold=10**6))
            )
        async with indexing(world, wait=90) as client:
            costs[block_seconds] = await calls_in(world, 240)
            assert client.events.named("bot.halted") == []
    assert costs[0.2].total() <= costs[2].total() * 1.05 <= costs[12].total() * 2
    # A multicall of checks every 24 s, and one of polls, which all give a reason, every 12 s.
    assert [cost["eth_call"] for cost in costs.values()] == pytest.approx([30] * 3, abs=3)


@simulated
async def test_a_long_back_off_on_a_fast_chain_is_in_seconds_and_is_no_gap():
    world = sandbox(block_seconds=0.2)
    world.market.create(SAFE, stand_ins.trade_above_threshold(1, bucket_seconds=3600))
    async with indexing(world, wait=30) as client:
        fields = "lastCheckBlock nextCheckBlock historyBackfilled"
        (before,) = await client.all("conditionalOrderGenerators", fields)
        listings = []

        async def count_listings(request, inner):
            listings.extend(request.url.params.get_list("offset"))
            return await inner(request)

        world.providers["orderbook"].intercept(count_listings)
        await trio.sleep(240)
        (after,) = await client.all("conditionalOrderGenerators", fields)
    assert int(before["nextCheckBlock"]) - int(before["lastCheckBlock"]) == pytest.approx(
        1200, abs=20
    )
    assert 1200 <= int(after["lastCheckBlock"]) - int(before["lastCheckBlock"]) <= 1200 + 70
    assert listings == []
