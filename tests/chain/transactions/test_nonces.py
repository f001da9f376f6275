"""Whose a nonce is, through reorgs, restarts and shared journals."""

import pytest
import trio
from attrs import evolve

from botkit import NoReply
from botkit.chain import (
    FeePolicy,
    LocalSigner,
    Permit,
    Settle,
    TransactionFailed,
    pending_transactions,
    spending,
)
from botkit.config import Secret
from botkit.testing import Node, simulated
from tests.support.sending import CANCEL, PUBLISH, TARGET, Rig


@pytest.mark.parametrize("winner", ["publish", "stranger"])
@simulated
async def test_a_cancel_is_sent_again_if_a_reorg_gives_its_nonce_to_another(rig, winner):
    rig.node.least_tip_wei = 1_050_000
    async with rig.running():
        await rig.abandon()
        await rig.send(CANCEL)
        await trio.sleep(100)
        rig.node.sync()
        rig.node.least_tip_wei = 0
        rig.node.reorg(60, requeue=False)
        if winner == "publish":
            rig.node.submit(rig.broadcasts[0])
            rig.node.mine()
        else:
            rig.node.queue(rig.signer.address, evolve(PUBLISH, data=b"stranger"))
        await trio.sleep(120)
    assert rig.mined() == [winner.encode(), b"cancel"]
    assert len(rig.events.named("tx.reorged")) == 1
    assert spending(rig.journal).transactions == (2 if winner == "publish" else 1)


@simulated
async def test_an_ordinary_transaction_that_loses_its_nonce_never_lands_after_its_cancel(rig):
    async with rig.running():
        await rig.send()
        await rig.send(CANCEL)
        rig.node.reorg(6, requeue=False)
        rig.node.queue(rig.signer.address, evolve(PUBLISH, data=b"stranger"))
        await trio.sleep(200)
    assert rig.mined() == [b"stranger", b"cancel"]


@simulated
async def test_a_reorg_that_only_moves_a_transaction_is_not_reported(rig):
    async with rig.running():
        await rig.send()
        rig.node.reorg(2)
        rig.node.mine()
        await trio.sleep(1400)
        assert rig.journal.section("nonces", object) == {}
    assert (rig.events.named("tx.reorged"), spending(rig.journal).transactions) == ([], 1)


@simulated
async def test_nothing_is_forgotten_while_the_chain_cannot_show_it(rig):
    async with rig.running():
        await rig.send(CANCEL)
        rig.provider.fail(503, seconds=3000)
        rig.node.reorg(3, requeue=False)
        await trio.sleep(3100)
    assert rig.mined() == [b"cancel"]


@simulated
async def test_watching_costs_one_call_a_minute_and_then_nothing(rig):
    async with rig.running():
        await rig.send()
        await trio.sleep(120)
        rig.provider.calls.clear()
        await trio.sleep(3600)
    assert 15 <= rig.provider.calls["eth_getBlockByNumber"] <= 20
    assert rig.provider.calls.total() <= 22


@pytest.mark.parametrize("other", ["chain", "key"])
@simulated
async def test_senders_that_share_a_journal_never_see_each_others_records(rig, signer, other):
    node = Node(10) if other == "chain" else rig.node
    second = Rig(node, signer if other == "chain" else LocalSigner(Secret("22" * 32)), rig.journal)
    node.edit(second.signer.address, balance=10**18)
    rig.permits = [Permit(TARGET, b"publish", max_value_wei=5)]
    async with rig.running(), second.running():
        await rig.send(evolve(PUBLISH, value=5))
        await second.send(CANCEL)
        await trio.sleep(300)
    assert [(tx.data, tx.nonce) for tx in second.broadcasts] == [(b"cancel", 0)]
    assert (second.events.named("tx.reorged"), spending(rig.journal).transactions) == ([], 2)


@simulated
async def test_a_journalled_transaction_whose_permit_has_gone_is_voided_and_not_signed_again(rig):
    rig.server.drop_sends = True
    async with rig.running():
        with pytest.raises(NoReply):
            await rig.send(CANCEL, timeout=1)
    rig.server.drop_sends, rig.permits = False, []
    async with rig.running() as sender:
        await sender.ask(Settle)
    assert (rig.mined(), pending_transactions(rig.journal)) == ([b""], {})


@simulated
async def test_twenty_in_flight_are_mined_together(rig):
    async with rig.running(in_flight=20), trio.open_nursery() as nursery:
        for _ in range(20):
            nursery.start_soon(rig.send)
    assert [len(block.transactions) for block in rig.node.busy_blocks()] == [20]


@simulated
async def test_the_reserve_counts_everything_in_flight_and_a_cancel_takes_the_lowest_nonce(rig):
    outcomes = []

    async def send():
        try:
            await rig.send()
        except TransactionFailed as failed:
            outcomes.append(failed.outcome)

    rig.node.least_tip_wei = 1_050_000
    fees = FeePolicy(reserve_wei=10**18 - 3 * 50_000 * 11_000_000)
    async with rig.running(fees, in_flight=5), trio.open_nursery() as nursery:
        for _ in range(5):
            nursery.start_soon(send)
        await trio.sleep(1)
        assert outcomes == ["refused"] * 2
        await rig.send(CANCEL)
        assert (rig.mined(), outcomes[2:]) == ([b"cancel"], ["replaced"])
        nursery.cancel_scope.cancel()
