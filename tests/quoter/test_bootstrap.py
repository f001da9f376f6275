"""What the bootstrap offers, and how it and the ladder keep clear of each other."""

from attrs import evolve
from hypothesis import assume, example, given
from hypothesis import strategies as st

from bots.quoter.policies import (
    Book,
    TargetRate,
    fault,
    plan_bootstrap,
    plan_ladder,
    window,
)
from bots.quoter.policies.targets import with_bootstrap_rates
from bots.quoter.strategies import MAKER, MARKET
from tests.support.policies import (
    BOOTSTRAP,
    FUNDED,
    LADDER,
    changed,
    done,
    later,
    offers_of,
)

TICKS = st.integers(1080, 1180).map(lambda tick: 4 * tick)  # about 1% to 10%, at 30 days


def bootstrap(settings, snapshot, rate, *, reached_before=False):
    return plan_bootstrap(settings, snapshot, MAKER, rate, reached_before=reached_before)


@given(TICKS, TICKS, st.integers(300, 700), st.integers(300, 700))
def test_own_offers_cross_neither_each_other_nor_the_book(bid, ask, rate, other):
    snapshot = changed(FUNDED, book=Book(bid, ask))
    first = bootstrap(BOOTSTRAP, snapshot, other)
    plans = first, plan_ladder(LADDER, done(snapshot, first), MAKER, rate)
    buys, sells = ([offer.tick for offer in offers_of(*plans, buy=buy)] for buy in (True, False))
    assume(buys and sells)
    assert all(buy < sell for buy in buys for sell in [*sells, ask])
    assert all(sell > bid for sell in sells)


@given(st.integers(-150, 0), st.integers(-50, 50), st.integers(420, 600), st.booleans())
def test_no_sell_is_ever_cheaper_than_the_bootstrap_buys(premium, quote_premium, rate, refills):
    target = TargetRate(strategy="hardcoded", hardcoded_rate_bps=rate)
    ladder = evolve(LADDER, target_rate=target, quote_premium_bps=quote_premium)
    buyer = evolve(BOOTSTRAP, target_rate=target, premium_bps=premium, auto_refill=refills)
    (buy,) = offers_of(bootstrap(buyer, FUNDED, rate))
    full = changed(FUNDED, credit=buyer.credit_target)
    assert bootstrap(buyer, full, rate) is None
    full = with_bootstrap_rates(full, [ladder, buyer], reached={MARKET.id})
    sells = offers_of(plan_ladder(ladder, full, MAKER, rate), buy=False)
    assert min(sell.tick for sell in sells) > buy.tick


def test_a_live_ladder_gives_way_when_the_bootstrap_would_outbid_its_sells():
    live = done(FUNDED, plan_ladder(LADDER, FUNDED, MAKER, 400))
    assert plan_ladder(LADDER, changed(live, bootstrap_rate_bps=380), MAKER, 400) is None
    assert (
        "cheaper" in plan_ladder(LADDER, changed(live, bootstrap_rate_bps=350), MAKER, 400).reason
    )


@given(st.integers(1, 3000))
@example(249)
@example(250)
@example(850)
@example(851)
def test_a_bootstrap_offers_only_within_its_bounds_and_then_rests(rate):
    plan = bootstrap(BOOTSTRAP, FUNDED, rate)
    assert bool(plan) == (200 <= rate - 50 <= 800)
    assert plan is None or fault(plan.standing, FUNDED, plan.limits) is None
    assert bootstrap(BOOTSTRAP, done(FUNDED, plan), rate) is None


@given(st.booleans())
def test_a_bootstrap_that_was_once_done_refills_only_if_asked_to(auto_refill):
    settings = evolve(BOOTSTRAP, auto_refill=auto_refill)
    assert bool(bootstrap(settings, FUNDED, 400, reached_before=True)) == auto_refill


def test_a_live_bootstrap_stays_as_the_ladders_fixed_prices_drift_towards_its_rate():
    start = evolve(FUNDED, time=MARKET.maturity - 7200)
    live = done(start, bootstrap(BOOTSTRAP, start, 400))
    live = later(done(live, plan_ladder(LADDER, live, MAKER, 400)), 600)
    (ladder,) = live.of("ladder", MARKET.id)
    allowed = window(BOOTSTRAP.limits, live.seconds_left(MARKET.id), 4)
    assert allowed.tick(350, buy=True) >= min(ladder.ticks(buy=False))
    assert bootstrap(BOOTSTRAP, live, 400) is None
