"""One client's connection: HTTP/1.1 on one side, an ASGI app on the other.

No other protocol is spoken. An offer to upgrade is ignored, as HTTP allows.
"""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from math import inf
from typing import Any
from urllib.parse import unquote

import h11
import trio

from botkit.actors import Halt
from botkit.actors.errors import leaves
from botkit.events import describe, emit, locate

Message = dict[str, Any]
App = Callable[
    [Message, Callable[[], Awaitable[Message]], Callable[[Message], Awaitable[None]]],
    Awaitable[None],
]

_LINGER_SECONDS = 1


class Connection:
    """A client has `patience_seconds` for each head, each body and each write of ours."""

    def __init__(self, stream: trio.abc.HalfCloseableStream, app: App, patience_seconds: float):
        self.waiting_since = trio.current_time()
        """When the wait for the client began; infinite while it is the app's turn."""
        self._stream = stream
        self._app = app
        self._patience_seconds = patience_seconds
        self._http = h11.Connection(h11.SERVER)
        self._scope = trio.CancelScope()
        self._body_began = 0.0
        self._head_only = False
        self._answered = trio.Event()

    def drop(self) -> None:
        self._scope.cancel()

    async def serve(self) -> None:
        """Answer requests until the connection ends. Nothing that goes wrong gets past this."""
        async with self._stream:
            with self._scope:
                try:
                    await self._answer_requests()
                except* (trio.BrokenResourceError, h11.ProtocolError):
                    pass  # the client has gone, or cannot be answered

    async def _answer_requests(self) -> None:
        try:
            while isinstance(request := await self._read(trio.current_time()), h11.Request):
                await self._answer(request)
                if self._http.states != {h11.CLIENT: h11.DONE, h11.SERVER: h11.DONE}:
                    break
                self._http.start_next_cycle()
        except h11.RemoteProtocolError as error:
            await self._refuse(error.error_status_hint, b"bad request")
        # Closing on unread bytes would reset the connection, and the client could lose our answer.
        with trio.move_on_after(_LINGER_SECONDS), self._clients_turn(trio.current_time()):
            await self._stream.send_eof()
            while await self._stream.receive_some():
                pass

    async def _answer(self, request: h11.Request) -> None:
        if not request.http_version.startswith(b"1."):
            await self._refuse(505, b"only HTTP/1.1 is spoken here")
            return
        if request.method == b"CONNECT":  # any success would turn the connection into a tunnel
            await self._refuse(405, b"this is not a proxy")
            return
        self._body_began, self._answered = trio.current_time(), trio.Event()
        self._head_only = request.method == b"HEAD"
        try:
            await self._app(_asgi_scope(request), self._receive, self._send)
        except* (Exception, Halt) as group:
            error = next(leaves(group))
            message = f"a request failed: {describe(error)}"
            emit("http.failed", message, "error", where=locate(error))
        await self._refuse(500, b"internal error")

    async def _receive(self) -> Message:
        if self._http.their_state is not h11.SEND_BODY:
            await self._answered.wait()
            return {"type": "http.disconnect"}
        if self._http.they_are_waiting_for_100_continue:
            await self._write(h11.InformationalResponse(status_code=100, headers=[]))
        try:
            event = await self._read(self._body_began)
        except (h11.RemoteProtocolError, trio.BrokenResourceError):
            await self._refuse(400, b"bad request")
            return {"type": "http.disconnect"}
        if isinstance(event, h11.Data):
            return {"type": "http.request", "body": bytes(event.data), "more_body": True}
        return {"type": "http.request", "body": b"", "more_body": False}

    async def _send(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            headers = list(message.get("headers", ()))
            await self._write(h11.Response(status_code=message["status"], headers=headers))
            return
        if message.get("body") and not self._head_only:
            await self._write(h11.Data(data=message["body"]))
        if not message.get("more_body"):
            await self._write(h11.EndOfMessage())
            self._answered.set()

    async def _refuse(self, status: int, text: bytes) -> None:
        """Answer with an error and hang up, unless an answer has begun."""
        if self._http.our_state in (h11.IDLE, h11.SEND_RESPONSE):
            headers = [("content-length", str(len(text))), ("connection", "close")]
            await self._send({"type": "http.response.start", "status": status, "headers": headers})
            await self._send({"type": "http.response.body", "body": text})

    async def _read(self, began: float) -> object:
        while (event := self._http.next_event()) is h11.NEED_DATA:
            with self._clients_turn(began):
                self._http.receive_data(bytes(await self._stream.receive_some()))
        return event

    async def _write(self, event: h11.Event) -> None:
        data = self._http.send(event)
        # As in ASGI, a client that has gone is no failure of the app's. The next read finds out.
        with self._clients_turn(trio.current_time()), suppress(trio.BrokenResourceError):
            await self._stream.send_all(data or b"")

    @contextmanager
    def _clients_turn(self, began: float) -> Iterator[None]:
        self.waiting_since, self._scope.deadline = began, began + self._patience_seconds
        try:
            yield
        finally:
            self.waiting_since = self._scope.deadline = inf


def _asgi_scope(request: h11.Request) -> Message:
    path, _, query = request.target.partition(b"?")
    return {
        "type": "http",
        "asgi": {"version": "3.0", "spec_version": "2.3"},
        "http_version": request.http_version.decode(),
        "method": request.method.decode(),
        "scheme": "http",
        "path": unquote(path.decode("latin-1")),
        "raw_path": path,
        "query_string": query,
        "root_path": "",
        "headers": list(request.headers),
    }
