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
    """An option, allowed before or after any command, that stands for environment variables.

    It sets those in `sets`, and if it `takes` a value, puts that in the variable so named.
    """

    name: str
    help: str
    takes: str | None = None
    sets: Mapping[str, str] = field(factory=dict)


@frozen
class Command:
    """One of a bot's own commands. `run` may be async, and returns the exit code.

    An `emergency` command must work when things are broken. Its `config` comes from the bot's
    `load_essentials`, a damaged `Journal` opens with what can be read, and its output never blocks.

    A command that `publishes` refuses to run if an unread `.env` in the working folder would change
    a setting. Any other only warns.
    """

    name: str
    summary: str
    run: Callable[["Invocation[Any]"], int | Awaitable[int]]
    add_options: Callable[[ArgumentParser], object] = lambda parser: None
    emergency: bool = field(default=False, kw_only=True)
    publishes: bool = field(default=False, kw_only=True)


@frozen(kw_only=True)
class Bot(Generic[C]):
    """Name one in the entry-point group `botkit.bots`, and it has `start`, `halt` and `resume`.

    `load` turns `--config` and the environment into settings, or raises `ConfigError`. `identity`
    names the state folder, which one process at a time may use unless it is `shared`. `build` opens
    what the bot needs, given that folder, and yields its root supervisor. `confirm_halt` may raise
    to keep `halt` from reporting success.

    `api` serves every path under `--port` but `/healthz`, `/readyz` and `/metrics`. It is an ASGI
    app that runs on trio, as Starlette's and Litestar's do, or a function like `build` that yields
    one. Its lifespan starts before the bot and ends after it. It shares the bot's event loop, so it
    must not block.

    `load_essentials` loads only the settings that `halt`, `resume` and emergency commands need, so
    that a fault in any other cannot defeat them. `identity`, `confirm_halt` and `build_cleanup`
    must accept what it returns. `build_cleanup` yields a supervisor with only the clean-up and the
    actors that it needs. Without these, `load` and `build` are used.

    `answer` runs inside `start` for each `StateFolder.request` that one of the bot's `commands`
    makes, with the running bot's own invocation and root. A command with a standard one's name
    takes its place.

    `sandbox` is the `module:Class` of a `botkit.testing.Sandbox`, which brings `demo`, `sandbox`
    and `drill`. It is a name so that `start` never imports it.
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
    """One use of a command. `environ` includes `--env-file` and what the bot's flags stand for."""

    bot: Bot[C]
    args: Namespace = field(repr=False)
    environ: Mapping[str, str] = field(repr=False)
    printer: Printer
    emergency: bool = field(default=False, kw_only=True)
    _read_environ: Callable[[], Mapping[str, str]] | None = field(
        default=None, kw_only=True, repr=False
    )

    def load_again(self) -> C:
        """The settings that a restart would load, from the files as they are now."""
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
        """The state folder that those settings name."""
        return StateFolder(self.bot.identity(self.config), self.environ)
