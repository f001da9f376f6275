"""The liquidator's policy, against Morpho Blue's own code."""

from collections import Counter
from math import inf
from types import SimpleNamespace

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from botkit.testing import Node, Reverted
from botkit.testing.simulation import EPOCH
from examples.liquidator.policy import Market, decide, with_interest
from examples.liquidator.sandbox import LIQUIDATE, PAR, PLENTY, UNIT, Blue

LIQUIDATOR, BORROWER, NEIGHBOUR = (bytes([byte] * 20) for byte in (0xB1, 0xB2, 0xB3))
LLTVS = [385 * 10**15, 77 * 10**16 + 1, 945 * 10**15]  # the first has the capped incentive


def of_any_size(least_digits, most_digits):
    digits = st.integers(least_digits, most_digits)
    return digits.flatmap(lambda count: st.integers(10 ** (count - 1), 10**count))


@pytest.fixture
def blue():
    return Blue(Node(31337, genesis_time=EPOCH), LIQUIDATOR)


def set_price(blue, market, price):
    blue.chain.edit(market.oracle.address, storage={0: price})


def borrow_assets_now(blue, market):
    node, totals = blue.chain, blue.chain.read(blue.morpho.call("market", market.id))
    rate = node.read(market.irm.call("borrowRateView", market.params, totals))
    seconds = node.head.timestamp - totals.last_update
    return with_interest(totals.total_borrow_assets, rate, seconds), totals.total_borrow_shares


def check(blue, market, percent, nudge, funds):
    """Hold one decision against Morpho, and return which kind it was."""
    node, position = blue.chain, blue.position(market, BORROWER)
    assets, shares = borrow_assets_now(blue, market)
    debt = -(-position.borrow_shares * (assets + 1) // (shares + 10**6))
    least_worth = -(-debt * UNIT // market.lltv)
    least_healthy_price = -(-least_worth * PAR // position.collateral)
    set_price(blue, market, price := least_healthy_price * percent // 100 + nudge)
    seen = Market(SimpleNamespace(lltv=market.lltv), price, assets, shares)

    def decided(least_profit):
        limits = SimpleNamespace(most_repaid=PLENTY, least_profit=least_profit)
        return decide(seen, position, limits, funds)

    def liquidate(amounts):
        return blue.morpho.call("liquidate", market.params, BORROWER, *amounts, b"")

    if not (order := decided(-inf)):
        with pytest.raises(Reverted, match="position is healthy"):
            node.read(liquidate((0, 1)), sender=LIQUIDATOR)
        return "healthy"
    if order.amounts == (0, 0):
        assert decided(1) is None
        return "dust"
    seized, repaid = node.read(liquidate(order.amounts), sender=LIQUIDATOR)
    profit = seized * price // PAR - repaid
    assert (order.cost, decided(profit), decided(profit + 1)) == (repaid, order, None)

    node.mine(300)  # ten minutes of interest must not spoil it, or take it past the funds
    mined = node.transact(LIQUIDATOR, liquidate(order.amounts))
    (done,) = filter(None, map(LIQUIDATE.decode, mined.result.logs))
    assert done.repaid_assets <= funds
    if done.bad_debt_shares:
        return "bad debt"
    return "in part" if blue.position(market, BORROWER).borrow_shares else "in full"


def test_morpho_agrees_with_every_decision_to_the_last_unit(blue):
    node, markets, kinds = blue.chain, [blue.open_market(lltv) for lltv in LLTVS], Counter()
    for market in markets:  # so that a share is no longer a round part of an asset
        blue.borrow(market, NEIGHBOUR, 10**6 * UNIT, 31_415 * UNIT + 9)
    height = node.mine(10**6).number

    @given(
        market=st.sampled_from(markets),
        assets=of_any_size(2, 22),
        collateral=of_any_size(2, 26),
        blocks=of_any_size(1, 7),
        percent=st.sampled_from([100, 100, 99, 96, 80, 40, 10]),
        nudge=st.sampled_from([-1, 0]),
        funds=st.just(PLENTY) | of_any_size(1, 22),
    )
    # Funds that cover the collateral and not the debt.
    @example(
        market=markets[1],
        assets=UNIT,
        collateral=UNIT,
        blocks=1,
        percent=40,
        nudge=0,
        funds=UNIT * 9 // 10,
    )
    def holds(market, assets, collateral, blocks, percent, nudge, funds):
        node.reorg(node.head.number - height, requeue=False)
        set_price(blue, market, 10 * assets * PAR // collateral)
        blue.borrow(market, BORROWER, collateral, assets)
        node.mine(blocks)
        kinds[check(blue, market, percent, nudge, funds)] += 1

    holds()
    assert kinds.keys() >= {"healthy", "in full", "in part", "bad debt"}
