"""Metered and capped providers."""

import pytest
import trio
from hypothesis import given
from hypothesis import strategies as st

from botkit.chain import RpcLimits
from botkit.chain.rpc.limits import Limit
from botkit.reads import ProviderError
from botkit.testing import capture_events, rate_limited, simulated
from tests.support.rpc import balances, complaints, connect, refusal

WORDINGS = pytest.mark.parametrize("wording", [None, "computer says no"], ids=["known", "unknown"])


@WORDINGS
@pytest.mark.parametrize("refuse", ["call", "request"])
@pytest.mark.parametrize("limit", [2, 15, 100])
@simulated
async def test_a_meter_is_learned_whatever_its_wording(node, provider, rpc, limit, refuse, wording):
    provider.meter(limit, refuse=refuse, wording=wording)
    provider.latency_seconds = 0.05
    with capture_events() as events:
        await balances(rpc, node, 40 * limit)
    assert complaints(events) == []
    assert trio.current_time() < 2.5 * 40
    assert provider.calls["eth_getBalance"] - provider.refusals == 40 * limit  # none came twice


@WORDINGS
@pytest.mark.parametrize("refuse", ["call", "request"])
@simulated
async def test_many_tasks_share_one_budget(node, provider, rpc, refuse, wording):
    provider.meter(15, refuse=refuse, wording=wording)
    provider.latency_seconds = 0.05

    async def read_often():
        for _ in range(20):
            await rpc.head()
            await balances(rpc, node, 3)

    with capture_events() as events:
        async with trio.open_nursery() as nursery:
            for _ in range(12):
                nursery.start_soon(read_often)
    assert events.named("read.unavailable") == []
    assert provider.refusals < provider.calls.total() / 5


@simulated
async def test_a_meter_that_counts_by_the_minute_is_waited_for(node, provider, rpc):
    provider.meter(300, seconds=60)
    with capture_events() as events:
        await balances(rpc, node, 1000)
    assert complaints(events) == []


@simulated
async def test_a_real_limit_is_seldom_tested_and_a_lifted_one_is_soon_forgotten(
    node, provider, rpc
):
    provider.meter(15)
    while trio.current_time() < 400:
        await balances(rpc, node, 50)
    before = provider.refusals
    while trio.current_time() < 800:
        await balances(rpc, node, 50)
    assert provider.refusals - before < 100
    provider.meter(None)
    await trio.sleep(140)
    began = trio.current_time()
    await balances(rpc, node, 400)
    assert trio.current_time() == began


@simulated
async def test_stated_limits_are_never_passed(node, provider):
    provider.meter(15)
    provider.cap_batches(2)
    await balances(
        connect(provider, limits=RpcLimits(calls_per_second=15, batch_calls=2)), node, 99
    )
    assert provider.refusals == 0


@WORDINGS
@pytest.mark.parametrize("cap", [1, 2, 50])
@simulated
async def test_a_batch_that_is_too_large_is_split(node, provider, rpc, cap, wording):
    provider.cap_batches(cap, wording=wording)
    with capture_events() as events:
        await balances(rpc, node, 200)
    assert (complaints(events), trio.current_time()) == ([], 0)


@pytest.mark.parametrize("fault", [refusal("batch request timed out", -32603), 413, 429])
@simulated
async def test_what_a_blip_teaches_is_forgotten_within_a_minute(node, provider, rpc, fault):
    await balances(rpc, node, 100)
    provider.fail_next(fault)
    await balances(rpc, node, 100)
    await trio.sleep(60)
    before = provider.requests
    await balances(rpc, node, 100)
    assert provider.requests == before + 1


@pytest.mark.parametrize("fault", [429, "rate_limit", refusal("gremlins"), 413, 503])
@simulated
async def test_adapting_has_a_bound_after_which_the_provider_is_named(node, provider, rpc, fault):
    await rpc.head()
    provider.fail(fault)
    with pytest.raises(ProviderError, match="rpc failed"):
        await balances(rpc, node, 500)
    assert trio.current_time() < 20
    assert provider.requests < 25


@simulated
async def test_a_short_retry_after_is_routine_and_is_honoured(node, provider, rpc):
    await rpc.head()
    provider.fail_next(rate_limited(2))
    with capture_events() as events:
        await balances(rpc, node)
    assert complaints(events) == []
    assert trio.current_time() >= 2


@pytest.mark.parametrize(
    "limits", [None, RpcLimits(calls_per_second=15)], ids=["learned", "stated"]
)
@simulated
async def test_the_cancel_path_has_first_claim_on_the_budget(node, provider, limits):
    provider.meter(15)
    rpc = connect(provider, limits=limits)
    async with trio.open_nursery() as nursery:
        for _ in range(4):
            nursery.start_soon(balances, rpc, node, 500)
        await trio.sleep(20)
        await balances(rpc.urgent(), node, 30)
        assert trio.current_time() < 24
        nursery.cancel_scope.cancel()


@given(st.lists(st.tuples(st.floats(0, 300), st.floats(0, 1000)), max_size=20), st.floats(0, 300))
def test_a_limit_stays_within_its_bounds_and_always_grows_back(refusals, later):
    limit, now = Limit(500), 0
    for wait, lesson in refusals:
        now += wait
        before, limit = limit.at(now), limit.lowered(lesson, now)
        assert 1 <= limit.at(now) <= min(before, max(1, lesson))
    assert limit.at(now) <= limit.at(now + later) <= 500
    assert limit.at(now + 140) == 500


@pytest.mark.parametrize("refuse", ["call", "request"])
@pytest.mark.parametrize(
    "wording",
    [
        "throughput quota exceeded",
        "you are over your quota",
        {"code": -32601, "message": "computer says no"},
        {"code": -32601, "message": "this method is not available just now"},
    ],
    ids=str,
)
@simulated
async def test_a_meter_is_learned_though_it_sounds_final(node, provider, rpc, wording, refuse):
    provider.meter(15, refuse=refuse, wording=wording)
    with capture_events() as events:
        await balances(rpc, node, 300)
    assert complaints(events) == []
    assert trio.current_time() < 2.5 * 20


@pytest.mark.parametrize("refuse", ["call", "request"])
@pytest.mark.parametrize(("calls", "seconds"), [(40, 10), (150, 10), (100, 5), (300, 60)])
@simulated
async def test_most_of_a_meter_with_a_long_window_is_used(
    node, provider, rpc, calls, seconds, refuse
):
    provider.meter(calls, seconds=seconds, refuse=refuse)
    provider.latency_seconds = 0.05
    with capture_events() as events:
        await balances(rpc, node, 8 * calls)
    assert complaints(events) == []
    assert trio.current_time() < 2 * 8 * seconds


@pytest.mark.parametrize("broadcasts", [False, True])
@simulated
async def test_the_cancel_path_does_not_hammer_a_long_window_that_is_full(
    node, provider, rpc, broadcasts
):
    provider.meter(300, seconds=60)
    provider.latency_seconds = 0.02
    await balances(rpc, node, 400)
    provider.meter(1, seconds=60)
    await balances(rpc, node, 1)
    before, urgent = provider.refusals, rpc.urgent()
    with pytest.raises(ProviderError, match="rate limit"):
        await (urgent.broadcast(b"\x02") if broadcasts else urgent.head())
    assert provider.refusals - before <= 20
