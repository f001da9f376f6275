from attrs import evolve
from hypothesis import assume, given
from hypothesis import strategies as st

from bots.quoter.midnight import payload, ticks
from bots.quoter.midnight.trees import Item
from bots.quoter.policies import (
    Book,
    Standing,
    fault,
    generate,
    plan_bootstrap,
    plan_ladder,
    window,
)
from bots.quoter.strategies import (
    MAKER,
    MARKET,
    bootstrap_settings,
    capacities,
    ladder_settings,
    rates,
    snapshots,
)


def done(snapshot, plan):
    """The snapshot once the plan's tree is on chain."""
    if not (plan and plan.publication):
        return snapshot.after(plan) if plan else snapshot
    return snapshot.after(evolve(plan, publication=evolve(plan.publication, published_in=1)))


def changed(snapshot, **view):
    return evolve(snapshot, markets={MARKET.id: evolve(snapshot.markets[MARKET.id], **view)})


def offers_of(*plans):
    return [offer for plan in plans if plan and plan.tree for offer in plan.tree.offers]


@given(ladder_settings(), rates(), capacities())
def test_sizes_sum_to_the_budget_and_meet_the_floor(settings, centre, room):
    quote = generate(settings, centre, room)
    sells = [settings.lower_rate_budget_assets, room.sell]
    buys = [settings.higher_rate_budget_assets, settings.target_market_exposure_assets, room.buy]
    for rungs, caps in ((quote.sells, sells), (quote.buys, buys)):
        budget = min(cap for cap in caps if cap is not None)
        fundable = budget >= settings.minimum_offer_assets
        assert sum(rung.assets for rung in rungs) == (budget if fundable else 0)
        assert all(rung.assets >= settings.minimum_offer_assets for rung in rungs)
        assert len(rungs) <= settings.rung_count


@given(ladder_settings(), snapshots(), rates())
def test_rates_stay_in_bounds(settings, snapshot, rate):
    left = snapshot.seconds_left(MARKET.id)
    for offer in offers_of(plan_ladder(settings, snapshot, MAKER, rate)):
        assert ticks.apr(offer.tick, left) >= settings.minimum_rate_bps * ticks.BPS
        assert ticks.price(offer.tick) >= ticks.rate_price(settings.maximum_rate_bps, left)


@given(ladder_settings(), st.integers(3600, 10**8), rates())
def test_both_sides_round_in_the_makers_favour(settings, left, rate):
    allowed, asked = window(settings.limits, left, 4), ticks.rate_price(rate, left)
    assume(allowed.lowest <= allowed.highest)
    buy, sell = allowed.tick(rate, buy=True), allowed.tick(rate, buy=False)
    assert ticks.price(buy) <= asked or buy == allowed.lowest
    assert ticks.price(sell) >= asked or sell == allowed.highest


@given(ladder_settings(), bootstrap_settings(), snapshots(), rates(), rates())
def test_own_offers_cross_neither_each_other_nor_the_book(ladder, bootstrap, snapshot, rate, other):
    first = plan_bootstrap(bootstrap, snapshot, MAKER, other, reached_before=False)
    offers = offers_of(first, plan_ladder(ladder, done(snapshot, first), MAKER, rate))
    book = snapshot.markets[MARKET.id].book
    buys, sells = ([o.tick for o in offers if o.buy == buy] for buy in (True, False))
    assert all(buy < sell for buy in buys for sell in [*sells, book.lowest_sell or 10**4])
    assert all(sell > (book.highest_buy or -1) for sell in sells)


@given(ladder_settings(), snapshots(), rates())
def test_a_full_fill_stays_within_the_cash_and_the_caps(settings, snapshot, rate):
    offers = offers_of(plan_ladder(settings, snapshot, MAKER, rate))
    credit = snapshot.markets[MARKET.id].credit
    buys = {o.group: o for o in offers if o.buy}.values()  # of a shared cap, the cheapest is last
    units = sum(((o.max_assets + 1) * ticks.WAD - 1) // ticks.price(o.tick) for o in buys)
    assert sum(o.max_assets for o in buys) <= snapshot.cash
    assert not units or credit + units <= settings.target_market_exposure_assets
    assert sum({o.group: o.max_assets for o in offers if not o.buy}.values()) <= credit


@given(ladder_settings(), snapshots(), rates())
def test_a_plan_passes_the_publishers_check_and_the_codec(settings, snapshot, rate):
    plan = plan_ladder(settings, snapshot, MAKER, rate)
    if plan:
        assert fault(plan.standing, snapshot, plan.limits, snapshot.markets[MARKET.id].book) is None
        items = [Item(offer) for offer in plan.tree.offers]
        assert payload.decode(payload.encode(items)) == items


@given(ladder_settings(), snapshots(), rates(), st.data())
def test_an_unchanged_state_rests_and_so_does_a_move_within_tolerance(
    settings, snapshot, rate, data
):
    plan = plan_ladder(settings, snapshot, MAKER, rate)
    tolerance = settings.movement_tolerance_bps if plan else 0
    moved = rate + data.draw(st.integers(-tolerance, tolerance))
    assert plan_ladder(settings, done(snapshot, plan), MAKER, moved) is None


@given(bootstrap_settings(), snapshots(), rates())
def test_an_unchanged_bootstrap_rests_and_is_safe(settings, snapshot, rate):
    plan = plan_bootstrap(settings, snapshot, MAKER, rate, reached_before=False)
    assert plan is None or fault(plan.standing, snapshot, plan.limits) is None
    assert plan_bootstrap(settings, done(snapshot, plan), MAKER, rate, reached_before=False) is None


@given(bootstrap_settings(), snapshots(), rates())
def test_a_bootstrap_that_was_once_done_refills_only_if_asked_to(settings, snapshot, rate):
    again = plan_bootstrap(settings, snapshot, MAKER, rate, reached_before=True)
    first = plan_bootstrap(settings, snapshot, MAKER, rate, reached_before=False)
    assert again == (first if settings.auto_refill else None)


@given(ladder_settings(), snapshots(), rates())
def test_a_move_a_new_fee_or_lost_cash_replaces_the_tree(settings, snapshot, rate):
    if plan := plan_ladder(settings, snapshot, MAKER, rate):
        live, fee = done(snapshot, plan), snapshot.markets[MARKET.id].continuous_fee
        cases = [
            (live, rate + settings.movement_tolerance_bps + 1),
            (changed(live, continuous_fee=fee + 1), rate),
        ]
        if buys := plan.standing.assets(buy=True):
            cases.append((evolve(live, cash=buys - 1), rate))
        for state, target in cases:
            assert plan_ladder(settings, state, MAKER, target).replaces == (plan.tree.root,)


@given(ladder_settings(), snapshots(), rates(), st.integers(900, 1400), st.integers(900, 1400))
def test_a_stranger_who_crosses_a_live_ladder_costs_no_gas(settings, snapshot, rate, buy, sell):
    snapshot = changed(snapshot, book=Book())
    live = done(snapshot, plan := plan_ladder(settings, snapshot, MAKER, rate))
    whole = plan and not plan.left_out
    assert (
        not whole
        or plan_ladder(settings, changed(live, book=Book(4 * buy, 4 * sell)), MAKER, rate) is None
    )


@given(ladder_settings(), snapshots(), rates())
def test_a_tree_filled_to_the_brim_is_replaced_without_a_cancel(settings, snapshot, rate):
    if plan := plan_ladder(settings, snapshot, MAKER, rate):
        spent = evolve(
            snapshot, standings=(Standing(plan.publication, (0,) * len(plan.publication.groups)),)
        )
        assert plan_ladder(settings, spent, MAKER, rate).replaces == ()
