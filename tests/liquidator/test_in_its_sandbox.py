"""The whole liquidator in virtual time: its limits, its commands and its drill."""

import ast
import importlib
import re
import shutil
import sys
from pathlib import Path
from random import Random

import pytest
import trio

from botkit.abi import ZERO_ADDRESS, Contract, from_hex, to_hex
from botkit.config import ConfigError
from botkit.ops import run_command
from botkit.testing import Scenario, Trouble, drill, running, simulated
from examples.liquidator.bot import bot
from examples.liquidator.sandbox import LIQUIDATE, MOST_REPAID, OWNER, UNIT, World
from tests.support import ROOT

EXAMPLE = ROOT / "examples/liquidator"
SOURCES = [path for path in EXAMPLE.glob("*.py") if path.name != "sandbox.py"]


def liquidations(world):
    mined = (item for block in world.node.busy_blocks() for item in block.transactions)
    logs = (log for item in mined for log in item.result.logs)
    return list(filter(None, map(LIQUIDATE.decode, logs)))


def allow(world, assets):
    blue = world.blue
    world.node.transact(
        blue.liquidator, blue.loan_token.call("approve", blue.morpho.address, assets)
    )


def test_it_is_at_most_250_lines():
    assert 100 < sum(len(path.read_text().splitlines()) for path in SOURCES) <= 250


def test_it_uses_only_documented_names():
    """Another test holds its imports to the public ones. These are names that follow a dot."""
    docs = [path.read_text() for path in ROOT.glob("docs/**/*.md") if path.name != "liquidator.md"]
    code = re.findall(r"```.*?```|`[^`]+`", "".join(docs), re.S)
    documented = set(re.findall(r"\w+", " ".join(code)))
    nodes = [node for path in SOURCES for node in ast.walk(ast.parse(path.read_text()))]
    own = {node.target.id for node in nodes if isinstance(node, ast.AnnAssign)}
    own |= {node.name for node in nodes if isinstance(node, ast.AsyncFunctionDef)}
    of_morpho = {"assets", "shares", "last_update", "loan_token", "irm", "lltv", "collateral"}
    of_python = {"argv", "exit", "items", "values", "splitlines", "open_nursery", "start_soon"}
    used = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
    used |= {node.arg for node in nodes if isinstance(node, ast.keyword) and node.arg}
    of_attrs = {"kw_only", "init", "factory", "default", "validator", "gt", "min_len"}
    assert used - documented - own - of_morpho - of_python - of_attrs == set()


@simulated
async def test_it_keeps_to_its_markets_and_limit_and_outlasts_a_reorg_and_a_restart():
    world = World(Random(0))
    market = world.listed[0]
    async with running(bot, world) as process:
        whale = world.lend(market, 5 * MOST_REPAID)
        await trio.sleep(10)
        world.node.reorg(6)  # the loan is taken again, in a later block
        await trio.sleep(200)
        await process.kill()
        await process.start()
        world.move_price(market, -8)
        world.move_price(world.unlisted, -8)
        await trio.sleep(120)
    repaid = [done.repaid_assets for done in liquidations(world) if done.borrower == whale]
    assert len(repaid) > 1
    assert 0.99 * MOST_REPAID < max(repaid) <= MOST_REPAID
    assert {done.id for done in liquidations(world)} == {market.id}
    assert not world.overdue()


@simulated
async def test_loans_that_fall_together_share_its_allowance_and_none_reverts():
    world = World(Random(0))
    allow(world, 700 * UNIT)
    async with running(bot, world) as process:
        for market in world.listed:
            world.move_price(market, -8)
        await trio.sleep(60)
        assert not process.events.named("loan.missed")
    assert {round(done.repaid_assets / UNIT) for done in liquidations(world)} == {500, 200}


@simulated
async def test_a_paused_market_does_not_keep_scarce_funds_from_another():
    world = World(Random(0))
    paused, sound = world.listed
    allow(world, 501 * UNIT)
    world.node.edit(paused.collateral_token.address, code=from_hex("0x5f5ffd"))
    async with running(bot, world) as process:
        for market in world.listed:
            world.move_price(market, -8)
        await trio.sleep(60)
        assert not process.events.named("bot.halted")
    assert [done.id for done in liquidations(world)] == [sound.id]


@simulated
async def test_it_waits_while_a_rate_is_unknown_but_needs_none_where_there_is_no_model():
    world = World(Random(0))
    blue = world.blue
    world.node.edit(blue.irm.address, code=from_hex("0x5f5ffd"))
    blue.irm = Contract(ZERO_ADDRESS)
    world.node.transact(OWNER, blue.morpho.call("enableIrm", ZERO_ADDRESS))
    world.listed.append(free := blue.open_market())
    world.lend(free)
    async with running(bot, world) as process:
        for market in world.listed:
            world.move_price(market, -8)
        await trio.sleep(60)
        assert {event.fields["market"] for event in process.events.named("loan.due")} == {free.id}
    assert [done.id for done in liquidations(world)] == [free.id]


@simulated
async def test_with_no_ether_it_says_so_until_it_has_some():
    world = World(Random(0))
    world.node.edit(world.blue.liquidator, balance=0)
    async with running(bot, world) as process:
        world.move_price(world.listed[0], -8)
        assert "ether" in (await process.events.next("loan.missed")).message
        world.node.edit(world.blue.liquidator, balance=UNIT)
        await process.events.next("tx.confirmed")


@simulated
async def test_with_ether_for_only_some_it_takes_those_and_voids_none():
    world = World(Random(0))
    for _ in range(5):
        world.lend(world.listed[0])
    world.node.edit(world.blue.liquidator, balance=7 * 10**12)
    async with running(bot, world) as process:
        await trio.sleep(15)
        world.move_price(world.listed[0], -8)
        await trio.sleep(60)
        assert {event.fields["call"] for event in process.events.named("tx.sent")} == {"liquidate"}
    assert len(liquidations(world)) >= 3


@simulated
async def test_it_warns_of_an_allowance_that_is_too_small():
    world = World(Random(0))
    async with running(bot, world) as process:
        await trio.sleep(30)
        assert not process.events.named("market.underfunded")
        allow(world, 1)
        await process.events.next("market.underfunded")


@simulated
async def test_a_restart_with_a_liquidation_in_flight_does_not_send_it_twice():
    world = World(Random(0))
    async with running(bot, world) as process:
        world.node.least_tip_wei = 10**9
        world.move_price(world.listed[0], -8)
        await process.events.next("tx.sent")
        await process.kill()
        await process.start()
        await trio.sleep(2)
        world.node.least_tip_wei = 0
        await trio.sleep(60)
        assert not process.events.named("tx.reverted")
    assert len(liquidations(world)) == 1


def test_it_needs_a_market():
    Path("bot.yaml").write_text(f"morphoAddress: {to_hex(OWNER)}\nstartBlock: 0\nmarkets: {{}}")
    with pytest.raises(ConfigError, match="markets"):
        bot.load(Path("bot.yaml"), {"CHAIN_ID": "1", "RPC_URL": "http://node.invalid"})


@simulated
async def test_a_dry_run_needs_no_key_and_says_what_it_would_send():
    class Keyless(World):
        def settings(self, origin):
            account = f"dryRun: true\nsignerAddress: {to_hex(self.blue.liquidator)}"
            return re.sub("privateKey.*", account, super().settings(origin))

    world = Keyless(Random(0))
    async with running(bot, world) as process:
        world.move_price(world.listed[0], -8)
        assert (await process.events.next("tx.dry_run")).fields["call"] == "liquidate"
        assert await process.stop()
    assert not world.node.offered


def test_its_demo(capsys):
    assert run_command(bot, ["demo"]) == 0
    assert "transactions: 2," in capsys.readouterr().out


def test_a_short_drill_passes():
    report = drill(
        bot, 1, Scenario(seconds=300, seconds_between_faults=40, seconds_between_trades=20)
    )
    assert report.violation is None
    assert report.transactions
    assert report.faults


def test_a_full_disk_is_an_outage_and_loses_no_loan():
    trades = [Trouble(10 + seed, "trade", seed=seed) for seed in range(6)]
    report = drill(bot, script=[Trouble(5, "full disk", 100), *trades])
    assert report.violation is None
    assert report.halts


@pytest.mark.parametrize("violation", ["do not list", "over its limit"])
def test_its_drill_catches_a_bot_that_oversteps(violation):
    class Lax(World):
        def settings(self, origin):
            text = super().settings(origin).replace(str(MOST_REPAID), str(10 * MOST_REPAID))
            return text.replace(to_hex(self.listed[1].id), to_hex(self.unlisted.id))

        def trade(self):
            market = self.unlisted if violation == "do not list" else self.listed[0]
            self.lend(market, 3 * MOST_REPAID)
            self.move_price(market, -8)

    assert violation in drill(bot, script=[Trouble(10, "trade")], sandbox=Lax).violation


PLANTED = {
    "loans are kept only in memory": (
        'loans = journal.section("loans", Loan)',
        'loans = chain.Journal(folder / "none", scratch=True).section("loans", Loan)',
    ),
    "the receiver is taken for the borrower": (
        "address indexed borrower, address indexed,",
        "address indexed, address indexed borrower,",
    ),
}


@pytest.mark.parametrize("bug", PLANTED)
def test_its_drill_catches(bug, monkeypatch):
    sound, planted = PLANTED[bug]
    package = Path(shutil.copytree(EXAMPLE, f"planted_{list(PLANTED).index(bug)}"))
    source = (package / "bot.py").read_text()
    assert source.count(sound) == 1
    (package / "bot.py").write_text(source.replace(sound, planted))
    monkeypatch.setattr(sys, "path", [str(Path.cwd()), *sys.path])

    class Impatient(World):
        recovery_seconds = 200

    trades = [Trouble(100 + seed, "trade", seed=seed) for seed in range(1, 6)]
    script = [Trouble(90, "death"), *trades]
    buggy = importlib.import_module(f"{package.name}.bot").bot
    assert "still stands" in drill(buggy, script=script, sandbox=Impatient).violation
    assert drill(bot, script=script, sandbox=Impatient).violation is None
