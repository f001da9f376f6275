"""Requests that a bot's own commands make of the running bot, such as to reload its settings.

The reply is `{"answer": ...}`, `{"failed": MESSAGE}`, or `{"invalid": PROBLEMS}` for bad settings.
"""

from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

import trio

from botkit.actors import Halt
from botkit.actors.errors import leaves
from botkit.events import describe
from botkit.ops.errors import CommandFailed, is_worded_for_operators
from botkit.ops.sockets import ask_any
from botkit.secrets import scrub

Answerer = Callable[[Any], Awaitable[object]]


async def reply_to(answer: Answerer | None, request: object) -> object:
    """The running bot's reply to a request. A failure goes into the reply, and is not raised."""
    from botkit.config import ConfigError  # imported late, so that `--help` stays quick

    if answer is None:
        return {"failed": "the process that is running takes no requests"}
    try:
        return {"answer": await answer(request)}
    except (Exception, Halt) as group:
        error = next(leaves(group))
    if isinstance(error, ConfigError):
        return {"invalid": list(error.problems)}
    return {"failed": scrub(str(error)) if is_worded_for_operators(error) else describe(error)}


async def send_request(folder: Path, request: object, timeout: float) -> Any:
    """Ask the running bot, and raise any failure of its as `ConfigError` or `CommandFailed`."""
    from botkit.config import ConfigError

    reply = None
    with trio.move_on_after(timeout):
        reply = await ask_any(folder, request)
    match reply:
        case {"answer": answer}:
            return answer
        case {"invalid": list(problems)}:
            raise ConfigError(*problems)
        case {"failed": str(message)}:
            raise CommandFailed(message)
    raise CommandFailed(f"no running bot answered through {folder}")
