"""What a bot tells the framework in order to get a command line."""

from argparse import ArgumentParser, Namespace
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from attrs import field, frozen

from botkit.actors import Supervisor
from botkit.events import Event
from botkit.ops.output import Printer
from botkit.ops.state import StateFolder

if TYPE_CHECKING:
    from botkit.ops.web import App

C = TypeVar("C")


@frozen
class Flag:
    """A command-line option that stands for environment variables, before or after any command.

    Args:
        name: The option, such as `--readonly`.
        help: Its line in `--help`.
        takes: The variable that gets the option's value. Without one, the option takes no value.
        sets: More variables that it sets, with their values.

    A flag outranks a real variable. Other users of the machine can see its value.
    """

    name: str
    help: str
    takes: str | None = None
    sets: Mapping[str, str] = field(factory=dict)


@frozen
class Command:
    """A subcommand of a bot's, as in `botkit BOT NAME`. List it in `Bot.commands`.

    Args:
        name: The word that is typed on the command line.
        summary: Its line in `--help`.
        run: Takes the `Invocation` and returns the exit code. It may be async. Raise
            `CommandFailed` to exit 1 with a message, or `ConfigError` to exit 2.
        add_options: Adds the command's own options to its `ArgumentParser`.
        emergency: For a command that must work when things are broken. Its `config` comes from the
            bot's `load_essentials`, a damaged `Journal` opens with what can be read, and its output
            never blocks. It is not stopped by a halt, so it must only ever cancel.
        publishes: For a command that can put money at risk. It refuses to run if an unread `.env`
            in the working folder would change a setting, where others only warn.
    """

    name: str
    summary: str
    run: Callable[["Invocation[Any]"], int | Awaitable[int]]
    add_options: Callable[[ArgumentParser], object] = lambda parser: None
    emergency: bool = field(default=False, kw_only=True)
    publishes: bool = field(default=False, kw_only=True)


@frozen(kw_only=True)
class Bot(Generic[C]):
    """Describes a bot to the command line, which then gives it `start`, `halt` and `resume`.

    Name the instance in the entry-point group `botkit.bots`, or pass it to `run_command`. Only
    `name`, `summary`, `load`, `identity` and `build` are required. `load_essentials` and
    `build_cleanup` let `halt` work whatever else is wrong; without them it uses `load` and `build`.

    Args:
        name: The word that is typed on the command line.
        summary: Its line in `--help`.
        load: Turns the `--config` path and the environment into settings, or raises `ConfigError`.
        identity: Turns settings into the name of the state folder. Include the chain and the
            account, so that two copies cannot share a nonce.
        build: An async context manager. Given the settings and the state folder, it opens what the
            bot needs and yields the root supervisor, without running it.
        load_essentials: Loads only the settings that `halt`, `resume` and emergency commands need.
            `identity`, `build_cleanup` and `confirm_halt` must accept what it returns.
        build_cleanup: Like `build`, but with only the clean-up and the actors that it needs.
        confirm_halt: Runs after the clean-up, and may raise to keep `halt` from reporting success.
        shared: Whether, with these settings, several processes may use the state folder at once.
            Never say so for a process that signs.
        api: Serves every path under `--port` but `/healthz`, `/readyz` and `/metrics`. It is an
            ASGI app that runs on trio, as Starlette's and Litestar's do, or a function like `build`
            that yields one. Its lifespan starts before the bot and ends after it. It shares the
            bot's event loop, so it must not block.
        answer: Runs inside `start` for each `StateFolder.request`. It gets the running bot's own
            invocation, its root supervisor and the request, and returns a JSON value.
        sandbox: The `module:Class` of a `botkit.testing.Sandbox`, which adds `demo`, `sandbox` and
            `drill`. It is a name so that `start` never imports it.
        flags: The bot's own options.
        commands: The bot's own commands. One with a standard command's name takes its place.
        illustrate: Gives lines to print under an event, in output for people.
    """

    name: str
    summary: str
    load: Callable[[Path | None, Mapping[str, str]], C]
    identity: Callable[[C], str]
    build: Callable[[C, Path], AbstractAsyncContextManager[Supervisor]]
    load_essentials: Callable[[Path | None, Mapping[str, str]], Any] | None = None
    build_cleanup: Callable[[Any, Path], AbstractAsyncContextManager[Supervisor]] | None = None
    shared: Callable[[C], bool] = lambda config: False
    api: "App | Callable[[C, Path], AbstractAsyncContextManager[App]] | None" = None
    confirm_halt: "Callable[[Invocation[C]], Awaitable[None]] | None" = None
    answer: "Callable[[Invocation[C], Supervisor, Any], Awaitable[object]] | None" = None
    sandbox: str | None = None
    flags: Sequence[Flag] = ()
    commands: Sequence[Command] = ()
    illustrate: Callable[[Event], Iterable[str]] = lambda event: ()


@frozen
class Invocation(Generic[C]):
    """One run of a command: what `run_command` passes to `Command.run`.

    Args:
        args: The parsed options.
        environ: The real variables, with those of `--env-file` and of the bot's flags. Read this,
            and not `os.environ`.
        printer: Prints results, as text or as JSON.
        emergency: Whether the command is an emergency one.

    `config` and `folder` are loaded at first use, so a command that needs neither works without
    settings.
    """

    bot: Bot[C]
    args: Namespace = field(repr=False)
    environ: Mapping[str, str] = field(repr=False)
    printer: Printer
    emergency: bool = field(default=False, kw_only=True)
    _read_environ: Callable[[], Mapping[str, str]] | None = field(
        default=None, kw_only=True, repr=False
    )

    def load_again(self) -> C:
        """The settings that a restart would load, from `--config` and `--env-file` read again.

        Raises `ConfigError`. It blocks while it reads, and leaves `config` as it was.
        """
        environ = self._read_environ() if self._read_environ else self.environ
        return self.bot.load(self.args.config, environ)

    @cached_property
    def config(self) -> C:
        """The bot's settings, or in an emergency its essential ones. Raises `ConfigError`."""
        essentials = self.bot.load_essentials if self.emergency else None
        config: C = (essentials or self.bot.load)(self.args.config, self.environ)
        return config

    @cached_property
    def folder(self) -> StateFolder:
        """The state folder that `Bot.identity` names for `config`. Raises `ConfigError`."""
        return StateFolder(self.bot.identity(self.config), self.environ)
