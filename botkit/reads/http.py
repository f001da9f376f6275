"""A client of a provider that speaks JSON over HTTP."""

import logging
import re
from collections.abc import Callable, Mapping
from functools import cached_property
from math import inf
from typing import Any, Self, TypeVar

import httpx
from attrs import evolve

from botkit import runtime
from botkit.reads.endpoint import Endpoint, Request
from botkit.reads.failover import Failover, offer_to_all
from botkit.reads.pacing import TokenBucket
from botkit.reads.policy import RetryPolicy
from botkit.secrets import Secret

T = TypeVar("T")


class _Cookies(httpx.Cookies):
    def extract_cookies(self, response: httpx.Response) -> None:
        """httpx would copy every reply's headers into an e-mail message to look for one."""
        if "set-cookie" in response.headers:
            super().extract_cookies(response)


class _Client(httpx.AsyncClient):
    """It keeps cookies, since a load balancer may use one to hold a client to one backend."""

    @cached_property
    def cookies(self) -> httpx.Cookies:
        return _Cookies()


class HttpClient:
    """One provider, known in errors and events by `name` alone.

    Given several URLs, it stays with one until that fails, and tries each of the others before it
    waits. An attempt has `timeout_seconds` from connecting to the last byte, and at most
    `concurrency` run at once on each URL. After a read gives up, what remains of a `Retry-After`
    is a cooldown in which that URL is not asked, unless `cooldowns` is false.

    Requests are paced to `requests_per_second`, after a `burst` that may go at once. `headers` go
    with every request. A reply that a cache has kept for over `max_age_seconds` is `stale`, and is
    asked for again past the cache.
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
        burst: int = 1,
        cooldowns: bool = True,
        headers: Mapping[str, Secret] | None = None,
        max_age_seconds: float = inf,
    ) -> None:
        if not urls or not all(isinstance(url, Secret) for url in urls):
            raise TypeError('a URL may hold a key: write `HttpClient("name", Secret(url))`')
        if not all(
            re.fullmatch("[ -~]*", value.reveal().strip()) for value in (headers or {}).values()
        ):
            raise ValueError("a header's value must be printable ASCII")  # httpx would quote it
        for logger in ("httpx", "httpcore"):  # both log whole URLs, keys included
            logging.getLogger(logger).setLevel(logging.WARNING)
        self.name = name
        self._max_age_seconds = max_age_seconds
        self._pace = TokenBucket(requests_per_second, burst)
        self._headers = headers or {}  # held, so that they stay among what is scrubbed from text
        connections = 2 * concurrency * len(urls)  # half are kept for the cancel path
        self._client = _Client(
            transport=runtime.current.get().transport,
            headers={header: value.reveal().strip() for header, value in self._headers.items()},
            limits=httpx.Limits(max_connections=connections, max_keepalive_connections=connections),
            timeout=None,
        )
        endpoints = [
            Endpoint(
                name=name if number == 1 else f"{name}-{number}",
                url=url,
                client=self._client,
                pace=self._pace,
                timeout_seconds=timeout_seconds,
                max_response_bytes=max_response_bytes,
                concurrency=concurrency,
            )
            for number, url in enumerate(urls, 1)
        ]
        self.failover = Failover(name, endpoints, retry or RetryPolicy(), cooldowns)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._client.aclose()

    @property
    def paced_seconds(self) -> float:
        """For how long, in all, `requests_per_second` has held requests back."""
        return self._pace.waited_seconds

    def rotate(self) -> None:
        """Prefer the next URL from now on."""
        self.failover.demote(self.failover.endpoints[0])

    async def read(
        self,
        path: str,
        parse: Callable[[Any], T],
        *,
        params: Mapping[str, str | int] | None = None,
        body: object = None,
        label: str | None = None,
    ) -> T:
        """GET `path`, or POST `body` to it, and return `parse` of the JSON reply. Idempotent only.

        If `parse` trips over the reply's shape, the reply is malformed, and retried like any other
        transient failure. Events name the route by `label`. When the policy gives up, the last
        `ProviderError` is raised.
        """
        request = Request(path, params, body)

        async def attempt(endpoint: Endpoint) -> T:
            nonlocal request
            response = await endpoint.fetch(request)
            if response.succeeded and response.age_seconds > self._max_age_seconds:
                request = evolve(request, headers={"cache-control": "no-cache"})
                raise response.error("stale")
            return response.parsed(parse)

        return await self.failover.run(attempt, label=label)

    async def write(self, path: str, parse: Callable[[Any], T], *, body: object) -> T:
        """POST once to every URL, cooldown or not, since any one may accept a write and lose it.

        After a `ProviderError` the outcome is unknown.
        """

        async def attempt(endpoint: Endpoint) -> T:
            return (await endpoint.fetch(Request(path, body=body))).parsed(parse)

        return await offer_to_all(self.failover.endpoints, attempt)

    async def ping(self) -> None:
        """GET the URL itself, once, and raise `ProviderError` unless the status is 2xx."""
        response = await self.failover.endpoints[0].fetch(Request())
        if not response.succeeded:
            raise response.error()
