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
