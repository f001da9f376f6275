"""The accounts' arithmetic, on made-up histories."""

from fractions import Fraction

from hypothesis import example, given
from hypothesis import strategies as st

from bots.quoter.accounts.holding import Holding, executed_rate, mark_price
from bots.quoter.accounts.wording import Denomination
from bots.quoter.midnight.market import MAX_CAP, Position
from bots.quoter.midnight.ticks import BPS, WAD, YEAR, div_up

MATURITY = YEAR
amounts = st.one_of(st.integers(0, 20), st.integers(0, 10**30))
prices = st.integers(WAD // 2, WAD)
steps = st.lists(
    st.tuples(
        st.sampled_from(["buy", "sell", "withdraw", "loss"]),
        amounts,
        prices,
        st.integers(0, YEAR // 5),
    ),
    min_size=1,
    max_size=25,
)
# It adds to its credit at another price, sells part of it, and then sells past zero into debt.
THROUGH_ZERO = [
    ("buy", 10**9, WAD * 9 // 10, 5),
    ("buy", 10**9, WAD * 8 // 10, 5),
    ("sell", 10**9, WAD, 5),
    ("sell", 2 * 10**9, WAD, 5),
]


def play(history, *, fees=True):
    """Yields each holding, with the position and cash that Midnight's own rules give."""
    holding, position, cash, time, loss_factor = Holding(), Position(0, 0, 0, 0), 0, 0, 0
    for action, units, price, seconds in history:
        time += seconds
        if action == "loss" and fees:
            loss_factor = MAX_CAP - (MAX_CAP - loss_factor) * price // WAD
            holding = holding.corrected(holding.position, loss_factor, WAD)
        position = position.accrued(loss_factor, MATURITY, time)
        holding = holding.accrued(MATURITY, time)
        credit, pending, debt = position.credit, position.pending_fee, position.debt
        if action == "buy":
            gained, assets = max(0, units - debt), units * price // WAD
            fee = gained * 317_097_919 * max(0, MATURITY - time) // WAD * fees
            credit, pending, debt = credit + gained, pending + fee, debt - units + gained
            holding, cash = holding.after_buy(units, assets, fee, None), cash - assets
        elif action != "loss":
            spent = min(units, credit)
            shed = div_up(pending * spent, credit or 1)
            credit, pending = credit - spent, pending - shed
            if action == "withdraw":
                holding, cash = holding.after_withdrawal(spent, shed), cash + spent
            else:
                assets, debt = div_up(units * price, WAD), debt + units - spent
                holding, cash = holding.after_sell(units, assets, shed, None), cash + assets
        position = Position(credit, pending, loss_factor, time, debt)
        yield holding, position, cash


@given(steps)
@example([("buy", 10**9, WAD // 2, 5), ("loss", 0, WAD // 2, 10**6), ("sell", 10**9, WAD, 5)])
def test_the_books_balance_after_every_step(history):
    for holding, position, cash in play(history):
        assert (holding.position, holding.cash_flow) == (position, cash)
        assert holding.realised == cash + holding.cost
        gone = holding.sold.units + holding.redeemed + holding.continuous_fee + holding.losses
        assert holding.units == holding.bought.units - gone
        assert holding.cost * holding.units >= 0
        assert holding.units or not holding.cost


@given(steps)
@example(THROUGH_ZERO)
def test_cost_is_the_exact_average_cost_to_within_rounding(history):
    units, cost, cash_before = 0, Fraction(0), 0
    for count, (holding, _, cash) in enumerate(play(history, fees=False), 1):
        change, paid = holding.units - units, cash_before - cash
        if units * change >= 0:
            cost += paid
        elif abs(change) <= abs(units):
            cost *= Fraction(holding.units, units)
        else:
            cost = Fraction(paid * holding.units, change)
        units, cash_before = holding.units, cash
        assert abs(holding.cost - cost) <= count


@given(steps, amounts, prices)
@example(THROUGH_ZERO[:2], 5 * 10**9, WAD * 9 // 10)
@example(THROUGH_ZERO[:2], 0, WAD * 9 // 10)
def test_units_that_appear_unexplained_are_no_profit(history, credit, price):
    *_, (before, _, _) = play(history)
    after = before.corrected(Position(credit, 0, 0, 0), 0, price)
    profits = [held.realised + held.value(price) - held.cost for held in (before, after)]
    assert abs(profits[0] - profits[1]) <= 1
    assert (after.cash_flow, after.unexplained) == (before.cash_flow, credit - before.units)


def test_a_worked_example():
    holding = Holding().after_buy(1000, 980, 0, None).after_buy(1000, 990, 0, None)
    holding = holding.after_sell(500, 497, 0, None)
    assert (holding.cost, holding.realised) == (1478, 5)
    assert (holding.value(WAD * 99 // 100), holding.value(None)) == (1485, 1478)
    assert holding.after_withdrawal(1500, 0).realised == 27


@given(st.integers(0, 5000), st.integers(3600, 3 * YEAR))
def test_a_fill_at_a_rates_price_has_that_rate(rate_bps, seconds_left):
    rate = executed_rate(WAD, mark_price(rate_bps, seconds_left), seconds_left)
    assert abs(rate - rate_bps * BPS) < BPS // 1000


def test_dust_and_matured_fills_have_no_rate_and_matured_credit_is_worth_its_face():
    assert (executed_rate(1, 0, YEAR), executed_rate(10, 9, 0)) == (None, None)
    assert (mark_price(None, 0), mark_price(None, 1)) == (WAD, None)


def test_amounts_keep_their_sign_and_every_digit():
    usdc, raw = Denomination("USDC", 6), Denomination("raw", 0)
    assert [usdc(-1_234_995_000), usdc(-4_999), usdc(-1, 6)] == ["-1,235.00", "0.00", "-0.000001"]
    assert raw(10**24 + 1) == "1,000,000,000,000,000,000,000,001"
