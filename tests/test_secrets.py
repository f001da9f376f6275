"""Secrets stay out of text that botkit did not write."""

import pytest

from botkit.config import Secret
from botkit.events import describe
from botkit.ops import run_command
from bots.quoter.cli import bot


def test_a_foreign_exceptions_message_loses_its_urls_and_secrets():
    key = Secret("0x" + "ab" * 32)
    shown = describe(ValueError(f"bad {key.reveal()[2:].upper()} for https://rpc.invalid/KEY"))
    assert shown == "ValueError: bad <secret> for <url>"


def test_a_mistyped_flag_does_not_echo_its_value(capsys):
    with pytest.raises(SystemExit) as raised:
        run_command(bot, ["start", "--pasword", "hunter2"])
    shown = capsys.readouterr().err
    assert raised.value.code == 2
    assert "--pasword" in shown
    assert "hunter2" not in shown


def test_a_secret_that_contains_another_is_removed_whole():
    nested = [Secret("correct horse battery staple"[:length]) for length in range(8, 29)]
    assert describe(ValueError(f"bad {nested[-1].reveal()}")) == "ValueError: bad <secret>"
