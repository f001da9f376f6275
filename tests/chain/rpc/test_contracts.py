"""Contract reads, alone and through Multicall3, and whose fault a failure is."""

import httpx
import pytest

from botkit.abi import MULTICALL3, Contract, from_hex, words
from botkit.chain import CallOutcome
from botkit.chain.rpc import aggregate
from botkit.reads import ProviderError
from botkit.testing import RpcServer, capture_events, simulated
from tests.support import vectors
from tests.support.meddling import intercept, per_call, rewrite
from tests.support.rpc import complaints, connect, error, refusal

CODE = {
    "echo": "6004355f5260205ff3",
    "revert": "602a5f5260205ffd",
    "invalid": "fe",
    "underflow": "01",
    "one byte": "60015ff3",
    "no code": "",
}
BOTH_WAYS = pytest.mark.parametrize("multicall", [False, True], ids=["plain", "multicall"])


def call(name, number=0):
    contract = Contract(bytes([0x20 + list(CODE).index(name)] * 20))
    return contract.call("get(uint256)", number, returns="uint256", into=int)


@pytest.fixture(autouse=True)
def contracts(node):
    for name, code in CODE.items():
        node.edit(call(name).to, code=bytes.fromhex(code))


async def echoes(rpc, count, *, multicall=True):
    batch = rpc.batch(await rpc.head(), multicall=multicall)
    answers = [batch.try_call(call("echo", number)) for number in range(count)]
    await batch.send()
    assert [answer.value for answer in answers] == list(range(count))


@BOTH_WAYS
@pytest.mark.parametrize("name", list(CODE)[1:])
@simulated
async def test_a_contracts_failure_fails_that_call_alone(node, provider, name, multicall):
    rpc = connect(provider, RpcServer(node))
    batch = rpc.batch(multicall=multicall)
    answers = [batch.try_call(read) for read in (call("echo", 1), call(name), call("echo", 2))]
    with capture_events() as events:
        await batch.send()
        assert [answer.value for answer in answers] == [1, None, 2]
        batch = rpc.batch(multicall=multicall)
        failing, good = batch.call(call(name)), batch.call(call("echo", 3))
        with pytest.raises(ProviderError, match="get on 0x") as raised:
            await batch.send()
    assert (raised.value.kind, failing.known, good.value) == ("reverted", False, 3)
    assert (complaints(events), rpc.endpoints()[0].name) == ([], "rpc")


@BOTH_WAYS
@simulated
async def test_an_outcome_has_the_revert_data(rpc, multicall):
    batch = rpc.batch(multicall=multicall)
    outcomes = [batch.outcome(call(name, 7)) for name in ("revert", "echo")]
    await batch.send()
    assert [outcome.value for outcome in outcomes] == [
        CallOutcome(False, words(42)),
        CallOutcome(True, words(7)),
    ]


@pytest.mark.parametrize("has_multicall", [True, False])
@simulated
async def test_a_contracts_failure_is_known_in_any_words(node, provider, rpc, has_multicall):
    def reword(_, reply):
        if "error" in reply:
            reply |= error("Vertrag gescheitert", -32099)

    rewrite(provider, reword)
    if not has_multicall:
        node.edit(MULTICALL3, code=b"")
    batch = rpc.batch()
    answers = [batch.try_call(call("invalid")), batch.try_call(call("echo", 1))]
    with capture_events() as events:
        await batch.send()
    assert ([answer.value for answer in answers], complaints(events)) == ([None, 1], [])


@BOTH_WAYS
@pytest.mark.parametrize(
    "words", ["internal error", "execution aborted (timeout = 5s)", "gremlins"]
)
@simulated
async def test_an_rpc_error_is_never_taken_for_a_revert(provider, rpc, words, multicall):
    per_call(provider, lambda call: call["method"] == "eth_call" and error(words))
    with pytest.raises(ProviderError):
        await echoes(rpc, 40, multicall=multicall)


@simulated
async def test_unknown_words_about_one_healthy_contract_are_the_providers(provider, rpc):
    target = "0x" + call("echo").to.hex()
    per_call(
        provider,
        lambda call: (
            call["method"] == "eth_call" and call["params"][0]["to"] == target and error("?")
        ),
    )
    with pytest.raises(ProviderError):
        await echoes(rpc, 1, multicall=False)


@simulated
async def test_a_revert_of_a_whole_request_is_no_calls_answer(provider, rpc):
    await echoes(rpc, 3, multicall=False)
    batch = rpc.batch()
    answers = [batch.try_call(call("echo", 1)), batch.try_call(call("echo", 2))]
    provider.fail_next(refusal("execution reverted", 3))
    await batch.send()
    assert [answer.value for answer in answers] == [1, 2]


@BOTH_WAYS
@simulated
async def test_an_empty_answer_from_a_contract_that_has_answered_is_unavailable(
    node, provider, multicall
):
    alone, with_fallback = connect(provider), connect(provider, RpcServer(node))
    for rpc in (alone, with_fallback):
        await echoes(rpc, 2, multicall=multicall)
    per_call(provider, lambda call: call["method"] == "eth_call" and {"result": "0x"})
    with pytest.raises(ProviderError, match="empty"):
        await echoes(alone, 2, multicall=multicall)
    await echoes(with_fallback, 2, multicall=multicall)


@simulated
async def test_a_contract_has_no_code_before_it_was_deployed(node, rpc):
    before = await rpc.head()
    node.mine()
    node.edit(call("no code").to, code=bytes.fromhex(CODE["echo"]))
    for block, value in ((await rpc.head(), 5), (before, None)):
        batch = rpc.batch(block)
        answer = batch.try_call(call("no code", 5))
        await batch.send()
        assert answer.value == value


@simulated
async def test_one_empty_answer_to_a_first_read_that_must_succeed_costs_nothing(provider, rpc):
    once = [{"result": "0x"}]
    per_call(provider, lambda call: call["method"] == "eth_call" and once and once.pop())
    batch = rpc.batch()
    answer = batch.call(call("echo", 5))
    await batch.send()
    assert answer.value == 5


@simulated
async def test_hundreds_of_reads_are_one_metered_call(provider, rpc):
    await echoes(rpc, 300)
    assert provider.calls["eth_call"] == 1


@simulated
async def test_reads_go_one_by_one_where_there_is_no_multicall(node, rpc):
    node.edit(MULTICALL3, code=b"")
    await echoes(rpc, 5)


@pytest.mark.parametrize("burners", [1, 4])
@simulated
async def test_a_neighbour_that_burns_the_gas_fails_no_other_read(provider, rpc, burners):
    batch = rpc.batch(multicall=True)
    burnt = [batch.try_call(call("invalid")) for _ in range(burners)]
    answers = [batch.try_call(call("echo", number)) for number in range(30)]
    await batch.send()
    assert [answer.value for answer in [*burnt, *answers]] == [None] * burners + list(range(30))


@simulated
async def test_a_failure_that_is_final_is_not_asked_again(provider, rpc):
    batch = rpc.batch(multicall=True)
    for _ in range(5):
        batch.outcome(call("revert"), is_final=lambda outcome: bool(outcome.data))
    await batch.send()
    assert provider.calls["eth_call"] == 1


@pytest.mark.parametrize(
    "fault",
    [httpx.Response(413), refusal("out of gas"), refusal("execution aborted (timeout = 5s)")],
    ids=["413", "gas", "timeout"],
)
@simulated
async def test_a_multicall_that_is_too_large_is_split_and_its_size_remembered(provider, rpc, fault):
    async def cap(request, inner):
        too_large = len(request.content) > 20_000
        return (
            httpx.Response(fault.status_code, content=fault.content)
            if too_large
            else await inner(request)
        )

    intercept(provider, cap)
    with capture_events() as events:
        await echoes(rpc, 300)
    assert complaints(events) == []
    assert provider.calls["eth_call"] < 30


@pytest.mark.vectors
def test_multicalls_are_packed_and_unpacked_as_the_real_contracts_were():
    recorded = vectors("cow/events-and-calls")["multicall"]
    assert recorded
    for vector in recorded:
        calls = [(from_hex(call["target"]), from_hex(call["callData"])) for call in vector["calls"]]
        assert aggregate.pack(calls) == from_hex(vector["calldata"])
        assert aggregate.unpack(from_hex(vector["returnData"]), len(calls)) == [
            CallOutcome(result["success"], from_hex(result["returnData"]))
            for result in vector["results"]
        ]
