"""Running a bot as a process: its command line, output, health and state folder."""

from botkit.ops.bot import Bot, Command, Flag, Invocation
from botkit.ops.cli import run_command
from botkit.ops.commands import HALT, RESUME, add_start_options
from botkit.ops.errors import AlreadyRunning, CommandFailed
from botkit.ops.essentials import essentials
from botkit.ops.health import problems
from botkit.ops.heartbeat import Heartbeat
from botkit.ops.latches import Latches
from botkit.ops.output import Printer, table
from botkit.ops.starting import start
from botkit.ops.state import StateFolder
from botkit.ops.supervising import supervise

__all__ = [
    "HALT",
    "RESUME",
    "AlreadyRunning",
    "Bot",
    "Command",
    "CommandFailed",
    "Flag",
    "Heartbeat",
    "Invocation",
    "Latches",
    "Printer",
    "StateFolder",
    "add_start_options",
    "essentials",
    "problems",
    "run_command",
    "start",
    "supervise",
    "table",
]
