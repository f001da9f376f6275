"""A Follower that collects what it is given, on a chain with a contract that logs its input."""

from collections import Counter

import pytest
from attrs import define

from botkit import Supervisor
from botkit.abi import Call, words
from botkit.chain import Advance, Follower, LogFilter, Rewind, Rpc
from botkit.config import Secret
from botkit.reads import HttpClient
from botkit.testing import Node, Provider, RpcServer, network, supervised
from botkit.testing.jsonrpc import calls_in
from tests.support.meddling import intercept, rewrite

LOGGER = bytes([0x10] * 20)
LOGGER_CODE = bytes.fromhex("365f5f37365fa0")
EITHER_HEADERS = pytest.mark.parametrize("full_headers", [True, False], ids=["full", "stamps"])


@define(kw_only=True)
class Collector(Follower):
    seen: list
    steps: list

    async def apply(self, step):
        self.steps.append(step)
        if isinstance(step, Advance):
            self.seen += step.logs
        else:
            kept = step.trail.tip.number if step.trail.tip else -1
            self.seen[:] = [log for log in self.seen if log.block_number <= kept]


class Chain:
    """A node with a logging contract, behind one or more endpoints.

    `provider` and `server` are those of the first endpoint.
    """

    def __init__(self, journal=None, *, block_seconds=2, age_seconds=600, endpoints=1):
        self.node = Node(31337, block_seconds=block_seconds, age_seconds=age_seconds)
        self.node.edit(LOGGER, code=LOGGER_CODE)
        self.server = RpcServer(self.node)
        others = [Provider(RpcServer(self.node)) for _ in range(endpoints - 1)]
        self.provider, *_ = self.providers = [Provider(self.server), *others]
        self.journal, self.seen, self.steps, self.ranges = journal, [], [], []
        intercept(self.provider, self._note_ranges)
        urls = [Secret(f"http://node.invalid/{number}") for number in range(endpoints)]
        with network(lambda request: self.providers[int(request.url.path[1:])](request)):
            self.rpc = Rpc(HttpClient("rpc", *urls), self.node.chain_id)

    async def _note_ranges(self, request, inner):
        for call in calls_in(request):
            if call["method"] == "eth_getLogs" and "toBlock" in (where := call["params"][0]):
                self.ranges.append(
                    range(int(where["fromBlock"], 16), int(where["toBlock"], 16) + 1)
                )
        return await inner(request)

    def queue(self, *numbers):
        """Log them all in the next block."""
        for number in numbers:
            self.node.queue(LOGGER, Call(LOGGER, words(number), "log", bytes))

    def log(self, *numbers, gap=0):
        """Log each in a block of its own, at once."""
        for number in numbers:
            self.queue(number)
            self.node.mine(1 + gap)

    def lag_logs(self, seconds):
        """Have `eth_getLogs` go to a backend that is `seconds()` behind."""

        async def route(request, inner):
            if b"eth_getLogs" not in request.content:
                return await inner(request)
            self.server.lag_blocks = round(seconds() / self.node.block_seconds)
            try:
                return await inner(request)
            finally:
                self.server.lag_blocks = 0

        return intercept(self.provider, route)

    def following(self, follower=Collector, **options):
        options = {"filters": [LogFilter([LOGGER])], "journal": self.journal, **options}
        root = Supervisor("root")
        root.add(follower, seen=self.seen, steps=self.steps, rpc=self.rpc, **options)
        return supervised(root)

    def rewinds(self):
        return [step for step in self.steps if isinstance(step, Rewind)]

    def numbers(self):
        return [int.from_bytes(log.data) for log in self.seen]

    def truth(self):
        included = (tx for block in self.node.busy_blocks() for tx in block.transactions)
        return [int.from_bytes(transaction.tx.data) for transaction in included]

    def calls(self):
        return sum((provider.calls for provider in self.providers), Counter())


async def until(events, name):
    """The first event of this name, whether or not it has come already."""
    return next(iter(events.named(name)), None) or await events.next(name)


def rewrite_logs(provider, **fields):
    """Set these fields on every log. Returns a function that undoes it."""

    def change(call, reply):
        for log in reply.get("result", ()) if call["method"] == "eth_getLogs" else ():
            log.update(fields)

    return rewrite(provider, change)
