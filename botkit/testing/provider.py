"""HTTP providers that fail on request, and a network that leads to them."""

from collections import deque
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from math import inf
from typing import Any, Literal, Self

import httpx
import trio

from botkit import runtime
from botkit.ops.web import Handler

Fault = (
    int
    | Literal["reset", "hang", "drip", "cut", "html", "lost_reply", "rate_limit"]
    | httpx.Response
)
"""An HTTP status, a whole response, or one of:

    reset       the connection is reset before the request arrives
    hang        no answer ever comes
    drip        the request is handled, and the body comes back a byte a second
    cut         the request is handled, and half of the body comes back
    html        a 200 with a page in place of JSON
    lost_reply  the request is handled, and then the connection is reset
    rate_limit  a 200 that holds JSON-RPC's rate-limit error
"""

FAILURE_BODY = "words that only a failing provider says"


class Provider:
    """Stands in front of a handler, counts requests, and fails those it is told to."""

    def __init__(self, handler: Handler) -> None:
        self.requests = 0
        self.failures = 0
        self.latency_seconds = 0.0
        self._handler = handler
        self._next: deque[Fault] = deque()
        self._lasting: Fault = 503
        self._until = -inf

    @classmethod
    def scripted(cls, *replies: Any) -> Self:
        """Answers with each JSON value in turn, and then with the last for ever."""
        script = deque(replies)

        async def answer(request: httpx.Request) -> httpx.Response:
            return httpx.Response(200, json=script.popleft() if len(script) > 1 else script[0])

        return cls(answer)

    @classmethod
    def unreachable(cls) -> Self:
        """Refuses every connection."""

        async def refuse(request: httpx.Request) -> httpx.Response:
            raise httpx.ConnectError("connection refused")

        return cls(refuse)

    def fail_next(self, *faults: Fault) -> None:
        """Fail the next requests, one with each fault."""
        self._next.extend(faults)

    def fail(self, fault: Fault = 503, *, seconds: float = inf) -> None:
        """Fail every request for a time, or until `recover`."""
        self._lasting, self._until = fault, trio.current_time() + seconds

    def recover(self) -> None:
        """Forget every fault."""
        self._next.clear()
        self._until = -inf

    async def __call__(self, request: httpx.Request) -> httpx.Response:
        self.requests += 1
        await trio.sleep(self.latency_seconds)
        if self._next or trio.current_time() < self._until:
            self.failures += 1
            return await self._apply(self._next.popleft() if self._next else self._lasting, request)
        return await self._handler(request)

    async def _apply(self, fault: Fault, request: httpx.Request) -> httpx.Response:
        match fault:
            case httpx.Response():
                return httpx.Response(
                    fault.status_code, headers=fault.headers, content=fault.content
                )
            case int():
                return httpx.Response(fault, text=FAILURE_BODY)
            case "hang":
                await trio.sleep_forever()
            case "drip":
                return httpx.Response(200, content=_drip((await self._handler(request)).content))
            case "cut":
                whole = (await self._handler(request)).content
                return httpx.Response(200, content=whole[: len(whole) // 2])
            case "html":
                return httpx.Response(200, html=f"<html><body>{FAILURE_BODY}</body></html>")
            case "rate_limit":
                error = {"code": -32007, "message": "100/second request limit reached"}
                return httpx.Response(200, json={"jsonrpc": "2.0", "id": None, "error": error})
            case "lost_reply":
                await self._handler(request)
        raise httpx.ReadError(f"connection reset by {request.url}")


async def _drip(content: bytes) -> AsyncIterator[bytes]:
    for byte in content:
        await trio.sleep(1)
        yield bytes([byte])


def rate_limited(retry_after: int | str) -> Fault:
    """A 429 with this `Retry-After`."""
    return httpx.Response(429, headers={"retry-after": str(retry_after)}, text=FAILURE_BODY)


@contextmanager
def network(handler: Handler) -> Iterator[None]:
    """Every `HttpClient` made in this block reaches `handler` in this process, whatever its URL."""
    with runtime.replaced(transport=httpx.MockTransport(handler)):  # type: ignore[arg-type]
        yield
