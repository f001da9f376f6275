"""Waking on a websocket's hints. These use loopback sockets, and so real time."""

import json
import logging
from base64 import b64encode
from contextlib import asynccontextmanager, suppress
from functools import partial

import pytest
import trio
from attrs import define
from trio_websocket import ConnectionClosed, serve_websocket

from botkit import Supervisor
from botkit.chain import LogFilter, Waker
from botkit.config import Secret
from botkit.ops import problems
from botkit.reads import Reader
from botkit.testing import Probe, supervised

KEY = "5ecretkey0123456789abcdef"


@define(kw_only=True)
class Counting(Reader[None]):
    readings: trio.MemorySendChannel

    async def read(self):
        await self.readings.send(None)


@asynccontextmanager
async def woken_by(node, **options):
    """A Reader that would otherwise read once an hour; its readings after the first."""

    async def accept(request):
        with suppress(ConnectionClosed):
            await node(await request.accept())

    send, readings = trio.open_memory_channel(100)
    async with trio.open_nursery() as nursery:
        server = await nursery.start(partial(serve_websocket, accept, "127.0.0.1", 0, None))
        root = Supervisor("root")
        reader = root.add(
            Counting, subscriber=Probe().address, interval_seconds=3600, readings=send
        )
        root.add(Waker, Secret(f"ws://127.0.0.1:{server.port}/{KEY}"), [reader], **options)
        with trio.fail_after(30):
            async with supervised(root) as events:
                await readings.receive()
                yield readings, events
                assert not problems(root)
                assert not events.named("bot.halted", "actor.crashed")
        nursery.cancel_scope.cancel()


@pytest.mark.parametrize("logs", [[], [LogFilter([bytes(20)])]], ids=["heads", "logs"])
async def test_each_hint_brings_a_reading(logs, caplog):
    caplog.set_level(logging.DEBUG)
    asked, (hint, hints) = [], trio.open_memory_channel(0)

    async def node(socket):
        asked.append(json.loads(await socket.get_message())["params"][0])
        async for _ in hints:
            await socket.send_message('{"method": "eth_subscription", "params": {"result": 1}}')

    async with woken_by(node, logs=logs) as (readings, _):
        for _ in range(3):
            await hint.send(None)
            await readings.receive()
    assert asked == ["logs" if logs else "newHeads"]
    assert KEY not in caplog.text


@pytest.mark.parametrize(
    "first",
    ["close", "silence", "<html>", '{"error": {"message": "no"}}', "[" * 5000, "1" * 2**21],
    ids=lambda text: text[:8],
)
async def test_a_socket_that_fails_is_opened_again_and_halts_nothing(first):
    sockets = []

    async def node(socket):
        sockets.append(socket)
        await socket.get_message()
        if len(sockets) > 1:
            await socket.send_message('{"id": 0, "result": "0x1"}')
        elif first == "close":
            return
        elif first != "silence":
            await socket.send_message(first)
        await socket.get_message()

    async with woken_by(node, silent_seconds=0.3) as (readings, events):
        await readings.receive()
        assert len(events.named("websocket.lost")) == 1


@asynccontextmanager
async def answered_with(reply, url):
    """The requests of a Waker whose server speaks no websocket, and its events."""
    send, requests = trio.open_memory_channel(100)

    async def answer(stream):
        await send.send(await stream.receive_some())
        await stream.send_all(reply)

    async with trio.open_nursery() as nursery:
        (server,) = await nursery.start(partial(trio.serve_tcp, answer, 0, host="127.0.0.1"))
        root = Supervisor("root")
        root.add(Waker, Secret(url.format(server.socket.getsockname()[1])), [])
        with trio.fail_after(30):
            async with supervised(root) as events:
                yield requests, events
        nursery.cancel_scope.cancel()


@pytest.mark.parametrize(
    "reply", [b"SSH-2.0\r\n\r\n", b"HTTP/1.1 101 OK\r\nupgrade: websocket\r\n\r\n"]
)
async def test_a_broken_handshake_is_no_crash(reply):
    async with answered_with(reply, "ws://127.0.0.1:{}") as (requests, events):
        for _ in range(2):
            await requests.receive()
        assert events.named("websocket.lost")
        assert not events.named("actor.crashed")


async def test_it_takes_any_url_that_settings_do():
    async with answered_with(b"", "WS://:p%40ss@127.0.0.1:{}") as (requests, _):
        assert b"Basic " + b64encode(b":p@ss") in await requests.receive()


async def tunnelling(nursery, requests):
    """The port of a proxy that notes each request, and joins it to that port on loopback."""

    async def pump(source, sink):
        with suppress(trio.BrokenResourceError):
            async for data in source:
                await sink.send_all(data)

    async def serve(client):
        requests.append(request := await client.receive_some())
        port = int(request.split()[1].rpartition(b":")[2])
        async with await trio.open_tcp_stream("127.0.0.1", port) as node:
            await client.send_all(b"HTTP/1.1 200 Connection established\r\n\r\n")
            async with trio.open_nursery() as pumps:
                pumps.start_soon(pump, client, node)
                pumps.start_soon(pump, node, client)

    (server,) = await nursery.start(partial(trio.serve_tcp, serve, 0, host="127.0.0.1"))
    return server.socket.getsockname()[1]


@pytest.mark.parametrize("exempt", [False, True])
async def test_it_goes_through_the_operators_proxy(nursery, monkeypatch, exempt):
    async def node(socket):
        await socket.send_message(await socket.get_message())
        await socket.get_message()

    port = await tunnelling(nursery, requests := [])
    monkeypatch.setenv("HTTP_PROXY", f"http://me:pw@127.0.0.1:{port}")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1" if exempt else "")
    async with woken_by(node) as (readings, _):
        await readings.receive()
    assert len(requests) == (0 if exempt else 1)
    assert all(b64encode(b"me:pw") in sent and KEY.encode() not in sent for sent in requests)


@pytest.mark.parametrize(
    ("scheme", "said", "asked"), [("http", "status 407", 1), ("socks5", "cannot be opened", 0)]
)
async def test_a_proxy_that_cannot_be_used_is_named_and_never_passed_by(
    nursery, monkeypatch, scheme, said, asked
):
    async def refuse(client):
        requests.append(await client.receive_some())
        await client.send_all(b"HTTP/1.1 407 No\r\ncontent-length: 0\r\n\r\n")

    requests = []
    (proxy,) = await nursery.start(partial(trio.serve_tcp, refuse, 0, host="127.0.0.1"))
    monkeypatch.setenv("ALL_PROXY", f"{scheme}://127.0.0.1:{proxy.socket.getsockname()[1]}")
    async with answered_with(b"", "wss://127.0.0.1:{}") as (direct, events):
        while not (lost := events.named("websocket.lost")):
            await trio.sleep(0.01)
        assert said in lost[0].message
        assert direct.statistics().current_buffer_used == 0
    assert len(requests) == asked
