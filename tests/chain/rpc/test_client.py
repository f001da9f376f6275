"""Batches, heads and failover."""

import httpx
import pytest
import trio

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
