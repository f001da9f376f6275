"""Batches, heads and failover."""

import httpx
import pytest
import trio
from hypothesis import given, settings
from hypothesis import strategies as st

from botkit.abi import Call
from botkit.reads import ProviderError
from botkit.testing import Node, Provider, RpcServer, capture_events, rate_limited, simulated
from tests.support.meddling import intercept, per_call, rewrite
from tests.support.rpc import balances, complaints, connect, error, refusal

ME = bytes([7] * 20)


def reordering(change):
    async def middleware(request, inner):
        replies = (await inner(request)).json()
        return httpx.Response(200, json=change(replies) if isinstance(replies, list) else replies)

    return middleware


@simulated
async def test_replies_are_matched_by_id(node, provider, rpc):
    intercept(provider, reordering(lambda replies: replies[::-1]))
    await balances(rpc, node)


@simulated
async def test_only_an_unanswered_id_is_asked_for_again(node, provider, rpc):
    intercept(provider, reordering(lambda replies: replies[:-1]))
    await balances(rpc, node)
    assert provider.calls["eth_getBalance"] == 6


@simulated
async def test_answers_that_came_outlast_a_failure_of_the_rest(node, provider, rpc):
    undo = per_call(provider, lambda call: call["method"] == "eth_getCode" and error("timeout"))
    batch = rpc.batch()
    code, balance = batch.code(ME), batch.balance(ME)
    with pytest.raises(ProviderError):
        await batch.send()
    assert (code.known, balance.value) == (False, 0)
    undo()
    await batch.send()
    assert (code.value, provider.calls["eth_getBalance"]) == (b"", 1)


@simulated
async def test_a_batch_that_is_sent_again_reads_again(node, rpc):
    batch = rpc.batch()
    balance = batch.balance(ME)
    await batch.send()
    node.edit(ME, balance=5)
    await batch.send()
    assert balance.value == 5


@simulated
async def test_reads_pinned_to_a_block_wait_for_a_backend_that_lacks_it(node):
    rpc = connect(server := RpcServer(node))
    batch = rpc.batch(await rpc.head())
    balance = batch.balance(ME)
    node.mine()
    node.edit(ME, balance=5)
    server.lag_blocks = 30
    with pytest.raises(ProviderError, match="lagging"):
        await batch.send()
    server.lag_blocks = 0
    await batch.send()
    assert balance.value == 0


@simulated
async def test_a_backend_a_second_behind_is_routine():
    rpc = connect(server := RpcServer(Node(31337, block_seconds=0.2)))
    batch = rpc.batch(await rpc.head())
    batch.balance(ME)
    server.lag_blocks = 5
    with capture_events() as events:
        await batch.send()
    assert complaints(events) == []


@simulated
async def test_the_head_never_goes_back(node):
    server = RpcServer(node)
    rpc, server.lag_blocks = connect(server), 2
    assert (await rpc.head(at_least=node.sync().number)).number == 300
    server.lag_blocks = 100
    with pytest.raises(ProviderError, match="lagging"):
        await rpc.head(at_least=300)


@simulated
async def test_a_frozen_node_is_judged_by_block_age_and_failed_over(node):
    frozen = RpcServer(node)
    frozen.frozen_at = node.sync().number
    await trio.sleep(62)
    with pytest.raises(ProviderError, match="lagging"):
        await connect(frozen).head(max_age_seconds=60)
    assert (await connect(frozen, RpcServer(node)).head(max_age_seconds=60)).number == 331


def shift_heads(provider, field, by, *, only_latest):
    def shift(call, reply):
        asked = call["params"][0] if call["method"] == "eth_getBlockByNumber" else None
        if asked and reply["result"] and (asked == "latest" or not only_latest):
            reply["result"][field] = hex(int(reply["result"][field], 16) + by)

    return rewrite(provider, shift)


LIES = [("number", 10**6), ("number", 200), ("timestamp", 4000), ("timestamp", 70)]


@pytest.mark.parametrize("warm", [False, True], ids=["first head", "later head"])
@pytest.mark.parametrize(("field", "by"), LIES)
@simulated
async def test_a_head_from_the_future_is_never_returned(node, provider, rpc, field, by, warm):
    if warm:
        await rpc.head()
    undo = shift_heads(provider, field, by, only_latest=True)
    with pytest.raises(ProviderError):
        await rpc.head()
    undo()
    assert (await rpc.head()).hash == node.sync().hash


@pytest.mark.parametrize(("field", "by"), [*LIES, ("number", -200)])
@simulated
async def test_a_head_far_from_its_peers_is_failed_over(node, provider, field, by):
    rpc = connect(provider, RpcServer(node))
    for _ in range(2):
        await rpc.head()
        await trio.sleep(10)
    shift_heads(provider, field, by, only_latest=False)
    head, truth = await rpc.head(), node.sync()
    assert (head.number, head.timestamp) == (truth.number, truth.timestamp)


@pytest.mark.parametrize("urls", [1, 2])
@simulated
async def test_a_chain_that_really_is_ahead_of_this_machines_clock_is_believed(node, urls):
    rpc = connect(*[RpcServer(node)] * urls)
    await rpc.head()
    node.mine(5000)
    assert (await rpc.head()).number == node.head.number
    with capture_events() as events:
        node.mine()
        await rpc.head()
    assert complaints(events) == []


@pytest.mark.parametrize(
    "fault",
    [refusal("Monthly capacity limit exceeded", 429, 429), refusal("missing trie node"), 403, 413],
)
@simulated
async def test_what_will_not_heal_is_asked_once_and_failed_over(node, provider, fault):
    provider.fail(fault)
    with pytest.raises(ProviderError):
        await connect(provider).head()
    assert provider.requests == 1
    assert await connect(provider, RpcServer(node)).head()


@simulated
async def test_a_method_that_one_endpoint_lacks_is_asked_of_the_next(node, provider):
    provider.lack("eth_getBalance")
    with pytest.raises(ProviderError, match="unsupported"):
        await balances(connect(provider), node)
    await balances(connect(provider, RpcServer(node)), node)


@simulated
async def test_another_chains_answers_are_never_used(node, provider):
    with pytest.raises(ProviderError, match="wrong chain"):
        await balances(connect(RpcServer(Node(1))), node)
    await balances(connect(RpcServer(Node(1)), RpcServer(node)), node)
    rpc = connect(provider, RpcServer(Node(1)))
    await balances(rpc, node)
    provider.fail(503)
    with pytest.raises(ProviderError):
        await balances(rpc, node)


@simulated
async def test_the_chain_id_is_asked_for_every_ten_minutes_and_only_a_wrong_one_matters(
    provider, rpc
):
    for _ in range(100):
        await rpc.head()
        await trio.sleep(10)
    assert provider.calls["eth_chainId"] == 2
    provider.lack("eth_chainId")
    await trio.sleep(600)
    await rpc.head()
    provider.lack()
    per_call(provider, lambda call: call["method"] == "eth_chainId" and {"result": "0x1"})
    await trio.sleep(600)
    with pytest.raises(ProviderError, match="wrong chain"):
        await rpc.head()


@pytest.mark.parametrize("odd", [None, "", "0x", 12, "soon", []])
@simulated
async def test_an_odd_bookkeeping_field_voids_no_answer(node, provider, rpc, odd):
    node.edit(ME, code=bytes.fromhex("5f5fa0"))
    sent = node.transact(ME, Call(ME, b"", "log", bytes)).tx.hash

    def spoil(call, reply):
        if isinstance(result := reply["result"], dict):
            result |= dict.fromkeys(("baseFeePerGas", "effectiveGasPrice", "gasUsed", "l1Fee"), odd)
            for log in result.get("logs", ()):
                log |= dict.fromkeys(("transactionIndex", "blockTimestamp"), odd)

    rewrite(provider, spoil)
    batch = rpc.batch(await rpc.head())
    receipt = batch.receipt(sent)
    await batch.send()
    assert (receipt.value.succeeded, len(receipt.value.logs)) == (True, 1)


@simulated
async def test_a_race_takes_the_first_good_answer_and_waits_for_no_other(node):
    silent, broken, slow = (Provider(RpcServer(node)) for _ in range(3))
    silent.fail("hang")
    broken.fail(403)
    slow.latency_seconds = 1
    assert await connect(silent, broken, slow).race(lambda rpc: rpc.head())
    assert trio.current_time() == 3  # the chain id, the head, and that head by its number
    with pytest.raises(ProviderError):
        await connect(broken, broken).race(lambda rpc: rpc.head())


@simulated
async def test_the_cancel_path_ignores_cooldowns_and_waits_for_no_read(provider, rpc):
    await rpc.head()
    async with trio.open_nursery() as nursery:
        provider.fail_next(*["hang"] * 8)
        for _ in range(8):
            nursery.start_soon(rpc.head)
        await trio.sleep(1)
        await rpc.urgent().head()
        assert trio.current_time() == 1
    provider.fail(rate_limited(600), seconds=10)
    with pytest.raises(ProviderError):
        await rpc.head()
    await trio.sleep(10)
    with pytest.raises(ProviderError, match="cooldown"):
        await rpc.head()
    assert await rpc.urgent().head()


@settings(max_examples=30)
@given(
    st.lists(st.sampled_from([0.2, 0.25, 2, 12]), min_size=2, max_size=2),
    st.integers(0, 30_000),
    st.lists(st.integers(-5, 90_000), min_size=1, max_size=3),
)
@simulated
async def test_a_moment_is_found_in_few_calls_though_the_block_time_changed(paces, since, ages):
    node = Node(31337, block_seconds=paces[0], age_seconds=50_000)
    node.sync()
    node.block_seconds = paces[1]
    await trio.sleep(since)
    rpc, head = connect(provider := Provider(RpcServer(node))), node.sync()
    for age in ages:
        provider.calls.clear()
        found = await rpc.block_at(wanted := head.timestamp - age)
        assert found.timestamp <= wanted or found.number == 0
        if found.number < head.number and found.timestamp < wanted:
            assert node.block(found.number + 1).timestamp > wanted
        assert provider.calls.total() <= 40


@pytest.mark.parametrize("seconds", [0.2, 2, 12])
@simulated
async def test_block_time_is_measured_and_a_moving_moment_costs_a_call_or_two(seconds):
    node = Node(31337, block_seconds=seconds, age_seconds=30_000)
    rpc = connect(provider := Provider(RpcServer(node)))
    assert await rpc.block_seconds() == pytest.approx(seconds, rel=0.03)
    await rpc.block_at(node.sync().timestamp - 21_600)
    await trio.sleep(60)
    provider.calls.clear()
    await rpc.block_at(node.sync().timestamp - 21_600)
    assert provider.calls.total() <= 2


@simulated
async def test_a_background_read_that_fails_costs_the_others_nothing(node):
    first, second = Provider(RpcServer(node)), Provider(RpcServer(node))
    rpc = connect(first, second)
    background = rpc.background()
    for provider in (first, second):
        provider.fail(rate_limited(120))
    with capture_events() as events, pytest.raises(ProviderError):
        await background.head()
    assert events.named("read.background")
    assert not complaints(events)
    first.recover()
    background.rotate()
    refused = second.requests
    await rpc.head()
    assert second.requests == refused
