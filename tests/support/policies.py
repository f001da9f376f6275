"""States for testing the quoter's policies, and what takers and the chain do to them."""

from attrs import evolve
from hypothesis import assume
from hypothesis import strategies as st

from bots.quoter.policies import (
    Book,
    BootstrapSettings,
    LadderSettings,
    MarketView,
    Snapshot,
    Standing,
    plan_bootstrap,
    plan_ladder,
)
from bots.quoter.strategies import MAKER, MARKET, ladder_settings, snapshots

ONE = 10**6
LADDER = LadderSettings(
    market_id=MARKET.id,
    quote_premium_bps=0,
    spread_bps=60,
    step_bps=25,
    rung_count=5,
    size_skew_bps=1500,
    lower_rate_budget_assets=2000 * ONE,
    higher_rate_budget_assets=2000 * ONE,
    target_market_exposure_assets=10**6 * ONE,
    maximum_total_exposure_assets=10**6 * ONE,
    minimum_offer_assets=101 * ONE,
    group_mode="shared-rung",
    loop_interval_seconds=60,
    movement_tolerance_bps=10,
    minimum_rate_bps=200,
    maximum_rate_bps=800,
)
BOOTSTRAP = BootstrapSettings(
    market_id=MARKET.id,
    credit_target=20_000 * ONE,
    acceptance_assets=0,
    offer_size=500 * ONE,
    premium_bps=-50,
    maximum_market_exposure=10**6 * ONE,
    maximum_total_exposure=10**6 * ONE,
    minimum_rate_bps=200,
    maximum_rate_bps=800,
    auto_refill=True,
)
FUNDED = Snapshot(
    block_number=1,
    time=MARKET.maturity - 30 * 86_400,
    cash=10**6 * ONE,
    markets={
        MARKET.id: MarketView(market=MARKET, credit=1500 * ONE, tick_spacing=4, continuous_fee=0)
    },
)


@st.composite
def ladders(draw, *, books=False):
    """Settings, a snapshot and a target rate, with the plan that publishes a ladder for them.

    Hypothesis fails a test for which too few draws come to a plan, so none can pass without one.
    """
    settings = evolve(draw(ladder_settings()), group_mode="shared-rung")
    snapshot = draw(snapshots())
    snapshot = snapshot if books else changed(snapshot, book=Book())
    least = settings.minimum_offer_assets
    if draw(st.booleans()):
        snapshot = evolve(snapshot, cash=snapshot.cash + 20 * least)
    if draw(st.booleans()):
        snapshot = changed(snapshot, credit=draw(st.integers(least, 20 * least)))
    centre = draw(st.integers(settings.minimum_rate_bps, settings.maximum_rate_bps))
    rate = centre - settings.quote_premium_bps
    assume(plan := plan_ladder(settings, snapshot, MAKER, rate))
    return settings, snapshot, rate, plan


def done(snapshot, plan):
    """The snapshot once the plan is on chain and in the ledger."""
    if not (plan and plan.publication):
        return snapshot.after(plan) if plan else snapshot
    publication = evolve(plan.publication, published_in=1)
    spent = [tree.publication.key for tree in snapshot.of(*plan.slot)]
    after = snapshot.after(evolve(plan, publication=publication, replaces=spent))
    return evolve(after, latest_trees={**after.latest_trees, plan.slot: publication})


def changed(snapshot, **view):
    views = {**snapshot.markets, MARKET.id: evolve(snapshot.markets[MARKET.id], **view)}
    return evolve(snapshot, markets=views)


def later(snapshot, seconds):
    return evolve(snapshot, time=snapshot.time + seconds)


def taken(snapshot, *, buy, percent=100, kind="ladder"):
    """The snapshot once a taker has had some of the best offer that is left on one side."""
    (tree,) = snapshot.of(kind, MARKET.id)
    group, left = tree.open_groups(buy=buy)[0]
    units, groups = left * percent // 100, tree.publication.groups
    lefts = tuple(
        room - units * (other == group) for other, room in zip(groups, tree.left, strict=True)
    )
    consumed = tuple(other.cap - room for other, room in zip(groups, lefts, strict=True))
    publication, sign = evolve(tree.publication, consumed=consumed), 1 if buy else -1
    others = snapshot.without(kind, MARKET.id).standings
    return evolve(
        changed(snapshot, credit=snapshot.markets[MARKET.id].credit + sign * units),
        cash=snapshot.cash - sign * group.assets(units),
        standings=(*others, Standing(publication, lefts)),
        latest_trees={**snapshot.latest_trees, (kind, MARKET.id): publication},
    )


def offers_of(*plans, buy=None):
    offers = (offer for plan in plans if plan and plan.tree for offer in plan.tree.offers)
    return [offer for offer in offers if buy in (None, offer.buy)]


def ladder(snapshot, settings=LADDER, rate=400):
    return plan_ladder(settings, snapshot, MAKER, rate)


def bootstrap(snapshot, settings=BOOTSTRAP):
    return plan_bootstrap(settings, snapshot, MAKER, 400, reached_before=False)


def ticks(plan, *, buy):
    return [offer.tick for offer in offers_of(plan, buy=buy)]
