import json
import sqlite3
from contextlib import asynccontextmanager

import httpx
import pytest
import trio
from attrs import define, evolve
from eth_account import Account
from hypothesis import given
from hypothesis import strategies as st

from botkit import NoReply, Outage, Supervisor
from botkit.abi import Call, from_hex, words
from botkit.chain import (
    GWEI,
    FeePolicy,
    Fees,
    Journal,
    LocalSigner,
    Permit,
    Rpc,
    Send,
    Sender,
    Settle,
    Transaction,
    TransactionFailed,
    pending_transactions,
    spending,
)
from botkit.chain.fees import outbid
from botkit.config import Secret
from botkit.reads import HttpClient
from botkit.testing import RpcServer, decode_transaction, network, simulate, simulated, supervised
from botkit.testing.strategies import amounts

TARGET = bytes([9] * 20)
PUBLISH = Call(TARGET, b"publish", "publish", bytes)
CANCEL = Call(TARGET, b"cancel", "cancel", bytes)
L1_ORACLE = from_hex("0x420000000000000000000000000000000000000F")


class Bench:
    """A Sender, with a node between them that a test can meddle with."""

    def __init__(self, node, signer, journal):
        self.node, self.signer, self.journal = node, signer, journal
        self.server, self.broadcasts = RpcServer(node), []
        self.on_broadcast = self.server
        self.on_reply = lambda reply: reply

    async def handle(self, request):
        if b"eth_sendRawTransaction" in request.content:
            self.broadcasts.append(
                decode_transaction(from_hex(json.loads(request.content)["params"][0]))
            )
            return await self.on_broadcast(request)
        replies = json.loads((await self.server(request)).content)
        if isinstance(replies, dict):
            return httpx.Response(200, json=self.on_reply(replies))
        return httpx.Response(200, json=[self.on_reply(reply) for reply in replies])

    @asynccontextmanager
    async def running(self, fees=None):
        with network(self.handle):
            rpc = Rpc(HttpClient("rpc", Secret("http://node.invalid")), self.node.chain_id)
        root = Supervisor("root", permanent=True)
        permits = [Permit(TARGET, b"publish"), Permit(TARGET, b"cancel")]
        self.sender = root.add(Sender, rpc, self.signer, self.journal, permits, fees or FeePolicy())
        async with supervised(root) as self.events:
            try:
                yield self.sender
            finally:
                assert not self.events.named("actor.crashed")

    async def send(self, call=PUBLISH, timeout=600):
        return await self.sender.ask(Send, call, call.name == "cancel", 50_000, timeout=timeout)

    async def abandon(self):
        with pytest.raises(NoReply):
            await self.send(timeout=1)

    def mined(self):
        self.node.sync()
        return [each.tx.data for block in self.node.busy_blocks() for each in block.transactions]


@pytest.fixture
def bench(node, signer, journal):
    return Bench(node, signer, journal)


@simulated
async def test_concurrent_askers_get_consecutive_nonces_even_from_a_lagging_node(bench):
    bench.server.lag_blocks = 2
    async with bench.running(), trio.open_nursery() as nursery:
        for _ in range(3):
            nursery.start_soon(bench.send)
    assert bench.mined() == [b"publish"] * 3
    assert spending(bench.journal).transactions == 3


@pytest.mark.parametrize(
    "call",
    [evolve(PUBLISH, to=bytes(20)), evolve(PUBLISH, data=b"transfer"), evolve(PUBLISH, value=1)],
    ids=["target", "selector", "value"],
)
@simulated
async def test_nothing_is_signed_without_a_permit(bench, call):
    async with bench.running():
        with pytest.raises(TransactionFailed, match="no permit"):
            await bench.send(call)
    assert not bench.broadcasts


@simulated
async def test_the_bytes_are_on_disk_before_they_are_broadcast(bench, tmp_path):
    on_disk = []

    async def look(request):
        with Journal(tmp_path / "journal.db", scratch=True) as copy:
            on_disk.append(pending_transactions(copy))
        return await bench.server(request)

    bench.on_broadcast = look
    async with bench.running():
        await bench.send()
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
async def test_whatever_a_broadcast_answers_the_call_is_mined_once(bench, reply, taken):
    async def once(request):
        bench.on_broadcast = bench.server
        if taken:
            await bench.server(request)
        if reply == "hang":
            await trio.sleep_forever()
        if isinstance(reply, str):
            return httpx.Response(200, json={"id": 1, "error": {"code": -32000, "message": reply}})
        return httpx.Response(reply) if reply == 502 else httpx.Response(200, content=reply)

    bench.on_broadcast = once
    async with bench.running():
        assert (await bench.send()).succeeded
        await trio.sleep(60)
    assert bench.mined() == [b"publish"]
    assert len({tx.hash for tx in bench.broadcasts}) == 1


@simulated
async def test_an_earlier_hash_of_the_nonce_may_be_the_one_that_mines(bench):
    bench.server.drop_sends = True

    async def surface():
        await trio.sleep(30)
        bench.node.sync()
        bench.node.submit(bench.broadcasts[0])

    async with bench.running(), trio.open_nursery() as nursery:
        nursery.start_soon(surface)
        assert (await bench.send()).hash == bench.broadcasts[0].hash
    assert bench.broadcasts[-1].hash != bench.broadcasts[0].hash


@simulated
async def test_a_stuck_transaction_is_bumped_by_the_nodes_rule_until_it_mines(bench):
    bench.node.least_tip_wei = 3_000_000
    async with bench.running():
        assert (await bench.send()).succeeded
    assert not bench.events.named("tx.unacknowledged")


@simulated
async def test_bumps_end_at_the_ceiling_with_an_alert_and_a_cancel_can_still_outbid(bench):
    bench.node.least_tip_wei = GWEI
    async with bench.running(FeePolicy(ceiling_wei=GWEI // 10)), trio.open_nursery() as nursery:
        nursery.start_soon(bench.send, PUBLISH, 10**6)
        await bench.events.next("tx.stuck")
        assert max(tx.max_fee_wei for tx in bench.broadcasts) <= GWEI // 20
        nursery.start_soon(bench.send, CANCEL)
        await bench.events.next("tx.stuck")
        assert bench.node.pool[bench.signer.address, 0].data == b"cancel"
        assert max(tx.max_fee_wei for tx in bench.broadcasts) <= GWEI // 10
        nursery.cancel_scope.cancel()


@simulated
async def test_a_cancel_takes_the_nonce_of_a_stuck_publish_at_once(bench):
    bench.node.least_tip_wei = 1_050_000
    async with bench.running():
        await bench.abandon()
        await bench.send(CANCEL)
        assert trio.current_time() < 3
    assert bench.mined() == [b"cancel"]


@simulated
async def test_a_cancel_is_sent_again_if_the_publish_that_it_replaced_mines(bench):
    bench.server.drop_sends = True
    async with bench.running(), trio.open_nursery() as nursery:
        await bench.abandon()
        nursery.start_soon(bench.send, CANCEL)
        await trio.sleep(0.5)
        bench.node.submit(bench.broadcasts[0])
        bench.server.drop_sends = False
    assert bench.mined() == [b"publish", b"cancel"]


@simulated
async def test_a_publish_whose_asker_left_is_voided_before_settle_answers(bench):
    bench.server.drop_sends = True
    async with bench.running() as sender:
        await bench.abandon()
        bench.server.drop_sends = False
        await sender.ask(Settle)
        assert bench.mined() == [b""]


@define
class Awkward:
    signer: LocalSigner
    before: object

    @property
    def address(self):
        return self.signer.address

    async def sign_transaction(self, transaction):
        await self.before(transaction)
        return await self.signer.sign_transaction(transaction)


@simulated
async def test_a_slow_signature_for_a_publish_never_delays_a_cancel(bench):
    bench.signer = Awkward(bench.signer, lambda tx: trio.sleep(500 * (tx.data == b"publish")))
    async with bench.running():
        await bench.abandon()
        await bench.send(CANCEL)
        assert trio.current_time() < 3
        await trio.sleep(1000)
    assert bench.mined() == [b"cancel"]


@simulated
async def test_a_signers_outage_refuses_a_publish_and_only_delays_a_cancel(bench):
    async def down(transaction):
        if trio.current_time() < 60:
            raise Outage("kms is down")

    bench.signer = Awkward(bench.signer, down)
    async with bench.running():
        with pytest.raises(TransactionFailed, match="kms is down"):
            await bench.send()
        assert (await bench.send(CANCEL)).succeeded


@simulated
async def test_the_reserve_includes_the_l1_fee_and_only_a_cancel_may_spend_it(bench):
    l1_fee = 10**15
    bench.node.edit(L1_ORACLE, code=b"\x7f" + words(l1_fee) + bytes.fromhex("5f5260205ff3"))
    bench.node.edit(bench.signer.address, balance=3 * l1_fee // 2)
    async with bench.running():
        with pytest.raises(TransactionFailed, match="kept for cancelling"):
            await bench.send()
        assert (await bench.send(CANCEL)).succeeded


@simulated
async def test_a_revert_is_a_failure(bench):
    bench.node.edit(TARGET, code=bytes.fromhex("5f5ffd"))
    async with bench.running():
        with pytest.raises(TransactionFailed, match="reverted"):
            await bench.send()


@simulated
async def test_a_receipt_counts_only_in_a_canonical_block(bench):
    def flashblock(reply):
        if trio.current_time() < 20 and "logs" in (result := reply["result"] or {}):
            result["blockHash"] = "0x" + "00" * 32
        return reply

    bench.on_reply = flashblock
    async with bench.running():
        await bench.send()
        assert trio.current_time() >= 20


@simulated
async def test_a_receipt_lost_in_a_reorg_is_noticed_and_mined_again(bench):
    async with bench.running():
        await bench.send(CANCEL)
        await trio.sleep(8)
        bench.node.sync()
        bench.node.reorg(6, requeue=False)
        assert bench.mined() == []
        await bench.events.next("tx.confirmed", within=70)
    assert bench.events.named("tx.reorged")
    assert (bench.mined(), spending(bench.journal).transactions) == ([b"cancel"], 1)


@simulated
async def test_a_gap_that_a_reorg_opens_below_its_nonces_is_filled(bench):
    bench.node.sync()
    bench.node.transact(bench.signer.address, evolve(PUBLISH, data=b"by hand"))
    async with bench.running():
        await bench.send(CANCEL)
        bench.node.reorg(6, requeue=False)
        await trio.sleep(90)
    assert bench.mined() == [b"", b"cancel"]


@simulated
async def test_a_nonce_spent_by_someone_else_is_an_unknown_outcome(bench):
    bench.server.drop_sends = True
    bench.node.sync()
    bench.node.queue(bench.signer.address, evolve(PUBLISH, data=b"by hand"))
    async with bench.running():
        with pytest.raises(TransactionFailed) as failed:
            await bench.send()
    assert failed.value.outcome == "unknown"


@simulated
async def test_a_new_process_sees_a_journalled_cancel_through(bench, tmp_path):
    bench.server.drop_sends = True
    async with bench.running():
        with pytest.raises(NoReply):
            await bench.send(CANCEL, timeout=1)
    bench.server.drop_sends = False
    with Journal(tmp_path / "journal.db") as bench.journal:
        async with bench.running() as sender:
            await sender.ask(Settle)
    assert bench.mined() == [b"cancel"]


@simulated
async def test_with_an_unwritable_journal_a_publish_is_refused_and_a_cancel_goes_out(
    bench, tmp_path
):
    async with bench.running():
        other = sqlite3.connect(tmp_path / "journal.db")
        other.execute("DROP TABLE records")
        other.close()
        with pytest.raises(TransactionFailed, match="cannot write"):
            await bench.send()
        await bench.send(CANCEL)
    assert bench.mined() == [b"cancel"]


@given(
    st.integers(1, 10**12), st.integers(0, 10**12), st.integers(0, 10**12), st.integers(0, 10**13)
)
def test_a_bump_is_a_tenth_more_on_both_fees_and_within_the_ceiling(cap, tip, base, ceiling):
    old = Fees(cap, min(tip, cap))
    if new := outbid(old, base, tip, ceiling):
        assert 10 * new.max_fee_wei > 11 * old.max_fee_wei
        assert 10 * new.tip_wei > 11 * old.tip_wei
        assert new.tip_wei <= new.max_fee_wei <= ceiling


@given(amounts(most=2**64 - 1), st.binary(max_size=80), amounts())
def test_transactions_are_serialized_as_eth_account_would(nonce, data, value):
    key = "0x" + "22" * 32
    ours = Transaction(8453, nonce, TARGET, data, value, 21_000, Fees(7, 0))
    theirs = {"chainId": 8453, "nonce": nonce, "to": TARGET, "data": data, "value": value}
    theirs |= {"gas": 21_000, "maxFeePerGas": 7, "maxPriorityFeePerGas": 0}
    raw = simulate(LocalSigner(Secret(key)).sign_transaction, ours)
    assert raw == Account.sign_transaction(theirs, key).raw_transaction
