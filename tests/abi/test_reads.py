"""Reading a compiled contract: from a given sender, and with its reason when it reverts."""

import pytest
from attrs import evolve

from botkit.abi import Contract, encode
from botkit.reads import ProviderError
from botkit.testing import simulated
from tests.support.meddling import per_call
from tests.support.rpc import error
from tests.support.till import ALICE, BOB


@pytest.mark.parametrize("multicall", [False, True])
@simulated
async def test_a_read_can_name_its_sender(node, rpc, till, multicall):
    node.edit(ALICE, balance=9)
    batch = rpc.batch(multicall=multicall)
    tip = batch.call(evolve(till.call("tip"), value=9), sender=ALICE)
    owner = batch.call(till.call("owner"))
    refusals = [batch.outcome(till.call("tip"), sender=sender) for sender in (BOB, None)]
    refusals.append(batch.estimate(till.call("tip"), BOB))
    await batch.send()
    assert (tip.value, owner.value) == (9, ALICE)
    assert [refusal.value.revert.message for refusal in refusals] == ["not the owner"] * 3


@simulated
async def test_a_vague_error_is_not_explained_by_a_call_from_another_sender(provider, rpc, till):
    def fail_alices(call):
        is_alices = call["method"] == "eth_call" and "from" in call["params"][0]
        return error("something odd") if is_alices else None

    per_call(provider, fail_alices)
    batch = rpc.batch()
    batch.outcome(till.call("tip"), sender=ALICE)
    with pytest.raises(ProviderError) as raised:
        await batch.send()
    assert raised.value.kind == "rpc"


@simulated
async def test_a_failed_read_gives_the_contracts_reason_and_not_the_nodes_words(provider, rpc):
    data = "0x08c379a0" + encode("string", "too\nlate").hex()
    refusal = {"error": {"code": 3, "message": "reverted, at /v2/SECRET", "data": data}}
    per_call(provider, lambda call: refusal if call["method"] == "eth_call" else None)
    batch = rpc.batch()
    batch.call(Contract(ALICE).call("f()"))
    with pytest.raises(ProviderError) as raised:
        await batch.send()
    assert (raised.value.kind, raised.value.revert.message) == ("reverted", "too\nlate")
    assert str(raised.value) == r"f on 0xa1a1a1a1… reverted: Error('too\nlate')"
