"""The indexer on its sandbox, seen through its own API."""

import json
from collections import Counter
from contextlib import asynccontextmanager
from random import Random

import httpx
import sqlalchemy as sa
import trio

from botkit import now
from botkit.abi import MULTICALL3, Call, from_hex, to_hex, words
from botkit.chain import Advance, Block, Log, Trail
from botkit.ops import problems
from botkit.reads import Found
from botkit.testing import running
from bots.indexer.api.app import open_api
from bots.indexer.cli import bot
from bots.indexer.cow import contracts
from bots.indexer.cow.chains import BY_ID
from bots.indexer.cow.handlers import decode_input
from bots.indexer.facts import Answers, Created, Followed, Logs
from bots.indexer.policies import BookOrder, Executed
from bots.indexer.sandbox import IndexerSandbox, stand_ins
from bots.indexer.sandbox.world import SAFE
from bots.indexer.store import recording, tables, work
from bots.indexer.store.cursor import Cursor
from bots.indexer.store.rows import Rows
from bots.indexer.tree import open_database
from tests.support.following import until
from tests.support.npm import npm_file

GENERATOR = (
    "eventId owner resolvedOwner ownerAddressType status orderType decodeError decodedParams"
)
GENERATOR += " additionalData lastPollResult historyBackfilled updatedAtBlock allCandidatesKnown"
ORDER = "orderUid status validTo executedSellAmount conditionalOrderGeneratorId"
# The selections, aliases and variable types are those that CoW's SDK sends.
TWAPS = """query TwapOrders($resolvedOwner: String!, $chainId: Int!, $offset: Int!, $limit: Int!,
    $direction: String!) {
  twapOrders: conditionalOrderGenerators(offset: $offset limit: $limit orderBy: "eventId"
    orderDirection: $direction
    where: {chainId: $chainId orderType: TWAP resolvedOwner: $resolvedOwner}
  ) { totalCount items {
    eventId chainId hash owner resolvedOwner status updatedAtBlock additionalData
    partOrders: discreteOrders(limit: 1) { totalCount }
    schedule: decodedParams transaction { blockTimestamp } } } }"""
PARTS = """query TwapPartOrders($chainId: Int!, $parentEventId: String!, $offset: Int!,
    $limit: Int!, $direction: String!) {
  partOrders: discreteOrders(offset: $offset limit: $limit orderBy: "creationDate"
    orderDirection: $direction
    where: {chainId: $chainId conditionalOrderGeneratorId: $parentEventId}
  ) { totalCount items {
    orderUid status sellAmount buyAmount feeAmount validTo createdAt: creationDate
    executedSellAmount executedBuyAmount executedFeeAmount: executedFee } } }"""
PAGE = {"chainId": 1, "offset": 0, "limit": 10, "direction": "asc"}


def sandbox(database_url=None, *, history=False, block_seconds=12, **variables):
    world = IndexerSandbox(Random(0), history=history, block_seconds=block_seconds)
    variables |= {"DATABASE_URL": database_url} if database_url else {}
    usual, more = world.settings, "".join(f"{name}={value}\n" for name, value in variables.items())
    world.settings = lambda origin: usual(origin) + more
    return world


async def created(world, params, owner=SAFE, **how):
    """A new generator, once the indexer has had time to store it."""
    world.node.sync()
    generator = world.market.create(owner, params, **how)
    await trio.sleep(30)
    world.node.sync()
    return generator


async def status_of(client):
    return [generator["status"] for generator in await client.generators()]


def meddle(world, provider, change):
    """`change` may answer a request in the provider's place. Returns what ends that."""

    async def handler(request, inner):
        return await change(request) or await inner(request)

    return world.providers[provider].intercept(handler)


def hide_logs(world, *events):
    """The node shows no log of these events. Returns what ends that."""

    async def handler(request, inner):
        content = request.content
        for event in events:
            content = content.replace(event.hex().encode(), b"00" * 32)
        return await inner(httpx.Request("POST", request.url, content=content))

    return world.providers["rpc"].intercept(handler)


def hide_trades(world):
    """Hide the `Trade` logs, so that only the orderbook can tell of a fill."""
    return hide_logs(world, contracts.TRADE)


class Asked:
    """What the orderbook is asked from now on: each UID, and each page as its owner and offset."""

    def __init__(self, world):
        self.uids, self.pages = Counter(), []
        meddle(world, "orderbook", self._note)

    async def _note(self, request):
        if request.method == "POST":
            self.uids.update(json.loads(request.content))
        else:
            owner = from_hex(request.url.path.split("/")[-2])
            self.pages.append((owner, int(request.url.params["offset"])))


def stored(client, table, *columns):
    """Those columns of every row, in order."""
    query = sa.select(*table.c[columns]).order_by(*table.c[columns])
    with open_database(client.process.config, client.process.folder.path) as database:
        return database.read_now(lambda connection: list(map(tuple, connection.execute(query))))


def fills(client):
    """By UID, each order that has traded: its generator, its status and what was executed."""
    executed = "executed_sell_amount", "executed_buy_amount", "executed_fee"
    rows = stored(
        client, tables.orders, "order_uid", "conditional_order_generator_id", "status", *executed
    )
    return {from_hex(uid): tuple(rest) for uid, *rest in rows if rest[2]}


async def until_ready(client, seconds=120):
    with trio.fail_after(seconds):
        while not client.process.ready:
            await trio.sleep(0.25)


def install_cow(anvil):
    """The stand-ins, since CoW publishes no ComposableCoW on npm, and the real Multicall3."""
    code = npm_file("@morpho-dev/router@1.9.1", "dist/evm/bytecode/multicall3.txt").strip()
    created = anvil.transact(bytes([1] * 20), Call(b"", from_hex(code), "Multicall3", bytes))
    real = from_hex(anvil("eth_getCode", created["contractAddress"], "latest"))
    for address, runtime in {**stand_ins.runtime_code(), MULTICALL3: real}.items():
        anvil("anvil_setCode", to_hex(address), to_hex(runtime))


async def all_fulfilled(request):
    """An orderbook in which every order is filled."""
    amounts = ("sellAmount", "buyAmount", "feeAmount", "executedSellAmount", "executedBuyAmount")
    terms = {"status": "fulfilled", "kind": "sell", "creationDate": "2026-01-01T00:00:00Z"}
    order = {**terms, **dict.fromkeys(amounts, str(10**18))}
    return httpx.Response(
        200, json=[{"order": {"uid": uid, **order}} for uid in json.loads(request.content)]
    )


def fill_database(database, twaps, owners):
    """Store TWAPs with five filled parts each, through the indexer's own code."""
    chain, trail, cursor, writer = BY_ID[1], Trail(), Cursor(0, {}), database.lead(1)

    def write(change):
        return database.write(writer, lambda connection: change(Rows(connection, chain)))

    def record(fact):
        nonlocal cursor
        cursor, _ = write(lambda rows: recording.record(rows, cursor, fact))

    head = Block(twaps, words(twaps), b"", 1_700_000_000 + 12 * twaps + 10**6, 0)
    for first in range(0, twaps, 500):
        numbers = range(first, min(first + 500, twaps))
        blocks = {n: Block(n, words(n), b"", 1_700_000_000 + 12 * n, 0) for n in numbers}
        created = [
            Created(
                Log(b"", (), b"", n, b"", words(n), 0, 0),
                blocks[n].timestamp,
                (n % owners + 1).to_bytes(20),
                params,
                decode_input(1, params),
            )
            for n, params in ((n, stand_ins.twap(n, n=5)) for n in numbers)
        ]
        trail = trail.extended(blocks[numbers[-1]])
        record(Followed(Advance(trail, [], blocks, head), Logs(created=created), with_trades=True))
        due = write(lambda rows: work.due(rows, work.agenda(rows), head.timestamp, 0, 10**4))
        filled = {
            uid: Found(BookOrder(uid=uid, status="fulfilled", executed=Executed(1, 1)))
            for uid in due.orders
        }
        record(Answers(cursor.rewinds, cursor.head, filled))
    database.resign(writer)


class Client:
    """A client of the indexer's API, in this process."""

    def __init__(self, api, process=None):
        self.api, self.process, self.events = api, process, process and process.events

    async def request(self, method, path, **options):
        async with httpx.AsyncClient(transport=httpx.ASGITransport(self.api)) as http:
            return await http.request(method, f"http://api.invalid{path}", **options)

    async def get(self, path):
        return await self.request("GET", path)

    async def post(self, query, **variables):
        body = json.dumps({"query": query, "variables": variables})
        return await self.request("POST", "/graphql", content=body)

    async def query(self, query, **variables):
        reply = (await self.post(query, **variables)).json()
        assert "errors" not in reply, reply
        return reply["data"]

    async def all(self, name, fields, arguments=""):
        return (
            await self.query(f"{{ {name}(limit: 1000 {arguments}) {{ items {{ {fields} }} }} }}")
        )[name]["items"]

    async def generators(self):
        return await self.all("conditionalOrderGenerators", GENERATOR)

    async def orders(self):
        return await self.all("discreteOrders", ORDER, 'orderBy: "validTo"')

    async def statuses(self):
        """Of every order in turn, with None for each candidate."""
        candidates = await self.all("candidateDiscreteOrders", "validTo")
        rows = sorted([*await self.orders(), *candidates], key=lambda row: row["validTo"])
        return [row.get("status") for row in rows]


@asynccontextmanager
async def indexing(world, wait=30):
    """Run the indexer for `wait` seconds, and yield a `Client`. No actor may crash."""
    async with running(bot, world) as process, open_api(process.config, process.folder.path) as api:
        await trio.sleep(wait)
        yield Client(api, process)
        assert not process.events.named("actor.crashed")


async def sync_twaps(world, twaps):
    """Index so many, each from a block of its own. Returns the seconds taken, and the events."""
    node = world.node
    for salt in range(twaps):
        node.queue((salt + 1).to_bytes(20), stand_ins.create(stand_ins.twap(salt, n=2, t=86_400)))
        node.mine(2)
    await trio.sleep(max(0, node.head.timestamp - now()) + 600)
    began = trio.current_time()
    async with indexing(world, wait=0) as client:
        await until(client.events, "sync.done")
        seconds = trio.current_time() - began
        await trio.sleep(30)  # for every one to be checked against the contract
        assert (
            sum(event.fields["count"] for event in client.events.named("generators.created"))
            == twaps
        )
        assert problems(client.process.root) == []
    return seconds, client.events
