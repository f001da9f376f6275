"""`botkit quoter report`, on the accounts that a bot has kept in its sandbox."""

import csv
import re
import sqlite3
from argparse import ArgumentParser
from contextlib import closing
from pathlib import Path

import pytest
import trio

from botkit import now
from botkit.abi import Contract
from botkit.chain import Journal
from botkit.ops import CommandFailed
from botkit.testing import simulated
from bots.quoter.accounts import store
from bots.quoter.commands.report import add_options
from bots.quoter.ledger.store import _EarlyFill
from bots.quoter.midnight.deployments import BASE
from bots.quoter.sandbox.setting import ONE
from bots.quoter.sandbox.stand_ins import TAKER, take
from tests.support.quoter import command, quoting, sandbox

SLOW_LOOP = {"loopIntervalSeconds": 300}


def options(*arguments):
    add_options(parser := ArgumentParser())
    return vars(parser.parse_args(map(str, arguments)))


async def report(process, world, *arguments):
    """The fields of its JSON, and its `text`."""
    code, events = await command("report", process, world, **options(*arguments))
    assert code == 0
    return {**events[-1].fields, "text": events[-1].message} if events else None


def chain_has(world, market, block):
    read, midnight = world.node.read, world.midnight
    loss_factor = read(midnight.state(market.id), block=block).loss_factor
    position = read(midnight.position(market.id), block=block)
    credit = position.accrued(
        loss_factor, market.maturity, world.node.block(block).timestamp
    ).credit
    return read(midnight.balance(BASE.usdc), block=block), credit


def trading(**setting):
    world = sandbox(ladder=SLOW_LOOP, **setting)
    for market in world.markets:
        world.charge_fees(market)
    world.node.mine()
    return world


async def buy_and_sell(world, market):
    for buy in (True, False):
        assert world.fill(market, buy=buy, percent=50)
        await trio.sleep(100)


@simulated
async def test_all_that_moves_credit_or_cash_is_explained_to_the_unit():
    world = trading(credit=1000 * ONE)
    (market,) = world.markets
    async with quoting(world) as process:
        await buy_and_sell(world, market)
        await process.stop()  # the maker's own transactions would be news to its Sender
        offer = world.sign(world._stranger, market, buy=False, rate_bps=400, assets=10**10)
        bought = world.node.transact(world.maker, take(offer, 70 * ONE, world.maker))
        assert bought.result.succeeded
        world.inflict_loss(market, 100)
        await trio.sleep(3600)
        found = await report(process, world)
        (row,) = found["markets"]
        assert (found["cash"], row["credit"]) == chain_has(world, market, found["block"])
        assert (found["transfers"], row["unexplained_units"], found["gaps"]) == (0, 0, [])
        assert (row["trades"], row["opening_credit"]) == (3, 1000 * ONE)
        assert min(row["continuous_fees"], row["settlement_fees"], row["losses"]) > 0
        traded = row["bought_units"] - row["sold_units"]
        assert row["credit"] == 1000 * ONE + traded - row["continuous_fees"] - row["losses"]
        assert -13 * ONE < row["marked_profit"] < -9 * ONE  # a hundredth of the credit

        await trio.sleep(market.maturity + 10 - now())
        units = world.redeem(market)
        await trio.sleep(10)
        after = await report(process, world)
        (row,) = after["markets"]
        assert (after["cash"], row["credit"]) == chain_has(world, market, after["block"])
        assert row["redeemed"] == units
        assert row["cost_basis"] < row["value"] == row["credit"] < ONE  # what was not withdrawable
        assert (after["transfers"], row["unexplained_units"]) == (0, 0)
        assert row["marked_profit"] == pytest.approx(row["realised_profit"], abs=ONE // 100)


@simulated
async def test_periods_add_up_and_a_deposit_is_no_profit():
    world = trading(markets=2)
    async with quoting(world) as process:
        await buy_and_sell(world, world.markets[0])
        cut = int(now())
        world.node.queue(
            TAKER, Contract(BASE.usdc).call("mint(address,uint256)", world.maker, 500 * ONE)
        )
        await buy_and_sell(world, world.markets[1])
        whole = await report(process, world)
        first = await report(process, world, "--until", cut)
        second = await report(process, world, "--since", cut)
        for name, total in whole["total"].items():
            if total is not None and name not in (
                "opening_credit",
                "credit",
                "cost_basis",
                "value",
            ):
                assert first["total"][name] + second["total"][name] == total, name
        assert [row["trades"] for row in first["markets"]] == [2, 0]
        assert first["total"]["credit"] == second["total"]["opening_credit"] > 0
        assert (first["cash"], second["cash"]) == (second["opening_cash"], whole["cash"])
        assert (first["transfers"], second["transfers"]) == (0, 500 * ONE)
        assert 0 < whole["total"]["realised_profit"] < ONE
        assert whole["total"]["transactions"] == len(world.transactions())
        alone = await report(process, world, "--market", world.markets[1].id.hex()[:8])
        assert alone["markets"] == whole["markets"][1:]
        with pytest.raises(CommandFailed, match="no market"):
            await report(process, world, "--market", "0" * 20)


@simulated
async def test_time_quoted_leaves_out_a_halt_and_counts_two_strategies_once():
    async with quoting(world := sandbox(bootstrap=True), wait=300) as process:
        process.halt("by the test")
        await trio.sleep(200)
        (row,) = (await report(process, world))["markets"]
        assert row["seconds_quoted"] == pytest.approx(300, abs=5)


@simulated
async def test_a_time_without_logs_is_never_passed_off_as_one_without_fills(capsys):
    async with quoting(world := sandbox(ladder=SLOW_LOOP)) as process:
        world.providers["rpc"].lack("eth_getLogs")
        world.fill(world.markets[0], buy=True, percent=10)
        await trio.sleep(200)
        found = await report(process, world)
        assert found["total"]["trades"] == 0
        assert "are unknown: the accounts have not caught up" in found["text"]
        assert "could not catch up" in found["text"]
        await report(process, world, "--csv", "--html", "page.html")
        printed = capsys.readouterr()
        assert "are unknown" in printed.err
        assert int(next(csv.DictReader(printed.out.splitlines()))["seconds_unknown"]) > 190
        assert "are unknown" in Path("page.html").read_text()
        before = await report(process, world, "--since", "7d", "--until", "1d")
        assert before["cash"] is None
        assert "the accounts had not been opened" in before["text"]


@simulated
async def test_a_period_that_ends_before_the_accounts_begin_is_said_to_be_unknown():
    async with quoting(world := sandbox(), wait=5) as process:
        early = await report(process, world, "--until", int(now()) - 3600)
        assert "are unknown: the accounts had not been opened" in early["text"]


@simulated
async def test_the_fills_of_one_market_are_listed_without_reading_the_others(capsys, monkeypatch):
    async with quoting(world := sandbox(markets=2, ladder=SLOW_LOOP), wait=5) as process:
        for market in world.markets:
            await buy_and_sell(world, market)
        read, entry = [], store._entry
        monkeypatch.setattr(store, "_entry", lambda row: read.append(row[0]) or entry(row))
        await report(process, world, "--fills", "--csv", "--market", world.markets[1].id.hex())
        rows = list(csv.DictReader(capsys.readouterr().out.splitlines()))
        assert [row["kind"] for row in rows] == ["opening", "fill", "fill"]
        assert read.count("fill") == 2


@simulated
async def test_the_fills_of_the_released_version_are_listed_once(capsys):
    async with quoting(world := sandbox(ladder=SLOW_LOOP, credit=0)) as process:
        market_id = world.markets[0].id
        world.fill(world.markets[0], buy=True, percent=10)
        event = await process.events.next("offer.filled")
        await process.stop()
        with Journal(process.folder.path / "journal.db") as journal:
            early = journal.section("fills", _EarlyFill)
            for key in range(50):
                early.commit(str(key), _EarlyFill(int(now()) - 1000 + key, market_id, True, ONE))
            # As if the operator had gone back to that version for a while.
            early.commit("50", _EarlyFill(int(now()), market_id, True, event.fields["assets"]))
        total = (await report(process, world))["total"]
        assert (total["early_fills"], total["early_assets"], total["trades"]) == (50, 50 * ONE, 1)
        await report(process, world, "--fills", "--csv")
        rows = list(csv.DictReader(capsys.readouterr().out.splitlines()))
        assert [bool(row["rate_bps"]) for row in rows] == [False] * 50 + [True]
        assert rows[-1]["transaction"] == f"0x{event.fields['transaction'].hex()}"
        _, events = await command("status", process, world)
        assert [fill["assets"] for fill in events[-1].fields["fills"]] == [
            *[ONE] * 9,
            event.fields["assets"],
        ]


@simulated
async def test_gas_that_a_killed_bot_had_not_saved_is_not_lost():
    async with quoting(world := sandbox(), wait=5) as process:
        await process.kill()
        with closing(sqlite3.connect(process.folder.path / "accounts.db")) as database, database:
            database.execute("DELETE FROM transactions")  # a simulated kill still closes the ledger
        assert (await report(process, world, "--offline"))["total"]["transactions"] == 0
        assert (await report(process, world))["total"]["transactions"] == 1


@simulated
async def test_the_csv_has_no_formula_and_the_page_needs_nothing_else(capsys):
    world = trading(markets=2)
    async with quoting(world) as process:
        await buy_and_sell(world, world.markets[0])
        found = await report(process, world, "--html", "page.html")
        await report(process, world, "--csv")
        *markets, total = csv.DictReader(capsys.readouterr().out.splitlines())
        assert (len(markets), int(total["cash"])) == (2, found["cash"])
        assert int(total["cash_flow"]) == found["total"]["cash_flow"] < 0
        cells = [cell for row in (*markets, total) for cell in row.values()]
        assert all(re.fullmatch(r"|-?[\d.]+|0x\w+|[\d-]+T[\d:]+Z|total", cell) for cell in cells)
        page = Path("page.html").read_text()
        assert not re.search(r"<script|src=|href=|url\(|@import", page)
        for mark in ("dot buy", "dot sell", "band buy", "band sell", "line target", "line marked"):
            assert f'<path class="{mark}"' in page


@pytest.mark.parametrize(
    "text", ["2027-01-02", "2027-01-02T00:00Z", "2027-01-02T01:00+01:00", "1798848000"]
)
def test_times(text):
    assert options("--since", text)["since"] == 1_798_848_000


@pytest.mark.parametrize("text", ["", "yesterday", "2027-13-01", "1960-01-01", "9999-01-01", "7"])
def test_what_is_no_time_is_refused(text):
    with pytest.raises(SystemExit):
        options("--since", text)
