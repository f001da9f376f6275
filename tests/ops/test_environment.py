"""A command's variables: flags, `--env-file`, and a `.env` that nobody asked for."""

import json
import os
from functools import partial
from pathlib import Path

import pytest
from attrs import Factory, evolve, frozen

from botkit import config
from botkit.config import Secret, setting
from botkit.ops import Bot, Command, Flag, run_command
from botkit.testing import Provider, network
from bots.quoter.cli import bot as quoter
from tests.support import ROOT


@frozen
class Settings:
    budget: int = setting(100, env="BUDGET")
    key: Secret = setting(Secret("usual"), env="KEY")
    incomparable: object = Factory(object)


def show(call):
    print(json.dumps({"budget": call.config.budget, "proxy": os.environ.get("HTTPS_PROXY")}))
    return 0


BOT = Bot(
    name="toy",
    summary="",
    load=partial(config.load, Settings),
    identity=lambda settings: "toy",
    build=None,
    flags=[Flag("--budget", "", "BUDGET")],
    commands=[Command("quote", "", show, publishes=True), Command("cancel", "", show)],
)


@pytest.mark.parametrize(
    ("flags", "real", "budget"), [([], "", 1), ([], "2", 2), (["--budget", "3"], "2", 3)]
)
def test_a_flag_outranks_a_variable_which_outranks_the_file(capsys, flags, real, budget):
    Path(".env").write_text("BUDGET=1\n")
    assert run_command(BOT, ["--env-file", "./.env", "quote", *flags], {"BUDGET": real}) == 0
    assert json.loads(capsys.readouterr().out)["budget"] == budget


def test_libraries_see_the_files_variables_while_the_command_runs(capsys):
    Path("x.env").write_text("HTTPS_PROXY=http://127.0.0.1:1\n")
    assert run_command(BOT, ["quote", "--env-file", "x.env"]) == 0
    assert json.loads(capsys.readouterr().out)["proxy"] == "http://127.0.0.1:1"
    assert "HTTPS_PROXY" not in os.environ


def test_a_missing_env_file_exits_2(capsys):
    assert run_command(BOT, ["quote", "--env-file", "gone.env"]) == 2
    assert "gone.env: No such file" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("line", "name"), [("BUDGET=1", "BUDGET"), ("KEY=hunter2", "KEY"), ("BUDGET=few", "BUDGET")]
)
def test_an_unread_dotenv_that_would_change_a_setting_stops_only_a_publish(capsys, line, name):
    Path(".env").write_text(f"EDITOR=vi\nnot a variable\n{line}\n")
    assert run_command(BOT, ["quote"]) == 2
    refused = capsys.readouterr()
    assert run_command(BOT, ["cancel"]) == 0
    warned = "".join(capsys.readouterr())
    for said in (refused.err, warned):
        assert f".env: is not read, but would change {name};" in said
        assert "hunter2" not in said
    assert refused.out == ""
    assert '"budget": 100' in warned


@pytest.mark.parametrize("content", ["EDITOR=vi\nEDITOR=ed", "KEY=usual", "BUDGET=1", None])
def test_a_dotenv_that_changes_nothing_is_passed_over(capsys, content):
    if content:
        Path(".env").write_text(content)
    else:
        Path(".env").mkdir()  # a virtual environment
    assert run_command(BOT, ["quote"], {"BUDGET": "2"}) == 0
    assert ".env" not in "".join(capsys.readouterr())


@pytest.mark.parametrize(
    ("command", "refuses"),
    [
        ("start", True),
        ("ladder", True),
        ("bootstrap", True),
        ("halt", False),
        ("invalidate", False),
    ],
)
def test_the_quoter_publishes_nothing_beside_an_unread_dotenv(capsys, command, refuses):
    text = (ROOT / "examples/quoter-bot.yaml").read_text()
    Path("quoter-bot.yaml").write_text(text)
    Path(".env").write_text("NATIVE_RESERVE_WEI=7\n")
    with network(Provider.unreachable()):  # it has no key, so a command that goes on stops there
        assert run_command(quoter, [command, "--json"]) == 2
    first = json.loads(capsys.readouterr().out.splitlines()[0])
    assert first["event"] == ("config.invalid" if refuses else "config.unread")
    assert "would change NATIVE_RESERVE_WEI" in first["message"]


def test_with_no_settings_at_all_it_says_where_they_go(capsys):
    @frozen
    class Required:
        budget: int = setting(env="BUDGET")

    assert run_command(evolve(BOT, load=partial(config.load, Required)), ["quote"], {}) == 2
    assert "`--config FILE`" in capsys.readouterr().err
