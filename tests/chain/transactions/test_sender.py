"""The Sender on the embedded node: permits, broadcasts, bumps and receipts."""

import sqlite3

import httpx
import pytest
import trio
from attrs import evolve

from botkit import NoReply, Outage
from botkit.abi import from_hex, words
from botkit.chain import (
    GWEI,
    FeePolicy,
    Journal,
    Settle,
    TransactionFailed,
    pending_transactions,
    spending,
)
from botkit.testing import simulated
from tests.support.meddling import rewrite
from tests.support.sending import CANCEL, PUBLISH, TARGET, Awkward

L1_ORACLE = from_hex("0x420000000000000000000000000000000000000F")


@simulated
async def test_concurrent_askers_get_consecutive_nonces_even_from_a_lagging_node(rig):
    rig.server.lag_blocks = 2
    async with rig.running(), trio.open_nursery() as nursery:
        for _ in range(3):
            nursery.start_soon(rig.send)
    assert rig.mined() == [b"publish"] * 3
    assert spending(rig.journal).transactions == 3


@pytest.mark.parametrize(
    "call",
    [evolve(PUBLISH, to=bytes(20)), evolve(PUBLISH, data=b"transfer"), evolve(PUBLISH, value=1)],
    ids=["target", "selector", "value"],
)
@simulated
async def test_nothing_is_signed_without_a_permit(rig, call):
    async with rig.running():
        with pytest.raises(TransactionFailed, match="no permit"):
            await rig.send(call)
    assert not rig.broadcasts


@simulated
async def test_the_bytes_are_on_disk_before_they_are_broadcast(rig, tmp_path):
    on_disk = []

    async def look(request):
        with Journal(tmp_path / "journal.db", scratch=True) as copy:
            on_disk.append(pending_transactions(copy))
        return await rig.server(request)

    rig.on_broadcast = look
    async with rig.running():
        await rig.send()
    assert on_disk == [{0: "publish"}]


@pytest.mark.parametrize("taken", [True, False], ids=["taken", "lost"])
@pytest.mark.parametrize(
    "reply",
    [
        "already known",
        "nonce too low",
        "insufficient funds",
        "gremlins",
        502,
        b"<html>",
        b"null",
        "hang",
    ],
)
@simulated
async def test_whatever_a_broadcast_answers_the_call_is_mined_once(rig, reply, taken):
    async def once(request):
        rig.on_broadcast = rig.server
        if taken:
            await rig.server(request)
        if reply == "hang":
            await trio.sleep_forever()
        if isinstance(reply, str):
            return httpx.Response(200, json={"id": 1, "error": {"code": -32000, "message": reply}})
        return httpx.Response(reply) if reply == 502 else httpx.Response(200, content=reply)

    rig.on_broadcast = once
    async with rig.running():
        assert (await rig.send()).succeeded
        await trio.sleep(60)
    assert rig.mined() == [b"publish"]
    assert len({tx.hash for tx in rig.broadcasts}) == 1


@simulated
async def test_an_earlier_hash_of_the_nonce_may_be_the_one_that_mines(rig):
    rig.server.drop_sends = True

    async def surface():
        await trio.sleep(30)
        rig.node.sync()
        rig.node.submit(rig.broadcasts[0])

    async with rig.running(), trio.open_nursery() as nursery:
        nursery.start_soon(surface)
        assert (await rig.send()).hash == rig.broadcasts[0].hash
    assert rig.broadcasts[-1].hash != rig.broadcasts[0].hash


@simulated
async def test_a_stuck_transaction_is_bumped_by_the_nodes_rule_until_it_mines(rig):
    rig.node.least_tip_wei = 3_000_000
    async with rig.running():
        assert (await rig.send()).succeeded
    assert rig.broadcasts[0].tip_wei < 3_000_000 <= rig.broadcasts[-1].tip_wei
    assert not rig.events.named("tx.unacknowledged")


@simulated
async def test_bumps_end_at_the_ceiling_with_an_alert_and_a_cancel_can_still_outbid(rig):
    rig.node.least_tip_wei = GWEI
    async with rig.running(FeePolicy(ceiling_wei=GWEI // 10)), trio.open_nursery() as nursery:
        nursery.start_soon(rig.send, PUBLISH, 10**6)
        await rig.events.next("tx.stuck")
        assert max(tx.max_fee_wei for tx in rig.broadcasts) <= GWEI // 20
        nursery.start_soon(rig.send, CANCEL)
        await rig.events.next("tx.stuck")
        assert rig.node.pool[rig.signer.address, 0].data == b"cancel"
        assert max(tx.max_fee_wei for tx in rig.broadcasts) <= GWEI // 10
        nursery.cancel_scope.cancel()


@simulated
async def test_a_cancel_takes_the_nonce_of_a_stuck_publish_at_once(rig):
    rig.node.least_tip_wei = 1_050_000
    async with rig.running():
        await rig.abandon()
        await rig.send(CANCEL)
        assert trio.current_time() < 3
    assert rig.mined() == [b"cancel"]


@simulated
async def test_a_cancel_is_sent_again_if_the_publish_that_it_replaced_mines(rig):
    rig.server.drop_sends = True
    async with rig.running(), trio.open_nursery() as nursery:
        await rig.abandon()
        nursery.start_soon(rig.send, CANCEL)
        await trio.sleep(0.5)
        rig.node.submit(rig.broadcasts[0])
        rig.server.drop_sends = False
    assert rig.mined() == [b"publish", b"cancel"]


@simulated
async def test_a_publish_whose_asker_left_is_voided_before_settle_answers(rig):
    rig.server.drop_sends = True
    async with rig.running() as sender:
        await rig.abandon()
        rig.server.drop_sends = False
        await sender.ask(Settle)
        assert rig.mined() == [b""]


@simulated
async def test_a_slow_signature_for_a_publish_never_delays_a_cancel(rig):
    rig.signer = Awkward(rig.signer, lambda tx: trio.sleep(500 * (tx.data == b"publish")))
    async with rig.running():
        await rig.abandon()
        await rig.send(CANCEL)
        assert trio.current_time() < 3
        await trio.sleep(1000)
    assert rig.mined() == [b"cancel"]


@simulated
async def test_a_signers_outage_refuses_a_publish_and_only_delays_a_cancel(rig):
    async def down(transaction):
        if trio.current_time() < 60:
            raise Outage("kms is down")

    rig.signer = Awkward(rig.signer, down)
    async with rig.running():
        with pytest.raises(TransactionFailed, match="kms is down"):
            await rig.send()
        assert (await rig.send(CANCEL)).succeeded


@simulated
async def test_the_reserve_includes_the_l1_fee_and_only_a_cancel_may_spend_it(rig):
    l1_fee = 10**15
    rig.node.edit(L1_ORACLE, code=b"\x7f" + words(l1_fee) + bytes.fromhex("5f5260205ff3"))
    rig.node.edit(rig.signer.address, balance=3 * l1_fee // 2)
    async with rig.running():
        with pytest.raises(TransactionFailed, match="kept for cancelling"):
            await rig.send()
        assert (await rig.send(CANCEL)).succeeded


@simulated
async def test_a_revert_is_a_failure(rig):
    rig.node.edit(TARGET, code=bytes.fromhex("5f5ffd"))
    async with rig.running():
        with pytest.raises(TransactionFailed, match="reverted"):
            await rig.send()


@simulated
async def test_a_receipt_counts_only_in_a_canonical_block(rig):
    def unsealed(call, reply):
        if trio.current_time() < 40 and call["method"].endswith("Receipt") and reply["result"]:
            reply["result"]["blockHash"] = "0x" + "00" * 32

    rewrite(rig.provider, unsealed)
    async with rig.running():
        await rig.send()
        assert trio.current_time() >= 40


@simulated
async def test_a_receipt_lost_in_a_reorg_is_noticed_and_mined_again(rig):
    async with rig.running():
        await rig.send(CANCEL)
        await trio.sleep(8)
        rig.node.sync()
        rig.node.reorg(6, requeue=False)
        assert rig.mined() == []
        await rig.events.next("tx.confirmed", within=70)
    assert rig.events.named("tx.reorged")
    assert (rig.mined(), spending(rig.journal).transactions) == ([b"cancel"], 1)


@simulated
async def test_a_gap_that_a_reorg_opens_below_its_nonces_is_filled(rig):
    rig.node.sync()
    rig.node.transact(rig.signer.address, evolve(PUBLISH, data=b"by hand"))
    async with rig.running():
        await rig.send(CANCEL)
        rig.node.reorg(6, requeue=False)
        await trio.sleep(90)
    assert rig.mined() == [b"", b"cancel"]


@simulated
async def test_a_nonce_spent_by_someone_else_is_an_unknown_outcome(rig):
    rig.server.drop_sends = True
    rig.node.sync()
    rig.node.queue(rig.signer.address, evolve(PUBLISH, data=b"by hand"))
    async with rig.running():
        with pytest.raises(TransactionFailed) as failed:
            await rig.send()
    assert failed.value.outcome == "unknown"


@simulated
async def test_a_new_process_sees_a_journalled_cancel_through(rig, tmp_path):
    rig.server.drop_sends = True
    async with rig.running():
        with pytest.raises(NoReply):
            await rig.send(CANCEL, timeout=1)
    rig.server.drop_sends = False
    with Journal(tmp_path / "journal.db") as rig.journal:
        async with rig.running() as sender:
            await sender.ask(Settle)
    assert rig.mined() == [b"cancel"]


@simulated
async def test_with_an_unwritable_journal_a_publish_is_refused_and_a_cancel_goes_out(rig, tmp_path):
    async with rig.running():
        other = sqlite3.connect(tmp_path / "journal.db")
        other.execute("DROP TABLE records")
        other.close()
        with pytest.raises(TransactionFailed, match="cannot write"):
            await rig.send()
        await rig.send(CANCEL)
    assert rig.mined() == [b"cancel"]
