"""A cancel needs one node that takes a broadcast, and a nonce."""

from math import inf

import httpx
import pytest
import trio

from botkit.chain import GWEI, Settle, TransactionFailed, pending_transactions
from botkit.testing import Provider, RpcServer, simulated
from tests.support.meddling import intercept, per_call
from tests.support.rpc import error
from tests.support.sending import CANCEL, Awkward, cancel

READS = [
    *("eth_chainId", "eth_getBlockByNumber", "eth_getTransactionCount", "eth_getBalance"),
    *("eth_call", "eth_maxPriorityFeePerGas", "eth_getTransactionReceipt", "eth_estimateGas"),
]


async def cancel_all(rig, count):
    async with trio.open_nursery() as nursery:
        for number in range(count):
            nursery.start_soon(rig.send, cancel(number))


@pytest.mark.parametrize("how", ["error", "hang"])
@pytest.mark.parametrize("methods", [*([method] for method in READS), READS], ids=",".join)
@simulated
async def test_a_new_process_cancels_whichever_reads_fail(rig, methods, how):
    async def fail(request, inner):
        if not any(f'"{method}"'.encode() in request.content for method in methods):
            return await inner(request)
        return await trio.sleep_forever() if how == "hang" else httpx.Response(500)

    async with rig.running():
        await rig.send()
    await trio.sleep(1500)
    intercept(rig.provider, fail)
    async with rig.running(), trio.open_nursery() as nursery:
        nursery.start_soon(rig.send, CANCEL, inf)
        await trio.sleep(5)
        assert rig.mined() == [b"publish", b"cancel"]
        nursery.cancel_scope.cancel()


@simulated
async def test_a_key_that_has_never_sent_needs_only_its_count(rig):
    rig.provider.lack(*set(READS) - {"eth_chainId", "eth_getTransactionCount"})
    async with rig.running():
        with trio.move_on_after(30):
            await rig.send(CANCEL)
    assert rig.mined() == [b"cancel"]


@pytest.mark.parametrize("first", ["hang", 503, 413, "null receipts", "frozen", 3.5])
@simulated
async def test_no_endpoint_is_waited_for(rig, first):
    rig.fallbacks = [Provider(RpcServer(rig.node))]
    async with rig.running() as sender:
        await rig.send()
        if first == "null receipts":
            per_call(rig.provider, lambda call: "Receipt" in call["method"] and {"result": None})
        elif first == "frozen":
            rig.server.frozen_at, rig.server.drop_sends = rig.node.sync().number, True
        elif first == 3.5:
            rig.provider.latency_seconds = first
        else:
            rig.provider.fail(first)
        with trio.fail_after(4):
            await cancel_all(rig, 30)
            await sender.ask(Settle)
    assert len(rig.mined()) == 31


@simulated
async def test_slow_nodes_are_not_given_up_on(rig):
    rig.fallbacks = [Provider(RpcServer(rig.node))]
    for provider in (rig.provider, *rig.fallbacks):
        provider.latency_seconds = 3.5
    async with rig.running():
        assert (await rig.send(CANCEL)).succeeded
    assert len({tx.hash for tx in rig.broadcasts}) == 1


@simulated
async def test_cancels_go_out_together_and_are_signed_together(rig):
    rig.signer, rig.provider.latency_seconds = Awkward(rig.signer, lambda _: trio.sleep(0.3)), 0.05
    async with rig.running():
        await cancel_all(rig, 50)
    assert len({event.fields["block"] for event in rig.events.named("tx.confirmed")}) == 1


@simulated
async def test_cancels_get_through_a_meter(rig):
    rig.provider.meter(15)
    async with rig.running():
        with trio.fail_after(20):
            await cancel_all(rig, 60)
    assert len(rig.events.named("tx.sent")) == 60


@simulated
async def test_a_nonce_that_a_node_refused_to_queue_is_not_bumped(rig):
    async def one_at_a_time(request):
        rig.node.sync()
        if rig.broadcasts[-1].nonce > rig.node.nonce(rig.signer.address):
            return httpx.Response(
                200, json={"id": 1, **error("in-flight transaction limit reached")}
            )
        return await rig.server(request)

    rig.on_broadcast = one_at_a_time
    async with rig.running():
        await cancel_all(rig, 10)
    assert len(rig.events.named("tx.sent")) == 10
    assert trio.current_time() < 25


@pytest.mark.parametrize("words", ["transaction underpriced", "computer says no"])
@simulated
async def test_a_bid_that_a_node_calls_too_low_is_raised_whatever_its_words(rig, words):
    async def wants_a_tip(request):
        if rig.broadcasts[-1].tip_wei < 1_300_000:
            return httpx.Response(200, json={"id": 1, **error(words)})
        return await rig.server(request)

    rig.on_broadcast = wants_a_tip
    async with rig.running():
        assert (await rig.send(CANCEL)).succeeded


@pytest.mark.parametrize(("block_seconds", "most"), [(0.2, 30), (2, 30), (12, 6)])
@simulated
async def test_a_bump_waits_for_both_seconds_and_blocks(rig, block_seconds, most):
    rig.node.sync()
    rig.node.block_seconds, rig.node.least_tip_wei = block_seconds, 10**30
    async with rig.running():
        with trio.move_on_after(180):
            await rig.send(CANCEL)
    assert most * 2 // 3 <= len(rig.events.named("tx.sent")) <= most


@simulated
async def test_waiting_is_counted_from_the_broadcast_and_not_from_before_a_slow_signature(rig):
    began = []

    async def slow(transaction):
        began.append(trio.current_time())
        await trio.sleep(10)

    rig.signer, rig.node.least_tip_wei = Awkward(rig.signer, slow), 1_050_000
    async with rig.running():
        await rig.send(CANCEL)
    assert began[1] - began[0] >= 16


@pytest.mark.parametrize("base_fee", [50 * GWEI, 80 * GWEI, 95 * GWEI, 300 * GWEI])
@simulated
async def test_a_cancel_that_was_signed_in_a_spike_can_raise_its_tip(rig, base_fee):
    rig.node.base_fee_wei, rig.node.least_tip_wei = base_fee, 2 * GWEI
    await trio.sleep(4)
    async with rig.running(), trio.open_nursery() as nursery:
        nursery.start_soon(rig.send, CANCEL, 120)
        await trio.sleep(30)
        rig.node.sync()
        rig.node.base_fee_wei = rig.node.usual_base_fee_wei
    assert rig.mined() == [b"cancel"]


@simulated
async def test_a_spike_past_the_ceiling_is_waited_out_at_no_cost(rig):
    rig.node.base_fee_wei = 300 * GWEI
    await trio.sleep(4)
    async with rig.running(), trio.open_nursery() as nursery:
        nursery.start_soon(rig.send, CANCEL)
        await trio.sleep(300)
        rig.node.sync()
        rig.node.base_fee_wei = rig.node.usual_base_fee_wei
    assert rig.events.named("tx.stuck")
    assert [tx.tip_wei for tx in set(rig.broadcasts)] == [1_000_000]


@simulated
async def test_an_account_with_no_ether_cancels_once_it_is_topped_up(rig):
    rig.node.edit(rig.signer.address, balance=0)
    async with rig.running(), trio.open_nursery() as nursery:
        nursery.start_soon(cancel_all, rig, 2)
        await rig.events.next("tx.stuck")
        await trio.sleep(100)
        rig.node.sync()
        rig.node.edit(rig.signer.address, balance=10**18)
    assert (len(rig.mined()), trio.current_time() < 112) == (2, True)


@simulated
async def test_cancels_share_what_little_ether_there_is(rig):
    rig.node.edit(rig.signer.address, balance=5 * 50_000 * 30_000_000)
    rig.node.least_tip_wei = 10_000_000
    async with rig.running():
        await cancel_all(rig, 5)
    assert len(rig.mined()) == 5


@simulated
async def test_settle_needs_no_receipt(rig):
    rig.provider.lack("eth_getTransactionReceipt")
    async with rig.running() as sender, trio.open_nursery() as nursery:

        async def send():
            with pytest.raises(TransactionFailed, match="no receipt"):
                await rig.send(CANCEL)

        nursery.start_soon(send)
        await rig.events.next("tx.sent")
        await sender.ask(Settle, timeout=5)
        assert rig.mined() == [b"cancel"]


@simulated
async def test_settling_waits_for_no_receipt(rig):
    async def lose_receipts(request, inner):
        if b"eth_getTransactionReceipt" in request.content:
            await trio.sleep_forever()
        return await inner(request)

    intercept(rig.provider, lose_receipts)
    async with rig.running() as sender, trio.open_nursery() as nursery:
        nursery.start_soon(rig.send, CANCEL, inf)
        await trio.sleep(0.1)
        await sender.ask(Settle, timeout=8)
        assert (rig.mined(), pending_transactions(rig.journal)) == ([b"cancel"], {})
        nursery.cancel_scope.cancel()
