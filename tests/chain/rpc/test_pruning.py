"""Nodes that answer `[]` for old logs, from the start or from some moment on."""

from itertools import cycle

import pytest
import trio

from botkit.reads import ProviderError
from botkit.testing import Provider, RpcServer, simulated
from tests.support.meddling import intercept, per_call, rewrite
from tests.support.rpc import WANTED, connect, error, logged_numbers, write_logs


@pytest.mark.parametrize("headers", [False, True])
@simulated
async def test_a_node_that_has_pruned_its_logs_is_never_believed(node, provider, headers):
    write_logs(node, 10, gap=500)
    provider.prune(2000, headers=headers)
    rpc = connect(provider)
    await rpc.head()
    with pytest.raises(ProviderError, match="pruned"):
        await logged_numbers(rpc, node)
    assert await logged_numbers(rpc, node, first=2005) == [4, 5, 6, 7, 8, 9]
    assert await logged_numbers(connect(provider, RpcServer(node)), node) == list(range(10))


@simulated
async def test_the_proof_is_made_again_as_the_node_goes_on_pruning(node, provider, rpc):
    write_logs(node, 3, gap=500)
    await logged_numbers(rpc, node)
    provider.prune(1000)
    with pytest.raises(ProviderError, match="pruned"):
        await logged_numbers(rpc, node)


@pytest.mark.parametrize("pruned", [False, True])
@simulated
async def test_a_provider_that_wants_an_address_proves_it_by_a_receipt(node, provider, rpc, pruned):
    def wants_address(call):
        unfiltered = call["method"] == "eth_getLogs" and "address" not in call["params"][0]
        return unfiltered and error("Please specify an address in your request", -32701)

    write_logs(node, 3, gap=500)
    per_call(provider, wants_address)
    provider.prune(1000 if pruned else None)
    if pruned:
        with pytest.raises(ProviderError, match="pruned"):
            await logged_numbers(rpc, node)
    else:
        assert await logged_numbers(rpc, node) == [0, 1, 2]


def without_blooms(provider):
    def drop_bloom(call, reply):
        if call["method"] == "eth_getBlockByNumber" and reply.get("result"):
            reply["result"].pop("logsBloom")

    rewrite(provider, drop_bloom)


def wanting_an_address(provider):
    def refuse(call):
        unfiltered = call["method"] == "eth_getLogs" and "address" not in call["params"][0]
        return unfiltered and error("Please specify an address in your request", -32701)

    per_call(provider, refuse)


ODDITIES = {
    "plain": lambda provider: None,
    "metered by the call": lambda provider: provider.meter(5),
    "metered by the request": lambda provider: provider.meter(5, refuse="request"),
    "wants an address": wanting_an_address,
    "no blooms": without_blooms,
    "no batches": lambda provider: provider.cap_batches(1),
    "no batches, in odd words": lambda provider: provider.cap_batches(1, wording="no"),
}


@pytest.mark.parametrize("gap", [0, 6], ids=["busy chain", "quiet chain"])
@pytest.mark.parametrize("oddity", ODDITIES)
@simulated
async def test_a_node_that_prunes_in_mid_scan_is_found_out(node, provider, rpc, oddity, gap):
    write_logs(node, 12, gap=gap)
    ODDITIES[oddity](provider)
    scan = rpc.logs(1, (await rpc.head()).number, WANTED, blocks=2 * (gap + 1))
    assert len(await anext(scan)) == 2
    provider.prune(3 * (gap + 1) + 1)
    with pytest.raises(ProviderError, match="pruned"):
        await anext(scan)


@pytest.mark.parametrize("oddity", list(ODDITIES)[:4])
@simulated
async def test_a_pruned_backend_behind_a_balancer_loses_no_log(node, provider, rpc, oddity):
    write_logs(node, 30, gap=0)
    pruned, is_its_turn = Provider(RpcServer(node)), cycle([False, False, True])
    pruned.prune(25)

    async def balance_the_load(request, inner):
        return await (pruned if next(is_its_turn) else inner)(request)

    intercept(provider, balance_the_load)
    ODDITIES[oddity](provider)
    scan = rpc.logs(1, (await rpc.head()).number, WANTED, blocks=2)
    assert [int.from_bytes(log.data) async for logs in scan for log in logs] == list(range(30))
    assert pruned.calls["eth_getLogs"] > 3


@simulated
async def test_a_scan_may_stay_ahead_of_a_node_that_prunes_behind_it(node, provider, rpc):
    write_logs(node, 12, gap=2)
    found = []
    async for logs in rpc.logs(1, (await rpc.head()).number, WANTED, blocks=6):
        found += logs
        provider.prune(found[-1].block_number + 1)
    assert len(found) == 12


@simulated
async def test_a_canary_that_a_reorg_took_is_not_taken_for_pruning(node, provider, rpc):
    write_logs(node, 1, gap=50)
    assert await logged_numbers(rpc, node) == [0]
    node.reorg(node.head.number, requeue=False)
    assert await logged_numbers(rpc, node) == []
    assert trio.current_time() < 5


@simulated
async def test_a_newer_canary_does_not_vouch_for_the_blocks_before_it(node, provider, rpc):
    write_logs(node, 1, gap=9)  # in block 1, and next in 11, which no search from 2 looks at
    write_logs(node, 1, gap=20)
    write_logs(node, 10, gap=0)
    assert len(await logged_numbers(rpc, node)) == 12
    provider.prune(20)
    assert len(await logged_numbers(rpc, node, first=32)) == 10
    with pytest.raises(ProviderError, match="pruned"):
        await logged_numbers(rpc, node, first=2)
