"""What the ladder offers, and when it is replaced, as pure functions."""

from attrs import evolve
from hypothesis import assume, example, given
from hypothesis import strategies as st

from bots.quoter.midnight import payload, ticks
from bots.quoter.midnight.trees import Item
from bots.quoter.policies import (
    Book,
    Capacities,
    Quote,
    Rung,
    Standing,
    fault,
    generate,
    plan_ladder,
    window,
)
from bots.quoter.strategies import MAKER, MARKET, capacities, ladder_settings, rates
from tests.support.policies import (
    FUNDED,
    LADDER,
    ONE,
    changed,
    done,
    ladders,
    later,
    offers_of,
    taken,
)
from tests.support.quotes import worth

TICKS = st.integers(1080, 1180).map(lambda tick: 4 * tick)  # about 1% to 10%, at 30 days


@given(ladder_settings(), capacities())
def test_sizes_sum_to_the_budget_and_meet_the_floor(settings, room):
    quote = generate(settings, (settings.minimum_rate_bps + settings.maximum_rate_bps) // 2, room)
    sells = [settings.lower_rate_budget_assets, room.sell]
    buys = [settings.higher_rate_budget_assets, settings.target_market_exposure_assets, room.buy]
    for rungs, caps in ((quote.sells, sells), (quote.buys, buys)):
        budget = min(cap for cap in caps if cap is not None)
        fundable = budget >= settings.minimum_offer_assets
        assert sum(rung.assets for rung in rungs) == (budget if fundable else 0)
        assert all(rung.assets >= settings.minimum_offer_assets for rung in rungs)
        assert len(rungs) <= settings.rung_count


@given(ladder_settings(), rates(), capacities())
def test_a_rung_outside_the_bounds_is_dropped_and_its_size_goes_nowhere(settings, centre, room):
    unbounded = evolve(settings, minimum_rate_bps=-(10**6), maximum_rate_bps=10**6)
    whole, quote = generate(unbounded, centre, room), generate(settings, centre, room)
    bounds = range(settings.minimum_rate_bps, settings.maximum_rate_bps + 1)
    assume(quote.buys != whole.buys or quote.sells != whole.sells)
    assert quote.buys == tuple(rung for rung in whole.buys if rung.rate_bps in bounds)
    assert quote.sells == tuple(rung for rung in whole.sells if rung.rate_bps in bounds)
    assert quote.dropped_buys == len(whole.buys) - len(quote.buys)


def test_a_design_of_ones_own_is_held_to_the_bounds_and_the_credit():
    def greedy(settings, centre_bps, room, bootstrap_bps):
        sells = (Rung(370, 1000 * ONE), Rung(340, 1000 * ONE))
        return Quote(centre_bps, sells, (Rung(430, 200 * ONE), Rung(1500, 900 * ONE)))

    plan = plan_ladder(LADDER, FUNDED, MAKER, 400, greedy)
    assert (plan.standing.assets(buy=True), plan.omissions.out_of_bounds) == (200 * ONE, 1)
    assert 1500 * ONE - 2 <= plan.standing.units(buy=False) <= 1500 * ONE


@given(ladders(books=True))
def test_rates_stay_in_bounds(case):
    settings, snapshot, _, plan = case
    left = snapshot.seconds_left(MARKET.id)
    for offer in plan.tree.offers:
        assert ticks.apr(offer.tick, left) >= settings.minimum_rate_bps * ticks.BPS
        assert ticks.price(offer.tick) >= ticks.rate_price(settings.maximum_rate_bps, left)


@given(ladder_settings(), st.integers(3600, 10**8), rates())
def test_both_sides_round_in_the_makers_favour(settings, left, rate):
    allowed, asked = window(settings.limits, left, 4), ticks.rate_price(rate, left)
    assume(allowed.lowest <= allowed.highest)
    buy, sell = allowed.tick(rate, buy=True), allowed.tick(rate, buy=False)
    assert ticks.price(buy) <= asked or buy == allowed.lowest
    assert ticks.price(sell) >= asked or sell == allowed.highest


@given(TICKS)
@example(4320)  # no buy within the bounds is clear of it
@example(4480)  # some rungs cross it
def test_a_crossing_rung_moves_to_the_nearest_clear_tick_if_the_bounds_allow(ask):
    free = offers_of(plan_ladder(LADDER, FUNDED, MAKER, 400), buy=True)
    plan = plan_ladder(LADDER, changed(FUNDED, book=Book(None, ask)), MAKER, 400)
    if ask - 4 < window(LADDER.limits, FUNDED.seconds_left(MARKET.id), 4).lowest:
        assert (offers_of(plan, buy=True), plan.omissions.left_out) == ([], 5)
    else:
        buys = offers_of(plan, buy=True)
        assert {offer.tick for offer in buys} == {min(offer.tick, ask - 4) for offer in free}
        assert sum(map(worth, buys)) == LADDER.higher_rate_budget_assets


@given(st.integers(-100, 100))
def test_a_renewal_never_outbids_the_sells_of_a_ladder_that_lagged_within_tolerance(move):
    ladder = evolve(LADDER, movement_tolerance_bps=100)
    first = plan_ladder(ladder, FUNDED, MAKER, 500)
    live = done(FUNDED, first)
    assert plan_ladder(ladder, live, MAKER, 500 + move) is None
    renewal = plan_ladder(ladder, evolve(live, standings=()), MAKER, 500 + move)
    buys, sells = (offers_of(first, renewal, buy=buy) for buy in (True, False))
    assert max(offer.tick for offer in buys) <= min(offer.tick for offer in sells)
    assert abs(move) > 60 or renewal.publication.centre_bps == 500 + move


@given(ladders(books=True), st.integers(0, 100))
def test_a_full_fill_stays_within_the_budgets_the_cash_the_caps_and_the_credit(case, fee_bps):
    settings, snapshot, rate, _ = case
    credit, left = snapshot.markets[MARKET.id].credit, snapshot.seconds_left(MARKET.id)
    pending_fee = credit * fee_bps // 10_000
    assume(plan := plan_ladder(settings, changed(snapshot, pending_fee=pending_fee), MAKER, rate))
    buys, sells = (offers_of(plan, buy=buy) for buy in (True, False))
    assert not any(offer.max_assets for offer in plan.tree.offers)
    assert sum(map(worth, buys)) <= min(snapshot.cash, settings.higher_rate_budget_assets)
    assert sum(map(worth, sells)) <= settings.lower_rate_budget_assets
    bought = sum(offer.max_units for offer in buys)
    assert not bought or credit + bought <= settings.target_market_exposure_assets
    credit_at_expiry = credit - pending_fee * min(left, MAKER.lifetime_seconds) // left
    assert sum(offer.max_units for offer in sells) <= credit_at_expiry
    assert all(worth(offer) >= settings.minimum_offer_assets for offer in plan.tree.offers)


def test_a_floor_between_two_rungs_withholds_the_smaller_ones_alone():
    ladder = evolve(LADDER, size_skew_bps=1000)
    whole = offers_of(plan_ladder(ladder, FUNDED, MAKER, 400), buy=True)
    plan = plan_ladder(ladder, evolve(FUNDED, floor_assets=worth(whole[2])), MAKER, 400)
    assert [offer.tick for offer in offers_of(plan, buy=True)] == [
        offer.tick for offer in whole[2:]
    ]


@given(ladders(), st.integers(1, 3))
def test_what_is_under_the_apis_floor_is_withheld(case, times):
    settings, snapshot, rate, whole = case
    floor = times * settings.minimum_offer_assets
    plan = plan_ladder(settings, evolve(snapshot, floor_assets=floor), MAKER, rate)
    assert all(worth(offer) >= floor for offer in offers_of(plan))
    large = {offer.tick for offer in offers_of(whole, buy=True) if worth(offer) >= floor}
    assert {offer.tick for offer in offers_of(plan, buy=True)} == large


@given(ladders(books=True))
def test_a_plan_passes_the_publishers_check_and_the_codec(case):
    _, snapshot, _, plan = case
    assert fault(plan.standing, snapshot, plan.limits, snapshot.markets[MARKET.id].book) is None
    items = [Item(offer) for offer in plan.tree.offers]
    assert payload.decode(payload.encode(items)) == items


@given(ladders(books=True), st.data())
def test_an_unchanged_state_rests_and_so_does_a_move_within_tolerance(case, data):
    settings, snapshot, rate, plan = case
    tolerance = settings.movement_tolerance_bps
    moved = rate + data.draw(st.integers(-tolerance, tolerance))
    assert plan_ladder(settings, done(snapshot, plan), MAKER, moved) is None


@given(ladders())
def test_a_move_a_new_fee_lost_cash_or_lost_credit_replaces_the_tree(case):
    settings, snapshot, rate, plan = case
    live, fee = done(snapshot, plan), snapshot.markets[MARKET.id].continuous_fee
    cases = [
        (live, rate + settings.movement_tolerance_bps + 1),
        (changed(live, continuous_fee=fee + 1), rate),
    ]
    if buys := plan.standing.assets(buy=True):
        cases.append((evolve(live, cash=buys - 1), rate))
    if sells := plan.standing.units(buy=False):
        cases.append((changed(live, credit=sells - 1), rate))
    for state, target in cases:
        assert plan_ladder(settings, state, MAKER, target).replaces == (plan.tree.root,)


@given(st.integers(320, 680), st.integers(0, 60), st.data())
def test_a_stranger_who_crosses_a_live_ladder_costs_no_gas(rate, depth, data):
    plan = plan_ladder(LADDER, FUNDED, MAKER, rate)
    offer = data.draw(st.sampled_from(plan.tree.offers))
    book = Book(None, offer.tick - 4 * depth) if offer.buy else Book(offer.tick + 4 * depth, None)
    assert plan_ladder(LADDER, changed(done(FUNDED, plan), book=book), MAKER, rate) is None


@given(ladders())
def test_a_tree_filled_to_the_brim_is_replaced_without_a_cancel(case):
    settings, snapshot, rate, plan = case
    spent = Standing(plan.publication, (0,) * len(plan.publication.groups))
    assert plan_ladder(settings, evolve(snapshot, standings=(spent,)), MAKER, rate).replaces == ()


@given(st.integers(510, 1990), st.booleans())
def test_a_filled_best_rung_is_put_back_though_its_side_has_no_room_to_grow(size, buy):
    ladder = evolve(LADDER, higher_rate_budget_assets=101 * ONE) if not buy else LADDER
    snapshot = evolve(FUNDED, cash=size * ONE) if buy else changed(FUNDED, credit=size * ONE)
    snapshot = changed(snapshot, credit=10**4 * ONE) if buy else snapshot
    first = plan_ladder(ladder, snapshot, MAKER, 400)
    live = done(snapshot, first)
    assert plan_ladder(ladder, taken(live, buy=buy, percent=20), MAKER, 400) is None
    second = plan_ladder(ladder, taken(live, buy=buy), MAKER, 400)
    assert offers_of(second, buy=buy)[0].tick == offers_of(first, buy=buy)[0].tick


def test_a_ladder_that_an_earlier_version_capped_in_assets_is_left_as_it_is():
    plan = plan_ladder(LADDER, FUNDED, MAKER, 400)
    sizes = [rung.assets for rung in generate(LADDER, 400, Capacities(1500 * ONE)).sells]
    sizes += [rung.assets for rung in generate(LADDER, 400, Capacities()).buys]
    groups = tuple(
        evolve(group, cap=assets, in_units=False)
        for group, assets in zip(plan.publication.groups, sizes, strict=True)
    )
    live = done(FUNDED, evolve(plan, publication=evolve(plan.publication, groups=groups, serial=0)))
    assert plan_ladder(LADDER, later(live, 600), MAKER, 400) is None
    successor = plan_ladder(LADDER, taken(live, buy=False), MAKER, 400)
    assert all(group.in_units for group in successor.publication.groups)
