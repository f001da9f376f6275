"""How the running quoter guards its capital, and what it says when it cannot quote."""

import re

import pytest
import trio
import yaml
from attrs import evolve

from botkit.ops import problems
from botkit.testing import running, simulated
from bots.quoter.cli import bot
from bots.quoter.midnight.offers import grouped
from bots.quoter.midnight.trees import Tree
from bots.quoter.policies import decision
from bots.quoter.sandbox.setting import ONE
from bots.quoter.sandbox.stand_ins import TAKER, StandIns, take
from tests.support import ROOT
from tests.support.quoter import quoting, sandbox, sent
from tests.support.quotes import NO_POLLING, depth, offers, rates_bps


async def restart(process, **sections):
    await process.kill()
    changed = {
        name: evolve(getattr(process.config, name), **keys) for name, keys in sections.items()
    }
    process.config = evolve(process.config, **changed)
    await process.start()
    await trio.sleep(15)


def why_not_ready(process):
    (problem,) = problems(process.root)
    return problem


@pytest.mark.parametrize(("rate", "buys", "ready"), [(1500, 0, False), (730, 2, True)])
@simulated
async def test_rungs_outside_the_bounds_are_dropped_and_it_says_so(rate, buys, ready, monkeypatch):
    open_blue = StandIns.open_blue
    monkeypatch.setattr(StandIns, "open_blue", lambda stand_ins, _: open_blue(stand_ins, rate))
    async with quoting(world := sandbox(variable_rate=True, credit=0), wait=15) as process:
        assert (len(offers(world, buy=True)), process.ready) == (buys, ready)
        assert depth(world, buy=True) < 1000 * ONE
        (warning,) = process.events.named("quotes.limited")
        assert "outside the rate bounds" in warning.message


@simulated
async def test_a_strangers_dust_moves_nothing():
    world = sandbox()
    world.index.floor_assets = ONE // 10
    for buy, rate in ((False, 900), (True, 100)):
        world.post_stranger(world.markets[0], buy=buy, rate_bps=rate, assets=101_000)
    await trio.sleep(4)
    assert world.index.takeable(world.markets[0].id, buy=False)
    async with quoting(world, wait=5) as process:
        assert (len(world.takeable()), process.ready) == (10, True)


@simulated
async def test_a_side_with_no_clear_tick_is_not_ready_until_the_stranger_goes():
    world = sandbox()
    world.post_stranger(world.markets[0], buy=False, rate_bps=900, seconds=300)
    await trio.sleep(4)
    async with quoting(world, wait=70) as process:
        assert "it has no buys" in why_not_ready(process)
        await trio.sleep(280)
        assert (len(world.takeable()), process.ready) == (10, True)
        assert len(process.events.named("quotes.restored")) == 1


@simulated
async def test_a_taker_cannot_pump_the_bootstrap_against_the_ladder():
    keen = {"premiumBps": -50, "offerSize": 500 * ONE}
    world = sandbox(bootstrap=True, bootstrap_entry=keen, credit=2000 * ONE)
    async with quoting(world, wait=10):
        cheapest_sell = offers(world, buy=False)[0].tick
        world.fill(world.markets[0], buy=False)
        await trio.sleep(10)
        assert rates_bps(world, buy=True)[0] < 360
        assert offers(world, buy=True)[0].tick < cheapest_sell


@simulated
async def test_every_sell_can_be_taken_whole_up_to_its_expiry_though_the_fee_wears_credit_away():
    world = sandbox(credit=0, setup={"offerLifetimeSeconds": 300})
    world.charge_fees(world.markets[0])
    world.node.mine()
    async with quoting(world, wait=5) as process:
        world.sweep(world.markets[0], buy=True, spared=1)
        await trio.sleep(10)
        await process.kill()
        await trio.sleep(280)
        sells = [item for item in world.takeable() if not item.offer.buy]
        for item in sells:
            world.node.transact(TAKER, take(item, item.offer.max_units))
        assert len(sells) == 5
        assert world.auditor.evidence.credit(world.markets[0]) < ONE // 100


@simulated
async def test_a_filled_best_sell_is_put_back():
    async with quoting(world := sandbox(), wait=5):
        best = offers(world, buy=False)[0].tick
        world.fill(world.markets[0], buy=False)
        await trio.sleep(6)
        assert offers(world, buy=False)[0].tick == best


@simulated
async def test_a_loss_withdraws_buys_until_the_operator_accepts_it():
    async with quoting(world := sandbox(bootstrap=True), wait=5) as process:
        world.inflict_loss(market := world.markets[0])
        await trio.sleep(10)
        assert (offers(world, buy=True), len(offers(world, buy=False))) == ([], 5)
        factor = int(re.search(r"loss factor is (\d+)", problems(process.root)[0])[1])
        await restart(process)
        assert offers(world, buy=True) == []
        await restart(process, markets={"accepted_loss_factor": {market.id: factor}})
        assert (len(offers(world, buy=True)), process.ready) == (6, True)


@simulated
async def test_a_fee_above_the_cap_withdraws_buys_while_it_lasts():
    async with quoting(world := sandbox(setup={"maxContinuousFeeCap": 100}), wait=5) as process:
        for fee, buys in ((101, 0), (100, 5)):
            world.stand_ins.set_fee(world.markets[0], fee)
            await trio.sleep(10)
            assert (len(offers(world, buy=True)), len(offers(world, buy=False))) == (buys, 5)
            assert process.ready


@simulated
async def test_the_breaker_withdraws_a_side_for_its_period_through_a_restart():
    breaker = {"periodSeconds": 90, "maximumFills": 2}
    async with quoting(world := sandbox(ladder={"fillBreaker": breaker}), wait=5) as process:
        for _ in range(2):
            assert world.fill(world.markets[0], buy=True)
            await trio.sleep(8)
        await restart(process)
        assert (offers(world, buy=True), len(offers(world, buy=False))) == ([], 5)
        assert "fillBreaker" in why_not_ready(process)
        await trio.sleep(70)
        assert (len(offers(world, buy=True)), process.ready) == (5, True)


@simulated
async def test_a_spent_gas_budget_publishes_nothing_more_and_still_cancels():
    async with quoting(world := sandbox(setup={"dailyGasBudgetWei": 1}), wait=5) as process:
        world.fill(world.markets[0], buy=True)
        await restart(process)
        assert sent(world) == ["publish"]
        assert "dailyGasBudgetWei" in why_not_ready(process)
        world.stand_ins.set_fee(world.markets[0], 1)
        await trio.sleep(10)
        assert (sent(world), world.takeable()) == (["publish", "cancel"], [])


@simulated
async def test_three_refills_are_prompt_and_the_fourth_waits_for_its_turn_through_a_restart():
    ladder = {"loopIntervalSeconds": 100, "targetMarketExposureAssets": 8000 * ONE}
    async with quoting(world := sandbox(ladder=ladder), wait=5) as process:
        best, first_at = offers(world, buy=True)[0].tick, trio.current_time()
        for refilled in (True, True, True, False):
            world.fill(world.markets[0], buy=True)
            await trio.sleep(6)
            assert (offers(world, buy=True)[0].tick == best) == refilled
        await restart(process)
        await trio.sleep_until(first_at + 99)
        assert offers(world, buy=True)[0].tick < best
        await trio.sleep(8)
        assert offers(world, buy=True)[0].tick == best
        assert process.ready


@simulated
async def test_the_average_is_over_the_window_that_the_settings_give():
    window = {"referenceLookbackSeconds": 3600}
    world = sandbox(variable_rate=True, markets_section=window, setup=NO_POLLING)
    world.stand_ins.set_blue_rate(600)
    world.node.mine()
    await trio.sleep(1800)
    async with quoting(world, wait=5) as process:
        assert process.events.named("ladder.published")[0].fields["centre_bps"] in (499, 500)


@simulated
async def test_it_is_not_ready_once_every_market_has_matured():
    world = sandbox(days_to_maturity=0, setup=NO_POLLING)
    await trio.sleep(world.markets[0].maturity - world.node.head.timestamp - 400)
    async with quoting(world, wait=10) as process:
        assert process.ready
        await trio.sleep(400)
        assert "every market has matured" in why_not_ready(process)
        gauges = {gauge.name: gauge.value for gauge in process.root.gauges()}
        assert gauges["quoter_matured_credit_units"] == 1500 * ONE


@simulated
async def test_each_alert_is_on_gauges_that_a_running_quoter_has():
    (group,) = yaml.safe_load((ROOT / "examples/quoter-alerts.yaml").read_text())["groups"]
    alerted = {name for rule in group["rules"] for name in re.findall(r"quoter_\w+", rule["expr"])}
    async with quoting(sandbox(setup={"dailyGasBudgetWei": 10**17}), wait=12) as process:
        values = {
            (gauge.name, gauge.labels.get("side")): gauge.value for gauge in process.root.gauges()
        }
    assert len(alerted) > 10
    assert alerted <= {name for name, _ in values}
    assert values["quoter_depth_assets", "buy"] == 2000 * ONE
    assert values["quoter_target_rate_bps", None] == 400
    assert 0 < values["quoter_gas_spent_wei", None] <= 10**18 - values["quoter_ether_wei", None]


@simulated
async def test_a_ladder_that_was_capped_in_assets_lives_through_an_upgrade(monkeypatch):
    build_tree = decision.build_tree

    def as_0_1_0_did(*args, **options):
        tree, groups = build_tree(*args, **options)
        offers = [
            grouped([evolve(offer, max_units=0, max_assets=offer.max_units)])[0]
            for offer in tree.offers
        ]
        pairs = zip(groups, offers, strict=True)
        old = (evolve(group, id=offer.group, in_units=False) for group, offer in pairs)
        return Tree.of(offers), tuple(old)

    with monkeypatch.context() as patch:
        patch.setattr(decision, "build_tree", as_0_1_0_did)
        async with running(bot, world := sandbox()) as process:
            await process.events.next("ladder.published")
            await process.kill()
            patch.undo()
            await process.start()
            await trio.sleep(60)
            assert (sent(world), process.ready) == (["publish"], True)
            world.fill(world.markets[0], buy=True)
            await trio.sleep(10)
            assert sent(world) == ["publish", "cancel", "publish"]
            assert depth(world, buy=True) == 2000 * ONE


@simulated
async def test_a_restart_does_not_size_its_ladder_by_a_block_from_before_its_last_cancel():
    world = sandbox(ladder={"targetMarketExposureAssets": 2000 * ONE})
    async with quoting(world) as process:
        before_the_fill = world.node.sync().number
        world.fill(world.markets[0], buy=True)
        assert await process.stop()
        world.rpc.frozen_at = before_the_fill
        await process.start()
        await trio.sleep(5)
        assert sent(world) == ["publish", "cancel"]
        world.rpc.frozen_at = None
        await process.events.next("ladder.published", within=30)
