"""One URL, and one request to it. Nothing here retries."""

import json
from collections.abc import Callable, Mapping
from contextlib import aclosing
from math import inf
from typing import Any, TypeVar

import httpx
import trio
from attrs import define, field, frozen

from botkit import runtime
from botkit.reads.errors import WRONG_SHAPE, Kind, ProviderError
from botkit.reads.pacing import TokenBucket
from botkit.reads.policy import parse_retry_after
from botkit.secrets import Secret

T = TypeVar("T")

_to_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), allow_nan=False).encode
_MOST_TEMPLATES = 512


@frozen
class EndpointRequest:
    """A GET or, with a `body`, a POST of JSON, unless it names another `method`.

    Its reply may be `size_factor` times as long as the provider's usual limit.
    """

    path: str = ""
    params: Mapping[str, str | int] | None = None
    body: object = field(default=None, repr=False)
    headers: Mapping[str, str] | None = field(default=None, repr=False)
    method: str | None = None
    size_factor: int = 1


@frozen
class Response:
    """A whole reply, at any status. `age_seconds` is how long a cache has kept it."""

    provider: str
    status: int
    retry_after: float | None
    age_seconds: float
    content: bytearray = field(repr=False)

    @property
    def succeeded(self) -> bool:
        return 200 <= self.status < 300

    def error(self, kind: Kind | None = None, code: int | None = None) -> ProviderError:
        """The error that this reply amounts to: by default, its status or else its shape."""
        kind = kind or ("malformed" if self.succeeded else "status")
        return ProviderError(self.provider, kind, self.status, code, self.retry_after)

    def parsed(self, parse: Callable[[Any], T]) -> T:
        """`parse` of a successful reply's JSON, or `ProviderError`."""
        try:
            if self.succeeded:
                return parse(json.loads(self.content))
        except WRONG_SHAPE:
            pass  # raised below, so that no error that quotes the body becomes its context
        raise self.error()


@define(eq=False, kw_only=True)
class Endpoint:
    """One of a provider's URLs. It is not asked before `cool_until`, except by the cancel path.

    It `is_silent` from when a request times out until a reply comes.
    """

    name: str
    url: Secret
    client: httpx.AsyncClient = field(repr=False)
    pace: TokenBucket
    timeout_seconds: float
    max_response_bytes: int
    concurrency: int
    cool_until: float = field(default=-inf, init=False)
    is_silent: bool = field(default=False, init=False)
    _connections: trio.Semaphore = field(init=False)
    _urgent_connections: trio.Semaphore = field(init=False)
    _templates: dict[object, httpx.Request] = field(factory=dict, init=False, repr=False)

    def __attrs_post_init__(self) -> None:
        # httpcore leaks pool slots when requests are cancelled while queued for one.
        self._connections = trio.Semaphore(self.concurrency)
        self._urgent_connections = trio.Semaphore(self.concurrency)

    async def fetch(self, request: EndpointRequest, *, urgent: bool = False) -> Response:
        """Send one request, and return the whole reply at any status, or raise `ProviderError`.

        An `urgent` one has connections of its own and is not paced, so no other holds it up.
        """
        async with self._urgent_connections if urgent else self._connections:
            if not urgent:
                await self.pace.take()
            failure: Kind = "timeout"
            # httpx's own timeout is per read, which a dripping body outlasts.
            with trio.move_on_after(self.timeout_seconds):
                try:
                    return await self._fetch(request)
                except httpx.TimeoutException:
                    pass
                except (httpx.RequestError, httpx.InvalidURL, OSError, UnicodeError):
                    failure = "network"
        self.is_silent |= failure == "timeout"
        raise ProviderError(self.name, failure)  # out here, httpx's error is not its context

    def _build(self, request: EndpointRequest) -> httpx.Request:
        """What `client.build_request` would give, in a fraction of its time."""
        template = self._template_for(request)
        body = b"" if request.body is None else _to_json(request.body).encode()
        built = httpx.Request(
            template.method,
            template.url,
            headers=template.headers,
            cookies=self.client.cookies,
            stream=httpx.ByteStream(body),
        )
        if body:
            built.headers["Content-Length"] = str(len(body))
        built.read()  # an `Auth` may sign its content
        return built

    def _template_for(self, request: EndpointRequest) -> httpx.Request:
        """A request's URL and headers, which are kept since most go where an earlier one went."""
        has_body = request.body is not None
        params = tuple(httpx.QueryParams(request.params).multi_items()) if request.params else ()
        headers = tuple((request.headers or {}).items())
        key = request.method, request.path, params, headers, has_body
        if key not in self._templates:
            if len(self._templates) >= _MOST_TEMPLATES:
                self._templates.clear()
            url = httpx.URL(self.url.reveal())
            if request.path:
                url = url.copy_with(path=url.path.rstrip("/") + request.path)
            if params:
                url = url.copy_merge_params(params)
            method = request.method or ("POST" if has_body else "GET")
            # The client's own headers, but not its cookies, which may change before the next use.
            merged = self.client.headers.copy()
            merged.update(headers)
            body: object = {} if has_body else None
            self._templates[key] = httpx.Request(method, url, headers=merged, json=body)
        return self._templates[key]

    async def _send(self, request: httpx.Request) -> httpx.Response:
        """Send a request. An `Auth`'s errors may quote a reply, so they become `ProviderError`s."""
        try:
            return await self.client.send(request, stream=True)
        except httpx.HTTPStatusError as error:
            failure = ProviderError(self.name, "status", error.response.status_code)
        except WRONG_SHAPE:
            if self.client.auth is None:
                raise
            failure = ProviderError(self.name, "malformed")
        raise failure

    async def _fetch(self, request: EndpointRequest) -> Response:
        content = bytearray()
        async with aclosing(await self._send(self._build(request))) as reply:
            async for chunk in reply.aiter_bytes():
                content += chunk
                if len(content) > self.max_response_bytes * request.size_factor:
                    raise ProviderError(self.name, "too_large", reply.status_code)
        self.is_silent = False
        headers = dict(reply.headers.items())
        retry_after, age = headers.get("retry-after"), headers.get("age", "")
        return Response(
            self.name,
            reply.status_code,
            parse_retry_after(retry_after, runtime.now()) if retry_after else None,
            float(age) if age.isascii() and age.isdigit() else 0,
            content,
        )
