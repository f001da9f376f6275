"""Opening a bot's own API."""

import inspect
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, nullcontext
from pathlib import Path
from typing import Any

import trio

from botkit.ops.errors import CommandFailed
from botkit.ops.web.asgi import App
from botkit.ops.web.lifespan import started
from botkit.ops.web.server import MOST_CONNECTIONS


@asynccontextmanager
async def opened(api: Any, config: object, folder: Path) -> AsyncIterator[App]:
    """The started app of a `Bot.api`, which is an app or a function that opens one.

    Raises `CommandFailed` if it is neither, or fails to start.
    """
    async with api(config, folder) if _opens_an_app(api) else nullcontext(api) as app:
        if not _takes(app, arguments=3):
            raise CommandFailed(
                "Bot.api must be an ASGI app, which takes (scope, receive, send), or yield one"
            )
        with _threads_for_requests():
            async with started(app) as serving:
                yield serving


@contextmanager
def _threads_for_requests() -> Iterator[None]:
    """Enlarge trio's thread pool, so that a framework's blocking handlers cannot fill it."""
    threads = trio.to_thread.current_default_thread_limiter()
    threads.total_tokens += MOST_CONNECTIONS
    try:
        yield
    finally:
        threads.total_tokens -= MOST_CONNECTIONS


def _opens_an_app(api: Any) -> bool:
    return _takes(api, arguments=2) and not inspect.iscoroutinefunction(api)


def _takes(function: Any, *, arguments: int) -> bool:
    try:
        inspect.signature(function).bind(*[None] * arguments)
    except TypeError:
        return False
    return True
