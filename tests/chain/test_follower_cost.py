"""What following costs in metered calls, time and memory."""

from collections import Counter

import pytest
import trio
from attrs import define

from botkit.chain import LogFilter
from botkit.testing import simulated
from botkit.testing.node import bystander
from tests.support.following import LOGGER, Chain, Collector, until

TWO_FILTERS = [LogFilter([LOGGER]), LogFilter([bytes([0x20] * 20)])]


async def calls_at_the_head(chain, seconds, **options):
    async with chain.following(**options) as events:
        await trio.sleep(150)
        before = chain.calls()
        await trio.sleep(seconds)
    assert [event for event in events if event.level in ("warning", "error")] == []
    return chain.calls() - before


@simulated
async def test_an_idle_poll_costs_the_same_on_a_fast_chain_but_for_one_check_of_the_tip():
    slow, fast = [
        await calls_at_the_head(Chain(block_seconds=seconds), 200, filters=TWO_FILTERS)
        for seconds in (2, 0.2)
    ]
    assert slow["eth_getLogs"] == fast["eth_getLogs"] == pytest.approx(200, abs=2)
    assert slow.total() == pytest.approx(300, abs=4)
    assert fast.total() == pytest.approx(400, abs=4)


@simulated
async def test_while_the_head_stands_still_only_it_is_asked_for():
    chain = Chain(block_seconds=3600, age_seconds=7200)
    calls = await calls_at_the_head(chain, 100)
    assert set(calls) == {"eth_getBlockByNumber"}
    assert calls.total() <= 51


@simulated
async def test_under_a_cap_of_ten_blocks_each_block_is_read_twice_and_no_more():
    chain = Chain(block_seconds=0.2, age_seconds=10)
    chain.provider.cap_ranges(10)
    calls = await calls_at_the_head(chain, 300)
    reads = Counter(number for blocks in chain.ranges for number in blocks)
    assert {reads[number] for number in range(800, 1700)} == {2}
    assert calls["eth_getLogs"] < 1.4 * 300  # one a second, and those that test the cap


@simulated
async def test_a_log_in_every_block_costs_no_call_for_each_where_timestamps_are_enough():
    chain = Chain(block_seconds=0.2, age_seconds=10)
    chain.node.bystander = True
    options = {"filters": [LogFilter([bystander.CONTRACT])], "overlap_seconds": 10}
    calls = await calls_at_the_head(chain, 40, full_headers=False, **options)
    assert calls.total() <= 4 * 21
    assert [log.block_number for log in chain.seen] == list(range(1, len(chain.seen) + 1))


@simulated
async def test_thirty_thousand_logs_in_two_thousand_blocks_cost_under_a_hundred_calls():
    chain = Chain(age_seconds=4000)
    chain.node.edit(LOGGER, code=bytes.fromhex("365f5f37" + "365fa0" * 15))
    chain.log(*range(2000))
    async with chain.following(full_headers=False) as events:
        await until(events, "sync.done")
    assert chain.numbers() == [number for number in range(2000) for _ in range(15)]
    assert chain.calls().total() < 100
    assert max(len(step.logs) for step in chain.steps) < 520


@simulated
async def test_wide_ranges_that_run_into_a_busy_period_are_cut_short(monkeypatch):
    monkeypatch.setattr("botkit.chain.logs.reading.LOGS_PER_STRETCH", 50)
    chain = Chain(age_seconds=60_000)
    chain.node.mine(20_000)
    chain.log(*range(400), gap=4)
    chain.provider.cap_ranges(300)
    async with chain.following(filters=[*TWO_FILTERS, LogFilter([LOGGER])]) as events:
        await until(events, "sync.done")
    assert chain.numbers() == list(range(400))
    assert max(len(step.logs) for step in chain.steps) <= 50 + 60  # the limit, and one reply


@simulated
async def test_a_backfill_fetches_ranges_in_parallel():
    chain = Chain(age_seconds=40_000)
    chain.provider.latency_seconds = 1
    async with chain.following(most_blocks=200) as events:
        await until(events, "sync.progress")
        began = trio.current_time()
        await until(events, "sync.done")
    assert trio.current_time() - began < 60  # a hundred ranges, of two round trips each


@simulated
async def test_a_backfill_runs_only_a_few_ranges_ahead_of_a_slow_consumer():
    @define(kw_only=True)
    class Stuck(Collector):
        async def apply(self, step):
            await trio.sleep_forever()

    chain = Chain(age_seconds=40_000)
    async with chain.following(Stuck, most_blocks=200):
        await trio.sleep(60)
    assert max(blocks.stop for blocks in chain.ranges if len(blocks) > 1) == 800
