"""`botkit <bot> <command>`. Only the bot that is named gets imported."""

import inspect
import os
import re
import sys
from argparse import SUPPRESS, ArgumentParser, Namespace, RawDescriptionHelpFormatter
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from importlib.metadata import entry_points, version
from pathlib import Path
from typing import Any, NoReturn, cast

from botkit.actors import Halt, Outage
from botkit.actors.errors import leaves
from botkit.events import describe, emit, listen, locate
from botkit.ops.bot import Bot, Command, Invocation
from botkit.ops.commands import SANDBOX_COMMANDS, standard_commands
from botkit.ops.environment import check_unread_dotenv, exported, from_env_file, with_flags
from botkit.ops.errors import is_worded_for_operators
from botkit.ops.outlet import Outlet
from botkit.ops.output import Printer, plain
from botkit.ops.watchdog import run_to_the_end
from botkit.secrets import scrub

_FAILURES = (Exception, Halt, KeyboardInterrupt, BaseExceptionGroup)


class _Parser(ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        # argparse echoes what it does not understand, and that may be a key or a password.
        if message.startswith("unrecognized arguments"):
            message = " ".join(["unrecognized arguments", *re.findall(r"(?<= )--[a-z-]+", message)])
        super().error(plain(re.sub(r"\w{40,}", "<secret>", scrub(message))))


def main() -> NoReturn:
    """The `botkit` program: load the bot that the first argument names, and run its command."""
    if sys.stdout:  # None if it was closed
        sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    bots = entry_points(group="botkit.bots")
    parser = _Parser(
        prog="botkit",
        usage="botkit BOT COMMAND [options]\n       botkit new NAME",
        description="Supervised bots that hold money on a chain.",
        epilog=f"installed bots: {', '.join(sorted(bots.names))}\n\n"
        "  botkit quoter demo    watch a bot survive a blip and an outage\n"
        "  botkit BOT --help     list a bot's commands\n"
        "  botkit new NAME       write a project for a bot of your own",
        formatter_class=RawDescriptionHelpFormatter,
    )
    parser.add_argument("-v", "--version", action="version", version=version("botkit"))
    parser.add_argument("bot", choices=[*sorted(bots.names), "new"], metavar="BOT", help=SUPPRESS)
    name = parser.parse_args(sys.argv[1:2] or ["--help"]).bot
    if name == "new":
        from botkit.ops.scaffold import new

        sys.exit(new(sys.argv[2:], taken=bots.names))
    sys.exit(run_command(bots[name].load(), sys.argv[2:]))


def run_command(
    bot: Bot[Any], arguments: Sequence[str], environ: Mapping[str, str] = os.environ
) -> int:
    """Run one of a bot's commands, as `botkit BOT ...` does, and return the exit code.

    `arguments` are those after the bot's name, and `environ` stands in for the process's variables.
    The code is 0 for success, 1 for a failure and 2 for bad settings. Errors are printed without
    secrets, and not raised; only `--help` and bad arguments raise `SystemExit`.

    It starts its own event loop and takes over signals, so call it from the main thread, outside
    trio.
    """
    defaults = Namespace(config=None, env_file=None, json=False, verbose=False)
    args = _parser(bot).parse_args(arguments, defaults)
    printer = Printer(as_json=args.json, verbose=args.verbose, illustrate=bot.illustrate)
    command: Command = args.botkit_command
    inherited = dict(environ)

    def read_again() -> Mapping[str, str]:
        return with_flags(bot, args, inherited | from_env_file(args, inherited))

    with listen(printer), ExitStack() as stack:
        if command.emergency:
            from botkit.chain.journal import salvaging  # late, so that `--help` stays quick

            stack.enter_context(printer.detached())
            stack.enter_context(salvaging())
        try:
            from_file = from_env_file(args, inherited, emergency=command.emergency)
            if environ is os.environ:
                stack.enter_context(exported(from_file))
            variables = with_flags(bot, args, inherited | from_file)
            call = Invocation(
                bot, args, variables, printer, emergency=command.emergency, read_environ=read_again
            )
            if command.name not in SANDBOX_COMMANDS:
                check_unread_dotenv(call, refuse=command.publishes)
            if inspect.iscoroutinefunction(command.run):
                return run_to_the_end(partial(_run_async, command.run, call), printer)
            return int(cast(int, command.run(call)))
        except _FAILURES as error:
            return _report(error, printer, args)


async def _run_async(run: Callable[[Invocation[Any]], Any], call: Invocation[Any]) -> int:
    """Run a command, and report its failure here: a cut-off actor may keep trio from returning."""
    try:
        return int(await run(call))
    except _FAILURES as error:
        return _report(error, call.printer, call.args)


def _parser(bot: Bot[Any]) -> ArgumentParser:
    everywhere = _Parser(add_help=False, argument_default=SUPPRESS)
    add = everywhere.add_argument_group("options of every command").add_argument
    add("-c", "--config", type=Path, metavar="FILE", help="the settings")
    about = "read NAME=value lines; real variables outrank them"
    add("--env-file", type=Path, metavar="FILE", help=about)
    add("--json", action="store_true", help="print one JSON object a line")
    add("--verbose", action="store_true", help="print routine events too")
    for flag in bot.flags:
        kind: Any = {"metavar": flag.takes} if flag.takes else {"action": "store_true"}
        add(flag.name, dest=flag.name, help=flag.help, **kind)
    parser = _Parser(prog=f"botkit {bot.name}", description=bot.summary, parents=[everywhere])
    parser.add_argument("-v", "--version", action="version", version=version("botkit"))
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    by_name = {command.name: command for command in (*standard_commands(bot), *bot.commands)}
    for command in by_name.values():  # a bot's own takes the place of a standard one
        options = commands.add_parser(
            command.name, help=command.summary, description=command.summary, parents=[everywhere]
        )
        options.set_defaults(botkit_command=command)
        command.add_options(options)
    return parser


def _report(error: BaseException, printer: Printer, args: Namespace) -> int:
    from botkit.config import ConfigError  # imported late, so that `--help` stays quick

    error = next(leaves(error))
    name, code = "command.failed", 1
    if isinstance(error, ConfigError):
        name, code, lines = "config.invalid", 2, list(error.problems)
    elif is_worded_for_operators(error):
        lines = [scrub(str(error))]
    elif isinstance(error, KeyboardInterrupt):
        lines = ["interrupted"]
    else:  # a traceback would show messages that nobody has scrubbed
        lines = [f"{describe(error)} ({'; '.join(locate(error))})"]
    errors = Outlet(lambda: sys.stderr)
    with printer.detached(), errors.detached():  # a stuck pipe must not keep the process alive
        for line in lines:
            if printer.as_json:
                emit(name, line, "error", **(error.fields if isinstance(error, Outage) else {}))
            else:
                errors.write(f"error: {plain(line)}\n")
        is_unset = name == "config.invalid" and any(": is required" in line for line in lines)
        if is_unset and not (printer.as_json or args.config or args.env_file):
            errors.write("Settings come from variables, `--config FILE` and `--env-file FILE`.\n")
    return code
