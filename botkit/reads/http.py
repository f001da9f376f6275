"""JSON over HTTP, and the one place where reads are retried and fail over."""

import json
import logging
from collections.abc import Callable, Mapping
from itertools import count
from math import inf
from typing import Any, NoReturn, Self, TypeVar

import httpx
import trio
from attrs import define, frozen

from botkit import runtime
from botkit.events import emit
from botkit.reads.errors import Kind, ProviderError
from botkit.reads.policy import RetryPolicy, parse_retry_after
from botkit.secrets import Secret

T = TypeVar("T")

# Both log whole URLs, keys included.
logging.getLogger("httpx").setLevel(logging.WARNING)
logging.getLogger("httpcore").setLevel(logging.WARNING)

_STRAGGLER_SECONDS = 1
_WRONG_SHAPE = (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError)


class Refusal(Exception):
    """Raised by a parser that finds an error inside a body, as JSON-RPC's do."""

    def __init__(self, kind: Kind, code: int | None = None) -> None:
        self.kind = kind
        self.code = code


@define(eq=False)
class _Endpoint:
    name: str
    url: Secret
    cool_until: float = -inf


@frozen
class _Request:
    path: str
    params: Mapping[str, str | int] | None
    body: object
    explain: Callable[[Any], Refusal | None] | None


class HttpClient:
    """One provider, known in errors and events by `name` alone.

    Given several URLs, it stays with one until that fails, and tries each of the others before it
    waits. An attempt has `timeout_seconds` from connecting to the last byte, and at most
    `concurrency` run at once. After a read gives up, what remains of a `Retry-After` is a cooldown
    in which that URL is not asked; the client that cancels should have `cooldowns=False`.
    """

    def __init__(
        self,
        name: str,
        *urls: Secret,
        retry: RetryPolicy | None = None,
        timeout_seconds: float = 10,
        max_response_bytes: int = 16 * 2**20,
        concurrency: int = 8,
        requests_per_second: float = inf,
        cooldowns: bool = True,
    ) -> None:
        if not urls or not all(isinstance(url, Secret) for url in urls):
            raise TypeError('a URL may hold a key: write `HttpClient("name", Secret(url))`')
        self.name = name
        self._endpoints = [
            _Endpoint(name if n == 1 else f"{name}-{n}", url) for n, url in enumerate(urls, 1)
        ]
        self._retry = retry or RetryPolicy()
        self._timeout_seconds = timeout_seconds
        self._max_response_bytes = max_response_bytes
        self._cooldowns = cooldowns
        self._gap_seconds = 1 / requests_per_second
        self._next_request_at = -inf
        self._pacer = trio.Lock()
        # httpcore leaks pool slots when requests are cancelled while queued for one.
        self._limiter = trio.CapacityLimiter(concurrency)
        limits = httpx.Limits(max_connections=concurrency, max_keepalive_connections=concurrency)
        transport = runtime.current.get().transport
        self._client = httpx.AsyncClient(transport=transport, limits=limits, timeout=None)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._client.aclose()

    def rotate(self) -> None:
        """Prefer the next URL from now on."""
        self._demote(self._endpoints[0])

    async def read(
        self,
        path: str,
        parse: Callable[[Any], T],
        *,
        params: Mapping[str, str | int] | None = None,
        body: object = None,
        explain: Callable[[Any], Refusal | None] | None = None,
        label: str | None = None,
    ) -> T:
        """GET `path`, or POST `body` to it, and return `parse` of the JSON reply. Idempotent only.

        If `parse` trips over the reply's shape, the reply is malformed, and retried like any other
        transient failure. `explain` may find a more exact cause in the body of a failed reply.
        Events name the route by `label`. When the policy gives up, the last `ProviderError` is
        raised.
        """
        request, began = _Request(path, params, body, explain), trio.current_time()
        about = {"endpoint": label} if label else {}
        endpoint, *untried = await self._usable()
        failed: dict[_Endpoint, tuple[ProviderError, float]] = {}
        for attempt in count(1):
            outcome = await self._attempt(endpoint, request, parse)
            if not isinstance(outcome, ProviderError):
                return outcome
            if outcome.asks_for_less:
                raise outcome
            self._demote(endpoint)
            failed[endpoint] = outcome, trio.current_time()
            wait: float | None = None
            if untried:
                endpoint, wait = untried.pop(0), 0
            elif hopeful := [each for each in self._usable_now() if _hopeful(failed.get(each))]:
                endpoint, elapsed = hopeful[0], trio.current_time() - began
                retry_after = failed[endpoint][0].retry_after
                wait = self._retry.wait(attempt, elapsed, retry_after, runtime.draw())
            fields = {"attempt": attempt, **about, **outcome.fields}
            if wait is None:
                self._give_up(outcome, failed, fields)
            message = f"{outcome}; retrying in {wait:.2f} s"
            emit(self._retry.retry_event, message, "warning", wait_seconds=round(wait, 3), **fields)
            await trio.sleep(wait)
        raise AssertionError("unreachable")

    async def write(
        self,
        path: str,
        parse: Callable[[Any], T],
        *,
        body: object,
        explain: Callable[[Any], Refusal | None] | None = None,
    ) -> T:
        """POST once to every URL, cooldown or not, since any one may accept a write and lose it.

        The others get a second more once one has succeeded. After a `ProviderError` the outcome is
        unknown.
        """
        request = _Request(path, None, body, explain)
        results = list[T]()
        errors = list[ProviderError]()

        async def post(endpoint: _Endpoint) -> None:
            if isinstance(outcome := await self._attempt(endpoint, request, parse), ProviderError):
                errors.append(outcome)
            else:
                results.append(outcome)
                nursery.cancel_scope.relative_deadline = _STRAGGLER_SECONDS

        async with trio.open_nursery() as nursery:
            for endpoint in self._endpoints:
                nursery.start_soon(post, endpoint)
        if not results:
            raise max(errors, key=lambda error: error.code is not None)  # an answer says most
        return results[0]

    async def ping(self) -> None:
        """GET the URL itself, once, and raise `ProviderError` unless the status is 2xx."""
        fetched = await self._fetch(self._endpoints[0], _Request("", None, None, None))
        if isinstance(fetched, ProviderError):
            raise fetched
        if not fetched[0].is_success:
            raise ProviderError(self.name, "status", fetched[0].status_code)

    def _demote(self, endpoint: _Endpoint) -> None:
        self._endpoints.remove(endpoint)
        self._endpoints.append(endpoint)

    def _usable_now(self) -> list[_Endpoint]:
        return [each for each in self._endpoints if each.cool_until <= trio.current_time()]

    async def _usable(self) -> list[_Endpoint]:
        if usable := self._usable_now():
            return usable
        left = min(each.cool_until for each in self._endpoints) - trio.current_time()
        await trio.lowlevel.checkpoint()
        raise ProviderError(self.name, "cooldown", retry_after=left)

    def _give_up(
        self,
        last: ProviderError,
        failed: Mapping[_Endpoint, tuple[ProviderError, float]],
        fields: Mapping[str, Any],
    ) -> NoReturn:
        for endpoint, (error, at) in failed.items():
            if self._cooldowns and error.retry_after:
                endpoint.cool_until = max(endpoint.cool_until, at + error.retry_after)
        message = f"{last}; giving up after attempt {fields['attempt']}"
        emit(self._retry.unavailable_event, message, "error", **fields)
        raise last

    async def _attempt(
        self, endpoint: _Endpoint, request: _Request, parse: Callable[[Any], T]
    ) -> T | ProviderError:
        # Errors are returned, not raised, so that httpx's never become their `__context__`.
        fetched = await self._fetch(endpoint, request)
        if isinstance(fetched, ProviderError):
            return fetched
        response, content = fetched
        refusal = None
        try:
            if response.is_success:
                return parse(json.loads(content))
            if request.explain:
                refusal = request.explain(json.loads(content))
        except Refusal as found:
            refusal = found
        except _WRONG_SHAPE:
            pass
        kind: Kind = "malformed" if response.is_success else "status"
        # A failed status already says whether to retry; a vague error in its body must not undo it.
        if refusal and (response.is_success or refusal.kind not in ("rpc", "rejected")):
            kind = refusal.kind
        retry_after = parse_retry_after(response.headers.get("retry-after", ""), runtime.now())
        code = refusal.code if refusal else None
        return ProviderError(endpoint.name, kind, response.status_code, code, retry_after)

    async def _fetch(
        self, endpoint: _Endpoint, request: _Request
    ) -> tuple[httpx.Response, bytearray] | ProviderError:
        try:
            url = httpx.URL(endpoint.url.reveal())
        except httpx.InvalidURL:
            return ProviderError(endpoint.name, "network")
        if request.path:
            url = url.copy_with(path=url.path.rstrip("/") + request.path)
        if request.params:
            url = url.copy_merge_params(request.params)
        method, content = "GET" if request.body is None else "POST", bytearray()
        async with self._limiter:
            if self._gap_seconds:
                async with self._pacer:
                    await trio.sleep_until(self._next_request_at)
                    self._next_request_at = trio.current_time() + self._gap_seconds
            # httpx's own timeout is per read, which a dripping body outlasts.
            with trio.move_on_after(self._timeout_seconds):
                try:
                    async with self._client.stream(method, url, json=request.body) as response:
                        async for chunk in response.aiter_bytes():
                            content += chunk
                            if len(content) > self._max_response_bytes:
                                status = response.status_code
                                return ProviderError(endpoint.name, "too_large", status)
                        return response, content
                except httpx.TimeoutException:
                    pass
                except (httpx.RequestError, OSError, UnicodeError):
                    return ProviderError(endpoint.name, "network")
        return ProviderError(endpoint.name, "timeout")


def _hopeful(failure: tuple[ProviderError, float] | None) -> bool:
    return failure is not None and failure[0].transient
