"""Following the maker's fills: each is kept once, and no trouble with them stops the quoting."""

import sqlite3
from contextlib import closing

import httpx
import pytest
import trio

from botkit import now
from botkit.testing import simulated
from bots.quoter.ledger import Ledger
from bots.quoter.midnight import payload
from bots.quoter.midnight.events import TAKE
from bots.quoter.midnight.ticks import BPS
from bots.quoter.sandbox.setting import ONE
from bots.quoter.sandbox.stand_ins import take
from tests.support.accounts import entries, stored
from tests.support.meddling import rewrite
from tests.support.quoter import failing, quoting, sandbox

SLOW_LOOP = {"loopIntervalSeconds": 600}


def asks_for_fills(request):
    return TAKE.topic.hex().encode() in request.content


def cash(world):
    world.node.sync()
    return world.node.read(world.midnight.balance(world.markets[0].loan_token))


@simulated
async def test_a_fill_is_kept_with_its_terms_and_answered_whatever_the_loop_interval():
    world = sandbox(ladder=SLOW_LOOP, block_seconds=0.2)
    world.charge_fees(market := world.markets[0])
    world.node.mine()
    async with quoting(world) as process:
        before, began = cash(world), now()
        units = world.fill(market, buy=True)
        event = await process.events.next("offer.filled", within=3)
        await process.events.next("ladder.published", within=began + 5 - now())
        (fill,) = entries(process, "fill")
        assert (fill.buy, fill.units, fill.assets) == (True, units, before - cash(world))
        assert 400 * BPS < fill.rate < 450 * BPS
        assert min(fill.settlement_fee, fill.pending_fee) > 0
        assert world.node.included[fill.transaction].block_number == fill.block
        released = {"market": market.id, "side": "buy", "assets": fill.assets}
        assert released.items() <= event.fields.items()


@simulated
async def test_watching_for_fills_costs_about_one_call_a_poll():
    world = sandbox(ladder=SLOW_LOOP, block_seconds=0.2, markets=3)
    async with quoting(world):
        before = world.providers["rpc"].calls.copy()
        await trio.sleep(300)
        calls = world.providers["rpc"].calls - before
        assert calls["eth_getLogs"] <= 300 // 30 + 1
        assert 300 // 2 <= calls.total() <= 300 // 2 + 5 * (300 // 30)


@simulated
async def test_ten_markets_and_their_fills_fit_fifteen_calls_a_second():
    ladder = SLOW_LOOP | {"rungCount": 1, "maximumTotalExposureAssets": 10**11}
    world = sandbox(ladder=ladder, block_seconds=0.2, markets=10, cash=10**11)
    world.providers["rpc"].meter(15)
    world.providers["rpc"].latency_seconds = 0.05
    async with quoting(world, wait=120) as process:
        assert world.fill(world.markets[0], buy=True)
        await process.events.next("ladder.published", within=8)
        assert not process.events.named("bot.halted", "accounts.stalled")


@simulated
async def test_fills_while_it_is_dead_or_halted_are_kept_once():
    async with quoting(world := sandbox()) as process:
        world.fill(world.markets[0], buy=True, percent=10)
        await process.events.next("offer.filled")
        await process.kill()
        world.fill(world.markets[0], buy=True, percent=20)
        await trio.sleep(900)
        await process.start()
        await trio.sleep(60)
        world.fill(world.markets[0], buy=True, percent=30)
        process.halt("by the test")
        await trio.sleep(60)
        assert len(entries(process, "fill")) == len(process.events.named("offer.filled")) == 3


@pytest.mark.parametrize("mined_again", [True, False])
@simulated
async def test_a_reorg_moves_or_removes_a_fill(mined_again):
    async with quoting(world := sandbox()) as process:
        world.fill(world.markets[0], buy=True, percent=1)
        event = await process.events.next("offer.filled")
        world.node.reorg(world.node.sync().number - event.fields["block"] + 1, requeue=mined_again)
        await trio.sleep(70)
        assert len(entries(process, "fill")) == int(mined_again)
        assert len(process.events.named("offer.filled")) == 1
        assert not entries(process, "adjustment")


@simulated
async def test_a_reorg_of_the_block_at_which_the_accounts_opened_loses_no_fill():
    async with quoting(world := sandbox(credit=500 * ONE), wait=10) as process:
        world.fill(world.markets[0], buy=True, percent=1)
        await process.events.next("offer.filled")
        opening, _ = entries(process)
        world.node.reorg(world.node.sync().number - opening.block + 1)
        await trio.sleep(70)
        assert [entry.kind for entry in entries(process)] == ["opening", "fill"]


def without_logs(world, process):
    world.providers["rpc"].lack("eth_getLogs")


def told_to_stay_away(world, process):
    failing(world, "rpc", asks_for_fills, httpx.Response(429, headers={"retry-after": "600"}))


def hanging(world, process):
    failing(world, "rpc", asks_for_fills, "hang")


def unwritable(world, process):
    with closing(sqlite3.connect(process.folder.path / "accounts.db")) as database:
        fail = "SELECT RAISE(FAIL, 'database or disk is full')"
        database.execute(f"CREATE TRIGGER full BEFORE INSERT ON cursor BEGIN {fail}; END")


@pytest.mark.parametrize("trouble", [without_logs, told_to_stay_away, hanging, unwritable])
@simulated
async def test_trouble_with_the_accounts_leaves_the_quoting_alone(trouble):
    async with quoting(world := sandbox(ladder=SLOW_LOOP)) as process:
        trouble(world, process)
        await process.events.next("accounts.stalled", within=300)
        world.fill(world.markets[0], buy=True)
        await process.events.next("ladder.published", within=5)
        assert process.ready
        assert not process.events.named("bot.halted")
        began = now()
        assert await process.stop()
        assert now() - began < 10


def garbled(world, process):
    with closing(sqlite3.connect(process.folder.path / "accounts.db")) as database, database:
        database.execute("UPDATE cursor SET trail = '{'")


@pytest.mark.parametrize("trouble", [None, without_logs, garbled])
@simulated
async def test_the_bot_counts_each_fill_once_with_or_without_its_log(trouble, monkeypatch):
    ledgers = []
    monkeypatch.setattr(Ledger, "note_target", lambda ledger, *_: ledgers.append(ledger))
    async with quoting(world := sandbox()) as process:
        if trouble:
            trouble(world, process)
        taken = []
        for buy in (True, False, True):
            await trio.sleep(25)
            taken.append((buy, world.fill(world.markets[0], buy=buy, percent=5)))
        await trio.sleep(10)
        assert [(fill.buy, fill.units) for fill in ledgers[0].fills_since(0)] == taken
        assert len(ledgers[0].fills_since(int(now()) - 20)) == 1


@simulated
async def test_a_damaged_file_is_left_as_it_is_and_the_bot_quotes():
    async with quoting(world := sandbox()) as process:
        await process.stop()
        (path := process.folder.path / "accounts.db").write_bytes(damaged := b"no database" * 500)
        await process.start()
        await process.events.next("accounts.stalled", within=120)
        assert world.takeable()
        assert await process.stop()
        assert path.read_bytes() == damaged


@simulated
async def test_logs_that_no_node_has_become_a_gap_and_later_fills_are_kept():
    async with quoting(world := sandbox()) as process:
        await process.kill()
        lost_units = world.fill(world.markets[0], buy=True)
        await trio.sleep(1000)
        world.providers["rpc"].prune(world.node.sync().number - 5)
        await process.start()
        await trio.sleep(60)
        units = world.fill(world.markets[0], buy=True, percent=10)
        gap = await process.events.next("accounts.gap", within=900)
        await trio.sleep(120)
        assert gap.fields["until"] - gap.fields["since"] > 1000
        assert [entry.units for entry in entries(process, "fill")] == [units]
        assert [entry.units for entry in entries(process, "adjustment")] == [lost_units]


@simulated
async def test_gas_is_kept_for_each_transaction_with_its_market():
    async with quoting(world := sandbox()) as process:
        world.fill(world.markets[0], buy=True)
        await trio.sleep(1600)  # the journal has forgotten the first three by now
        await process.stop()
        with stored(process) as ledger:
            costs = ledger.gas_since(0)
            assert len(ledger.gas_since(int(now()) - 100)) == 1
        assert [cost.hash for cost in costs] == [tx.hash for tx in world.transactions()]
        assert sum(cost.fee_wei for cost in costs) == 10**18 - world.node.balance(world.maker)
        assert {cost.market_id for cost in costs} == {world.markets[0].id}


@simulated
async def test_the_makers_own_take_is_not_lost_to_a_backend_that_lacks_its_block():
    def forget(call, reply):
        if call["method"] == "eth_getLogs" and "blockHash" in call["params"][0]:
            reply["result"] = []

    async with quoting(world := sandbox()) as process:
        world.fill(market := world.markets[0], buy=True)
        world.post_stranger(market, buy=True, rate_bps=900)
        await trio.sleep(30)
        remember = rewrite(world.providers["rpc"], forget)
        *_, (_, posted) = world.stand_ins.posted_by_strangers()
        world.node.sync()
        world.node.transact(world.maker, take(payload.decode(posted)[0], ONE, world.maker))
        await trio.sleep(120)
        remember()
        await trio.sleep(120)
        assert [entry.units for entry in entries(process, "take")] == [ONE]
        assert not entries(process, "adjustment")
