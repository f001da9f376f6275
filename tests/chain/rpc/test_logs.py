"""Ranges of logs, from providers that cap them or lag."""

import httpx
import pytest
import trio

from botkit.abi import Call, words
from botkit.reads import ProviderError
from botkit.testing import RpcServer, capture_events, simulated
from tests.support.meddling import intercept, per_call, rewrite
from tests.support.rpc import LOGGER, WANTED, complaints, connect, error, logged_numbers, write_logs


@pytest.mark.parametrize("how", [{}, {"suggest": True}, {"wording": "computer says no"}], ids=str)
@simulated
async def test_a_range_cap_is_learned_whatever_its_wording_and_grows_back(node, provider, rpc, how):
    write_logs(node, 10, gap=500)
    provider.cap_ranges(100, **how)
    with capture_events() as events:
        assert await logged_numbers(rpc, node) == list(range(10))
    assert complaints(events) == []
    most_calls = 450 if "wording" in how else 175  # a third are canaries
    assert provider.calls["eth_getLogs"] < most_calls
    provider.cap_ranges(None)
    await trio.sleep(150)
    assert rpc.log_blocks == 10_000


@simulated
async def test_a_range_that_takes_too_long_is_split(node, provider, rpc):
    async def hang_on_wide_ranges(request, inner):
        if b'"fromBlock":"0x1","toBlock":"0x13' in request.content:
            await trio.sleep_forever()
        return await inner(request)

    write_logs(node, 10, gap=500)
    intercept(provider, hang_on_wide_ranges)
    assert await logged_numbers(rpc, node) == list(range(10))
    assert trio.current_time() >= 10


@pytest.mark.parametrize("fault", ["rate_limit", 503, "reset"])
@simulated
async def test_a_rate_limit_inside_a_200_is_retried_and_splits_no_range(node, provider, rpc, fault):
    write_logs(node, 2, gap=100)
    node.sync()
    await logged_numbers(rpc, node)
    provider.fail_next(fault)
    assert (await logged_numbers(rpc, node), rpc.log_blocks) == ([0, 1], 10_000)


@pytest.mark.parametrize("words", ["too many logs", "gremlins"])
@simulated
async def test_if_one_block_is_refused_too_it_raises(node, provider, rpc, words):
    node.sync()
    per_call(provider, lambda call: call["method"] == "eth_getLogs" and error(words))
    with pytest.raises(ProviderError):
        await logged_numbers(rpc, node)
    assert provider.requests < 40


@simulated
async def test_a_node_that_lacks_the_newest_blocks_is_not_asked_for_their_logs(node):
    write_logs(node, 3, gap=500)
    (behind := RpcServer(node)).lag_blocks = 700
    with pytest.raises(ProviderError, match="lagging"):
        await logged_numbers(connect(behind), node)
    assert await logged_numbers(connect(behind, RpcServer(node)), node) == [0, 1, 2]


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
    assert await logged_numbers(rpc, node) == [11, 22, 33]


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
    assert await logged_numbers(rpc, node) == list(range(4))
