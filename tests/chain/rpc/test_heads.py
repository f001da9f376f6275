"""Which heads are believed, and finding a block by its time."""

import pytest
import trio
from hypothesis import given, settings
from hypothesis import strategies as st

from botkit.reads import ProviderError
from botkit.testing import Node, Provider, RpcServer, capture_events, simulated
from tests.support.meddling import rewrite
from tests.support.rpc import complaints, connect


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
