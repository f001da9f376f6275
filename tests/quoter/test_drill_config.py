"""`drill --config`: an operator's own strategy in the sandbox."""

import json
from pathlib import Path
from random import Random

import pytest
import yaml
from attrs import evolve

from botkit.abi import to_hex
from botkit.ops import run_command
from botkit.template.mybot.bot import bot as template_bot
from botkit.testing import drill, simulated
from bots.quoter.cli import bot
from bots.quoter.midnight.deployments import ETHEREUM
from bots.quoter.sandbox import QuoterSandbox
from tests.support.quoter import quoting

EXAMPLE = Path(__file__).parents[2] / "examples" / "quoter-bot.yaml"
HOOKLESS = evolve(template_bot, sandbox="botkit.template.mybot.sandbox:World")
VARIABLE = {"strategy": "variable_rate_avg"}


def written(edit):
    settings = yaml.safe_load(EXAMPLE.read_text())
    edit(settings)
    (path := Path("own.yaml")).write_text(json.dumps(settings))
    return path


def whale_on_ethereum(settings):
    """Its URLs, its maker and its allowlist come from variables, which the drill does not have."""
    ladder = settings["ladder"][0]
    ladder |= {key: 5000 * value for key, value in ladder.items() if key.endswith("Assets")}
    ladder |= {"rungCount": 2, "loopIntervalSeconds": 60}
    high = {"targetRate": VARIABLE, "minimumRateBps": 900, "maximumRateBps": 2000}
    settings.clear()
    settings["chain"] = {"id": 1}
    settings["contracts"] = {"ratifierAddress": to_hex(ETHEREUM.rate)}
    settings["markets"] = {"referenceLookbackSeconds": 2_592_000}
    settings["ladder"] = [ladder, ladder | high | {"marketId": "0x" + "66" * 32}]


def bootstrap_alone(settings):
    del settings["ladder"]
    settings["bootstrap"][0]["targetRate"] = VARIABLE


def lone_buys_of_both_strategies(settings):
    settings["ladder"][0] |= {"rungCount": 1, "lowerRateBudgetAssets": 0}
    settings["ladder"][0] |= {"higherRateBudgetAssets": 500_000_000, "loopIntervalSeconds": 60}


@pytest.mark.parametrize("edit", [whale_on_ethereum, bootstrap_alone, lone_buys_of_both_strategies])
def test_a_strategy_unlike_the_stock_one_passes(edit):
    scenario = evolve(QuoterSandbox.scenarios["mixed"], seconds=600, seconds_between_trades=60)
    report = drill(bot, 1, scenario, sandbox=QuoterSandbox.configured(written(edit), {}))
    assert report.violation is None
    assert report.paths["a fill"]


@simulated
async def test_it_quotes_the_files_strategy_and_takes_none_of_its_urls_or_keys():
    def with_secrets(settings):
        settings["identity"] |= {"makerPrivateKey": "no key at all"}
        settings["monitoring"] = {"heartbeatUrl": "https://heartbeat.example/"}
        settings["ladder"][0]["rungCount"] = 3

    variables = {"OFFER_LIFETIME_SECONDS": "900", "RPC_URL": "https://rpc.example/"}
    world = QuoterSandbox.configured(written(with_secrets), variables)(Random(0))
    assert ".example" not in world.settings("http://sandbox.invalid")
    async with quoting(world, wait=5):
        buys = [item.offer for item in world.takeable() if item.offer.buy]
    assert len(buys) == 3 + 1  # with the bootstrap's
    assert {offer.expiry - offer.start for offer in buys} == {900}


def test_a_strategy_that_can_never_quote_fails_and_is_replayed_with_its_file(capsys, monkeypatch):
    calm = evolve(QuoterSandbox.scenarios["mixed"], seconds=1, script=[])
    monkeypatch.setitem(QuoterSandbox.scenarios, "mixed", calm)
    refused = {"groupMode": "per-book", "loopIntervalSeconds": 600}
    path = written(lambda settings: settings["ladder"][0].update(refused))
    assert run_command(bot, ["drill", "--config", str(path), "--json", "--no-shrink"]) == 1
    verdict = json.loads(capsys.readouterr().out.splitlines()[-1])
    assert verdict["replay"].endswith("--seed 0 --no-shrink --config own.yaml")
    assert "QuoterSandbox.configured(Path('own.yaml'), os.environ)" in verdict["test"]


@pytest.mark.parametrize(
    ("edit", "says"),
    [
        (lambda settings: settings["setup"].update(dailyGasBudget=1), "dailyGasBudgetWei?"),
        (lambda settings: settings["ladder"][0].update(spreadBps=61), "ladder[0].spreadBps"),
        (lambda settings: settings.update(ladder=None, bootstrap=None), "must have an entry"),
        (lambda settings: settings.update(ladders=[]), "did you mean ladder?"),
        (lambda settings: settings.update(setup="none"), "setup: must be a mapping"),
        (lambda settings: settings["chain"].update(id=10), "chain.id"),
    ],
)
def test_a_faulty_strategy_is_refused(edit, says, capsys):
    assert run_command(bot, ["drill", "--config", str(written(edit))]) == 2
    assert says in capsys.readouterr().err


@pytest.mark.parametrize(
    ("which", "command"), [(HOOKLESS, ["drill"]), (bot, ["demo"]), (bot, ["sandbox", "--dir=."])]
)
def test_a_config_that_would_be_ignored_is_refused(which, command, capsys):
    assert run_command(which, [*command, "--config", str(EXAMPLE)]) == 2
    assert "--config" in capsys.readouterr().err
