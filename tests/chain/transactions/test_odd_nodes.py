"""The Sender among endpoints that disagree, and with a key that someone else uses too."""

import copy

import pytest
import trio

from botkit import NoReply, Outage
from botkit.chain import Fees, Settle, Transaction, TransactionFailed
from botkit.testing import Provider, RpcServer, decode_transaction, simulated
from tests.support.meddling import per_call
from tests.support.sending import CANCEL, TARGET, Awkward


def fork_of(node):
    fork = copy.copy(node)
    fork._stored, fork.pool, fork.included = list(node._stored), {}, dict(node.included)
    fork._branch += 7
    return fork


async def spend_elsewhere(rig, nonce):
    other = Transaction(rig.node.chain_id, nonce, TARGET, b"other", 0, 50_000, Fees(10**9, 10**8))
    rig.node.submit(decode_transaction(await rig.signer.sign_transaction(other)))


@pytest.mark.parametrize("latency", [0, 1.5, 2.5, 3.5, "down at first"])
@simulated
async def test_a_cancel_takes_the_next_nonce_when_a_stranger_has_spent_its_own(rig, latency):
    async with rig.running():
        await rig.send()
        await spend_elsewhere(rig, 1)
        await trio.sleep(100)
        if latency == "down at first":
            rig.provider.fail(503, seconds=3)
        else:
            rig.provider.latency_seconds = latency
        await rig.send(CANCEL)
    assert rig.mined() == [b"publish", b"other", b"cancel"]


@simulated
async def test_a_quick_fallback_that_stopped_syncing_decides_nothing(rig):
    frozen = fork_of(rig.node)
    frozen.edit(rig.signer.address, balance=0)
    frozen.sync = lambda: frozen.head
    rig.fallbacks, rig.provider.latency_seconds = [Provider(RpcServer(frozen))], 0.05
    await spend_elsewhere(rig, 0)
    await trio.sleep(3600)
    async with rig.running():
        await rig.send(timeout=5)
        await rig.send(CANCEL, timeout=5)
    assert [transaction.nonce for transaction in rig.broadcasts] == [1, 2]


@simulated
async def test_a_quick_fallback_on_a_fork_is_not_followed(rig):
    fork = fork_of(rig.node)
    fork.least_tip_wei = 10**15
    rig.fallbacks, rig.provider.latency_seconds = [Provider(RpcServer(fork))], 0.05
    async with rig.running():
        await rig.send(timeout=20)
        await rig.send(CANCEL, timeout=20)
    assert rig.mined() == [b"publish", b"cancel"]


@simulated
async def test_a_fallback_that_counts_too_many_nonces_settles_nothing(rig):
    liar = Provider(rig.server)
    rig.fallbacks, rig.node.least_tip_wei = [liar], 10**12
    async with rig.running():
        await rig.abandon()
        per_call(liar, lambda call: "Count" in call["method"] and {"result": "0x5"})
        with pytest.raises(NoReply):
            await rig.sender.ask(Settle, timeout=30)


@simulated
async def test_an_old_empty_balance_does_not_hold_a_cancel_back(rig):
    rig.node.edit(rig.signer.address, balance=0)
    async with rig.running():
        with pytest.raises(TransactionFailed):
            await rig.send()
        rig.node.edit(rig.signer.address, balance=10**18)
        rig.provider.lack("eth_getBalance")
        await rig.send(CANCEL, timeout=10)
    assert rig.mined() == [b"cancel"]


@pytest.mark.parametrize("fault", ["hangs", "fails"])
@simulated
async def test_a_signature_that_does_not_come_is_reported_and_asked_for_again(rig, fault):
    asked = []

    async def first_time(transaction):
        asked.append(transaction)
        if len(asked) == 1 and fault == "fails":
            raise Outage("the signer is down")
        if len(asked) == 1:
            await trio.sleep_forever()

    rig.signer = Awkward(rig.signer, first_time)
    async with rig.running():
        await rig.send(CANCEL, timeout=30)
    assert (rig.mined(), len(rig.events.named("tx.unsigned"))) == ([b"cancel"], 1)


@simulated
async def test_settle_waits_for_a_send_that_is_not_yet_signed(rig):
    rig.provider.latency_seconds = 0.05
    async with rig.running(), trio.open_nursery() as nursery:
        nursery.start_soon(rig.send)
        await trio.sleep(0.01)
        await rig.sender.ask(Settle, timeout=60)
        assert rig.mined() == [b"publish"]


@simulated
async def test_a_cancel_gets_past_a_nonce_that_a_frozen_node_calls_used(rig):
    async with rig.running(), trio.open_nursery() as nursery:
        await rig.send()
        rig.server.frozen_at = rig.node.sync().number
        await rig.abandon()  # it is mined, and that cannot be seen
        await trio.sleep(5)
        nursery.start_soon(rig.send, CANCEL)
        await trio.sleep(20)
        assert rig.mined() == [b"publish", b"publish", b"cancel"]
        await trio.sleep(100)
        rig.server.frozen_at = None
        await rig.sender.ask(Settle, timeout=60)
    assert rig.mined() == [b"publish", b"publish", b"cancel"]


@pytest.mark.parametrize("lag_blocks", [10, 11, 12, 17])
@simulated
async def test_a_cancel_that_is_seen_mined_is_not_paid_for_again(rig, lag_blocks):
    rig.server.lag_blocks = lag_blocks
    async with rig.running():
        assert (await rig.send(CANCEL)).succeeded
    confirmed_at = rig.events.named("tx.confirmed")[0].time
    sent = rig.events.named("tx.sent")
    nonces_by_then = {event.fields["nonce"] for event in sent if event.time <= confirmed_at}
    assert len(nonces_by_then) > 1  # as it could not tell who had spent the first
    assert len(rig.mined()) == len(nonces_by_then)
