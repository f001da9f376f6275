"""When the quoter counts as quoting, as pure functions."""

import pytest
from attrs import evolve

from bots.quoter.policies import Book
from bots.quoter.policies.bootstrap import decide_bootstrap
from bots.quoter.policies.controls import Guards
from bots.quoter.policies.ladder_plan import decide_ladder
from bots.quoter.policies.readiness import empty_sides, market_problem, shortfalls, unquoted_markets
from bots.quoter.strategies import MAKER, MARKET
from tests.support.policies import BOOTSTRAP, FUNDED, LADDER, ONE, changed, done, later

OLD = evolve(MARKET, maturity=FUNDED.time - 1)
SMALL_RUNGS = evolve(LADDER, minimum_offer_assets=ONE, higher_rate_budget_assets=300 * ONE)
FLOORED = evolve(FUNDED, floor_assets=100 * ONE)


def with_other_credit(market, units):
    view = evolve(FUNDED.markets[MARKET.id], market=market, credit=units)
    return evolve(FUNDED, markets={**FUNDED.markets, market.id: view})


def problem(snapshot, settings=LADDER, rate=400):
    return decide_ladder(settings, snapshot, MAKER, rate).outlook.problem


@pytest.mark.parametrize(
    "case",
    [
        (FUNDED,),
        (evolve(changed(FUNDED, credit=0), cash=0),),
        (changed(FUNDED, credit=LADDER.target_market_exposure_assets),),
        (with_other_credit(evolve(MARKET, maturity=MARKET.maturity + 1), 10**6 * ONE),),
        (with_other_credit(OLD, 1000 * ONE),),
        (evolve(changed(FUNDED, continuous_fee=1), guards=Guards(max_continuous_fee=0)),),
        (changed(FLOORED, credit=50 * ONE), evolve(LADDER, minimum_offer_assets=ONE)),
        (FUNDED, LADDER, 720),
    ],
    ids=[
        "funded",
        "no funds",
        "at its cap",
        "at the total cap",
        "matured credit that is in nobody's way",
        "at the fee cap",
        "too little credit for the floor",
        "some rungs out of bounds",
    ],
)
def test_it_is_ready_when_limited_as_intended(case):
    assert problem(*case) is None


@pytest.mark.parametrize(
    ("case", "words"),
    [
        ((FUNDED, LADDER, 1500), "buys are outside the rate bounds"),
        ((FUNDED, LADDER, 220), "sells are outside the rate bounds"),
        ((FLOORED, SMALL_RUNGS), "size floor"),
        ((changed(FUNDED, loss_factor=7),), "loss factor is 7"),
        ((changed(FUNDED, book=Book(None, 4000)),), "no tick"),
        ((with_other_credit(OLD, 10**6 * ONE),), "matured credit"),
        ((with_other_credit(OLD, (10**6 - 2000) * ONE),), "matured credit"),
        ((evolve(FUNDED, guards=Guards(daily_gas_budget_wei=1), gas_spent_wei=1),), "GasBudget"),
    ],
)
def test_it_is_not_ready_otherwise(case, words):
    assert words in problem(*case)


@pytest.mark.parametrize(
    ("snapshot", "rate", "words"),
    [
        (FUNDED, 1500, "outside the rate bounds"),
        (evolve(FUNDED, floor_assets=501 * ONE), 400, "size floor"),
        (with_other_credit(OLD, 10**6 * ONE), 400, "matured credit"),
    ],
)
def test_nor_is_a_bootstrap(snapshot, rate, words):
    decision = decide_bootstrap(BOOTSTRAP, snapshot, MAKER, rate, reached_before=False)
    assert decision.plan is None
    assert words in decision.outlook.problem


def test_one_market_may_mature_but_not_the_last():
    snapshot, matured = with_other_credit(OLD, 0), evolve(LADDER, market_id=OLD.id)
    both, alone = [matured, LADDER], [matured]
    assert market_problem(both, unquoted_markets(both, snapshot)) is None
    assert "every market has matured" in market_problem(alone, unquoted_markets(alone, snapshot))


def test_one_market_may_be_halted_but_not_the_last():
    other = evolve(MARKET, maturity=MARKET.maturity + 1)
    snapshot = changed(with_other_credit(other, 0), halted="news")
    both, alone = [LADDER, evolve(LADDER, market_id=other.id)], [LADDER]
    assert decide_ladder(LADDER, snapshot, MAKER, 400).plan is None
    assert market_problem(both, unquoted_markets(both, snapshot)) is None
    assert "every market is halted" in market_problem(alone, unquoted_markets(alone, snapshot))


def judged(*snapshots):
    found = {}
    for snapshot in snapshots:
        outlooks = {LADDER.slot: decide_ladder(LADDER, snapshot, MAKER, 400).outlook}
        found = empty_sides(outlooks, snapshot, found)
    return shortfalls(outlooks, found, snapshot.time).get(LADDER.slot)


def published(snapshot, **view):
    return done(snapshot, decide_ladder(LADDER, changed(snapshot, **view), MAKER, 400).plan)


def test_a_side_that_stays_empty_for_a_minute_is_a_shortfall():
    assert judged(FUNDED, later(FUNDED, 59)) is None
    assert "it has no" in judged(FUNDED, later(FUNDED, 60))
    assert judged(FUNDED, later(published(FUNDED), 60)) is None
    assert judged(FUNDED, evolve(later(FUNDED, 60), readonly=True)) is None
    crossed = published(FUNDED, book=Book(None, 4000))
    assert "it has no buys" in judged(FUNDED, later(crossed, 60))


def test_the_gaps_of_two_renewals_are_not_taken_for_one():
    first = later(evolve(published(FUNDED), standings=()), 3601)
    second = later(evolve(published(first), standings=()), 3601)
    assert judged(FUNDED, first, second) is None
