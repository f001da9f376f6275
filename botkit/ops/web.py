"""Serving a request handler over HTTP."""

import socket
from collections.abc import Awaitable, Callable
from typing import Any

import httpx
import trio
from hypercorn.config import Config
from hypercorn.trio import serve as serve_asgi

from botkit.events import describe, emit, locate

Handler = Callable[[httpx.Request], Awaitable[httpx.Response]]


async def serve(
    handler: Handler,
    host: str = "127.0.0.1",
    port: int = 0,
    max_body_bytes: int = 4 * 2**20,
    *,
    task_status: trio.TaskStatus[int] = trio.TASK_STATUS_IGNORED,
) -> None:
    """Serve until cancelled. `nursery.start` returns the port, which is a free one by default.

    The same handler works without a socket behind `httpx.MockTransport`.
    """

    async def app(scope: Any, receive: Any, send: Any) -> None:
        while scope["type"] == "lifespan":
            await send({"type": (await receive())["type"] + ".complete"})
        if scope["type"] != "http":
            return
        body, more = bytearray(), True
        while more and len(body) <= max_body_bytes:
            message = await receive()
            body += message.get("body", b"")
            more = message.get("more_body", False)
        if len(body) > max_body_bytes:
            response = httpx.Response(413, text=f"the body is over {max_body_bytes} bytes")
        else:
            response = await _respond(handler, scope, bytes(body))
        start = {"status": response.status_code, "headers": response.headers.raw}
        await send({"type": "http.response.start", **start})
        await send({"type": "http.response.body", "body": response.content})

    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    listener = socket.create_server((host, port), family=family)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    config = Config()
    config.errorlog, config.include_server_header = None, False
    task_status.started(listener.getsockname()[1])  # connections queue until hypercorn accepts
    config.bind = [f"fd://{listener.detach()}"]
    await serve_asgi(app, config, mode="asgi")


async def _respond(handler: Handler, scope: Any, body: bytes) -> httpx.Response:
    query = b"?" + scope["query_string"] if scope["query_string"] else b""
    try:
        url = httpx.URL("http://localhost", raw_path=scope["raw_path"] + query)
    except (httpx.InvalidURL, UnicodeError):
        return httpx.Response(400, text="the URL is not valid")
    request = httpx.Request(scope["method"], url, headers=scope["headers"], content=body)
    try:
        return await handler(request)
    except Exception as error:
        emit("http.failed", f"a request failed: {describe(error)}", "error", where=locate(error))
        return httpx.Response(500, text="internal error")
