"""What a keeper asks of a Sender: tips, deadlines, simulation, private broadcasts and dry runs."""

import pytest
import trio
from attrs import evolve

from botkit import Reply
from botkit.abi import Call
from botkit.chain import GWEI, FeePolicy, Send, Settle, TransactionFailed, WatchOnly
from botkit.testing import Provider, simulated
from tests.support.meddling import per_call
from tests.support.rpc import connect, error
from tests.support.sending import CANCEL, PUBLISH, TARGET

REVERTS = bytes.fromhex("634e487b715f5260116020526024601cfd")  # with Panic(0x11)


async def failure(rig, call=PUBLISH, **terms):
    with pytest.raises(TransactionFailed) as raised:
        await rig.sender.ask(Send, call, timeout=600, **terms)
    return raised.value


def bids(rig):
    return len({sent.hash for sent in rig.broadcasts if sent.data == b"publish"})


@pytest.mark.parametrize(("tip", "paid"), [(3 * GWEI, 3 * GWEI), (900 * GWEI, 50 * GWEI)])
@simulated
async def test_a_send_has_its_own_tip_within_the_ceiling(rig, tip, paid):
    async with rig.running():
        await rig.sender.ask(Send, PUBLISH, tip_wei=tip, timeout=60)
    assert [sent.tip_wei for sent in rig.broadcasts] == [paid]


@simulated
async def test_one_that_misses_its_deadline_is_voided_and_never_lands(rig):
    rig.node.least_tip_wei = 1_050_000
    async with rig.running():
        failed = await failure(rig, deadline_seconds=3)
    assert (failed.outcome, failed.cause, rig.mined()) == ("replaced", "deadline", [b""])
    assert trio.current_time() < 8


@simulated
async def test_one_that_is_not_signed_by_its_deadline_never_is(rig):
    rig.provider.fail(503, seconds=20)
    async with rig.running():
        failed = await failure(rig, gas=50_000, deadline_seconds=3)
        await trio.sleep(60)
    assert (failed.outcome, failed.cause, rig.broadcasts) == ("refused", "deadline", [])


@simulated
async def test_a_lost_race_is_replaced_by_an_empty_transaction_and_not_bid_up(rig):
    async def lose_the_race():
        await trio.sleep(2)
        rig.node.edit(TARGET, code=REVERTS)

    rig.node.least_tip_wei = 1_050_000
    async with rig.running(), trio.open_nursery() as nursery:
        nursery.start_soon(lose_the_race)
        failed = await failure(rig, simulate=True)
    assert (failed.outcome, failed.cause, failed.revert.name) == ("replaced", "revert", "Panic")
    assert (bids(rig), rig.mined()) == (1, [b""])


@simulated
async def test_one_that_still_succeeds_is_bid_up_but_not_while_no_node_can_say(rig):
    async def fail_estimates():
        await trio.sleep(2)
        undo = per_call(rig.provider, lambda call: "estimate" in call["method"] and error("busy"))
        await trio.sleep(60)
        assert bids(rig) == 1
        undo()

    rig.node.least_tip_wei = 1_300_000
    async with rig.running(), trio.open_nursery() as nursery:
        nursery.start_soon(fail_estimates)
        await rig.sender.ask(Send, PUBLISH, simulate=True, timeout=600)
    assert (bids(rig), rig.mined()) == (4, [b"publish"])


@simulated
async def test_each_failure_names_its_cause(rig):
    async with rig.running(FeePolicy(ceiling_wei=GWEI)):
        causes = [(await failure(rig, Call(TARGET, b"steal", "steal", bytes))).cause]
        rig.node.base_fee_wei = GWEI
        await trio.sleep(5)
        causes.append((await failure(rig)).cause)
        rig.node.base_fee_wei = rig.node.usual_base_fee_wei
        await trio.sleep(5)
        rig.node.edit(TARGET, code=REVERTS)
        for terms in ({}, {"gas": 50_000, "simulate": True}, {"gas": 50_000}):
            failed = await failure(rig, **terms)
            causes.append((failed.cause, failed.outcome))
        rig.node.edit(rig.signer.address, balance=1)
        causes.append((await failure(rig, gas=50_000)).cause)
    refused, mined = ("revert", "refused"), ("revert", "reverted")
    assert causes == ["permit", "ceiling", refused, refused, mined, "funds"]


@simulated
async def test_a_private_endpoint_alone_sees_ordinary_transactions_and_no_halt_needs_it(rig):
    relay = Provider(rig.server)
    async with rig.running(private=connect(relay, chain_id=rig.node.chain_id)):
        await rig.send()
        assert (rig.broadcasts, set(relay.calls)) == ([], {"eth_sendRawTransaction"})
        relay.fail(503)
        await rig.abandon()
        await rig.sender.ask(Settle, timeout=60)
        await rig.send(CANCEL)
    assert {sent.data for sent in rig.broadcasts} == {b"", b"cancel"}
    assert rig.mined() == [b"publish", b"", b"cancel"]


@simulated
async def test_a_dry_run_simulates_and_sends_nothing_not_even_what_the_journal_holds(rig):
    rig.node.least_tip_wei = 10**12
    async with rig.running():
        await rig.sender.send(Send(Reply(), CANCEL, True, 50_000))
        await trio.sleep(1)
    rig.signer, rig.broadcasts[:] = WatchOnly(rig.signer.address), []
    async with rig.running():
        assert (await rig.send()).hash == bytes(32)
        assert (await failure(rig, Call(TARGET, b"steal", "steal", bytes))).cause == "permit"
        rig.node.edit(TARGET, code=REVERTS)
        assert (await failure(rig)).revert.name == "Panic"
        await rig.sender.ask(Settle, timeout=1)
        await trio.sleep(60)
    assert (rig.broadcasts, len(rig.events.named("tx.dry_run"))) == ([], 1)


@pytest.mark.parametrize("terms", [{"simulate": True}, {"deadline_seconds": 5}, {"tip_wei": -1}])
def test_terms_that_make_no_sense_are_refused(terms):
    with pytest.raises(ValueError, match=r"never given up|tip_wei"):
        Send(Reply(), CANCEL, urgent=True, **terms)


async def undo_a_send(rig, **terms):
    receipt = await rig.sender.ask(Send, PUBLISH, timeout=60, **terms)
    rig.node.reorg(rig.node.head.number - receipt.block_number + 1, requeue=False)


@pytest.mark.parametrize("terms", [{"simulate": True}, {"deadline_seconds": 5}])
@pytest.mark.parametrize(("least_tip", "mined"), [(0, b"publish"), (1_300_000, b"")])
@simulated
async def test_one_that_may_go_stale_is_sent_again_after_a_reorg_but_never_bid_up(
    rig, terms, least_tip, mined
):
    async with rig.running():
        await undo_a_send(rig, **terms)
        rig.node.least_tip_wei = least_tip
    async with rig.running():  # which has only the journal to go by
        await trio.sleep(120)
    assert (bids(rig), rig.mined()) == (1, [mined])


@simulated
async def test_no_halt_needs_the_private_endpoint_after_a_reorg_either(rig):
    relay = Provider(rig.server)
    async with rig.running(private=connect(relay, chain_id=rig.node.chain_id)):
        await undo_a_send(rig)
        relay.fail(503)
        await rig.events.next("tx.reorged")
        await rig.send(CANCEL, timeout=60)
    assert rig.mined() == [b"publish", b"cancel"]


@simulated
async def test_a_cap_on_one_transactions_cost_stops_no_cancel(rig):
    async with rig.running(FeePolicy(most_cost_wei=1000)):
        with pytest.raises(TransactionFailed, match="more than one transaction is allowed"):
            await rig.send(PUBLISH)
        await rig.send(CANCEL)
        assert rig.mined() == [b"cancel"]


@pytest.mark.parametrize(
    ("gas", "value"), [(-1, 0), (50_000 * 1.2, 0), ("50000", 0), (50_000, 0.0)]
)
@simulated
async def test_a_bad_number_is_the_askers_error_and_never_crashes_the_sender(rig, gas, value):
    async with rig.running():
        with pytest.raises((TypeError, ValueError), match=r"gas|value"):
            await rig.sender.ask(Send, evolve(PUBLISH, value=value), gas=gas)
    assert not rig.events.named("actor.crashed")
