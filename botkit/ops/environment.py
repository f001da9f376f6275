"""A command's variables: flags, over real variables, over `--env-file`."""

import os
from argparse import Namespace
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from attrs import evolve

from botkit.events import emit, muted
from botkit.ops.bot import Bot, Invocation
from botkit.secrets import Secret

# botkit.config is imported late, and only where there is a file, so that `--help` stays quick.

_DOTENV = Path(".env")


def from_env_file(
    args: Namespace, environ: Mapping[str, str], *, emergency: bool = False
) -> dict[str, str]:
    """The variables of `--env-file` that no real one outranks. Raises `ConfigError`.

    In an `emergency`, a line at fault is only reported.
    """
    if not args.env_file:
        return {}
    from botkit.config import ConfigError
    from botkit.config.variables import parse_variables

    in_file, problems = parse_variables(args.env_file, environ)
    if problems and not emergency:
        raise ConfigError(*problems)
    if problems:
        message = f"going on in spite of lines that are at fault: {'; '.join(problems)}"
        emit("config.ignored", message, "warning", settings=[])
    return _not_outranked(in_file, environ)


def with_flags(bot: Bot[Any], args: Namespace, environ: Mapping[str, str]) -> dict[str, str]:
    variables = dict(environ)
    for flag in bot.flags:
        if (value := getattr(args, flag.name, None)) is not None:
            variables |= {**flag.sets, **({flag.takes: value} if flag.takes else {})}
    return variables


@contextmanager
def exported(variables: Mapping[str, str]) -> Iterator[None]:
    """Put them in the process's own environment, where proxies and certificates are looked for."""
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            os.environ.pop(name, None)


def check_unread_dotenv(call: Invocation[Any], *, refuse: bool) -> None:
    """Raise `ConfigError`, or only warn, if a `.env` here is unread and would change a setting.

    Other programs read that file unasked, so an operator may believe that its limits hold.
    """
    if not os.path.isfile(_DOTENV):  # noqa: PTH113 (`Path.is_file` raises if it may not look)
        return
    given = [path for path in (call.args.env_file, call.args.config) if path]
    if any(os.path.realpath(path) == os.path.realpath(_DOTENV) for path in given):
        return
    from botkit.config import ConfigError
    from botkit.config.variables import parse_variables

    try:
        in_file, _ = parse_variables(_DOTENV, call.environ)  # it may be another program's
    except ConfigError as error:
        emit("config.unread", f"{error}, so it is not known what it sets", "warning", variables=[])
        return
    if names := _changes(call, _not_outranked(in_file, call.environ)):
        advice = "pass `--env-file .env`, or move the file"
        message = f".env: is not read, but would change {', '.join(names)}; {advice}"
        if refuse:
            raise ConfigError(message)
        emit("config.unread", message, "warning", variables=names)


def _not_outranked(in_file: Mapping[str, str], environ: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in in_file.items() if not environ.get(name, "").strip()}


def _changes(call: Invocation[Any], extra: Mapping[str, str]) -> list[str]:
    """Those of the `extra` variables that would change the bot's settings."""
    from botkit.config.document import printable

    if not extra:
        return []
    usual = _outcome(call, {})
    unstable = _differences(usual, _outcome(call, {}))  # such as objects with no `__eq__`

    def matter(variables: Mapping[str, str]) -> bool:
        return bool(_differences(usual, _outcome(call, variables)) - unstable)

    if not matter(extra):
        return []
    names = [name for name, value in extra.items() if matter({name: value})]
    return [printable(name) for name in names or extra]


def _outcome(call: Invocation[Any], extra: Mapping[str, str]) -> dict[str, object]:
    """Every value of the settings by its path, or else what is wrong with them."""
    from botkit.config.messages import single_values

    try:
        with muted(lambda: True):
            config = evolve(call, environ={**call.environ, **extra}).config
    except Exception as error:  # the command meets it again if it is real, and reports it
        return {"error": str(error)}
    return {
        path: value.reveal() if isinstance(value, Secret) else value
        for path, value in single_values(config)
    }


def _differences(one: Mapping[str, object], other: Mapping[str, object]) -> set[str]:
    return {path for path in {*one, *other} if one.get(path, ...) != other.get(path, ...)}
