"""One client's connection: HTTP/1.1 on one side, an ASGI app on the other.

No other protocol is spoken. An offer to upgrade is ignored, as HTTP allows.
"""

from contextlib import suppress
from urllib.parse import unquote

import h11
import trio

from botkit.actors import Halt
from botkit.actors.errors import leaves
from botkit.events import describe, emit, locate
from botkit.ops.web.asgi import App, Message
from botkit.ops.web.client import STRIDE_BYTES, Client

_LONGEST_URL_BYTES = 16 * 1024


async def serve_client(client: Client, app: App) -> None:
    """Answer requests until the connection ends. Nothing that goes wrong gets past this."""
    async with client.stream:
        with client.scope:
            try:
                await _answer_requests(client, app)
                await client.linger()
            except* (trio.BrokenResourceError, OSError, h11.ProtocolError):
                pass  # the client has gone, or cannot be answered


def report_failure(what: str, group: BaseExceptionGroup[BaseException]) -> None:
    """Emit `http.failed` for the first error in `group`."""
    error = next(leaves(group))
    emit("http.failed", f"{what} failed: {describe(error)}", "error", where=locate(error))


async def _answer_requests(client: Client, app: App) -> None:
    addresses = {
        "client": client.stream.socket.getpeername()[:2],
        "server": client.stream.socket.getsockname()[:2],
    }
    try:
        while isinstance(request := await client.read(), h11.Request):
            await _RequestCycle(client, request).answer(app, addresses)
            if client.gone or client.http.states != {h11.CLIENT: h11.DONE, h11.SERVER: h11.DONE}:
                break
            client.http.start_next_cycle()
    except h11.RemoteProtocolError as error:
        await _refuse(client, error.error_status_hint, b"bad request")


async def _refuse(client: Client, status: int, text: bytes, *, head_only: bool = False) -> None:
    """Answer with an error and hang up, unless an answer has begun."""
    if client.http.our_state in (h11.IDLE, h11.SEND_RESPONSE):
        headers = [("content-length", str(len(text))), ("connection", "close")]
        body = [] if head_only else [h11.Data(data=text)]
        with suppress(BrokenPipeError):
            await client.write(
                h11.Response(status_code=status, headers=headers), *body, h11.EndOfMessage()
            )


class _RequestCycle:
    """One request and its response, as the app's `receive` and `send`."""

    def __init__(self, client: Client, request: h11.Request) -> None:
        self._client = client
        self._request = request
        self._head_only = request.method == b"HEAD"
        self._unsent: list[h11.Event] = []  # the head waits, to go out with the start of the body
        self._receiving = trio.Lock()
        self._until_answered = trio.CancelScope()
        self._answered = False

    async def answer(self, app: App, addresses: Message) -> None:
        if not self._request.http_version.startswith(b"1."):
            return await self._refuse(505, b"only HTTP/1.1 is spoken here")
        if self._request.method == b"CONNECT":  # any success would make the connection a tunnel
            return await self._refuse(405, b"this is not a proxy")
        if len(self._request.target) > _LONGEST_URL_BYTES:
            return await self._refuse(414, b"the URL is too long")
        withheld_body = self._client.http.they_are_waiting_for_100_continue
        try:
            await app(_asgi_scope(self._request) | addresses, self._receive, self._send)
        except* (Exception, Halt) as group:
            if not self._client.gone:  # each framework has its own exception for a disconnect
                report_failure("a request", group)
        if not self._answered:
            return await self._refuse(500, b"internal error")
        return None if withheld_body else await self._skip_body()

    async def _receive(self) -> Message:
        # No checkpoint if the lock is free, so that a poll from a cancelled scope gets its answer.
        try:
            self._receiving.acquire_nowait()
        except trio.WouldBlock:
            await self._receiving.acquire()
        try:
            if not (self._answered or self._client.gone):
                with trio.CancelScope() as self._until_answered:
                    if self._client.http.their_state is h11.SEND_BODY:
                        return await self._receive_body()
                    await self._client.watch()
            return {"type": "http.disconnect"}
        finally:
            self._receiving.release()

    async def _receive_body(self) -> Message:
        try:
            if self._client.http.they_are_waiting_for_100_continue:
                await self._client.write(h11.InformationalResponse(status_code=100, headers=[]))
            event = await self._client.read()
        except (h11.RemoteProtocolError, trio.BrokenResourceError, BrokenPipeError):
            await self._refuse(400, b"bad request")
            self._client.gone = True
            return {"type": "http.disconnect"}
        if isinstance(event, h11.Data):
            return {"type": "http.request", "body": bytes(event.data), "more_body": True}
        return {"type": "http.request", "body": b"", "more_body": False}

    async def _send(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            headers = [(name, value) for name, value in message.get("headers", ())]
            self._unsent.append(h11.Response(status_code=message["status"], headers=headers))
            return
        body = b"" if self._head_only else message.get("body", b"")
        events, self._unsent = self._unsent, []
        for start in range(0, len(body), STRIDE_BYTES):
            if start:
                await self._client.write(*events)
                events = []
            events.append(h11.Data(data=body[start : start + STRIDE_BYTES]))
        if message.get("more_body"):
            await self._client.write(*events)
        else:
            await self._client.write(*events, h11.EndOfMessage())
            self._answered = True
            self._until_answered.cancel()

    async def _skip_body(self) -> None:
        """Read what the app left of the request, if that is little, to keep the connection."""
        skipped = 0
        while self._client.http.their_state is h11.SEND_BODY and skipped < STRIDE_BYTES:
            if isinstance(event := await self._client.read(), h11.Data):
                skipped += len(event.data)

    async def _refuse(self, status: int, text: bytes) -> None:
        await _refuse(self._client, status, text, head_only=self._head_only)


def _asgi_scope(request: h11.Request) -> Message:
    path, _, query = request.target.partition(b"?")
    return {
        "type": "http",
        "asgi": {"version": "3.0", "spec_version": "2.4"},
        "http_version": request.http_version.decode(),
        "method": request.method.decode(),
        "scheme": "http",
        "path": unquote(path.decode("latin-1")),
        "raw_path": path,
        "query_string": query,
        "root_path": "",
        "headers": list(request.headers),
    }
