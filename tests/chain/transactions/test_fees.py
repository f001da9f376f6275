"""Bids and their replacements."""

from hypothesis import given
from hypothesis import strategies as st

from botkit.chain import Fees
from botkit.chain.transactions.fees import bid, replacement_fee, urgent_bid

WEI = st.integers(0, 10**12)
OLD = st.none() | st.builds(lambda cap, tip: Fees(cap + 1, min(tip, cap)), WEI, WEI)


@given(st.sampled_from([bid, urgent_bid]), WEI, WEI, st.integers(1, 10**13), OLD)
def test_a_bid_is_within_the_ceiling_and_a_tenth_more_on_both_fees(how, base, tip, ceiling, old):
    new = how(base, tip, ceiling, old)
    assert (new is None) == (old is not None and replacement_fee(old.max_fee_wei) > ceiling)
    if new:
        assert new.tip_wei <= new.max_fee_wei <= ceiling
    if new and old:
        assert 10 * new.max_fee_wei > 11 * old.max_fee_wei
        assert 10 * new.tip_wei > 11 * old.tip_wei


@given(WEI, WEI, st.integers(0, 10**13), OLD)
def test_a_cancel_can_be_outbid_or_has_all_the_tip_there_is(base, tip, headroom, old):
    ceiling = headroom + (replacement_fee(old.max_fee_wei) if old else 1)  # so that there is a bid
    new = urgent_bid(base, tip, ceiling, old)
    assert urgent_bid(base, tip, ceiling, new) or new.tip_wei == ceiling
    assert new.max_fee_wei >= base or base + tip > ceiling
