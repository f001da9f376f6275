"""Running a bot as a process: its command line, output, health and state folder."""

from botkit.ops.bot import Bot, Command, Flag, Invocation
from botkit.ops.cli import run_command
from botkit.ops.commands import add_start_options, start
from botkit.ops.errors import CommandFailed
from botkit.ops.health import Heartbeat, problems
from botkit.ops.output import Printer, table
from botkit.ops.state import StateFolder

__all__ = [
    "Bot",
    "Command",
    "CommandFailed",
    "Flag",
    "Heartbeat",
    "Invocation",
    "Printer",
    "StateFolder",
    "add_start_options",
    "problems",
    "run_command",
    "start",
    "table",
]
