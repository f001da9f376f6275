"""The whole liquidator on a real node, which mines only when a test says so."""

from contextlib import asynccontextmanager
from pathlib import Path

import pytest
import trio

from botkit.abi import from_hex, to_hex
from botkit.chain import GWEI, LocalSigner
from botkit.config import Secret
from botkit.testing import supervised
from examples.liquidator.bot import bot
from examples.liquidator.sandbox import PAR, UNIT, Blue

pytestmark = pytest.mark.anvil

KEY = "11" * 32
BORROWERS = [bytes([0xC0 + number] * 20) for number in range(10)]
REVERTS, BURNS_GAS = from_hex("0x5f5ffd"), from_hex("0xfe")
ODD_ORACLES = {
    "reverts": REVERTS,
    "burns its gas": BURNS_GAS,
    "returns nothing": from_hex("0x00"),
    "returns one byte": from_hex("0x60015ff3"),
    "returns zero": from_hex("0x60205ff3"),
    "returns the greatest number": from_hex("0x5f195f5260205ff3"),
}


@pytest.fixture
def blue(anvil):
    return Blue(anvil, LocalSigner(Secret(KEY)).address)


def market_with_loans(blue, borrowers):
    market = blue.open_market()
    for borrower in borrowers:
        blue.borrow(market, borrower, 100 * UNIT, 85 * UNIT)
    return market


def set_price(blue, market, percent):
    blue.chain.edit(market.oracle.address, storage={0: PAR * percent // 100})


async def until(condition):
    with trio.fail_after(50):
        while not condition():
            await trio.sleep(0.1)


def pool_size(anvil):
    return int(anvil("txpool_status")["pending"], 16)


@asynccontextmanager
async def liquidating(blue, *markets):
    anvil = blue.chain
    anvil("evm_setAutomine", False)
    anvil.mine()
    Path("bot.yaml").write_text(f"intervalSeconds: 0.5\ntipWei: 777\n{blue.settings(*markets)}")
    variables = {"CHAIN_ID": str(anvil.chain_id), "RPC_URL": anvil.url, "PRIVATE_KEY": KEY}
    if len(markets) == 1:
        variables["WEBSOCKET_URL"] = anvil.url.replace("http", "ws")
    settings = bot.load(Path("bot.yaml"), variables)
    async with bot.build(settings, Path()) as root, supervised(root) as events:
        await until(lambda: events.named("sync.done"))
        yield events
        assert not events.named("bot.halted", "actor.crashed", "tx.reverted")


async def test_ten_loans_that_fall_together_are_liquidated_in_the_next_block(anvil, blue):
    market = market_with_loans(blue, BORROWERS)
    async with liquidating(blue, market) as events:
        set_price(blue, market, 95)
        anvil.mine()
        await until(lambda: pool_size(anvil) == 10)
        anvil.mine()
        assert [blue.position(market, who).borrow_shares for who in BORROWERS] == [0] * 10
        assert {event.fields["tip_wei"] for event in events.named("tx.sent")} == {777}


async def test_odd_oracles_and_paused_tokens_cost_nothing_in_another_market(anvil, blue):
    markets = [market_with_loans(blue, BORROWERS[:1]) for _ in range(len(ODD_ORACLES) + 3)]
    *odd, paused, burning, sound = markets
    async with liquidating(blue, *markets) as events:
        await trio.sleep(1)  # each has answered well before it turns odd
        for market, code in zip(odd, ODD_ORACLES.values(), strict=True):
            anvil.edit(market.oracle.address, code=code)
        anvil.edit(paused.collateral_token.address, code=REVERTS)
        anvil.edit(burning.collateral_token.address, code=BURNS_GAS)
        for market in (paused, burning, sound):
            set_price(blue, market, 95)
        anvil.mine()
        await until(lambda: pool_size(anvil) and len(events.named("loan.missed")) >= 2)
        anvil.mine()
        assert blue.position(sound, BORROWERS[0]).borrow_shares == 0
        assert len(events.named("tx.sent")) == 1
        warnings = " ".join(event.message for event in events.named("market.unpriced"))
        assert [to_hex(market.id) in warnings for market in odd] == [True] * 5 + [False]


async def test_a_loan_that_heals_while_its_transaction_waits_is_not_bid_up(anvil, blue):
    market = market_with_loans(blue, BORROWERS[:1])
    async with liquidating(blue, market) as events:
        set_price(blue, market, 95)
        anvil.mine()
        await until(lambda: pool_size(anvil))
        set_price(blue, market, 100)
        with trio.fail_after(50):
            while len(events.named("tx.sent")) < 2:
                anvil("anvil_setNextBlockBaseFeePerGas", hex(10 * GWEI))  # above its bid
                anvil.mine()
                await trio.sleep(0.5)
        await until(lambda: anvil.mine() or events.named("loan.missed"))
        calls = [event.fields["call"] for event in events.named("tx.sent")]
        assert calls.count("liquidate") == 1
        assert "position is healthy" in events.named("loan.missed")[0].message
