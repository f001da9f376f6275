"""The risk controls, as pure functions."""

from attrs import evolve
from hypothesis import example, given
from hypothesis import strategies as st

from bots.quoter.midnight import blue
from bots.quoter.midnight.ticks import BPS, WAD, YEAR
from bots.quoter.policies import fault
from bots.quoter.policies.controls import FillBreaker, Guards, InventorySkew, MaturityPremium
from bots.quoter.policies.risk import inventory_skew_bps, maturity_premium_bps, side_barred
from bots.quoter.policies.state import RecentFill
from bots.quoter.strategies import MARKET
from tests.support.policies import (
    BOOTSTRAP,
    FUNDED,
    LADDER,
    ONE,
    bootstrap,
    changed,
    done,
    ladder,
    ladders,
    later,
    offers_of,
    ticks,
)

CREDITS = st.integers(0, 20_000 * ONE)
SKEWS = st.builds(
    InventorySkew,
    units_per_step=st.integers(100 * ONE, 10_000 * ONE),
    neutral_credit=CREDITS,
    max_skew_bps=st.none() | st.integers(1, 300),
)
PREMIUMS = st.builds(
    MaturityPremium,
    premium_per_year_bps=st.integers(1, 2000),
    maximum_premium_bps=st.none() | st.integers(1, 300),
)


def guarded(snapshot, **guards):
    return evolve(snapshot, guards=Guards(**guards))


@given(SKEWS, CREDITS, CREDITS)
def test_the_skew_grows_with_credit_a_step_at_a_time_up_to_its_cap(skew, credit, more):
    settings = evolve(LADDER, inventory_skew=skew)
    less_bps, more_bps = (inventory_skew_bps(settings, held) for held in (credit, credit + more))
    assert 0 <= less_bps <= more_bps <= (skew.max_skew_bps or more_bps)
    assert inventory_skew_bps(settings, skew.neutral_credit) == 0
    one_step = inventory_skew_bps(settings, skew.neutral_credit + skew.units_per_step)
    assert one_step == min(LADDER.step_bps, skew.max_skew_bps or LADDER.step_bps)


@given(SKEWS, CREDITS)
@example(InventorySkew(units_per_step=1000 * ONE), 2000 * ONE)  # a skew of two steps
def test_a_skew_moves_the_buys_as_a_higher_target_would_and_never_the_sells(skew, credit):
    settings, snapshot = evolve(LADDER, inventory_skew=skew), changed(FUNDED, credit=credit)
    plan, raised = ladder(snapshot, settings), 400 + inventory_skew_bps(settings, credit)
    assert ticks(plan, buy=True) == ticks(ladder(snapshot, rate=raised), buy=True)
    assert ticks(plan, buy=False) == ticks(ladder(snapshot), buy=False)


def test_a_skew_that_moves_past_the_tolerance_replaces_the_ladder():
    settings = evolve(LADDER, inventory_skew=InventorySkew(units_per_step=1000 * ONE))
    snapshot = changed(FUNDED, credit=4000 * ONE)
    live = done(snapshot, ladder(snapshot, settings))
    assert ladder(changed(live, credit=4400 * ONE), settings) is None
    assert "skew moved from 100 to 111" in ladder(changed(live, credit=4440 * ONE), settings).reason


@given(PREMIUMS, st.integers(0, 3 * YEAR), st.integers(0, YEAR))
def test_the_maturity_premium_is_linear_up_to_its_cap_and_gone_at_maturity(premium, left, more):
    near, far = (maturity_premium_bps(premium, seconds) for seconds in (left, left + more))
    cap = premium.maximum_premium_bps or 10**9
    assert maturity_premium_bps(premium, 0) == 0 <= near <= far <= cap
    assert maturity_premium_bps(premium, YEAR) == min(premium.premium_per_year_bps, cap)


@given(PREMIUMS)
def test_the_maturity_premium_raises_both_strategies(premium):
    extra = maturity_premium_bps(premium, FUNDED.seconds_left(MARKET.id))
    with_ladder = ladder(FUNDED, evolve(LADDER, maturity_premium=premium))
    with_bootstrap = bootstrap(FUNDED, evolve(BOOTSTRAP, maturity_premium=premium))
    assert with_ladder.publication.centre_bps == 400 + extra
    assert with_bootstrap.publication.centre_bps == 350 + extra


@given(st.integers(3600, 2_592_000), st.integers(100, 1000), st.integers(1, 4000))
def test_a_spike_moves_the_average_by_its_share_of_the_window(window, usual_bps, spike_bps):
    growth = (usual_bps * window + spike_bps * 600) * BPS // YEAR
    start, latest = blue.Checkpoint(0, WAD), blue.Checkpoint(window, WAD + growth)
    exact = usual_bps + spike_bps * 600 / window
    assert exact - 1.01 <= blue.average_rate_bps(start, latest, window) <= exact


@given(CREDITS)
def test_a_lend_only_ladder_has_the_same_buys_and_no_sells(credit):
    snapshot = changed(FUNDED, credit=credit)
    settings = evolve(LADDER, lower_rate_budget_assets=0)
    plan = ladder(snapshot, settings)
    assert list(plan.tree.offers) == offers_of(ladder(snapshot), buy=True)
    assert ladder(done(snapshot, plan), settings) is None


@given(st.integers(0, 3), st.integers(0, 3), st.integers(0, 3), st.integers(0, 3))
@example(1, 1, 1, 1)  # neither
@example(1, 0, 1, 1)  # the loss alone
@example(1, 1, 2, 1)  # the fee alone
def test_an_unaccepted_loss_or_a_dear_fee_withdraws_buys_alone(loss, accepted, fee, fee_cap):
    before = changed(FUNDED, continuous_fee=fee)
    first = ladder(before)

    def struck(snapshot):
        guards = {"accepted_loss_factors": {MARKET.id: accepted}, "max_continuous_fee": fee_cap}
        return guarded(changed(snapshot, loss_factor=loss), **guards)

    barred, plan = loss != accepted or fee > fee_cap, ladder(struck(done(before, first)))
    assert bool(plan) == bool(fault(first.standing, struck(before), first.limits)) == barred
    assert (bootstrap(struck(before)) is None) == barred
    if barred:
        assert (ticks(plan, buy=True), ticks(plan, buy=False)) == ([], ticks(first, buy=False))


FILLS = st.lists(
    st.builds(
        RecentFill,
        time=st.integers(FUNDED.time - 200, FUNDED.time),
        market_id=st.sampled_from([MARKET.id, MARKET.id, bytes(32)]),
        buy=st.booleans(),
        units=st.sampled_from([1, 100 * ONE, 400 * ONE]),
    ),
    min_size=3,
    max_size=12,
)


TRIPPING_FILLS = [RecentFill(FUNDED.time, MARKET.id, buy=True, units=400 * ONE)] * 2


@given(FILLS, st.booleans())
@example(TRIPPING_FILLS, True)
@example(TRIPPING_FILLS, False)
def test_the_breaker_withdraws_a_side_by_its_own_recent_fills_until_they_age(fills, by_units):
    limit = {"maximum_units": 500 * ONE} if by_units else {"maximum_fills": 2}
    breakers = {MARKET.id: FillBreaker(period_seconds=150, **limit)}
    snapshot = guarded(evolve(FUNDED, fills=fills, floor_assets=ONE), fill_breakers=breakers)
    for buy in (False, True):
        here = (fill for fill in fills if fill.market_id == MARKET.id and fill.buy == buy)
        sizes = [fill.units for fill in here if fill.time > FUNDED.time - 150]
        tripped = sum(sizes) >= 500 * ONE if by_units else len(sizes) - sizes.count(1) >= 2
        assert (ticks(ladder(snapshot), buy=buy) == []) == tripped
        assert side_barred(later(snapshot, 150), MARKET.id, buy=buy) is None


@given(ladders(), st.integers(0, 200))
def test_a_spent_gas_budget_stops_every_publish_and_no_cancel(case, spent_wei):
    settings, snapshot, rate, plan = case
    snapshot = evolve(guarded(snapshot, daily_gas_budget_wei=100), gas_spent_wei=spent_wei)
    assert bool(ladder(snapshot, settings, rate)) == (spent_wei < 100)
    live = evolve(done(snapshot, plan), gas_spent_wei=100)
    assert ladder(evolve(live, cash=10 * live.cash), settings, rate) is None
    moved = ladder(live, settings, rate + settings.movement_tolerance_bps + 1)
    assert (moved.replaces, moved.tree) == ((plan.tree.root,), None)
