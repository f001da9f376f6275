"""A client of a provider that speaks JSON over HTTP."""

import logging
import re
from collections.abc import Callable, Mapping
from contextlib import AsyncExitStack
from functools import cached_property
from math import inf
from typing import Any, Self, TypeVar

import httpx
from attrs import evolve

from botkit import runtime
from botkit.reads.endpoint import Endpoint, EndpointRequest
from botkit.reads.errors import ProviderError
from botkit.reads.failover import Failover, offer_to_all
from botkit.reads.pacing import TokenBucket
from botkit.reads.policy import RetryPolicy
from botkit.reads.routes import transport_to
from botkit.secrets import Secret

T = TypeVar("T")


class _Cookies(httpx.Cookies):
    def extract_cookies(self, response: httpx.Response) -> None:
        """Skip replies that set no cookie, since httpx's search for one is slow."""
        if "set-cookie" in response.headers:
            super().extract_cookies(response)


class _Client(httpx.AsyncClient):
    """A client that keeps cookies, since a load balancer may use one to pin it to a backend."""

    @cached_property
    def cookies(self) -> httpx.Cookies:
        return _Cookies()


def _parsed(url: Secret) -> httpx.URL:
    try:
        return httpx.URL(url.reveal())
    except (httpx.InvalidURL, UnicodeError):  # each request to it fails, without quoting it
        return httpx.URL()


def _origin(url: Secret) -> tuple[str, bytes]:
    parsed = _parsed(url)
    return parsed.scheme, parsed.netloc


def _client_of(
    url: Secret, headers: Mapping[str, str], auth: httpx.Auth | None, *, connections: int
) -> httpx.AsyncClient:
    simulated = runtime.current.get().transport
    return _Client(
        transport=simulated
        or transport_to(_parsed(url), connections, may_go_elsewhere=auth is not None),
        headers=headers,
        auth=auth,
        follow_redirects=False,  # httpx would take every header but Authorization along
        timeout=None,
    )


class HttpClient:
    """A client of one provider, which retries reads and keeps its URLs out of every error.

    Args:
        name: What errors and events call the provider.
        urls: It stays with one until that fails, and tries each of the others before it waits.
        retry: How often, and how soon, a read is tried again.
        timeout_seconds: For one attempt, from connecting to the last byte.
        max_response_bytes: A longer reply fails as `too_large`.
        concurrency: The most requests at once on each URL.
        requests_per_second: The pace that requests keep to, after a `burst` that may go at once.
        cooldowns: If true, when a read gives up, its URL is not asked for the rest of any
            `Retry-After`.
        headers: Sent only to the first URL's scheme, host and port, as `auth` is. No redirect is
            followed.
        max_age_seconds: A reply that a cache has kept for longer is `stale`, and is asked for
            again past the cache.

    Raises:
        TypeError: If a URL is not a `Secret`.
        ValueError: If a header's value is not printable ASCII.
        ConfigError: If a proxy or certificate variable bears on a URL and cannot be used.

    Making one turns httpx's loggers down to warnings, since they would show whole URLs.

    Example:
        >>> from botkit.testing import Provider, capture_events, network, simulate
        >>> async def main():
        ...     provider = Provider.scripted({"price": "42"})
        ...     provider.fail_next(503)
        ...     with network(provider), capture_events():
        ...         async with HttpClient("feed", Secret("http://feed.invalid")) as feed:
        ...             return await feed.read("/price", lambda reply: int(reply["price"]))
        >>> simulate(main)
        42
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
        auth: httpx.Auth | None = None,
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
        revealed = {header: value.reveal().strip() for header, value in self._headers.items()}
        endpoints = []
        for number, url in enumerate(urls, 1):
            is_trusted = _origin(url) == _origin(urls[0])
            credentials = (revealed, auth) if is_trusted else ({}, None)
            endpoints.append(
                Endpoint(
                    name=name if number == 1 else f"{name}-{number}",
                    url=url,
                    # Half of the connections are kept for the cancel path.
                    client=_client_of(url, *credentials, connections=2 * concurrency),
                    pace=self._pace,
                    timeout_seconds=timeout_seconds,
                    max_response_bytes=max_response_bytes,
                    concurrency=concurrency,
                )
            )
        self.failover = Failover(name, endpoints, retry or RetryPolicy(), cooldowns)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        async with AsyncExitStack() as stack:
            for endpoint in self.failover.endpoints:
                stack.push_async_callback(endpoint.client.aclose)

    @property
    def spare_requests(self) -> float:
        """How many requests could go now without waiting for `requests_per_second`."""
        return self._pace.spare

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
        method: str | None = None,
        label: str | None = None,
    ) -> T:
        """Send a request that is safe to repeat, and return `parse` of the JSON reply.

        It is retried whatever its `method`. For anything that must not happen twice, use `write`.

        Args:
            path: Added to the URL's own path. It begins with a slash.
            parse: Given the reply's JSON. If it trips over the shape, the reply is malformed, and
                is retried like any other transient failure.
            params: The query string.
            body: Sent as JSON.
            method: By default GET, or POST if there is a body.
            label: What events call this route.

        Raises:
            ProviderError: The last one, when the retry policy gives up.
        """
        request = EndpointRequest(path, params, body, method=method)

        async def attempt(endpoint: Endpoint) -> T:
            nonlocal request
            response = await endpoint.fetch(request)
            if response.succeeded and response.age_seconds > self._max_age_seconds:
                request = evolve(request, headers={"cache-control": "no-cache"})
                raise response.error("stale")
            return response.parsed(parse)

        return await self.failover.run(attempt, label=label)

    async def write(
        self,
        path: str,
        parse: Callable[[Any], T],
        *,
        params: Mapping[str, str | int] | None = None,
        body: object = None,
        method: str = "POST",
        one_host: bool = False,
    ) -> T:
        """Send a request that is never retried, cooldown or not, and return `parse` of the reply.

        The arguments are those of `read`. `parse` gets None for an empty 201, 202 or 204.

        Args:
            one_host: Send it only to the URL in use, as for placing an order. By default it goes to
                every URL at once, since any one may accept a write and lose it.

        Raises:
            ProviderError: If no URL gave a good reply. The write may still have taken effect.
        """
        request = EndpointRequest(path, params, body, method=method)

        async def attempt(endpoint: Endpoint) -> T:
            response = await endpoint.fetch(request)
            if response.status in (201, 202, 204) and not response.content:
                response = evolve(response, content=bytearray(b"null"))
            return response.parsed(parse)

        if not one_host:
            return await offer_to_all(self.failover.endpoints, attempt)
        in_use = self.failover.endpoints[0]
        try:
            return await attempt(in_use)
        except ProviderError as error:
            if error.transient:  # the next write is not to wait on a host that is down
                self.failover.demote(in_use)
            raise

    async def ping(self) -> None:
        """GET the URL itself, once, and raise `ProviderError` unless the status is 2xx."""
        response = await self.failover.endpoints[0].fetch(EndpointRequest())
        if not response.succeeded:
            raise response.error()
