"""Background reads give way to ordinary ones."""

import pytest
import trio

from botkit.chain import RpcLimits
from botkit.reads import ProviderError
from botkit.testing import Provider, RpcServer, capture_events, rate_limited, simulated
from tests.support.meddling import intercept
from tests.support.rpc import balances, complaints, connect, logged_numbers, refusal, write_logs


@pytest.mark.parametrize("fault", [429, rate_limited(600), "rate_limit", 503, refusal("gremlins")])
@simulated
async def test_a_refused_background_read_slows_no_other(node, provider, rpc, fault):
    await balances(rpc, node, 40)
    provider.fail(fault)
    with pytest.raises(ProviderError):
        await balances(rpc.background(), node)
    provider.recover()
    began = trio.current_time()
    await balances(rpc, node, 40)
    assert trio.current_time() == began


@pytest.mark.parametrize(
    "limits", [None, RpcLimits(calls_per_second=20)], ids=["learned", "stated"]
)
@simulated
async def test_a_long_background_read_leaves_room_under_a_meter(node, provider, limits):
    provider.meter(20)
    rpc, waits = connect(provider, limits=limits), []
    async with trio.open_nursery() as nursery:
        nursery.start_soon(balances, rpc.background(), node, 600)
        for _ in range(20):
            await trio.sleep(2.3)
            began = trio.current_time()
            await balances(rpc, node, 5)
            waits.append(trio.current_time() - began)
    assert waits.count(0) >= 15
    assert max(waits) < 3


@simulated
async def test_a_background_read_is_not_starved_for_ever(node, provider):
    rpc = connect(provider, limits=RpcLimits(calls_per_second=5))
    await rpc.head()
    async with trio.open_nursery() as nursery:
        nursery.start_soon(balances, rpc, node, 500)
        await trio.sleep(1)
        await balances(rpc.background(), node, 1)
        assert trio.current_time() < 40
        nursery.cancel_scope.cancel()


@simulated
async def test_a_background_read_that_hangs_holds_up_no_other(node, provider, rpc):
    async def hang(request, inner):
        await trio.sleep_forever()

    write_logs(node, 2, gap=0)
    undo = intercept(provider, hang)
    async with trio.open_nursery() as nursery:
        nursery.start_soon(logged_numbers, rpc.background(), node)
        await trio.sleep(1)
        undo()
        assert await logged_numbers(rpc, node) == [0, 1]
        assert trio.current_time() == 1
        nursery.cancel_scope.cancel()


@simulated
async def test_a_background_read_that_fails_costs_the_others_nothing(node):
    first, second = Provider(RpcServer(node)), Provider(RpcServer(node))
    rpc = connect(first, second)
    background = rpc.background()
    for provider in (first, second):
        provider.fail(rate_limited(120))
    with capture_events() as events, pytest.raises(ProviderError):
        await background.head()
    assert events.named("read.background")
    assert not complaints(events)
    first.recover()
    background.rotate()
    refused = second.requests
    await rpc.head()
    assert second.requests == refused


@simulated
async def test_a_background_read_stays_away_for_as_long_as_it_was_told(node, provider, rpc):
    background = rpc.background()
    provider.fail(rate_limited(100))
    with pytest.raises(ProviderError, match="429"):
        await background.head()
    provider.recover()
    with pytest.raises(ProviderError, match="cooldown"):
        await background.head()
    await rpc.head()
    await trio.sleep(100)
    await background.head()
