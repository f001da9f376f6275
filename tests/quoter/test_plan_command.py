"""`plan`, which draws a config's ladder offline."""

import json
from pathlib import Path

import pytest

from botkit.ops import run_command
from bots.quoter.cli import bot
from tests.support import ROOT

TEXT = (ROOT / "examples/quoter-bot.yaml").read_text()


def test_plan_draws_the_ladder_offline(capsys):
    Path("quoter-bot.yaml").write_text(TEXT)
    assert run_command(bot, ["plan", "--rate", "500", "--balance", "250000000", "--json"]) == 0
    buys = [row for row in json.loads(capsys.readouterr().out)["offers"] if row["side"] == "buy"]
    assert sum(row["assets"] for row in buys) == 250_000_000
    assert [row["rate_bps"] >= asked for row, asked in zip(buys, (530, 555), strict=True)] == [
        True
    ] * 2


@pytest.mark.parametrize("option", ["--rate", "--balance", "--credit", "--days"])
@pytest.mark.parametrize("value", ["0", "1", "36500", "9" * 38])
def test_no_number_that_an_option_takes_ends_in_a_traceback(option, value, capsys):
    Path("quoter-bot.yaml").write_text(TEXT)
    refused = option == "--days" and int(value) > 36_500
    assert run_command(bot, ["plan", option, value]) == (2 if refused else 0)
    assert ("--days" if refused else "days from maturity") in "".join(capsys.readouterr())
