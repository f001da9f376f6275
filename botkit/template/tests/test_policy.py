"""Properties of the policy, over inputs that hypothesis chooses."""

from hypothesis import given
from hypothesis import strategies as st
from mybot.config import Pricing
from mybot.policy import Reading, next_offer

from botkit.testing.strategies import amounts

pricings = st.builds(Pricing, markup_bps=st.integers(1, 1000), tolerance_bps=st.integers(0, 1000))
prices = amounts(1, 10**30)


@given(pricings, prices, amounts(0, 10**30))
def test_the_offer_ends_up_above_the_price(pricing, price, offer):
    assert (next_offer(pricing, Reading(price, offer)) or offer) > price


@given(pricings, prices)
def test_an_unchanged_price_costs_no_gas(pricing, price):
    posted = next_offer(pricing, Reading(price, offer=0))
    assert next_offer(pricing, Reading(price, posted)) is None
