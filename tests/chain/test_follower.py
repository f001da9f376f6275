import json

import httpx
import pytest
import trio
from attrs import define
from hypothesis import given
from hypothesis import strategies as st

from botkit import Supervisor
from botkit.abi import Call, words
from botkit.chain import Advance, Block, Follower, LogFilter, Trail
from botkit.testing import simulated, supervised

LOGGER = bytes([0x10] * 20)


@define(kw_only=True)
class Collector(Follower):
    seen: list

    async def apply(self, step):
        if isinstance(step, Advance):
            self.seen += step.logs
        else:
            self.seen[:] = [
                log
                for log in self.seen
                if step.trail.tip and log.block_number <= step.trail.tip.number
            ]


class Chain:
    def __init__(self, node, rpc, provider, journal):
        self.node, self.provider, self.server = node, provider, provider._handler
        self.options = {"rpc": rpc, "journal": journal, "filters": [LogFilter([LOGGER])]}
        self.seen, self.ranges = [], []
        node.edit(LOGGER, code=bytes.fromhex("365f5f37365fa0"))
        provider._handler = self._note

    async def _note(self, request):
        asked = json.loads(request.content)
        wheres = (each["params"][0] for each in asked if each["method"] == "eth_getLogs")
        self.ranges += [
            int(w["toBlock"], 16) - int(w["fromBlock"], 16) + 1 for w in wheres if "toBlock" in w
        ]
        return await self.server(request)

    def log(self, *numbers, gap=0):
        for number in numbers:
            self.node.transact(LOGGER, Call(LOGGER, words(number), "log", bytes))
            if gap:
                self.node.mine(gap)

    def following(self, **options):
        root = Supervisor("root")
        root.add(Collector, seen=self.seen, **self.options, **options)
        return supervised(root)

    def numbers(self):
        return [int.from_bytes(log.data) for log in self.seen]


@pytest.fixture
def chain(node, rpc, provider, journal):
    return Chain(node, rpc, provider, journal)


@simulated
async def test_ranges_shrink_without_gaps_and_grow_back(chain):
    chain.log(*range(20), gap=500)
    chain.server.max_log_blocks, chain.provider.latency_seconds = 100, 1
    async with chain.following(most_blocks=1000) as events:
        await trio.sleep(30)
        chain.server.max_log_blocks = None
        await events.next("sync.done")
    assert chain.numbers() == list(range(20))
    assert min(chain.ranges[:8]) <= 100 < 900 < max(chain.ranges[8:])
    assert events.named("sync.progress")[0].fields["seconds_left"] > 0


@simulated
async def test_if_one_block_is_refused_the_cursor_holds_and_it_says_so(chain):
    chain.log(1, gap=50)
    chain.server.max_log_blocks = -1
    async with chain.following() as events:
        await trio.sleep(60)
        assert chain.seen == []
        assert "log range" in events.named("bot.halted")[0].message
        chain.server.max_log_blocks = None
        await events.next("sync.done")
    assert chain.numbers() == [1]


@simulated
async def test_a_backend_that_lacks_the_newest_blocks_cannot_hide_their_logs(chain):
    async def logs_from_a_lagging_backend(request):
        chain.server.lag_blocks = 5 * (
            b"eth_getLogs" in request.content and trio.current_time() < 30
        )
        return await chain.server(request)

    async with chain.following():
        chain.provider._handler = logs_from_a_lagging_backend
        chain.log(1, 2, 3)
        await trio.sleep(60)
    assert chain.numbers() == [1, 2, 3]


@simulated
async def test_when_the_head_jumps_every_block_is_read(chain):
    async with chain.following():
        chain.log(*range(40))
        await trio.sleep(5)
    assert chain.numbers() == list(range(40))


@pytest.mark.parametrize("depth", [1, 3, 60, 10**6])
@simulated
async def test_a_reorg_of_any_depth_rolls_back_to_what_is_still_there(chain, depth):
    async with chain.following() as events:
        for number in range(70):
            chain.node.sync()
            chain.log(number)
            await trio.sleep(2)
        await trio.sleep(2)
        chain.node.reorg(depth, requeue=False)
        chain.node.edit(LOGGER, code=bytes.fromhex("365f5f37365fa0"))
        chain.log(99)
        await trio.sleep(10)
        truth = [
            int.from_bytes(e.tx.data)
            for block in chain.node.busy_blocks()
            for e in block.transactions
        ]
        assert (chain.numbers(), len(events.named("chain.reorg"))) == (truth, 1)


@simulated
async def test_logs_from_a_branch_that_lost_are_never_applied(chain):
    chain.log(1, gap=100)

    async def reorg_after_the_logs(request):
        reply = await chain.server(request)
        if b"fromBlock" in request.content and chain.node.reorged_at < 0:
            chain.node.reorg(chain.node.head.number, requeue=False)
        return httpx.Response(200, content=reply.content)

    chain.provider._handler = reorg_after_the_logs
    async with chain.following() as events:
        await events.next("sync.done")
    assert (chain.seen, events.named("chain.reorg")) == ([], [])


@simulated
async def test_the_cursor_outlives_the_process(chain):
    for number in (1, 2):
        chain.log(number)
        async with chain.following():
            await trio.sleep(5)
    assert chain.numbers() == [1, 2]


@given(st.lists(st.integers(1, 3) | st.integers(1, 10**4), min_size=1, max_size=400))
def test_a_trail_stays_short_and_ordered_and_keeps_its_newest(steps):
    trail, numbers = Trail(), []
    for step in steps:
        numbers.append(step + (numbers[-1] if numbers else 0))
        trail = trail.extended(Block(numbers[-1], b"", b"", 0, 0))
    kept = [mark.number for mark in trail.marks]
    assert kept == sorted(set(kept))
    assert kept[-32:] == numbers[-32:]
    assert len(kept) < 90
