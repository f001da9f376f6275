"""A provider's limits on JSON-RPC, and the ways to change what it answers."""

import httpx
import pytest
import trio

from botkit.abi import Call, to_hex
from botkit.testing import Provider, serve, simulated
from tests.support.meddling import intercept, per_call, rewrite

CHAIN_ID = ("eth_chainId",)
LOGGER = bytes([0x10] * 20)


def request(*calls, url="http://node.invalid"):
    """One call alone, or several as a batch. A call is a method and its parameters."""
    body = [
        {"jsonrpc": "2.0", "id": n, "method": method, "params": params}
        for n, (method, *params) in enumerate(calls)
    ]
    return httpx.Request("POST", url, json=body if len(body) > 1 else body[0])


def outcome(reply):
    return reply["error"]["code"] if "error" in reply else reply["result"]


async def ask(provider, *calls):
    """Each call's result, or its error's code."""
    body = (await provider(request(*calls))).json()
    return list(map(outcome, body)) if isinstance(body, list) else outcome(body)


def logs(first, last):
    return "eth_getLogs", {"fromBlock": first, "toBlock": last}


@simulated
async def test_a_meter_refuses_the_excess_of_any_one_second_call_by_call(provider):
    provider.meter(3)
    await trio.sleep(0.9)
    assert await ask(provider, CHAIN_ID, CHAIN_ID) == ["0x7a69"] * 2
    await trio.sleep(0.2)
    response = await provider(request(CHAIN_ID, CHAIN_ID))
    assert response.status_code == 200
    assert response.json() == [
        {"jsonrpc": "2.0", "id": 0, "result": "0x7a69"},
        {
            "jsonrpc": "2.0",
            "id": 1,
            "error": {"code": -32007, "message": "3/second request limit reached"},
        },
    ]
    assert await ask(provider, CHAIN_ID) == -32007
    await trio.sleep(0.85)
    assert await ask(provider, *[CHAIN_ID] * 3) == ["0x7a69", "0x7a69", -32007]
    assert (provider.calls, provider.refusals) == ({"eth_chainId": 8}, 3)
    provider.meter(None)
    assert await ask(provider, *[CHAIN_ID] * 9) == ["0x7a69"] * 9


@simulated
async def test_a_meter_can_refuse_the_whole_request_which_then_costs_nothing(provider):
    provider.meter(3, seconds=10, refuse="request")
    assert (await provider(request(*[CHAIN_ID] * 4))).status_code == 429
    assert await ask(provider, *[CHAIN_ID] * 3) == ["0x7a69"] * 3
    await trio.sleep(9)
    assert await ask(provider, CHAIN_ID) == 429
    await trio.sleep(1)
    assert await ask(provider, CHAIN_ID) == "0x7a69"
    assert provider.refusals == 5


@simulated
async def test_a_batch_over_the_cap_gets_one_error(provider):
    provider.cap_batches(2)
    assert await ask(provider, CHAIN_ID, CHAIN_ID) == ["0x7a69"] * 2
    assert await ask(provider, *[CHAIN_ID] * 3) == -32600


@simulated
async def test_a_range_over_the_cap_is_refused_however_its_ends_are_named(provider):
    provider.cap_ranges(10)  # the head is 300
    asked = [logs("0x1", "0xa"), logs("0x1", "0xb"), logs(hex(291), "latest")]
    asked += [logs(hex(290), "latest"), logs("earliest", "0xa")]
    assert await ask(provider, *asked) == [[], -32602, [], -32602, -32602]


@pytest.mark.parametrize(
    ("wording", "ending"),
    [(None, "this block range should work: [0x10, 0x19]"), ("try {first}-{last}", "try 16-25")],
)
@simulated
async def test_a_refusal_can_suggest_a_range(provider, wording, ending):
    provider.cap_ranges(10, suggest=True, wording=wording)
    reply = (await provider(request(logs("0x10", "0x99")))).json()
    assert reply["error"]["message"].endswith(ending)


@pytest.mark.parametrize("limit", ["meter", "cap_batches", "cap_ranges"])
@pytest.mark.parametrize(
    ("wording", "error"),
    [("no", {"code": -32000, "message": "no"}), ({"code": 7}, {"code": 7})],
)
@simulated
async def test_any_limit_takes_any_wording_and_outlasts_recover(provider, limit, wording, error):
    getattr(provider, limit)(0, wording=wording)
    provider.recover()
    assert (await provider(request(logs("0x1", "0x1")))).json()["error"] == error


@simulated
async def test_a_provider_can_lack_a_method(provider):
    provider.lack("eth_blockNumber")
    assert await ask(provider, ("eth_blockNumber",), CHAIN_ID) == [-32601, "0x7a69"]
    provider.lack()
    assert await ask(provider, ("eth_blockNumber",)) == hex(300)


@pytest.mark.parametrize("headers", [False, True])
@simulated
async def test_a_pruned_provider_forgets_only_what_is_older(node, provider, headers):
    node.edit(LOGGER, code=bytes.fromhex("5f5fa0"))
    old, kept = (node.transact(LOGGER, Call(LOGGER, b"", "log", bytes)) for _ in range(2))
    provider.prune(kept.block_number, headers=headers)
    found = await ask(provider, logs("0x0", "latest"))
    assert [log["transactionHash"] for log in found] == [to_hex(kept.tx.hash)]
    for included, is_kept in ((old, False), (kept, True)):
        number = hex(included.block_number)
        pinned = {"blockHash": to_hex(node.block(included.block_number).hash)}
        in_block, receipt, header, *balances = await ask(
            provider,
            ("eth_getLogs", pinned),
            ("eth_getTransactionReceipt", to_hex(included.tx.hash)),
            ("eth_getBlockByNumber", number, False),
            *[("eth_getBalance", to_hex(LOGGER), at) for at in (number, pinned)],
        )
        assert (len(in_block), receipt is not None) == (int(is_kept), is_kept)
        assert (header is not None) == (is_kept or not headers)
        assert balances == ["0x0" if is_kept else -32000] * 2


@pytest.mark.parametrize("body", [b"", b"[]", b'{"method"', b'[{"method": 1}]', b'["method"]'])
@simulated
async def test_what_is_not_json_rpc_passes_every_limit(body):
    provider = Provider.scripted({"price": 1})
    provider.meter(0)
    provider.cap_batches(0)
    provider.prune(10)
    response = await provider(httpx.Request("POST", "http://feed.invalid", content=body))
    assert (response.json(), provider.calls, provider.refusals) == ({"price": 1}, {}, 0)


@simulated
async def test_bad_parameters_are_left_for_the_node_to_refuse(provider):
    provider.cap_ranges(10)
    provider.prune(10)
    bad = [("eth_getLogs",), ("eth_getLogs", 5), logs(1, None), ("eth_getBalance", "0x", 5)]
    assert await ask(provider, *bad) == [-32602] * 4
    assert provider.refusals == 0


def test_limits_hold_in_real_time_behind_a_socket(provider):
    async def main():
        async with trio.open_nursery() as nursery, httpx.AsyncClient(trust_env=False) as http:
            url = f"http://127.0.0.1:{await nursery.start(serve, provider)}"
            response = await http.send(request(*[CHAIN_ID] * 3, url=url))
            nursery.cancel_scope.cancel()
        return list(map(outcome, response.json()))

    provider.meter(2)
    assert trio.run(main) == ["0x7a69", "0x7a69", -32007]


@simulated
async def test_interceptions_stack_and_are_undone_in_any_order(provider):
    async def down(request, inner):
        return httpx.Response(503)

    def shout(call, reply):
        reply["result"] = reply["result"].upper()

    both = ("eth_blockNumber",), CHAIN_ID
    undo_answer = per_call(provider, lambda call: None if call["id"] else {"result": "mine"})
    undo_shout = rewrite(provider, shout)
    assert await ask(provider, *both) == ["MINE", "0X7A69"]
    undo_answer()
    assert await ask(provider, *both) == ["0X12C", "0X7A69"]
    undo_shout()
    undo_down = intercept(provider, down)
    provider.meter(1)
    assert (await provider(request(*both))).status_code == 503
    undo_down()
    provider.meter(None)
    assert await ask(provider, *both) == ["0x12c", "0x7a69"]
