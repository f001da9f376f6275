"""Reads through real sockets."""

from contextlib import asynccontextmanager

import pytest
import trio

from botkit.config import Secret
from botkit.reads import HttpClient, ProviderError, RetryPolicy
from botkit.testing import Provider, serve

QUICK = RetryPolicy(first_wait_seconds=0.01)


@asynccontextmanager
async def client(nursery, provider, **options):
    port = await nursery.start(serve, provider)
    async with HttpClient(
        "api", Secret(f"http://127.0.0.1:{port}"), retry=QUICK, **options
    ) as http:
        yield http


async def test_503_503_200_succeeds(nursery):
    provider = Provider.scripted(7)
    provider.fail_next(503, 503)
    async with client(nursery, provider) as http:
        assert await http.read("/", int) == 7
    assert provider.requests == 3


async def test_400_is_asked_once(nursery):
    provider = Provider.scripted(7)
    provider.fail_next(400)
    async with client(nursery, provider) as http:
        with pytest.raises(ProviderError, match="400"):
            await http.read("/", int)
    assert provider.requests == 1


@pytest.mark.parametrize(
    "reply",
    [
        b"",
        b"HTTP/1.1 200 OK\r\ncontent-length: 100\r\n\r\n7",
        b"HTTP/1.1 200 OK\r\ncontent-length: 4\r\ncontent-encoding: gzip\r\n\r\njunk",
        b"not HTTP at all\r\n\r\n",
    ],
    ids=["closed", "cut", "bad gzip", "junk"],
)
async def test_a_broken_reply_is_a_network_failure(nursery, reply):
    async def answer(stream):
        await stream.receive_some()
        await stream.send_all(reply)

    listeners = await trio.open_tcp_listeners(0, host="127.0.0.1")
    await nursery.start(trio.serve_listeners, answer, listeners)
    url = Secret(f"http://127.0.0.1:{listeners[0].socket.getsockname()[1]}")
    async with HttpClient("api", url, retry=QUICK) as http:
        with pytest.raises(ProviderError, match="network"):
            await http.read("/", int)


async def test_many_cancelled_requests_leak_no_pool_slots(nursery):
    provider = Provider.scripted(7)
    provider.fail("hang")
    async with client(nursery, provider, concurrency=4) as http:
        async with trio.open_nursery() as readers:
            for _ in range(16):
                readers.start_soon(http.read, "/", int)
            while provider.requests < 4:
                await trio.sleep(0.01)
            readers.cancel_scope.cancel()
        provider.recover()
        assert [await http.read("/", int) for _ in range(8)] == [7] * 8
