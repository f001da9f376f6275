"""The maker's offers of every ratifier, signer and token, found in the Mempool's logs."""

import pytest
import trio
from attrs import evolve
from coincurve import PrivateKey

from botkit.abi import Contract
from botkit.testing import running, simulated
from bots.quoter.cli import bot
from bots.quoter.midnight import contracts
from bots.quoter.midnight.contracts import Ratifier
from bots.quoter.midnight.deployments import BASE
from bots.quoter.midnight.market import MAX_CAP
from bots.quoter.midnight.ticks import WAD, price
from bots.quoter.sandbox.by_hand import address_of, alone, offer_at
from bots.quoter.sandbox.setting import ONE
from bots.quoter.sandbox.stand_ins import TAKER
from tests.support.quoter import command, markets_quoted, quoting, sandbox, sent

BY_CALL = pytest.mark.parametrize(
    "ratifier", [BASE.setter, BASE.price, BASE.rate], ids=["setter", "price", "rate"]
)


def publish(world, ratifier, *, market=None, key=None, ratified=True, **changes):
    """A buy in the maker's name, which another program made."""
    offer = offer_at(
        500,
        maker=world.maker,
        ratifier=ratifier,
        market=market or world.markets[0],
        buy=True,
        assets=500 * ONE,
        start=world.node.sync().timestamp,
        seconds=3000,
    )
    item = alone(evolve(offer, **changes), key or world.key)
    authorise(world, ratifier)
    if ratified and ratifier != BASE.ecrecover:
        set_root(world, item, ratified=True)
    world.node.transact(TAKER, contracts.publish([item]))
    return item


def authorise(world, agent):
    signature = "setIsAuthorized(address,bool,address)"
    world.node.transact(
        world.maker, Contract(BASE.midnight).call(signature, agent, True, world.maker)
    )


def set_root(world, item, *, ratified):
    ratifier = Ratifier(item.offer.ratifier, world.maker)
    world.node.transact(
        world.maker, (ratifier.ratify if ratified else ratifier.revoke)(item.offer.hash)
    )


async def invalidate_without_the_api(world, publishing):
    async with running(bot, world) as process:
        await process.kill()
        world.providers["api"].fail(503)
        published = publishing()
        code, _ = await command("invalidate", process, world)
        assert code == 0
        return published


@BY_CALL
@simulated
async def test_a_ratified_tree_keeps_its_market_unquoted_and_a_forged_one_does_not(ratifier):
    world = sandbox(markets=2)
    world.api_chain.lag_seconds = 600
    publish(world, ratifier)
    publish(world, ratifier, market=world.markets[1], ratified=False)
    async with quoting(world):
        assert markets_quoted(world) == {world.markets[1]}


@BY_CALL
@simulated
async def test_a_withdrawn_root_stops_nothing_until_it_is_ratified_again(ratifier):
    world = sandbox()
    set_root(world, item := publish(world, ratifier), ratified=False)
    async with quoting(world, wait=100):
        assert markets_quoted(world) == {world.markets[0]}
        set_root(world, item, ratified=True)
        await trio.sleep(30)
        assert not markets_quoted(world)


@BY_CALL
@pytest.mark.parametrize("withdrawn", [False, True])
@simulated
async def test_what_invalidate_cancels_cannot_be_revived(ratifier, withdrawn):
    def publishing():
        item = publish(world, ratifier)
        assert world.stand_ins.takeable(item)
        set_root(world, item, ratified=not withdrawn)
        return item

    item = await invalidate_without_the_api(world := sandbox(), publishing)
    assert not world.node.read(Ratifier(ratifier, world.maker).accepts(item.offer.hash))
    set_root(world, item, ratified=True)
    assert not world.stand_ins.takeable(item)


@BY_CALL
@simulated
async def test_invalidate_spends_no_gas_on_a_forgery(ratifier):
    world = sandbox()
    item = await invalidate_without_the_api(world, lambda: publish(world, ratifier, ratified=False))
    assert world.node.read(world.midnight.consumed(item.offer.group)) < MAX_CAP
    assert sent(world) == []


@simulated
async def test_invalidate_finds_offers_in_any_loan_token():
    world = sandbox()
    market = evolve(world.markets[0], loan_token=bytes([0xDA] * 20))
    item = await invalidate_without_the_api(
        world, lambda: publish(world, BASE.ecrecover, market=market)
    )
    assert not world.node.read(Ratifier(BASE.ecrecover, world.maker).accepts(item.offer.hash))


@pytest.mark.parametrize("is_delegate", [True, False])
@simulated
async def test_invalidate_finds_what_a_delegate_signed_and_no_one_else(is_delegate):
    world, signer = sandbox(), PrivateKey(bytes([7] * 32))
    if is_delegate:
        authorise(world, address_of(signer))
    item = await invalidate_without_the_api(
        world, lambda: publish(world, BASE.ecrecover, key=signer)
    )
    assert not world.stand_ins.takeable(item)
    assert sent(world) == ["cancel"] * is_delegate


def buys(world):
    return [item.offer for item in world.takeable() if item.offer.buy]


@simulated
async def test_a_rate_buy_in_units_reserves_the_cash_that_it_will_cost_at_its_expiry():
    world = sandbox(cash=2000 * ONE)
    market, units = world.unquoted_market, 1000 * ONE
    publish(world, BASE.rate, market=market, max_assets=0, max_units=units, expiry=market.maturity)
    async with quoting(world):
        cash = world.node.read(world.midnight.balance(BASE.usdc))
        bid = sum(buy.max_assets or buy.max_units * price(buy.tick) // WAD for buy in buys(world))
        assert 900 * ONE < bid <= cash - units


@simulated
async def test_a_rate_buy_in_assets_could_bring_any_credit_so_nothing_more_is_bid():
    world = sandbox()
    publish(world, BASE.rate, market=world.unquoted_market)
    async with quoting(world):
        assert world.takeable()
        assert not buys(world)
