"""What the quoter asks of its providers, and how it lives within their limits."""

import sqlite3

import httpx
import pytest
import trio
from attrs import evolve

from botkit.ops import problems
from botkit.testing import running, simulated
from bots.quoter.cli import bot
from tests.support.quoter import (
    markets_quoted,
    quoting,
    reuse_the_publishers_first_reading,
    sandbox,
    sent,
)
from tests.support.quotes import NO_POLLING


@simulated
async def test_the_journal_stays_small_over_a_day():
    world = sandbox(
        setup={"offerLifetimeSeconds": 1800, **NO_POLLING},
        ladder={"loopIntervalSeconds": 3600, "rungCount": 1},
    )
    async with quoting(world, wait=86_400) as process:
        db = sqlite3.connect(process.folder.path / "journal.db")
        (rows,) = db.execute("SELECT count(*) FROM records").fetchone()
        db.close()
        assert len(sent(world)) > 40
        assert rows < 8


PLENTY = {"cash": 10**12, "credit": 0}
NO_TOTAL_CAP = {"maximumTotalExposureAssets": 10**12}


def many_markets(markets, **ladder):
    return sandbox(markets=markets, ladder={**NO_TOTAL_CAP, **ladder}, setup=NO_POLLING, **PLENTY)


def record_paths(world):
    """The time and path of each request to the API from now on."""
    requests = []

    async def record(request, inner):
        requests.append((trio.current_time(), request.url.path))
        return await inner(request)

    world.providers["api"].intercept(record)
    return requests


def book_reads(requests):
    return sum("takeable-offers" in path for _, path in requests) // 2


async def resting_calls_per_cycle(world, process, seconds):
    cycles, calls = len(process.events.named("cycle.read")), world.providers["rpc"].calls.total()
    await trio.sleep(seconds)
    cycles = len(process.events.named("cycle.read")) - cycles
    return (world.providers["rpc"].calls.total() - calls) / cycles


@pytest.mark.parametrize("markets", [1, 10])
@simulated
async def test_a_resting_cycle_is_at_most_five_calls_and_reads_no_book(markets):
    async with quoting(world := many_markets(markets, loopIntervalSeconds=60), wait=70) as process:
        requests = record_paths(world)
        assert await resting_calls_per_cycle(world, process, 600) <= 5
        assert (len(markets_quoted(world)), book_reads(requests)) == (markets, 0)


@simulated
async def test_a_hundred_markets_are_all_published_within_the_apis_pace(monkeypatch):
    reuse_the_publishers_first_reading(monkeypatch)
    world = many_markets(100, rungCount=1, loopIntervalSeconds=20)
    requests = record_paths(world)
    async with running(bot, world) as process:
        await process.events.next("ladder.published")
        for _ in range(200):
            assert not problems(process.root)
            await trio.sleep(1)
        assert (len(markets_quoted(world)), sent(world)) == (100, ["publish"] * 100)
        assert (book_reads(requests), process.events.named("plan.dropped")) == (100, [])
        assert await resting_calls_per_cycle(world, process, 100) <= 5
        assert len([at for at, _ in requests if at < 60]) <= 420


@simulated
async def test_plans_that_wait_their_turn_are_made_again_and_none_starves(monkeypatch):
    monkeypatch.setattr("bots.quoter.clients.connections.API_BURST", 1)
    monkeypatch.setattr("bots.quoter.clients.connections.API_REQUESTS_PER_SECOND", 0.2)
    world = many_markets(12, rungCount=1, loopIntervalSeconds=1000)
    requests = record_paths(world)
    async with quoting(world, wait=400) as process:
        assert (len(markets_quoted(world)), book_reads(requests)) == (12, 12)
        assert not process.events.named("plan.dropped")


@simulated
async def test_a_one_second_loop_stretches_to_the_apis_pace_and_says_so_once():
    async with quoting(world := many_markets(3, loopIntervalSeconds=1, rungCount=1)) as process:
        requests = record_paths(world)
        for _ in range(120):
            await trio.sleep(1)
            assert not problems(process.root)
        assert 5 * len(requests) < 400  # in ten minutes, when Morpho bans at 3,334
        assert len(process.events.named("cycle.stretched")) == 1


@simulated
async def test_a_market_that_a_stranger_crosses_has_its_book_read_twice_a_minute():
    world = sandbox()
    world.post_stranger(world.markets[0], buy=False, rate_bps=470, seconds=1000)
    await trio.sleep(4)
    async with quoting(world):
        requests = record_paths(world)
        await trio.sleep(300)
        assert 8 <= book_reads(requests) <= 10
        assert sent(world) == ["publish"]


@simulated
async def test_a_replacement_reads_the_book_again_after_its_cancel():
    async with quoting(world := sandbox()) as process:
        world.fill(world.markets[0], buy=True)
        await process.events.next("tx.sent")
        world.post_stranger(world.markets[0], buy=False, rate_bps=470)
        assert "crosses" in (await process.events.next("plan.dropped", within=10)).message
        assert (await process.events.next("ladder.published", within=10)).fields["moved"] == 2


@pytest.mark.parametrize("refuse", ["call", "request"])
@simulated
async def test_ten_markets_stay_quoted_through_renewals_at_fifteen_calls_a_second(refuse):
    world = sandbox(
        markets=10, cash=10**12, ladder=NO_TOTAL_CAP, setup={"offerLifetimeSeconds": 300}
    )
    world.providers["rpc"].meter(15, refuse=refuse)
    world.providers["rpc"].latency_seconds = 0.05
    async with quoting(world, wait=60) as process:
        quoted = []
        for sample in range(30):
            if sample % 10 == 0:
                world.fill(world.markets[sample % 7], buy=True)
            await trio.sleep(13)
            quoted.append(len(world.auditor.live()))
        assert sum(quoted) >= 0.95 * 10 * len(quoted)
        assert [event.name for event in process.events if event.level == "error"] == []
        assert (await process.stop(), world.takeable()) == (True, [])


@simulated
async def test_limits_that_the_settings_state_are_never_passed():
    world = sandbox(markets=3)
    node = world.providers["rpc"]
    node.meter(5)
    node.cap_batches(2)
    node.cap_ranges(500)
    limits = {"rpc_calls_per_second": 5, "rpc_batch_calls": 2, "rpc_log_blocks": 500}
    async with running(bot, world) as process:
        await process.kill()
        process.config = evolve(process.config, chain=evolve(process.config.chain, **limits))
        await process.start()
        await trio.sleep(90)
        assert len(markets_quoted(world)) == 3
        assert (await process.stop(), node.refusals) == (True, 0)


@simulated
async def test_one_refusal_of_a_batch_does_not_shrink_batches_for_good():
    refusal = {"id": None, "error": {"code": -32603, "message": "batch request timed out"}}
    async with quoting(world := sandbox(setup=NO_POLLING)):
        node = world.providers["rpc"]
        node.fail_next(*[httpx.Response(200, json=refusal)] * 2)
        await trio.sleep(700)
        before = node.requests
        await trio.sleep(100)
        assert node.requests - before < 50


@simulated
async def test_the_api_key_goes_to_the_api_alone_and_into_no_event():
    world, keys = sandbox(), {"api": set(), "rpc": set()}
    for name, seen in keys.items():

        async def record(request, inner, seen=seen):
            seen.add(request.headers.get("x-api-key"))
            return await inner(request)

        world.providers[name].intercept(record)
    text = world.settings
    world.settings = lambda origin: text(origin).replace("apis:", "apis:\n  morphoApiKey: sesame")
    async with quoting(world) as process:
        world.providers["api"].fail(401)
        await process.events.next("bot.halted")
        assert keys == {"api": {"sesame"}, "rpc": {None}}
        assert "sesame" not in repr([*process.events, process.config])
