import json

import httpx
import pytest
import trio

from botkit.abi import Call
from botkit.chain import LogFilter, Rpc
from botkit.chain.refusals import classify
from botkit.config import Secret
from botkit.reads import HttpClient, ProviderError
from botkit.testing import Node, Provider, RpcServer, network, simulated

ME = bytes([7] * 20)


def connect(*handlers, chain_id=31337):
    urls = [Secret(f"http://{n}.invalid") for n in range(len(handlers))]
    with network(lambda request: handlers[int(request.url.host[0])](request)):
        return Rpc(HttpClient("rpc", *urls), chain_id)


def error(message, code=-32000, status=200):
    body = {"jsonrpc": "2.0", "id": None, "error": {"code": code, "message": message}}
    return httpx.Response(status, json=body)


def rewriting(server, change):
    async def handler(request):
        return httpx.Response(200, json=change(json.loads((await server(request)).content)))

    return handler


async def balances(rpc, node):
    for n in range(1, 6):
        node.edit(bytes([n] * 20), balance=n)
    batch = rpc.batch()
    answers = [batch.balance(bytes([n] * 20)) for n in range(1, 6)]
    await batch.send()
    return [answer.value for answer in answers]


@pytest.mark.parametrize(
    ("kind", "code", "message"),
    [
        ("rate_limit", -32007, "100/second request limit reached"),
        ("rate_limit", -32012, "credits limited to 6000/sec"),
        ("rate_limit", -32016, "over rate limit"),
        ("rate_limit", -32005, "daily request count exceeded, request rate limited"),
        ("rate_limit", 429, "Your app has exceeded its compute units per second capacity"),
        ("quota", 429, "Monthly capacity limit exceeded"),
        ("lagging", -32000, "header not found"),
        ("lagging", -32000, "unknown block"),
        ("lagging", -32001, "block not found: 0x64"),
        ("lagging", -32602, "block range extends beyond current head block"),
        ("lagging", -32001, "100 could not be found"),
        ("lagging", -32602, "BlockOutOfRangeError: block height is 9"),
        ("pruned", -32000, "missing trie node abc"),
        ("pruned", -32000, "state at block #5 is pruned"),
        *(
            ("log_range", -32005, message)
            for message in (
                "query returned more than 10000 results. Try with this block range [0x1, 0x2].",
                "range 1000000 exceeds limit of 10000",
                "Log response size exceeded. this block range should work: [0x0, 0xd043b8]",
                "eth_getLogs is limited to a 10,000 range",
                "block range is too wide",
                "query exceeds max results 20000",
                "exceed maximum block range: 50000",
                "Max range: 800",
                "Block range limit exceeded.",
                "ranges over 10000 blocks are not supported on freetier",
                "logs matched by query exceeds limit of 10000",
                "backend response too large",
                "Too many logs requested",
                "query returns too many logs",
            )
        ),
        ("rpc", -32099, "something that nobody listed"),
    ],
)
def test_each_providers_wording(kind, code, message):
    assert classify({"code": code, "message": message}, "eth_getLogs").kind == kind


@simulated
async def test_a_rate_limit_inside_a_200_is_retried_and_splits_no_range(rpc, provider):
    provider.fail_next("rate_limit")
    assert [logs async for logs in rpc.logs(0, 250, LogFilter([ME]))] == [[]]


@simulated
async def test_replies_are_matched_by_id(node):
    rpc = connect(rewriting(RpcServer(node), lambda replies: replies[::-1]))
    assert await balances(rpc, node) == [1, 2, 3, 4, 5]


@simulated
async def test_an_unanswered_id_fails_the_batch(node):
    rpc = connect(rewriting(RpcServer(node), lambda replies: replies[:-1]))
    with pytest.raises(ProviderError, match="malformed"):
        await balances(rpc, node)


@simulated
async def test_a_batch_that_is_too_large_is_split(node):
    server = RpcServer(node)
    server.max_batch = 2
    assert await balances(connect(server), node) == [1, 2, 3, 4, 5]


@simulated
async def test_reads_pinned_to_a_block_wait_for_a_backend_that_lacks_it(node):
    server = RpcServer(node)
    rpc = connect(server)
    batch = rpc.batch(await rpc.head())
    balance = batch.balance(ME)
    node.mine()
    node.edit(ME, balance=5)
    server.lag_blocks = 3
    with pytest.raises(ProviderError, match="lagging"):
        await batch.send()
    server.lag_blocks = 0
    await batch.send()
    assert balance.value == 0


@simulated
async def test_the_head_never_goes_back(node):
    server = RpcServer(node)
    rpc, server.lag_blocks = connect(server), 2
    assert (await rpc.head(at_least=node.sync().number)).number == 300
    server.lag_blocks = 100
    with pytest.raises(ProviderError, match="lagging"):
        await rpc.head(at_least=300)


@simulated
async def test_a_frozen_node_is_judged_by_block_age_and_failed_over(node):
    frozen = RpcServer(node)
    frozen.frozen_at = node.sync().number
    await trio.sleep(62)
    with pytest.raises(ProviderError, match="lagging"):
        await connect(frozen).head(max_age_seconds=60)
    assert (await connect(frozen, RpcServer(node)).head(max_age_seconds=60)).number == 331


@pytest.mark.parametrize(
    "refusal",
    [error("Monthly capacity limit exceeded", 429, 429), error("missing trie node"), 403],
)
@simulated
async def test_what_will_not_heal_is_asked_once_and_failed_over(node, refusal):
    spent = Provider(RpcServer(node))
    spent.fail(refusal)
    with pytest.raises(ProviderError):
        await connect(spent).head()
    assert spent.requests == 1
    assert await connect(spent, RpcServer(node)).head()


@simulated
async def test_another_chains_answers_are_never_used(node):
    with pytest.raises(ProviderError, match="wrong chain"):
        await balances(connect(RpcServer(Node(1))), node)
    assert await balances(connect(RpcServer(Node(1)), RpcServer(node)), node) == [1, 2, 3, 4, 5]


@simulated
async def test_an_rpc_error_is_never_taken_for_a_revert(rpc, provider, node):
    node.edit(ME, code=bytes.fromhex("5f5ffd"))
    batch = rpc.batch()
    answer = batch.try_call(Call(ME, b"", "reverts", bytes))
    provider.fail(error("internal error"))
    with pytest.raises(ProviderError):
        await batch.send()
    provider.recover()
    await batch.send()
    assert answer.value is None
