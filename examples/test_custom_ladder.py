"""A property test of a policy of your own. Run it with `pytest examples/test_custom_ladder.py`."""

from attrs import evolve
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from bots.quoter.policies import fault, generate, plan_ladder
from bots.quoter.strategies import MAKER, capacities, ladder_settings, snapshots


def keenest_first(config, centre_bps, room, bootstrap_rate_bps):
    """The stock rates, with the largest sizes nearest the centre. It fits `Planner.design`."""

    def rearranged(rungs):
        sizes = sorted((rung.assets for rung in rungs), reverse=True)
        return tuple(evolve(rung, assets=size) for rung, size in zip(rungs, sizes, strict=True))

    quote = generate(config, centre_bps, room, bootstrap_rate_bps)
    return evolve(quote, sells=rearranged(quote.sells), buys=rearranged(quote.buys))


def rates_within(config):
    """Targets inside the rate bounds. Around most others there is nothing to quote."""
    return st.integers(max(1, config.minimum_rate_bps), config.maximum_rate_bps)


# `assume` throws away a case with nothing in it to check, and fails the test if too few are left.


@settings(derandomize=True, database=None)
@given(ladder_settings(), capacities(), st.data())
def test_it_offers_as_much_as_the_stock_ladder(config, room, data):
    centre = data.draw(rates_within(config))
    ours = keenest_first(config, centre, room, None)
    stock = generate(config, centre, room)
    assume(stock.buys)
    assert sum(rung.assets for rung in ours.buys) == sum(rung.assets for rung in stock.buys)


@settings(derandomize=True, database=None)
@given(ladder_settings(), snapshots(), st.data())
def test_the_publisher_would_accept_every_plan(config, snapshot, data):
    rate = data.draw(rates_within(config))
    plan = plan_ladder(config, snapshot, MAKER, rate, design=keenest_first)
    assume(plan and plan.tree)
    assert fault(plan.standing, snapshot, plan.limits) is None
