import json

import pytest

from botkit import Event
from botkit.config import Secret
from botkit.events import describe
from botkit.ops import Printer, run_command
from bots.quoter.cli import bot


def event(time=0, **fields):
    return Event(time, "info", "thing.happened", "one\nforged line \x1b[2J", fields)


def test_outside_text_cannot_move_the_cursor_or_forge_a_line(capsys):
    Printer()(event())
    assert capsys.readouterr().out.endswith("one\\nforged line \\x1b[2J\n")


def test_json_keeps_big_integers_exact_and_secrets_hidden(capsys):
    Printer(as_json=True)(
        event(small=2**53, big=2**53 + 1, raw=b"\xff", key=Secret("hunter2"), event="x")
    )
    line = json.loads(capsys.readouterr().out)
    assert (line["small"], line["big"], line["raw"]) == (2**53, str(2**53 + 1), "0xff")
    assert (line["key"], line["event"]) == ("<secret>", "thing.happened")


def test_in_a_pipe_progress_is_a_line_every_ten_seconds(capsys):
    printer = Printer()
    for second in range(100, 125):
        printer(event(second, progress=0.5))
    assert len(capsys.readouterr().out.splitlines()) == 3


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
