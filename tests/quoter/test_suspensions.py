"""One market is withdrawn, and the others go on."""

import json

import httpx
import pytest
import trio

from botkit.abi import from_hex, selector
from botkit.ops import problems
from botkit.testing import simulated
from bots.quoter.actors import Publisher
from bots.quoter.midnight import payload
from bots.quoter.sandbox.setting import ONE
from tests.support.quoter import (
    answering,
    failing,
    markets_quoted,
    quoting,
    reading_book_of,
    sandbox,
    sent,
)


@simulated
async def test_one_markets_failure_withdraws_that_market_alone_until_it_heals():
    async with quoting(world := sandbox(markets=2)) as process:
        good, bad = world.markets
        heal = failing(world, "api", reading_book_of(bad))
        world.fill(bad, buy=True)
        await trio.sleep(120)
        assert markets_quoted(world) == {good}
        assert "cannot quote" in problems(process.root)[0]
        heal()
        await trio.sleep(120)
        assert markets_quoted(world) == {good, bad}
        assert not process.events.named("bot.halted")


@simulated
async def test_a_refused_ladder_is_never_signed_and_the_rule_is_named():
    async with quoting(world := sandbox(ladder={"groupMode": "per-book"}), wait=600) as process:
        assert "group_consistency" in process.events.named("market.unquoted")[0].message
        assert (world.auditor.trees, sent(world)) == ({}, [])
        assert len(process.events.named("market.unquoted")) < 10


@simulated
async def test_one_markets_validation_failing_leaves_the_other_quoted():
    def about_the_second(request):
        validating = request.url.path.endswith("validate")
        data = validating and from_hex(json.loads(request.content)["payload"])
        return data and payload.decode(data)[0].offer.market == world.markets[1]

    failing(world := sandbox(markets=2), "api", about_the_second, 400)
    async with quoting(world, wait=600):
        assert (markets_quoted(world), sent(world)) == ({world.markets[0]}, ["publish"])


@simulated
async def test_a_withdrawal_does_not_wait_behind_another_markets_stuck_publish():
    async with quoting(world := sandbox(markets=2)) as process:
        busy, broken = world.markets
        world.fill(busy, buy=True)
        await process.events.next("offers.cancelled")
        failing(
            world,
            "rpc",
            lambda request: b"RawTransaction" in request.content and len(request.content) > 2000,
        )
        await trio.sleep(4)
        answering(world, lambda data: broken.id in data, None)
        await trio.sleep(15)
        assert broken not in markets_quoted(world)


@simulated
async def test_a_withdrawn_market_that_matures_is_no_longer_probed():
    world = sandbox(markets=2, days_to_maturity=0, ladder={"loopIntervalSeconds": 600})
    await trio.sleep(5.8 * 3600)
    failing(world, "api", reading_book_of(world.markets[0]))
    async with quoting(world, wait=900) as process:
        reasons = [event.fields["reason"] for event in process.events.named("market.unquoted")]
        assert ("503" in reasons[0], "matured" in reasons[-1]) == (True, True)
        before = world.providers["api"].requests
        await trio.sleep(120)
        assert world.providers["api"].requests - before < 10


@pytest.mark.parametrize("markets", [1, 2])
@simulated
async def test_a_market_that_leaves_the_listing_is_withdrawn_alone_and_returns(markets):
    async with quoting(world := sandbox(markets=markets)) as process:
        gone, *others = world.markets
        world.delist(gone)
        await trio.sleep(900)
        assert markets_quoted(world) == set(others)
        assert "not listed" in problems(process.root)[0]
        assert len(process.events.named("market.unquoted")) == 1
        world.relist(gone)
        await process.events.next("ladder.published", within=130)
        assert sent(world)[markets:] == ["cancel", "publish"]
        assert (process.events.named("bot.halted"), problems(process.root)) == ([], [])


@simulated
async def test_one_listing_that_omits_a_market_costs_that_market_a_minute():
    async with quoting(world := sandbox(markets=2)) as process:
        world.delist(world.markets[1])
        await process.events.next("market.unquoted", within=60)
        world.relist(world.markets[1])
        await trio.sleep(120)
        assert (len(world.takeable()), sent(world)[2:]) == (20, ["cancel", "publish"])
        assert not process.events.named("bot.halted")


@pytest.mark.parametrize("answer", [None, b"odd"], ids=["reverts", "undecodable"])
@pytest.mark.parametrize(
    "function", ["position(bytes32,address)", "marketState(bytes32)", "consumed(address,bytes32)"]
)
@simulated
async def test_a_market_whose_contract_read_fails_is_withdrawn_alone(function, answer):
    async with quoting(world := sandbox(markets=2)) as process:
        good, bad = world.markets
        its_own = [bad.id, *(i.offer.group for i in world.takeable() if i.offer.market == bad)]

        def picked(data):
            return data.startswith(selector(function)) and any(id_ in data for id_ in its_own)

        heal = answering(world, picked, answer)
        await process.events.next("offers.cancelled", within=10)
        assert (markets_quoted(world), sent(world)[2:]) == ({good}, ["cancel"])
        heal()
        await trio.sleep(60)
        assert (markets_quoted(world), sent(world)[2:]) == ({good, bad}, ["cancel", "publish"])
        assert not process.events.named("bot.halted")


@simulated
async def test_the_credit_of_a_market_that_cannot_be_read_still_counts_against_the_total_cap():
    caps = {"targetMarketExposureAssets": 4000 * ONE, "maximumTotalExposureAssets": 6000 * ONE}
    async with quoting(world := sandbox(markets=2, ladder=caps)):
        bad, good = world.markets
        answering(world, lambda data: bad.id in data, None)
        await trio.sleep(60)
        assert (markets_quoted(world), sent(world)[2:]) == ({good}, ["cancel"])


@simulated
async def test_a_cached_book_is_stale_and_no_ladder_is_made_from_it():
    async def cache(request, inner):
        if "takeable-offers" in request.url.path:
            return httpx.Response(200, json={"data": []}, headers={"age": "300"})
        return await inner(request)

    async with quoting(world := sandbox()) as process:
        heal = world.providers["api"].intercept(cache)
        world.post_stranger(world.markets[0], buy=False, rate_bps=470, seconds=1000)
        world.fill(world.markets[0], buy=True)
        await trio.sleep(60)
        assert sent(world) == ["publish", "cancel"]
        assert "stale" in problems(process.root)[0]
        heal()
        assert (await process.events.next("ladder.published", within=90)).fields["moved"] == 2


@simulated
async def test_markets_whose_plans_never_fit_are_all_suspended(monkeypatch):
    monkeypatch.setattr(Publisher, "_why_it_no_longer_fits", lambda *_: "nothing fits")
    async with quoting(sandbox(markets=3), wait=6) as process:
        reasons = [event.fields["reason"] for event in process.events.named("market.unquoted")]
        assert reasons == ["its plans never fit: nothing fits"] * 3
