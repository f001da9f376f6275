"""Ordinary trading, by the production actors on the sandbox, in virtual time."""

from functools import partial

import httpx
import pytest
import trio
from attrs import evolve

from botkit.ops import problems
from botkit.testing import running, simulated
from bots.quoter.actors import Planner
from bots.quoter.cli import bot
from bots.quoter.midnight.deployments import BASE
from bots.quoter.sandbox.setting import ONE
from tests.support.quoter import (
    command,
    failing,
    markets_quoted,
    quoting,
    reading_book_of,
    sandbox,
    sent,
)
from tests.support.quotes import NO_POLLING, depth, rates_bps


@simulated
async def test_it_renews_at_expiry_with_no_cancel_and_a_dead_bots_offers_lapse():
    async with quoting(
        world := sandbox(ladder={"loopIntervalSeconds": 1000}, setup=NO_POLLING)
    ) as process:
        await trio.sleep(3585)
        assert (sent(world), len(world.takeable())) == (["publish", "publish"], 10)
        await process.kill()
        await trio.sleep(3600)
        assert not world.takeable()


@simulated
async def test_fee_accrual_and_dust_cost_no_gas_and_a_filled_rung_is_put_back():
    world = sandbox(credit=0)
    world.stand_ins.set_fee(world.markets[0], 317_097_919)
    world.node.mine()
    async with quoting(world) as process:
        world.fill(world.markets[0], buy=True)
        await trio.sleep(30)
        assert sent(world) == ["publish", "cancel", "publish"]
        assert depth(world, buy=True) == 2000 * ONE
        world.fill(world.markets[0], buy=True, percent=1)
        await trio.sleep(1500)
        assert len(sent(world)) == 3
        assert len(process.events.named("offer.filled")) == 2


@simulated
async def test_what_the_api_omits_is_still_live_and_the_chain_says_what_is_filled():
    world = sandbox()
    failing(
        world,
        "api",
        lambda r: "offer-groups" in r.url.path,
        httpx.Response(200, json={"cursor": None, "data": []}),
    )
    async with quoting(world, wait=300) as process:
        assert sent(world) == ["publish"]
        world.fill(world.markets[0], buy=True, percent=10)
        assert (await process.events.next("offer.filled", within=10)).fields["assets"] > 30 * ONE


@simulated
async def test_nothing_is_published_while_the_old_ladders_cancel_hangs():
    async with quoting(world := sandbox()) as process:
        world.rpc.drop_sends = True
        world.fill(world.markets[0], buy=True)
        await trio.sleep(600)
        assert len(world.auditor.trees) == 1
        assert process.events.named("bot.halted")
        world.rpc.drop_sends = False
        await process.events.next("ladder.published")
        assert sent(world) == ["publish", "cancel", "publish"]


@simulated
async def test_a_fill_just_before_the_cancel_drops_a_plan_that_no_longer_fits():
    world = sandbox(ladder={"targetMarketExposureAssets": 3000 * ONE})
    async with quoting(world) as process:
        world.fill(world.markets[0], buy=False)
        await process.events.next("tx.sent")
        world.fill(world.markets[0], buy=True)
        assert "exposure cap" in (await process.events.next("plan.dropped", within=10)).message
        await process.events.next("ladder.published", within=10)
        assert sent(world) == ["publish", "cancel", "publish"]


@simulated
async def test_validation_never_sees_a_signature():
    world = sandbox()
    failing(world, "rpc", lambda request: b"eth_sendRawTransaction" in request.content)
    async with quoting(world):
        assert all(b"" not in tree.carriers for tree in world.auditor.trees.values())
        assert world.auditor.trees


@simulated
async def test_per_book_with_one_rung_a_side_is_accepted():
    async with quoting(world := sandbox(ladder={"groupMode": "per-book", "rungCount": 1})):
        assert len(world.takeable()) == 2


@simulated
async def test_rungs_that_would_cross_a_stranger_move_clear_of_it_until_it_goes():
    world = sandbox()
    world.post_stranger(world.markets[0], buy=False, rate_bps=470)
    await trio.sleep(4)
    async with quoting(world) as process:
        assert process.events.named("ladder.published")[0].fields["moved"] == 2
        assert 470 < rates_bps(world, buy=True)[0] < 485
        assert depth(world, buy=True) == 2000 * ONE
        await trio.sleep(330)
        assert 430 <= rates_bps(world, buy=True)[0] < 440
        assert sent(world) == ["publish", "cancel", "publish"]


@pytest.mark.parametrize(("buy", "rate_bps"), [(True, 330), (False, 470)])
@simulated
async def test_rate_offers_that_a_stranger_displaced_stay_put_until_it_goes(buy, rate_bps):
    world = sandbox(ratifier=BASE.rate)
    world.post_stranger(world.markets[0], buy=buy, rate_bps=rate_bps)
    await trio.sleep(4)
    async with quoting(world, wait=120):
        assert sent(world).count("publish") == 1
        await trio.sleep(210)
        assert sent(world).count("publish") == 2


@simulated
async def test_markets_share_the_total_cap_and_settle_without_churn():
    caps = {"targetMarketExposureAssets": 4000 * ONE, "maximumTotalExposureAssets": 6000 * ONE}
    async with quoting(world := sandbox(markets=2, ladder=caps), wait=600):
        assert 2950 * ONE < depth(world, buy=True) < 3000 * ONE
        assert sent(world) == ["publish", "publish"]


@simulated
async def test_a_market_that_matures_goes_quiet_and_the_other_goes_on():
    world = sandbox(
        markets=2, days_to_maturity=0, ladder={"loopIntervalSeconds": 600}, setup=NO_POLLING
    )
    async with quoting(world, wait=7 * 3600) as process:
        assert markets_quoted(world) == {world.markets[1]}
        assert (process.events.named("bot.halted"), problems(process.root)) == ([], [])


@simulated
async def test_a_market_that_leaves_the_settings_is_cancelled():
    async with quoting(world := sandbox(markets=2)) as process:
        await process.kill()
        kept = process.config.markets.allowlist[:1]
        markets = evolve(process.config.markets, allowlist=kept)
        process.config = evolve(process.config, ladder=process.config.ladder[:1], markets=markets)
        await process.start()
        await trio.sleep(30)
        assert markets_quoted(world) == {world.markets[0]}


@simulated
async def test_bootstrap_buys_credit_then_stops_and_the_ladder_sells_it():
    async with quoting(world := sandbox(bootstrap=True, credit=1800 * ONE)) as process:
        assert len(world.takeable()) == 11
        world.fill(world.markets[0], buy=True)
        await process.events.next("bootstrap.reached", within=30)
        await trio.sleep(60)
        assert len(world.takeable()) == 10
        assert len(process.events.named("bootstrap.published")) == 1


@simulated
async def test_the_ladder_follows_the_six_hour_average_with_few_archive_requests():
    world = sandbox(variable_rate=True, ladder={"loopIntervalSeconds": 300}, setup=NO_POLLING)
    async with quoting(world) as process:
        world.stand_ins.set_blue_rate(600)
        before = world.providers["archive"].requests
        await trio.sleep(3 * 3600)
        centres = [event.fields["centre_bps"] for event in process.events.named("ladder.published")]
        assert centres[0] in (399, 400)
        assert 485 <= centres[-1] <= 500
        assert world.providers["archive"].requests - before <= 6 * 41


@pytest.mark.parametrize("ratifier", [BASE.ecrecover, BASE.setter], ids=["ecrecover", "setter"])
@simulated
async def test_a_publish_that_is_too_dear_costs_no_cancel(ratifier):
    world = sandbox(ratifier=ratifier)
    world.node.base_fee_wei = 60 * 10**9
    world.node.mine()
    async with quoting(world, wait=1000) as process:
        assert sent(world) == []
        assert "fee ceiling" in process.events.named("bot.halted")[0].message


@simulated
async def test_a_planner_that_leans_with_the_book_is_given_it_and_comes_to_rest():
    class Wary(Planner):
        def target_bps(self, settings, view):
            return super().target_bps(settings, view) + 50 * (view.book.highest_buy is not None)

    world = sandbox()
    world.post_stranger(world.markets[0], buy=True, rate_bps=700, seconds=300)
    await trio.sleep(4)
    async with running(evolve(bot, build=partial(bot.build, planner=Wary)), world) as process:
        await trio.sleep(400)
        published = process.events.named("ladder.published")
        assert [event.fields["centre_bps"] for event in published] == [450, 400]


@pytest.mark.parametrize("readonly", [False, True])
@simulated
async def test_one_cycle_quotes_the_markets_that_it_can_and_exits_1(readonly):
    async with running(bot, world := sandbox(markets=2)) as process:
        await process.kill()
        identity = evolve(process.config.identity, readonly=readonly)
        process.config = evolve(process.config, identity=identity)
        bad, good = world.markets
        failing(world, "api", reading_book_of(bad))
        code, events = await command("ladder", process, world)
        (made,) = events.named("readonly.make" if readonly else "ladder.published")
        assert (code, made.fields["market"]) == (1, good.id)
        assert sent(world) == ([] if readonly else ["publish"])
