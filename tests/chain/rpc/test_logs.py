"""Ranges of logs, from providers that cap them, prune them or lag."""

import httpx
import pytest
import trio

from botkit.abi import Call, words
from botkit.chain import LogFilter
from botkit.reads import ProviderError
from botkit.testing import RpcServer, capture_events, simulated
from tests.support.meddling import intercept, per_call, rewrite
from tests.support.rpc import complaints, connect, error

LOGGER = bytes([0x10] * 20)
WANTED = LogFilter([LOGGER])


def write_logs(node, count, gap):
    node.edit(LOGGER, code=bytes.fromhex("365f5f37365fa0"))
    for number in range(count):
        node.transact(LOGGER, Call(LOGGER, words(number), "log", bytes))
        node.mine(gap)


async def numbers(rpc, node, first=1):
    logs = await rpc.logs_between(first, node.head.number, [WANTED, WANTED])
    return [int.from_bytes(log.data) for log in logs]


@pytest.mark.parametrize("how", [{}, {"suggest": True}, {"wording": "computer says no"}], ids=str)
@simulated
async def test_a_range_cap_is_learned_whatever_its_wording_and_grows_back(node, provider, rpc, how):
    write_logs(node, 10, gap=500)
    provider.cap_ranges(100, **how)
    with capture_events() as events:
        assert await numbers(rpc, node) == list(range(10))
    assert complaints(events) == []
    assert provider.calls["eth_getLogs"] < (300 if "wording" in how else 115)
    provider.cap_ranges(None)
    await trio.sleep(150)
    assert rpc.log_blocks == 10_000


@simulated
async def test_a_range_that_takes_too_long_is_split(node, provider, rpc):
    async def hang_on_wide_ranges(request, inner):
        if b'"toBlock":"0x13' in request.content and b'"fromBlock":"0x1"' in request.content:
            await trio.sleep_forever()
        return await inner(request)

    write_logs(node, 10, gap=500)
    intercept(provider, hang_on_wide_ranges)
    assert await numbers(rpc, node) == list(range(10))
    assert trio.current_time() >= 10


@pytest.mark.parametrize("fault", ["rate_limit", 503, "reset"])
@simulated
async def test_a_rate_limit_inside_a_200_is_retried_and_splits_no_range(node, provider, rpc, fault):
    write_logs(node, 2, gap=100)
    node.sync()
    await numbers(rpc, node)
    provider.fail_next(fault)
    assert (await numbers(rpc, node), rpc.log_blocks) == ([0, 1], 10_000)


@pytest.mark.parametrize("words", ["too many logs", "gremlins"])
@simulated
async def test_if_one_block_is_refused_too_it_raises(node, provider, rpc, words):
    node.sync()
    per_call(provider, lambda call: call["method"] == "eth_getLogs" and error(words))
    with pytest.raises(ProviderError):
        await numbers(rpc, node)
    assert provider.requests < 40


@pytest.mark.parametrize("headers", [False, True])
@simulated
async def test_a_node_that_has_pruned_its_logs_is_never_believed(node, provider, headers):
    write_logs(node, 10, gap=500)
    provider.prune(2000, headers=headers)
    rpc = connect(provider)
    await rpc.head()
    with pytest.raises(ProviderError, match="pruned"):
        await numbers(rpc, node)
    assert await numbers(rpc, node, first=2005) == [4, 5, 6, 7, 8, 9]
    assert await numbers(connect(provider, RpcServer(node)), node) == list(range(10))


@simulated
async def test_the_proof_is_made_again_as_the_node_goes_on_pruning(node, provider, rpc):
    write_logs(node, 3, gap=500)
    await numbers(rpc, node)
    provider.prune(1000)
    await trio.sleep(601)
    with pytest.raises(ProviderError, match="pruned"):
        await numbers(rpc, node)


@pytest.mark.parametrize("pruned", [False, True])
@simulated
async def test_a_provider_that_wants_an_address_proves_it_by_a_receipt(node, provider, rpc, pruned):
    def wants_address(call):
        unfiltered = call["method"] == "eth_getLogs" and "address" not in call["params"][0]
        return unfiltered and error("Please specify an address in your request", -32701)

    write_logs(node, 3, gap=500)
    per_call(provider, wants_address)
    provider.prune(1000 if pruned else None)
    if pruned:
        with pytest.raises(ProviderError, match="pruned"):
            await numbers(rpc, node)
    else:
        assert await numbers(rpc, node) == [0, 1, 2]


@simulated
async def test_a_node_that_lacks_the_newest_blocks_is_not_asked_for_their_logs(node):
    write_logs(node, 3, gap=500)
    (behind := RpcServer(node)).lag_blocks = 700
    with pytest.raises(ProviderError, match="lagging"):
        await numbers(connect(behind), node)
    assert await numbers(connect(behind, RpcServer(node)), node) == [0, 1, 2]


@simulated
async def test_a_scan_is_not_cut_short_by_a_lagging_backend(node, provider, rpc):
    write_logs(node, 3, gap=500)
    head, (behind := RpcServer(node)).lag_blocks = await rpc.head(), 700

    async def balance_the_load(request, inner):
        lags = b"fromBlock" in request.content and trio.current_time() < 1
        return await (behind if lags else inner)(request)

    intercept(provider, balance_the_load)
    assert len([log async for logs in rpc.logs(1, head.number, WANTED) for log in logs]) == 3


@simulated
async def test_logs_that_differ_are_never_merged(node, provider, rpc):
    def same_index(call, reply):
        for log in reply["result"] if call["method"] == "eth_getLogs" else ():
            log["logIndex"] = "0x0"

    write_logs(node, 0, gap=0)
    for number in (11, 22, 33):
        node.queue(LOGGER, Call(LOGGER, words(number), "log", bytes))
    node.mine()
    rewrite(provider, same_index)
    assert await numbers(rpc, node) == [11, 22, 33]


@simulated
async def test_a_list_that_may_have_been_cut_silently_is_asked_for_in_parts(node, provider, rpc):
    node.edit(LOGGER, code=bytes.fromhex("5f5fa0" * 300))
    for _ in range(4):
        node.transact(LOGGER, Call(LOGGER, b"", "log", bytes))

    async def cut(request, inner):
        reply = (await inner(request)).json()
        if isinstance(reply, dict) and isinstance(reply["result"], list):
            reply["result"] = reply["result"][:1000]
        return httpx.Response(200, json=reply)

    head = await rpc.head()
    intercept(provider, cut)
    assert len(await rpc.logs_between(0, head.number, [WANTED])) == 1200


@pytest.mark.parametrize(
    "wording",
    [
        "query timeout exceeded",
        "block range exceeds your plan's quota",
        "Request limit: 500 blocks",
    ],
)
@simulated
async def test_a_range_cap_is_learned_though_it_sounds_like_another_limit(
    node, provider, rpc, wording
):
    write_logs(node, 4, gap=500)
    provider.cap_ranges(500, wording=wording)
    assert await numbers(rpc, node) == list(range(4))
