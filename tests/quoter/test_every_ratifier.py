"""The quoter with each ratifier and on each chain, and what is particular to Rate offers."""

import pytest
import trio
from attrs import evolve
from hypothesis import given
from hypothesis import strategies as st

from botkit.testing import simulated
from bots.quoter.midnight import rates, ticks
from bots.quoter.midnight.deployments import BASE, ETHEREUM
from bots.quoter.policies import Maker, MarketView
from bots.quoter.policies.pricing import Level, build_tree
from bots.quoter.sandbox.setting import ONE
from bots.quoter.sandbox.stand_ins import TAKER, take, usdc_market
from tests.support.quoter import quoting, sandbox, sent

DAY = 86_400
# A day from maturity, a Rate offer's tick moves about twice an hour.
DRIFTING = {
    "ratifier": BASE.rate,
    "days_to_maturity": 1,
    "block_seconds": 2,
    "setup": {"offerLifetimeSeconds": DAY // 2, "fillPollSeconds": 300},
}
SLOW = {"loopIntervalSeconds": 300}


@pytest.mark.parametrize(
    ("ratifier", "block_seconds"),
    [(BASE.price, 0.2), (BASE.rate, 0.2), *((address, 12) for address in ETHEREUM.ratifiers)],
    ids=["Base-price", "Base-rate", *(f"Ethereum-{kind}" for kind in ETHEREUM.ratifiers.values())],
)
@simulated
async def test_it_quotes_answers_fills_and_halts(ratifier, block_seconds):
    world = sandbox(ratifier=ratifier, block_seconds=block_seconds, variable_rate=True)
    (market,), per_tree = world.markets, 1 if ratifier == ETHEREUM.ecrecover else 2
    async with quoting(world, wait=90) as process:
        assert [item.offer.ratifier for item in world.takeable()] == [ratifier] * 10
        assert len(world.index.listed(world.maker)) == 10
        for buy in (True, False):
            assert world.fill(market, buy=buy)
            await process.events.next("ladder.published", within=90)
            assert len(world.takeable()) == 10
        assert len(process.events.named("offer.filled")) == 2
        assert not process.events.named("bot.halted")
        process.halt("operator")
        await process.events.next("cleanup.confirmed", within=60)
        assert not world.takeable()
        assert len(world.transactions()) == 3 * (per_tree + 1)


@simulated
async def test_on_ethereum_a_stuck_cancel_is_bid_up_at_each_block():
    world = sandbox(ratifier=ETHEREUM.ecrecover, block_seconds=12)
    async with quoting(world, wait=40) as process:
        world.node.least_tip_wei = 2 * 10**6
        process.halt("operator")
        await process.events.next("cleanup.confirmed", within=150)
        assert len(process.events.named("tx.sent")) > 5
        assert not world.takeable()


@simulated
async def test_a_rate_ladder_keeps_its_rates_and_is_not_replaced_as_its_ticks_rise():
    world = sandbox(**DRIFTING, ladder=SLOW, bootstrap=True)
    async with quoting(world):
        offers = [item.offer for item in world.takeable()]
        wanted = [(True, 380), *((True, 430 + 25 * rung) for rung in range(5))]
        wanted += [(False, 370 - 25 * rung) for rung in range(5)]
        expected = [rates.per_second(rate_bps, buy=buy) for buy, rate_bps in wanted]
        assert sorted(offer.rate for offer in offers) == sorted(expected)
        await trio.sleep(3600)
        assert [item.offer for item in world.takeable()] == offers
        assert all(offer.tick_at(world.api_chain.time(), 4) > offer.tick for offer in offers)
        assert sorted(sent(world)) == ["publish", "publish", "ratify", "ratify"]


@pytest.mark.parametrize("bootstrap", [False, True])
@simulated
async def test_the_cash_pays_for_every_rate_buy_at_the_price_of_its_last_second(bootstrap):
    entry = {"offerSize": 2_000 * ONE}
    setting = {"cash": 1_000 * ONE, "credit": 0, "bootstrap": bootstrap, "bootstrap_entry": entry}
    world = sandbox(**DRIFTING, **setting, ladder=SLOW)
    async with quoting(world) as process:
        await process.kill()
        buys = world.takeable()
        await trio.sleep(buys[0].offer.expiry - world.node.head.timestamp - 60)
        for item in buys:
            world.node.transact(
                TAKER, take(world.stand_ins.at_best_tick(item), item.offer.max_units)
            )
        assert world.node.read(world.midnight.balance(BASE.usdc)) < ONE


@simulated
async def test_a_strangers_rate_buy_is_kept_clear_of_at_the_tick_that_it_has_risen_to():
    world = sandbox(days_to_maturity=2, block_seconds=2)
    (market,) = world.markets
    world.post_stranger(market, buy=True, rate_bps=340, seconds=DAY, ratifier=BASE.rate)
    await trio.sleep(6 * 3600)
    while (
        bid := world.index.takeable(market.id, buy=True)[0]
    ).reported_tick == bid.item.offer.tick:
        await trio.sleep(1)
    async with quoting(world):
        sells = [item.offer.tick for item in world.takeable() if not item.offer.buy]
        assert min(sells) == bid.item.offer.tick + 4


@simulated
async def test_a_ladder_that_outlived_a_change_of_ratifier_is_replaced():
    async with quoting(world := sandbox()) as process:
        await process.kill()
        world.stand_ins.fund(world.maker, 0, [BASE.rate])
        contracts = evolve(process.config.contracts, ratifier_address=BASE.rate)
        process.config = evolve(process.config, contracts=contracts)
        await process.start()
        await trio.sleep(30)
        assert [item.offer.ratifier for item in world.takeable()] == [BASE.rate] * 10


def test_levels_whose_ticks_have_one_price_are_one_rate_offer():
    market, maker = usdc_market(15 * 3600), Maker(TAKER, BASE.rate, 300)
    view = MarketView(market=market, credit=0, tick_spacing=4, continuous_fee=0)
    assert ticks.price(6340) == ticks.price(6344)
    levels = [Level(True, tick, 100 * ONE) for tick in (6340, 6344)]
    _, (group,) = build_tree(levels, maker, view, market.maturity - 300)
    assert group.assets(group.cap) == 200 * ONE


@given(
    buy_bps=st.integers(1, 3000),
    sell_bps=st.integers(1, 3000),
    seconds_left=st.integers(300, 400 * DAY),
    elapsed=st.floats(0, 1),
)
def test_rate_offers_start_at_their_levels_and_never_cross(
    buy_bps, sell_bps, seconds_left, elapsed
):
    """Whatever rates they were designed at, the levels are as close as two can be."""
    tick = rates.best_tick(rates.per_second(buy_bps, buy=True), seconds_left, 4, buy=True)
    buy, sell = Level(True, tick, 1, buy_bps), Level(False, tick + 4, 1, sell_bps)
    later, prices = int(seconds_left * (1 - elapsed)), []
    for level in (buy, sell):
        rate = level.rate(seconds_left, 4)
        first, last = (
            rates.best_tick(rate, left, 4, buy=level.buy) for left in (seconds_left, later)
        )
        assert ticks.price(first) == ticks.price(level.tick)
        prices.append(ticks.price(last))
    assert prices[0] <= prices[1]
