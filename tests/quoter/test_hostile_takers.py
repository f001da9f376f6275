"""A taker can neither profit for sure, nor make the maker burn gas or latch, by small trades."""

import pytest
import trio
from attrs import evolve
from hypothesis import given
from hypothesis import strategies as st

from botkit import now
from botkit.abi import Contract
from botkit.testing import simulated
from bots.quoter.midnight.deployments import BASE
from bots.quoter.midnight.ticks import price
from bots.quoter.policies import plan_bootstrap, plan_ladder
from bots.quoter.policies.controls import InventorySkew
from bots.quoter.strategies import MAKER, MARKET
from tests.support.policies import BOOTSTRAP, FUNDED, LADDER, ONE, changed, done, later, offers_of
from tests.support.quoter import quoting, sandbox

HOUR, DAY = 3600, 86_400


@given(
    st.sampled_from([3 * HOUR, 6 * HOUR, 2 * DAY, 30 * DAY]),
    st.sampled_from([HOUR, DAY, 20 * DAY]),
    st.sampled_from([20, 60]),
    st.sampled_from([None, 350]),
)
def test_a_fixed_price_sell_expires_before_the_maker_would_buy_it_back_dearer(
    seconds_left, lifetime_seconds, spread_bps, bootstrap_bps
):
    maker = evolve(MAKER, lifetime_seconds=lifetime_seconds)
    ladder = evolve(LADDER, spread_bps=spread_bps)
    start = evolve(FUNDED, time=MARKET.maturity - seconds_left)
    start = changed(start, bootstrap_rate_bps=bootstrap_bps)
    sell = offers_of(plan_ladder(ladder, start, maker, 400), buy=False)[0]
    at_expiry = evolve(start, time=min(sell.expiry, MARKET.maturity - 300))
    plans = [plan_ladder(ladder, at_expiry, maker, 400)]
    if bootstrap_bps:
        plans.append(plan_bootstrap(BOOTSTRAP, at_expiry, maker, 400, reached_before=False))
    assert max(price(buy.tick) for buy in offers_of(*plans, buy=True)) <= price(sell.tick)


@pytest.mark.parametrize(
    ("ratifier", "sell_budget"), [(BASE.rate, 2000 * ONE), (BASE.ecrecover, 0)]
)
def test_a_ladder_with_no_fixed_price_sell_keeps_its_whole_lifetime(ratifier, sell_budget):
    ladder, maker = (
        evolve(LADDER, lower_rate_budget_assets=sell_budget),
        evolve(MAKER, ratifier=ratifier),
    )
    start = evolve(FUNDED, time=MARKET.maturity - 2 * HOUR)
    assert plan_ladder(ladder, start, maker, 400).publication.expiry == start.time + HOUR


@simulated
async def test_a_ladder_whose_life_is_cut_short_is_renewed_on_time_whatever_the_loop():
    ladder, setup = {"loopIntervalSeconds": 20_000, "spreadBps": 2}, {"offerLifetimeSeconds": DAY}
    world = sandbox(days_to_maturity=1, ladder=ladder, setup={**setup, "fillPollSeconds": 60})
    async with quoting(world, wait=5) as process:
        expiry = process.events.named("ladder.published")[0].fields["expiry"]
        assert expiry < now() + 10_000
        await trio.sleep(expiry + 3 - now())
        assert len(process.events.named("ladder.published")) == 2


def publishes_while_credit_swings(plan, snapshot, credits):
    """How many trees are published in 40 seconds, as a taker moves the credit to and fro."""
    published = 0
    for credit in credits * 10:
        snapshot = later(changed(snapshot, credit=credit), 2)
        step = plan(snapshot)
        published += bool(step and step.tree)
        snapshot = done(snapshot, step)
    return published


def test_a_unit_traded_to_and_fro_across_a_bootstraps_target_is_paced_as_refills_are():
    settings = evolve(BOOTSTRAP, acceptance_assets=500 * ONE)
    enough = settings.credit_target - settings.acceptance_assets

    def plan(snapshot):
        return plan_bootstrap(settings, snapshot, MAKER, 400, reached_before=True)

    assert publishes_while_credit_swings(plan, FUNDED, [enough - 1, enough]) == 1 + 3


def test_a_unit_traded_to_and_fro_across_a_step_of_the_skew_is_paced_as_refills_are():
    skew = InventorySkew(units_per_step=2500 * ONE)
    settings = evolve(LADDER, inventory_skew=skew, movement_tolerance_bps=0)

    def plan(snapshot):
        return plan_ladder(settings, snapshot, MAKER, 400)

    # Raising the buys never waits, so each of the three falls is followed by a rise.
    assert publishes_while_credit_swings(plan, FUNDED, [5000 * ONE, 5000 * ONE - 1]) == 1 + 2 * 3


@simulated
async def test_neither_a_round_trip_nor_a_restart_latches_on_an_exact_allowance():
    world = sandbox(credit=0)
    approve = Contract(BASE.usdc).call("approve(address,uint256)", BASE.midnight, 10_000 * ONE)
    world.node.transact(world.maker, approve)
    async with quoting(world, wait=5) as process:
        for buy in (True, False):
            assert world.fill(world.markets[0], buy=buy)
            await trio.sleep(10)
        await process.stop()
        await process.start()
        await trio.sleep(10)
        assert process.events.named("bot.halted") == []
        assert world.takeable()


@simulated
async def test_a_sweep_that_lands_just_before_a_cancel_is_not_put_back_for_free():
    room = {"targetMarketExposureAssets": 8000 * ONE}
    world = sandbox(
        ladder={"loopIntervalSeconds": 600, "refillBurst": 1, **room}, credit=2500 * ONE
    )
    (market,), swept = world.markets, []

    async def sweep_during_validation(request, inner):
        if request.url.path.endswith("/validate") and not swept:
            swept.append(world.sweep(market, buy=True))
            await trio.sleep(0.5)
        return await inner(request)

    async with quoting(world, wait=5) as process:
        world.fill(market, buy=True)  # which uses up the one refill of the buys
        await trio.sleep(10)
        world.providers["api"].intercept(sweep_during_validation)
        world.fill(market, buy=False)
        await trio.sleep(20)
        assert swept
        assert {item.offer.buy for item in world.takeable()} == {False}
        assert len(process.events.named("ladder.published")) == 3


@simulated
async def test_a_ladder_and_a_bootstrap_with_the_same_terms_are_two_trees():
    alike = {"rungCount": 1, "lowerRateBudgetAssets": 0, "higherRateBudgetAssets": 500 * ONE}
    world = sandbox(
        bootstrap=True,
        credit=0,
        ladder={**alike, "quotePremiumBps": -50},
        bootstrap_entry={"offerSize": 500 * ONE},
    )
    async with quoting(world, wait=15) as process:
        roots = [event.fields["root"] for event in process.events if "centre_bps" in event.fields]
        assert len(roots) == len(set(roots)) == 2


@simulated
async def test_a_dust_fill_trips_no_breaker_in_the_check_after_the_cancel():
    world = sandbox(ladder={"fillBreaker": {"periodSeconds": 300, "maximumFills": 2}})
    async with quoting(world, wait=5) as process:
        for percent in (1, 100):
            assert world.fill(world.markets[0], buy=True, percent=percent)
            await trio.sleep(15)
        assert process.events.named("plan.dropped") == []
        assert len(world.takeable()) == 10
