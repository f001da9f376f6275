"""A property test of a policy of your own. Run it with `pytest examples/test_custom_ladder.py`."""

from attrs import evolve
from hypothesis import given, settings

from bots.quoter.policies import fault, generate, plan_ladder
from bots.quoter.strategies import MAKER, capacities, ladder_settings, rates, snapshots


def keenest_first(config, centre_bps, room, bootstrap_rate_bps):
    """The stock rates, with the largest sizes nearest the centre. It fits `Planner.design`."""

    def rearranged(rungs):
        sizes = sorted((rung.assets for rung in rungs), reverse=True)
        return tuple(evolve(rung, assets=size) for rung, size in zip(rungs, sizes, strict=True))

    quote = generate(config, centre_bps, room, bootstrap_rate_bps)
    return evolve(quote, sells=rearranged(quote.sells), buys=rearranged(quote.buys))


@settings(derandomize=True, database=None)
@given(ladder_settings(), rates(), capacities())
def test_it_offers_as_much_as_the_stock_ladder(config, centre, room):
    ours = keenest_first(config, centre, room, None)
    stock = generate(config, centre, room)
    assert sum(rung.assets for rung in ours.buys) == sum(rung.assets for rung in stock.buys)


@settings(derandomize=True, database=None)
@given(ladder_settings(), snapshots(), rates())
def test_the_publisher_would_accept_every_plan(config, snapshot, rate):
    plan = plan_ladder(config, snapshot, MAKER, rate, design=keenest_first)
    assert plan is None or fault(plan.standing, snapshot, plan.limits) is None
