"""A bot's own API: apps of real frameworks, on the bot's port."""

import subprocess
import sys
import threading
from contextlib import asynccontextmanager

import litestar
import pytest
import trio
from starlette.applications import Starlette
from starlette.responses import JSONResponse, PlainTextResponse, StreamingResponse
from starlette.routing import Route

from botkit import in_thread
from botkit.ops import CommandFailed, start
from botkit.ops.web import HttpServer, bind, lifespan
from tests.ops.toy import OrderBook, invocation, toy
from tests.support.ports import everything_from, with_a_port


def app_of(endpoint, **options):
    return Starlette(routes=[Route("/", endpoint, methods=["GET", "POST"])], **options)


@asynccontextmanager
async def connected(app, **options):
    """A raw connection to a server of `app`."""
    with bind("127.0.0.1", 0) as listener, trio.fail_after(20):
        async with trio.open_nursery() as nursery:
            nursery.start_soon(HttpServer(listener, app, **options).run)
            async with await trio.open_tcp_stream(*listener.getsockname()) as stream:
                yield stream
            nursery.cancel_scope.cancel()


async def read_until(stream, ending):
    received = b""
    while ending not in received:
        chunk = await stream.receive_some()
        assert chunk, received
        received += chunk
    return received


async def test_a_starlette_app_lives_from_before_the_bot_until_after_its_clean_up():
    @asynccontextmanager
    async def life(app):
        story.append(("up", book.offers[:]))
        yield {"greeting": "hello"}
        await trio.sleep(0)
        story.append(("down", book.cancels))

    async def greet(request):
        return JSONResponse([request.state.greeting, request.client.host, str(request.url)])

    story, book = [], OrderBook()
    async with with_a_port(toy(book, api=app_of(greet, lifespan=life))) as (events, port, client):
        reply = await client.get("/?a=1")
        assert reply.json() == ["hello", "127.0.0.1", f"http://127.0.0.1:{port}/?a=1"]
        statuses = [(await client.get(path)).status_code for path in ("/readyz", "/other")]
        assert statuses == [200, 404]
    assert (story, events.named("http.failed")) == ([("up", []), ("down", 1)], [])


async def test_a_litestar_app_is_opened_with_the_bots_settings():
    @asynccontextmanager
    async def api(settings, folder):
        @litestar.post("/spread")
        async def spread(data: litestar.params.JSONBody[dict[str, int]]) -> int:
            return settings.spread_bps * data["times"]

        hooks = {"on_shutdown": [lambda: story.append("down")], "logging_config": None}
        try:
            yield litestar.Litestar([spread], **hooks)
        finally:
            story.append("closed")

    story = []
    async with with_a_port(toy(OrderBook(), api=api)) as (_, _, client):
        assert (await client.post("/spread", json={"times": 3})).json() == 30
    assert story == ["down", "closed"]


@asynccontextmanager
async def failing(app):
    raise OSError("no disk")
    yield


@asynccontextmanager
async def hanging(app):
    await trio.sleep_forever()
    yield


@asynccontextmanager
async def old_handler(settings, folder):
    yield lambda request: None


@pytest.mark.parametrize(
    ("api", "words"),
    [
        (Starlette(lifespan=failing), "did not start: OSError: no disk"),
        (Starlette(lifespan=hanging), "start-up took over"),
        (old_handler, "must be an ASGI app"),
        ("app:main", "must be an ASGI app"),
    ],
)
async def test_an_api_that_cannot_start_says_why_and_no_offer_is_posted(api, words, monkeypatch):
    monkeypatch.setattr(lifespan, "_STARTUP_SECONDS", 0.05)
    monkeypatch.setattr(lifespan, "_SHUTDOWN_SECONDS", 0.05)
    with pytest.raises(CommandFailed, match=words):
        await start(invocation(toy(book := OrderBook(), api=api), port=0))
    assert (book.offers, book.cancels) == ([], 0)


async def test_a_port_in_use_is_a_plain_error_and_shuts_the_api_down():
    @asynccontextmanager
    async def life(app):
        yield
        story.append("down")

    story = []
    bot = toy(OrderBook(), api=Starlette(lifespan=life))
    with bind("127.0.0.1", 0) as taken, pytest.raises(OSError, match="in use"):
        await start(invocation(bot, port=taken.getsockname()[1]))
    assert story == ["down"]


@pytest.mark.parametrize("fault", ["crashes", "never ends"])
async def test_a_faulty_lifespan_is_reported_and_does_not_touch_the_bot(fault, monkeypatch):
    async def app(scope, receive, send):
        await receive()
        await send({"type": "lifespan.startup.complete"})
        if fault == "crashes":
            raise KeyError("background task")
        await trio.sleep_forever()

    monkeypatch.setattr(lifespan, "_SHUTDOWN_SECONDS", 0.05)
    async with with_a_port(toy(book := OrderBook(), api=app)) as (events, _, client):
        assert ((await client.get("/readyz")).status_code, book.offers) == (200, ["offer"])
    assert (len(events.named("http.failed")), book.offers) == (1, [])


async def test_bodies_stream_in_both_directions_at_once():
    async def shout(scope, receive, send):
        await send({"type": "http.response.start", "status": 200})
        while (message := await receive())["more_body"]:
            await send(message | {"type": "http.response.body", "body": message["body"].upper()})
        await send({"type": "http.response.body"})

    async with connected(shout) as stream:
        await stream.send_all(b"POST / HTTP/1.1\r\nHost: x\r\nTransfer-Encoding: chunked\r\n\r\n")
        for word in (b"one", b"two"):
            await stream.send_all(b"3\r\n%b\r\n" % word)
            await read_until(stream, word.upper())
        await stream.send_all(b"0\r\n\r\n")
        await read_until(stream, b"0\r\n\r\n")


async def test_the_apps_own_slowness_is_not_held_against_the_client():
    async def count(request):
        await trio.sleep(1.1)
        return PlainTextResponse(f"<{len(await request.body())}>")

    async with connected(app_of(count), patience_seconds=1) as stream:
        await stream.send_all(b"POST / HTTP/1.1\r\nHost: x\r\nContent-Length: 5000000\r\n\r\n")
        await stream.send_all(bytes(5_000_000))
        await read_until(stream, b"<5000000>")


@pytest.mark.parametrize("notices_by", ["sending", "polling", "receiving"])
async def test_an_app_learns_that_its_client_has_gone(notices_by):
    async def ticks():
        while True:
            yield b"tick"
            await trio.sleep(0.01)

    async def endpoint(request):
        began.set()
        while notices_by == "polling" and not await request.is_disconnected():
            await trio.sleep(0.01)
        while notices_by == "receiving" and (await request.receive())["type"] == "http.request":
            pass
        return StreamingResponse(ticks())

    async def app(scope, receive, send):
        if scope["type"] == "http":
            try:
                await app_of(endpoint)(scope, receive, send)
            finally:
                ended.set()

    began, ended = trio.Event(), trio.Event()
    async with with_a_port(toy(OrderBook(), api=app)) as (events, port, client):
        async with await trio.open_tcp_stream("127.0.0.1", port) as stream:
            await stream.send_all(b"GET / HTTP/1.1\r\nHost: x\r\n\r\n")
            await began.wait()
            await client.get("/healthz")
            assert not ended.is_set()
        await ended.wait()
        await client.get("/healthz")
        assert events.named("http.failed") == []


async def test_one_connection_serves_apps_that_ignore_the_body_or_watch_for_a_disconnect():
    @litestar.get("/stream")
    async def streamed() -> litestar.response.Stream:
        async def words():
            await trio.sleep(0.05)
            yield b"<streamed>"

        return litestar.response.Stream(words())

    get = b"GET /stream HTTP/1.1\r\nHost: x\r\n"
    async with connected(litestar.Litestar([streamed], logging_config=None)) as stream:
        await stream.send_all(b"POST /missing HTTP/1.1\r\nHost: x\r\nContent-Length: 2\r\n\r\n")
        await read_until(stream, b"Not Found")
        await stream.send_all(b"ab" + get + b"\r\n")
        await trio.sleep(0.01)
        await stream.send_all(get + b"Connection: close\r\n\r\n")
        assert (await everything_from(stream)).count(b"<streamed>") == 2


async def test_a_client_that_does_not_read_is_dropped():
    async def flood(scope, receive, send):
        try:
            await send({"type": "http.response.start", "status": 200})
            await send({"type": "http.response.body", "body": bytes(50_000_000)})
        finally:
            ended.set()

    ended = trio.Event()
    async with connected(flood, patience_seconds=0.3) as stream:
        await stream.send_all(b"GET / HTTP/1.1\r\nHost: x\r\n\r\n")
        await ended.wait()
        assert 0 < len(await everything_from(stream)) < 50_000_000


async def test_handlers_that_block_their_threads_leave_some_for_the_bot():
    def blocking(request):
        blocked.append(request)
        release.wait(20)
        return PlainTextResponse("")

    blocked, release = [], threading.Event()
    bot = toy(OrderBook(), api=app_of(blocking))
    async with with_a_port(bot) as (_, _, client), trio.open_nursery() as nursery:
        for _ in range(45):
            nursery.start_soon(client.get, "/")
        while len(blocked) < 40:  # all that trio's pool has by default
            await trio.sleep(0.01)
        with trio.fail_after(10):
            await in_thread(release.set)


def test_no_bot_imports_a_web_framework_until_it_serves_an_api():
    program = "import sys, bots.indexer.cli, bots.quoter.cli, botkit.ops.monitor;"
    program += "print({'litestar', 'starlette', 'graphql', 'msgspec'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"
