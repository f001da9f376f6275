"""What a request may cost, and who waits for whom."""

import gc
import tracemalloc
from contextlib import closing

import pytest
import trio
from attrs import define, evolve

from botkit.config import Secret
from botkit.testing import simulated
from bots.indexer.api import lanes
from bots.indexer.api.app import Api
from bots.indexer.api.limits import HEAVY, LIGHT, MIB, OverLimit
from bots.indexer.api.outbox import UnsentReplies
from bots.indexer.config import load
from bots.indexer.store.database import Database
from bots.indexer.store.tables import generators
from tests.support.cow import PAGE, TWAPS, Client, fill_database

OWNER = "0x" + "00" * 19 + "01"


@pytest.fixture
def database(database_url, tmp_path):
    """Forty TWAPs of one owner, with five parts each."""
    with closing(Database(database_url and Secret(database_url), tmp_path)) as database:
        fill_database(database, 40, 1)
        yield database


def client_of(database):
    return Client(Api(database, load(None, {})))


def lengthen_inputs(database, characters):
    change = generators.update().values(static_input="0x" + "f" * characters)
    database.write(leader := database.lead(1), lambda connection: connection.execute(change))
    database.resign(leader)


def limit(monkeypatch, **limits):
    monkeypatch.setattr(lanes, "LIGHT", evolve(LIGHT, **limits))
    monkeypatch.setattr(lanes, "HEAVY", evolve(HEAVY, **limits))


def aliases(field, count):
    return " ".join(f"a{number}: {field}" for number in range(count))


def each_generator(selection, page=""):
    return f"{{ conditionalOrderGenerators(offset: 0 {page}) {{ items {{ {selection} }} }} }}"


def through_parts(selection):
    return f"discreteOrders {{ items {{ conditionalOrderGenerator {{ {selection} }} }} }}"


OVERSIZED = {
    "stored values": each_generator("staticInput"),
    "aliases": each_generator(aliases("staticInput", 290), "limit: 1"),
    "fragments": each_generator("...many", "limit: 1")
    + f"fragment many on conditionalOrderGenerator {{ {aliases('staticInput', 100)} }}",
    "one row under many": each_generator(through_parts(through_parts("staticInput")), "limit: 1"),
    "a long alias": each_generator(f"discreteOrders {{ items {{ {'a' * 200_000}: chainId }} }}"),
    "many lists": "{" + aliases(each_generator("staticInput", "limit: 2")[1:-1], 20) + "}",
    "cursors": '{ conditionalOrderGenerators(limit: 1 orderBy: "staticInput") { pageInfo {'
    + aliases("endCursor", 200)
    + "} } }",
    "introspection": f"{{ __schema {{ types {{ inputFields {{ {'a' * 200_000}: name }} }} }} }}",
}


@simulated
async def test_an_oversized_reply_is_refused_before_it_takes_the_memory(database, monkeypatch):
    lengthen_inputs(database, 250_000)
    limit(monkeypatch, reply_bytes=2 * MIB, seconds=60)
    client = client_of(database)
    assert len(await client.all("conditionalOrderGenerators", "eventId")) == 40
    for kind, query in OVERSIZED.items():
        await client.post(query)  # so that its parsing is not traced, which is slow
        gc.disable()  # a few large objects would not set it off, so none may wait for it
        tracemalloc.start()
        reply = await client.post(query)
        kept, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        gc.enable()
        assert (reply.status_code, "may return 2 MiB" in reply.text) == (400, True), kind
        assert (peak < 8 * MIB, kept < MIB) == (True, True), (kind, peak, kept)


@simulated
async def test_every_byte_of_a_reply_is_counted(database, monkeypatch):
    client = client_of(database)
    for query in (
        each_generator(through_parts("__typename hash decodedParams decodeError")),
        each_generator("candidateDiscreteOrders { totalCount items { orderUid } }"),
        each_generator("discreteOrders(limit: 2) { pageInfo { endCursor hasNextPage } }"),
        '{ transaction(hash: "0x" chainId: 1) { hash } _meta { status } }',
    ):
        monkeypatch.undo()
        size = len((await client.post(query)).raise_for_status().content)
        for most, status in ((size, 200), (size - 1, 400)):
            limit(monkeypatch, reply_bytes=most)
            assert (await client.post(query)).status_code == status, query


@simulated
async def test_a_heavy_request_gets_the_answer_that_a_light_one_would(database, monkeypatch):
    async def answers():
        twaps = await client.query(TWAPS, resolvedOwner=OWNER, **PAGE)
        return twaps, (await client.get(f"/api/orders/by-owner/{OWNER}")).json()

    client = client_of(database)
    light = await answers()
    monkeypatch.setattr(lanes, "LIGHT", evolve(LIGHT, rows=3))
    assert (await answers(), len(light[1]["orders"])) == (light, 200)
    limit(monkeypatch, rows=199)
    refused = await client.get(f"/api/orders/by-owner/{OWNER}")
    assert (refused.status_code, refused.json()["error"]["issues"][0]["path"]) == (400, ["limit"])
    assert (await client.get(f"/api/orders/by-owner/{OWNER}?limit=199")).status_code == 200


@simulated
async def test_a_search_of_long_values_is_cut_off_at_the_time_limit(tmp_path, monkeypatch):
    with closing(Database(None, tmp_path)) as database:
        fill_database(database, 40, 1)
        lengthen_inputs(database, 500_000)
        monkeypatch.setattr(lanes, "HEAVY", evolve(HEAVY, seconds=0.5))
        query = """query($text: String) {
          conditionalOrderGenerators(where: {OR: [SEARCHES]}) { totalCount } }"""
        query = query.replace("SEARCHES", "{staticInput_contains: $text} " * 8)
        client = client_of(database)
        await client.query(query, text="f")  # so that the time goes on nothing but the search
        reply = await client.post(query, text="f" * 3999 + "0")
        assert (reply.status_code, "takes too long" in reply.text) == (400, True)


@define
class SlowDatabase:
    """A heavy read takes `heavy_seconds`, and a light one no time."""

    heavy_seconds: float
    database: Database

    async def read(self, query, seconds=None):
        await trio.sleep(self.heavy_seconds if seconds == HEAVY.database_seconds else 0)
        return self.database.read_now(query)


def heavy(connection, meter):
    if meter.limits is LIGHT:
        raise OverLimit("this", "is heavy")
    return trio.current_time()


@pytest.fixture
def empty(tmp_path):
    with closing(Database(None, tmp_path)) as database:
        yield database


@simulated
async def test_heavy_requests_take_turns_with_rests_while_others_are_answered_at_once(empty):
    async def ask():
        try:
            ends.append(await turns.run(heavy) - began)
        except lanes.Busy:
            refusals.append(trio.current_time() - began)

    turns = lanes.Lanes(SlowDatabase(1, empty), UnsentReplies())
    began, ends, refusals = trio.current_time(), [], []
    async with trio.open_nursery() as nursery:
        for _ in range(150):
            nursery.start_soon(ask)
        await trio.sleep(0.5)
        assert await turns.run(lambda *_: trio.current_time() - began) == 0.5
        assert await turns.probe(lambda _: trio.current_time() - began) == 0.5
    assert ends == [1, 5, 9, 13, 17, 21, 25, 29]
    assert (refusals.count(0), refusals.count(30)) == (150 - 64, 64 - 8)


@simulated
async def test_the_thread_of_a_dropped_heavy_request_keeps_its_turn(empty):
    turns, began = lanes.Lanes(SlowDatabase(2, empty), UnsentReplies()), trio.current_time()
    with trio.move_on_after(1):
        await turns.run(heavy)
    assert await turns.run(heavy) - began == HEAVY.seconds + 2


@simulated
async def test_slow_readers_are_cut_off_only_when_their_room_is_needed(tmp_path):
    async def read_nothing():
        async def receive():
            return {"type": "http.request", "body": f'{{"query": "{query}"}}'.encode()}

        async def send(message):
            if message.get("body"):
                held.append(len(message["body"]))
                try:
                    await trio.sleep_forever()
                finally:
                    held.pop()

        scope = {"type": "http", "method": "POST", "path": "/", "query_string": b"", "headers": []}
        await client.api(scope, receive, send)

    with closing(Database(None, tmp_path)) as database:
        fill_database(database, 4, 1)
        lengthen_inputs(database, 3 * MIB)
        client, query, held = client_of(database), each_generator("staticInput"), []
        async with trio.open_nursery() as nursery:
            for _ in range(3):
                nursery.start_soon(read_nothing)
            await trio.sleep(5)
            nursery.start_soon(read_nothing)
            await trio.sleep(4)
            assert (len(held), len(nursery.child_tasks)) == (3, 4)
            assert (await client.get("/status")).status_code == 200
            await trio.sleep(600)
            assert (len(held), len(nursery.child_tasks)) == (3, 3)
            assert len((await client.post(query)).content) == held[0] > 12 * MIB
            nursery.cancel_scope.cancel()
