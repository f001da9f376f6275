"""HTTP providers that fail on request, and a network that leads to them."""

from collections import Counter, deque
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import contextmanager
from math import inf
from typing import Any, Literal, Self

import httpx
import trio

from botkit import runtime
from botkit.ops.web import Handler
from botkit.testing.jsonrpc import calls_in
from botkit.testing.limits import BatchCap, Limits, Meter, Pruning, RangeCap, Wording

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
    """Stands in front of a handler, counts requests, and fails those it is told to.

    In front of JSON-RPC it also counts `calls` by method, refused or not, and can have a hosted
    node's limits. Each limit refuses in a real provider's words, unless `wording` gives a message
    or a whole `error` object.
    """

    def __init__(self, handler: Handler) -> None:
        self.requests = 0
        self.failures = 0
        self.active_faults = 0
        """How many of a drill's faults are changing its answers just now."""
        self.calls: Counter[str] = Counter()
        self.latency_seconds = 0.0
        self._handler = handler
        self._limits = Limits()
        self._next: deque[Fault] = deque()
        self._lasting: Fault = 503
        self._since = self._until = -inf
        self.failing_methods: Counter[str] = Counter()
        """The JSON-RPC methods that a drill is failing just now."""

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
        if not self.down_seconds:
            self._since = trio.current_time()
        self._lasting, self._until = fault, trio.current_time() + seconds

    def recover(self) -> None:
        """Forget every fault. Limits stay."""
        self._next.clear()
        self._until = -inf

    @property
    def down_seconds(self) -> float:
        """For how long it has been failing every request; zero if it is not."""
        time = trio.current_time()
        return time - self._since if time < self._until else 0

    @property
    def is_well(self) -> bool:
        """Whether it answers promptly and truly. Limits on rate and size do not count."""
        failing = self._next or trio.current_time() < self._until
        return not (
            failing or self.active_faults or self._limits.lacking or self.latency_seconds > 0.25
        )

    @property
    def refusals(self) -> int:
        """How many calls its limits have refused."""
        return self._limits.refusals

    def meter(
        self,
        calls: int | None,
        *,
        seconds: float = 1,
        refuse: Literal["call", "request"] = "call",
        wording: Wording = None,
    ) -> None:
        """Allow so many calls in any span of `seconds`, or with None any number.

        The excess is refused call by call inside a 200, or by a 429 to the whole request.
        """
        if refuse not in ("call", "request"):
            raise ValueError('refuse: must be "call" or "request"')
        self._limits.meter = None if calls is None else Meter(calls, seconds, refuse, wording)

    def cap_batches(self, calls: int | None, *, wording: Wording = None) -> None:
        """Answer a larger batch with one error. None lifts the cap."""
        self._limits.batch_cap = None if calls is None else BatchCap(calls, wording)

    def cap_ranges(
        self, blocks: int | None, *, suggest: bool = False, wording: Wording = None
    ) -> None:
        """Refuse a wider `eth_getLogs`. None lifts the cap.

        With `suggest` the refusal names a range that fits: `{first}` to `{last}` in a `wording`.
        """
        self._limits.range_cap = None if blocks is None else RangeCap(blocks, suggest, wording)

    def lack(self, *methods: str) -> None:
        """Answer these methods with "does not exist". Each call replaces the last one's list."""
        self._limits.lacking = frozenset(methods)

    def prune(self, before_block: int | None, *, headers: bool = False) -> None:
        """Older logs become `[]`, receipts null and state an error. None restores them.

        With `headers`, older blocks are null too.
        """
        self._limits.pruning = None if before_block is None else Pruning(before_block, headers)

    def intercept(
        self, middleware: Callable[[httpx.Request, Handler], Awaitable[httpx.Response]]
    ) -> Callable[[], None]:
        """Have `middleware(request, inner)` answer whatever gets past the faults and limits.

        `inner` is the handler that did so until now. Returns a function that undoes this.
        """
        inner, active = self._handler, True

        async def handler(request: httpx.Request) -> httpx.Response:
            return await (middleware(request, inner) if active else inner(request))

        def undo() -> None:
            nonlocal active
            active = False
            if self._handler is handler:  # so that a long drill does not pile up dead layers
                self._handler = inner

        self._handler = handler
        return undo

    async def __call__(self, request: httpx.Request) -> httpx.Response:
        """Answer a request, or fail it as this provider has been told to."""
        self.requests += 1
        for call in calls_in(request):
            self.calls[call["method"]] += 1
        await trio.sleep(self.latency_seconds)
        if self._next or trio.current_time() < self._until:
            self.failures += 1
            return await self._apply(self._next.popleft() if self._next else self._lasting, request)
        return await self._answer(request)

    async def _answer(self, request: httpx.Request) -> httpx.Response:
        return await self._limits.apply(request, self._handler)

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
                return httpx.Response(200, content=_drip((await self._answer(request)).content))
            case "cut":
                whole = (await self._answer(request)).content
                return httpx.Response(200, content=whole[: len(whole) // 2])
            case "html":
                return httpx.Response(200, html=f"<html><body>{FAILURE_BODY}</body></html>")
            case "rate_limit":
                error = {"code": -32007, "message": "100/second request limit reached"}
                return httpx.Response(200, json={"jsonrpc": "2.0", "id": None, "error": error})
            case "lost_reply":
                await self._answer(request)
        raise httpx.ReadError(f"connection reset by {request.url}")


async def _drip(content: bytes) -> AsyncIterator[bytes]:
    for byte in content:
        await trio.sleep(1)
        yield bytes([byte])


def rate_limited(retry_after: int | str) -> Fault:
    """A 429 with this `Retry-After`."""
    return httpx.Response(429, headers={"retry-after": str(retry_after)}, text=FAILURE_BODY)


FAULTS: tuple[Fault, ...] = (
    400,
    401,
    403,
    404,
    408,
    429,
    500,
    502,
    503,
    504,
    "reset",
    "hang",
    "drip",
    "cut",
    "html",
    "lost_reply",
    "rate_limit",
    rate_limited(2),
    rate_limited(120),
    httpx.Response(200, json=None),
    httpx.Response(200, json={}),
)


@contextmanager
def network(handler: Handler) -> Iterator[None]:
    """Every `HttpClient` made in this block reaches `handler` in this process, whatever its URL."""
    with runtime.replaced(transport=httpx.MockTransport(handler)):  # type: ignore[arg-type]
        yield
