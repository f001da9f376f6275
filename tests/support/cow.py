"""The indexer on its sandbox, seen through its own API."""

import json
from contextlib import asynccontextmanager
from random import Random

import httpx
import trio

from botkit.testing import running
from bots.indexer.api.app import open_api
from bots.indexer.cli import bot
from bots.indexer.sandbox import IndexerSandbox

GENERATOR = (
    "eventId owner resolvedOwner ownerAddressType status orderType decodeError decodedParams"
)
GENERATOR += " additionalData lastPollResult historyBackfilled updatedAtBlock allCandidatesKnown"
ORDER = "orderUid status validTo executedSellAmount conditionalOrderGeneratorId"


def sandbox(database_url=None, *, history=False, **variables):
    world = IndexerSandbox(Random(0), history=history)
    variables |= {"DATABASE_URL": database_url} if database_url else {}
    usual, more = world.settings, "".join(f"{name}={value}\n" for name, value in variables.items())
    world.settings = lambda origin: usual(origin) + more
    return world


class Client:
    def __init__(self, api, process):
        self.api, self.process, self.events = api, process, process.events

    async def get(self, path):
        return await self.api(httpx.Request("GET", f"http://api.invalid{path}"))

    async def post(self, query, **variables):
        body = json.dumps({"query": query, "variables": variables})
        return await self.api(httpx.Request("POST", "http://api.invalid/graphql", content=body))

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
    async with running(bot, world) as process, open_api(process.config, process.folder.path) as api:
        await trio.sleep(wait)
        yield Client(api, process)
        assert not process.events.named("actor.crashed")
