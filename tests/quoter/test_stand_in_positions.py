"""Fees, losses and withdrawals at the stand-in for Midnight, and the events that tell of them."""

from random import Random
from types import SimpleNamespace

import trio

from botkit.abi import words
from botkit.testing import simulated
from bots.quoter.midnight import contracts
from bots.quoter.midnight.events import (
    ACCOUNT_TOPICS,
    Take,
    UpdatePosition,
    Withdraw,
    position_event,
)
from bots.quoter.sandbox import QuoterSandbox
from bots.quoter.sandbox.setting import ONE
from bots.quoter.sandbox.stand_ins import TAKER


def makers_events(world):
    world.node.sync()
    logs = [
        SimpleNamespace(address=address, topics=topics, data=data)
        for block in world.node.busy_blocks()
        for included in block.transactions
        for address, topics, data in included.result.logs
    ]
    return [
        position_event(log)
        for log in logs
        for position, kinds in ACCOUNT_TOPICS.items()
        if log.topics[0] in [kind.topic for kind in kinds]
        and log.topics[position] == words(world.maker)
    ]


def credit_and_cash_by(events, maker):
    credit = cash = 0
    for event in events:
        match event:
            case Take() if event.buyer == maker:
                credit, cash = credit + event.units, cash - event.buyer_assets
            case Take():
                credit, cash = credit - event.units, cash + event.seller_assets
            case UpdatePosition():
                credit -= event.credit_decrease
            case Withdraw():
                credit, cash = credit - event.units, cash + event.units
    return credit, cash


@simulated
async def test_the_makers_events_add_up_to_its_credit_and_cash():
    world = QuoterSandbox(Random(0))
    (market,), read, midnight = world.markets, world.node.read, world.midnight
    world.charge_fees(market)
    for buy in (True, False):
        item = world.sign(world.key, market, buy=buy, rate_bps=400, assets=500 * ONE)
        world.node.transact(TAKER, contracts.publish([item]))
    steps = [
        lambda: world.fill(market, buy=True),
        lambda: world.inflict_loss(market, 1000),
        lambda: world.fill(market, buy=False),
        lambda: world.redeem(market),
    ]
    for step in steps:
        step()
        await trio.sleep(3600)
        events = makers_events(world)
        credit, cash = credit_and_cash_by(events, world.maker)
        assert credit == read(midnight.position(market.id)).credit
        assert cash + 11_500 * ONE == read(midnight.balance(market.loan_token))
    assert credit < ONE
    updates = [event for event in events if isinstance(event, UpdatePosition)]
    fees = sum(update.accrued_fee for update in updates)
    assert fees > 0
    assert (sum(update.credit_decrease for update in updates) - fees) // ONE == 200
    assert sum(e.buyer_assets - e.seller_assets for e in events if isinstance(e, Take)) > 0


@simulated
async def test_a_strangers_offer_is_in_the_book_at_any_size():
    world = QuoterSandbox(Random(0))
    for assets in (ONE // 10, 300 * ONE):
        world.post_stranger(world.markets[0], buy=True, rate_bps=400, assets=assets)
    await trio.sleep(1)
    book = world.index.takeable(world.markets[0].id, buy=True)
    assert [entry.assets for entry in book] == [ONE // 10, 300 * ONE]
