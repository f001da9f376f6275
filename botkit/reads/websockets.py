"""Opening a websocket by the route that an HTTP request to the same host would take."""

import logging
from base64 import b64encode
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Any

import h11
import httpx
import trio

from botkit.config import ConfigError
from botkit.reads.routes import DEFAULT_PORTS, certificates, proxy_for
from botkit.secrets import Secret

if TYPE_CHECKING:
    from trio_websocket import WebSocketConnection

OPEN_SECONDS = 10
_MOST_MESSAGE_BYTES = 2**20


class TunnelRefused(Exception):
    """A proxy would not connect to the host. The message has only its status."""


@asynccontextmanager
async def open_websocket(secret_url: Secret) -> AsyncIterator["WebSocketConnection"]:
    """Connect to a ws:// or wss:// URL, as if it were http:// or https://.

    Raises:
        ConfigError: If a proxy or certificate variable bears on the URL and cannot be used.
        TunnelRefused: If the proxy says no.
        Exception: Whatever the network or the library raises, which may quote the URL.
    """
    # Imported here, so that a bot with no websocket does not wait for it at start-up.
    from trio_websocket import wrap_client_stream

    logging.getLogger("trio-websocket").setLevel(logging.WARNING)  # it logs the URL
    url = httpx.URL("http" + secret_url.reveal()[len("ws") :])
    has_credentials = url.username or url.password
    headers = [(b"authorization", _basic(url.username, url.password))] if has_credentials else []
    deadline = trio.current_time() + OPEN_SECONDS
    with trio.fail_at(deadline):
        stream = await _connect(url)
    try:
        async with trio.open_nursery() as nursery:
            with trio.fail_at(deadline):
                socket = await wrap_client_stream(
                    nursery,
                    stream,
                    url.netloc.decode(),
                    url.raw_path.decode(),
                    extra_headers=headers,
                    max_message_size=_MOST_MESSAGE_BYTES,
                )
            yield socket
            nursery.cancel_scope.cancel()
    finally:
        await trio.aclose_forcefully(stream)


async def _connect(url: httpx.URL) -> Any:
    """A stream to the URL's host, with TLS if its scheme asks for that."""
    proxy, tls = proxy_for(url), certificates() if url.scheme == "https" else None
    if proxy and proxy.url.scheme not in DEFAULT_PORTS:
        raise ConfigError("a websocket needs an http:// or https:// proxy, or NO_PROXY")
    stream: Any = await trio.open_tcp_stream(*_host_and_port(proxy.url if proxy else url))
    try:
        if proxy and proxy.ssl_context:
            stream = trio.SSLStream(stream, proxy.ssl_context, server_hostname=proxy.url.host)
        if proxy:
            await _tunnel(stream, proxy, url)
    except BaseException:
        await trio.aclose_forcefully(stream)
        raise
    if tls:
        return trio.SSLStream(stream, tls, server_hostname=url.host, https_compatible=True)
    return stream


async def _tunnel(stream: trio.abc.Stream, proxy: httpx.Proxy, url: httpx.URL) -> None:
    """Have the proxy join `stream` to the URL's host."""
    host, port = _host_and_port(url)
    target = (f"[{host}]:{port}" if ":" in host else f"{host}:{port}").encode()
    headers = [(b"host", target)]
    if proxy.auth:
        headers.append((b"proxy-authorization", _basic(*proxy.auth)))
    http = h11.Connection(h11.CLIENT)
    await stream.send_all(http.send(h11.Request(method="CONNECT", target=target, headers=headers)))
    while not isinstance(reply := http.next_event(), h11.Response):
        if reply is h11.NEED_DATA:
            http.receive_data(bytes(await stream.receive_some()))
    if not 200 <= reply.status_code < 300:
        raise TunnelRefused(f"HTTP status {reply.status_code}")


def _host_and_port(url: httpx.URL) -> tuple[str, int]:
    return url.raw_host.decode(), url.port or DEFAULT_PORTS[url.scheme]


def _basic(user: str, password: str) -> bytes:
    return b"Basic " + b64encode(f"{user}:{password}".encode())
