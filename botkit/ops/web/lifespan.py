"""ASGI's lifespan protocol: an app's own start-up and shutdown."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import trio

from botkit.actors import Halt
from botkit.actors.errors import leaves
from botkit.events import describe, emit
from botkit.ops.errors import CommandFailed
from botkit.ops.web.asgi import App, Message
from botkit.ops.web.connection import report_failure

_STARTUP_SECONDS = 30
_SHUTDOWN_SECONDS = 5


@asynccontextmanager
async def started(app: App) -> AsyncIterator[App]:
    """Start `app`, and shut it down after the block. What this yields gives requests its `state`.

    Raises `CommandFailed` if its start-up fails or takes half a minute. A later failure is only
    reported. As ASGI says, an app that raises or returns instead of answering has no lifespan.
    """
    lifespan = _Lifespan(app)
    try:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(lifespan.run)
            try:
                if problem := await lifespan.start_up():
                    raise CommandFailed(f"the API did not start: {problem}")
                yield lifespan.serve
            finally:
                lifespan.shut_down()
        return
    except ExceptionGroup as group:
        (error,) = group.exceptions  # the lifespan's task raises nothing
    raise error


class _Lifespan:
    def __init__(self, app: App) -> None:
        self._app = app
        self._state: dict[str, Any] = {}
        self._orders, self._inbox = trio.open_memory_channel[Message](2)
        # Shielded, so that the shutdown runs even when the bot is cancelled.
        self._scope = trio.CancelScope(shield=True)
        self._answered = trio.Event()
        self._running = False
        self._problem: str | None = None

    async def start_up(self) -> str | None:
        """Have the app start, and return what went wrong, if anything did."""
        self._orders.send_nowait({"type": "lifespan.startup"})
        with trio.move_on_after(_STARTUP_SECONDS):
            await self._answered.wait()
            return self._problem
        return self._problem or f"its start-up took over {_STARTUP_SECONDS} s"

    def shut_down(self) -> None:
        self._orders.send_nowait({"type": "lifespan.shutdown"})
        self._scope.relative_deadline = _SHUTDOWN_SECONDS

    async def serve(self, scope: Message, receive: Any, send: Any) -> None:
        await self._app({**scope, "state": self._state.copy()}, receive, send)

    async def run(self) -> None:
        scope = {"type": "lifespan", "asgi": {"version": "3.0", "spec_version": "2.0"}}
        with self._scope:
            try:
                await self._app({**scope, "state": self._state}, self._inbox.receive, self._send)
            except* (Exception, Halt) as group:
                if self._running:
                    report_failure("the API's lifespan", group)
                elif self._problem:
                    self._problem = describe(next(leaves(group)))
        if self._running and self._scope.cancelled_caught:
            emit("http.failed", f"the API's shutdown took over {_SHUTDOWN_SECONDS} s", "error")
        self._answered.set()

    async def _send(self, message: Message) -> None:
        match message["type"]:
            case "lifespan.startup.complete":
                self._running = True
                self._answered.set()
            case "lifespan.startup.failed":
                # Its message is a traceback, with source text. Frameworks raise the error next.
                self._problem = "its start-up failed"
                self._scope.relative_deadline = _SHUTDOWN_SECONDS
            case "lifespan.shutdown.complete" | "lifespan.shutdown.failed":
                pass
            case other:
                raise ValueError(f"{other} is no lifespan message")
