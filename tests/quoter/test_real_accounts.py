"""The report against Morpho's own bytecode on anvil, with every kind of fee switched on."""

import pytest

from botkit.abi import ZERO_ADDRESS, Contract, decode, to_hex, words
from bots.quoter.midnight.contracts import Midnight
from bots.quoter.midnight.deployments import BASE
from bots.quoter.midnight.market import MARKET_ABI
from bots.quoter.sandbox import Setting
from bots.quoter.sandbox.setting import ONE
from bots.quoter.sandbox.stand_ins import MOST_CBPS, MOST_CONTINUOUS_FEE, TAKER, take, withdraw
from tests.quoter.test_real_contracts import MAKER, MARKET, base  # noqa: F401
from tests.support.processes import botkit, events_of, eventually, started

pytestmark = pytest.mark.anvil

CONTRACT = Contract(BASE.midnight)
(STRUCT,) = decode(MARKET_ABI, words(32) + MARKET.encoded)


def chain_has(anvil, block):
    """The maker's cash, and its credit by the contract's own sums."""
    view = CONTRACT.call(
        f"updatePositionView({MARKET_ABI},bytes32,address)", STRUCT, MARKET.id, MAKER
    )
    answers = [
        anvil("eth_call", {"to": to_hex(call.to), "data": to_hex(call.data)}, hex(block))
        for call in (Midnight(BASE.midnight, MAKER).balance(MARKET.loan_token), view)
    ]
    return [int(answer[:66], 16) for answer in answers]


def balanced_report(anvil):
    """The market's figures. None may have been copied from the chain to make them agree."""
    done = botkit("quoter", "report", "--json")
    (report,) = events_of(done.stdout)
    (row,) = report["markets"]
    assert [report["cash"], row["credit"]] == chain_has(anvil, report["block"])
    assert (report["transfers"], row["unexplained_units"]) == (0, 0)
    assert report["cash"] == 10_000 * ONE + row["cash_flow"]
    gone = row["sold_units"] + row["redeemed"] + row["continuous_fees"] + row["losses"]
    assert row["credit"] == row["bought_units"] - gone
    return row


def write_off_debt(anvil):
    """The collateral's price falls so far that a liquidation finds bad debt."""
    (collateral,) = MARKET.collaterals
    debt = anvil.read(Midnight(BASE.midnight, TAKER).position(MARKET.id)).debt
    price = debt * 10**36 // 10**12
    anvil("anvil_setCode", to_hex(collateral.oracle), f"0x7f{price:064x}5f5260205ff3")
    signature = (
        f"liquidate({MARKET_ABI},uint256,uint256,uint256,address,bool,address,address,bytes)"
    )
    anvil.transact(
        TAKER, CONTRACT.call(signature, STRUCT, 0, 0, 0, TAKER, False, TAKER, ZERO_ADDRESS, b"")
    )


def test_the_reports_cash_and_credit_are_the_chains_to_the_unit(base):  # noqa: F811
    anvil = base.anvil
    fees = [
        CONTRACT.call("setMarketContinuousFee(bytes32,uint256)", MARKET.id, MOST_CONTINUOUS_FEE)
    ]
    for index, cbps in enumerate(MOST_CBPS):
        signature = "setMarketSettlementFee(bytes32,uint256,uint256)"
        fees.append(CONTRACT.call(signature, MARKET.id, index, cbps * 10**12))
    for call in fees:
        anvil.transact(TAKER, call)
    base.configure(Setting(ladder={"loopIntervalSeconds": 600}))
    with started("quoter", "start") as bot:
        bot.until("ladder.published")
        base.fill_best_buy()
        bot.until("ladder.published")
        eventually(lambda: bot.named("offer.filled"))  # the reader may see a fill before its log
        base.jump(600)
        for buy, units in (False, 3_333_333), (True, 2), (True, 1_234_567), (False, 7):
            item = next(item for item in base.takeable() if item.offer.buy == buy)
            anvil.transact(TAKER, take(item, units))
            eventually(lambda units=units: bot.named("offer.filled")[-1]["units"] == units)
        running = balanced_report(anvil)
        assert running["trades"] == 5
        assert min(running["continuous_fees"], running["sold_assets"]) > 0
        assert bot.stop() == 0
    assert not bot.named("accounts.adjusted")

    write_off_debt(anvil)
    base.jump(31 * 86_400)
    matured = balanced_report(anvil)
    assert matured["losses"] > ONE
    repay = f"repay({MARKET_ABI},uint256,address,address,bytes)"
    debt = anvil.read(Midnight(BASE.midnight, TAKER).position(MARKET.id)).debt
    anvil.transact(TAKER, CONTRACT.call(repay, STRUCT, debt, TAKER, ZERO_ADDRESS, b""))
    anvil.transact(MAKER, withdraw(MARKET, matured["credit"], MAKER))
    closed = balanced_report(anvil)
    assert (closed["credit"], closed["cost_basis"]) == (0, 0)
    assert closed["realised_profit"] == closed["marked_profit"] == closed["cash_flow"]
