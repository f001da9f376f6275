"""The health port, on loopback."""

import resource
from contextlib import AsyncExitStack, asynccontextmanager

import httpx
import pytest
import trio

from botkit import Actor, Gauge, Halt, Health
from botkit.ops import halting
from botkit.ops.web import HttpServer, as_asgi, bind
from tests.ops.toy import OrderBook, in_process, invocation, toy
from tests.support.ports import everything_from, with_a_port

GET = b"GET /healthz HTTP/1.1\r\nHost: x\r\n"
POST = b"POST /healthz HTTP/1.1\r\nHost: x\r\n"
HTTP2 = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\4\0\0\0\0\0"
ODD_REQUESTS = {
    b"\x16\x03\x01\x02\x00junk\r\n\r\n": 400,
    HTTP2 + b"\0\0\x0a\1\5\0\0\0\1\x82\x86\x04\x03/\xc3\xa9\x01\x01x": 505,
    GET + b"Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: a\r\n\r\n": 200,
    GET + b"Connection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\n\r\n": 200,
    GET + b"X: \xff\xfe\r\n\r\n": 200,
    GET + b"X: " + b"y" * 200_000: 431,
    b"GET /%ff%00 HTTP/1.1\r\nHost: x\r\n\r\n": 404,
    b"GET /" + b"a" * 17_000 + b" HTTP/1.1\r\nHost: x\r\n\r\n": 414,
    POST + b"\r\n": 405,
    b"GET /healthz HTTP/1.0\r\n\r\n": 200,
    b"OPTIONS * HTTP/1.1\r\nHost: x\r\n\r\n": 400,
    b"CONNECT /healthz HTTP/1.1\r\nHost: x\r\n\r\n": 405,
    b"HEAD /metrics HTTP/1.1\r\nHost: x\r\n\r\n": 200,
    POST + b"Content-Length: 10\r\n\r\nab": 400,
    POST + b"Content-Length: -1\r\n\r\n": 400,
    POST + b"Transfer-Encoding: chunked\r\n\r\nzz\r\n": 400,
    POST + b"Expect: 100-continue\r\nContent-Length: 1\r\n\r\n": 100,
    POST + b"Content-Length: 5000000\r\n\r\n" + b"x" * 5_000_000: 413,
}


async def test_a_malformed_request_ends_only_its_own_connection(capfd):
    async with with_a_port(toy(OrderBook())) as (events, port, client):
        for request, status in ODD_REQUESTS.items():
            async with await trio.open_tcp_stream("127.0.0.1", port) as stream:
                await stream.send_all(request)
                await stream.send_eof()
                assert int((await everything_from(stream))[9:12]) == status, request[:60]
        assert (await client.get("/readyz")).status_code == 200
        assert events.named("actor.crashed", "bot.halted", "http.failed") == []
    assert capfd.readouterr().err == ""


async def test_slow_clients_are_displaced_so_that_health_and_halt_get_through(monkeypatch):
    monkeypatch.setattr(resource, "getrlimit", lambda _: (40, 40))
    bot = toy(book := OrderBook())
    async with with_a_port(bot) as (_, port, client), AsyncExitStack() as stack:
        slow = []
        for _ in range(50):
            slow.append(await trio.open_tcp_stream("127.0.0.1", port))
            await stack.enter_async_context(slow[-1])
            await slow[-1].send_all(POST + b"Content-Length: 10\r\n\r\n")
        assert (await client.get("/healthz")).status_code == 200
        with trio.fail_after(5):
            assert [await everything_from(stream) for stream in slow[:35]] == [b""] * 35
        assert (await halting.halt(invocation(bot)), book.offers) == (0, [])
        assert "botkit_ready 0.0" in (await client.get("/metrics")).text


@pytest.mark.parametrize("start", [b"", GET, POST + b"Content-Length: 9999\r\n\r\n"])
async def test_a_client_that_trickles_runs_out_of_time(start, nursery):
    async def handler(request):
        return httpx.Response(200)

    async def trickle():
        await stream.send_all(start)
        while True:
            await stream.send_all(b"x")
            await trio.sleep(0.02)

    with bind("127.0.0.1", 0) as listener:
        nursery.start_soon(HttpServer(listener, as_asgi(handler), patience_seconds=0.1).run)
        async with await trio.open_tcp_stream(*listener.getsockname()) as stream:
            with trio.fail_after(5), pytest.raises(trio.BrokenResourceError):
                await trickle()


async def test_a_crashed_server_comes_back_on_its_port_and_touches_no_other_actor(monkeypatch):
    async def fail_once(_):
        monkeypatch.setattr(trio.SocketListener, "accept", accept)
        raise OSError("no descriptors")

    accept = trio.SocketListener.accept
    monkeypatch.setattr(trio.SocketListener, "accept", fail_once)
    async with with_a_port(toy(book := OrderBook())) as (events, _, client):
        assert (await client.get("/readyz")).status_code == 200
        assert [e.fields["actor"] for e in events.named("actor.restarted")] == ["HttpServer"]
        assert (book.offers, len(events.named("bot.started"))) == (["offer"], 1)


async def test_an_api_that_raises_costs_one_500():
    async def handler(request):
        raise Halt("no") if request.url.path == "/halt" else KeyError("secret")

    @asynccontextmanager
    async def api(settings, folder):
        yield as_asgi(handler)

    async with with_a_port(toy(OrderBook(), api=api)) as (events, _, client):
        for path in ("/halt", "/bug"):
            response = await client.get(path)
            assert (response.status_code, response.text) == (500, "internal error")
        assert events.named("actor.crashed", "bot.halted") == []


@pytest.mark.parametrize(
    "hooks",
    [
        {"health": lambda _: 1 / 0},
        {"health": lambda _: Health("odd", data_time="noon")},
        {"gauges": lambda _: 1 / 0},
        {"gauges": lambda _: [Gauge("a", "", "many"), Gauge("", "", 1), None]},
        {"gauges": lambda _: [Gauge("a", "", 1, {"chain": 1})]},
    ],
)
async def test_an_actors_faulty_health_or_gauges_break_no_route(hooks):
    async with with_a_port(toy(OrderBook(), type("Faulty", (Actor,), hooks))) as (_, _, client):
        assert (await client.get("/healthz")).status_code == 200
        assert (await client.get("/readyz")).status_code == (503 if "health" in hooks else 200)
        assert "botkit_ready " in (await client.get("/metrics")).text


async def test_the_port_answers_during_a_stops_clean_up():
    class Watched(OrderBook):
        async def cancel(self):
            async with httpx.AsyncClient(verify=False) as client:
                pages.append((await client.get(f"http://127.0.0.1:{port}/metrics")).text)

    pages = []
    async with in_process(toy(Watched()), port=0, stop_timeout=20) as events:
        port = events.named("http.serving")[0].fields["port"]
    assert 'botkit_cleaning{supervisor="making"} 1.0' in pages[0]
