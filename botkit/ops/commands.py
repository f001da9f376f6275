"""The commands that every bot gets, and their options."""

from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Callable
from pathlib import Path
from typing import Any

from botkit.ops.bot import Bot, Command, Invocation
from botkit.ops.halting import halt, resume
from botkit.ops.starting import start

SANDBOX_COMMANDS = ("demo", "sandbox", "drill")
"""The commands that make their own settings."""


def standard_commands(bot: Bot[Any]) -> list[Command]:
    """`start`, `halt` and `resume`; and for a bot with a sandbox, `demo`, `sandbox` and `drill`."""

    def from_testing(name: str) -> Callable[[Invocation[Any]], int]:
        def run(call: Invocation[Any]) -> int:
            from botkit.testing import commands  # imported late, since it loads an EVM

            return int(getattr(commands, name)(call))

        return run

    demo = "watch the bot meet a blip and an outage; needs no network, key or settings"
    sandbox = "serve a stand-in chain on loopback, and write settings for `start`"
    drill = "run seeded faults in virtual time, and check that nothing breaks"
    sandbox_commands = [
        Command("demo", demo, from_testing("demo")),
        Command("sandbox", sandbox, from_testing("sandbox"), _sandbox_options),
        Command("drill", drill, from_testing("drill"), _drill_options),
    ]
    return [
        *(sandbox_commands if bot.sandbox else []),
        Command(
            "start", "run the bot until SIGTERM or SIGINT", start, add_start_options, publishes=True
        ),
        HALT,
        RESUME,
    ]


def _number(kind: Callable[[str], float], least: float, most: float) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not least <= kind(text) <= most:
            raise ArgumentTypeError(f"must be from {least} to {most}")
        return kind(text)

    return number


_SECONDS = _number(float, 0.1, 10**9)
_PORT = _number(int, 0, 65535)


def add_start_options(parser: ArgumentParser) -> None:
    """Add `--port`, `--host` and `--stop-timeout` to a command's parser.

    A command of your own that calls `start` needs them, since `start` reads all three.
    """
    add = parser.add_argument
    add("--port", type=_PORT, help="serve /healthz, /readyz and /metrics; 0 picks a free port")
    add("--host", default="127.0.0.1", help="the address to serve on (default: 127.0.0.1)")
    about = "how long clean-up may take after a signal (default: 20)"
    add("--stop-timeout", type=_SECONDS, default=20, metavar="SECONDS", help=about)


def _halt_options(parser: ArgumentParser) -> None:
    parser.add_argument("--reason", default="ordered by the operator", help="for the bot's log")
    about = "how long to wait for the clean-up to be confirmed (default: 60)"
    parser.add_argument("--timeout", type=_SECONDS, default=60, metavar="SECONDS", help=about)


HALT = Command(
    "halt", "clean up, and stay halted until `resume`", halt, _halt_options, emergency=True
)
"""The standard `halt` command. To add to it, list `attrs.evolve(HALT, ...)` in `Bot.commands`."""

RESUME = Command("resume", "end a halt", resume, emergency=True)
"""The standard `resume` command, which a bot can add to as it can to `HALT`."""


def _sandbox_options(parser: ArgumentParser) -> None:
    parser.add_argument("--dir", type=Path, required=True, help="where to write the settings")
    parser.add_argument("--port", type=_PORT, default=0, help="default: a free one")


def _drill_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--scenario", default="mixed", metavar="NAME", help="default: mixed")
    add("--seed", type=_number(int, 0, 2**63), default=0, metavar="N", help="default: 0")
    about = "run this many seeds, counting up from --seed"
    add("--seeds", type=_number(int, 1, 10**6), default=1, metavar="COUNT", help=about)
    about = "how many seeds to run at once; default: one for each core"
    add("--jobs", type=_number(int, 1, 1024), metavar="COUNT", help=about)
    add("--keep-going", action="store_true", help="go on past a seed that fails")
    add("--no-shrink", action="store_true", help="report a failing seed as it was drawn")
