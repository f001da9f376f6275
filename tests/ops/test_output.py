"""Events on standard output, for people and as JSON."""

import json
from math import inf, nan
from types import MappingProxyType

from botkit import Event
from botkit.config import Secret
from botkit.ops import Printer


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


def test_any_fields_make_a_line_of_strict_json(capsys):
    fields = {
        "balances": MappingProxyType({b"\xa1": 2**60, (1, 2): 3}),
        "markets": frozenset([b"\xb0"]),
        "ages": [inf, nan, 0.5],
    }
    Printer(as_json=True)(event(**fields))
    Printer(as_json=True)(event(balances=dict(fields["balances"])))
    line, with_a_dict = map(json.loads, capsys.readouterr().out.splitlines())
    assert line["balances"] == with_a_dict["balances"] == {"0xa1": str(2**60), "[1, 2]": 3}
    assert (line["markets"], line["ages"]) == (["0xb0"], ["inf", "nan", 0.5])
