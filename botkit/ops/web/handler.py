"""A request handler as an ASGI app, for the probes and for stand-in providers."""

from collections.abc import Awaitable, Callable
from typing import Any

import httpx
import trio

from botkit.ops.web.asgi import App, Message
from botkit.ops.web.server import HttpServer, bind

Handler = Callable[[httpx.Request], Awaitable[httpx.Response]]
"""An HTTP server as an async function, as `serve`, `network` and `Provider` take it."""

_MAX_BODY_BYTES = 4 * 2**20


def as_asgi(handler: Handler, max_body_bytes: int = _MAX_BODY_BYTES) -> App:
    """The app that reads a whole request, and sends the whole of what `handler` returns."""

    async def app(scope: Message, receive: Any, send: Any) -> None:
        body, more = bytearray(), True
        while more and len(body) <= max_body_bytes:
            message = await receive()
            if message["type"] == "http.disconnect":
                return
            body += message["body"]
            more = message["more_body"]
        if len(body) > max_body_bytes:
            response = httpx.Response(413, text=f"the body is over {max_body_bytes} bytes")
        else:
            response = await _respond(handler, scope, bytes(body))
        start = {"status": response.status_code, "headers": response.headers.raw}
        await send({"type": "http.response.start", **start})
        await send({"type": "http.response.body", "body": response.content})

    return app


async def serve(
    handler: Handler,
    host: str = "127.0.0.1",
    port: int = 0,
    max_body_bytes: int = _MAX_BODY_BYTES,
    *,
    task_status: trio.TaskStatus[int] = trio.TASK_STATUS_IGNORED,
) -> None:
    """Serve until cancelled. `nursery.start` returns the port, which is a free one by default.

    The same handler works without a socket behind `httpx.MockTransport`.
    """
    with bind(host, port) as listener:
        task_status.started(listener.getsockname()[1])
        await HttpServer(listener, as_asgi(handler, max_body_bytes), most_connections=1024).run()


async def _respond(handler: Handler, scope: Message, body: bytes) -> httpx.Response:
    query = b"?" + scope["query_string"] if scope["query_string"] else b""
    try:
        url = httpx.URL("http://localhost", raw_path=scope["raw_path"] + query)
    except (httpx.InvalidURL, UnicodeError):
        return httpx.Response(400, text="the URL is not valid")
    request = httpx.Request(scope["method"], url, headers=scope["headers"], content=body)
    return await handler(request)
