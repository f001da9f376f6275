"""Faults and trades, mixed by hypothesis."""

import queue
import threading

import trio
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from botkit.testing import running, simulate
from botkit.testing.strategies import provider_failures
from bots.indexer.cli import bot
from bots.indexer.sandbox.stored import Snapshot, read_snapshot
from tests.support.cow import sandbox

PICK = st.integers(0, 9)


class Indexing(RuleBasedStateMachine):
    """The simulation runs in a thread, and its clock stands still between rules."""

    def __init__(self):
        super().__init__()
        self.actions, self.results, self.generators = queue.Queue(), queue.Queue(), []
        self.thread = threading.Thread(target=simulate, args=[self.serve], daemon=True)
        self.thread.start()

    async def serve(self):
        self.world = sandbox()
        async with running(bot, self.world) as self.process:
            while action := self.actions.get():
                try:
                    self.results.put((await action(), None))
                except BaseException as error:
                    self.results.put((None, error))

    def do(self, change, seconds=13):
        async def action():
            self.world.node.sync()
            result = change()
            result = await result if hasattr(result, "__await__") else result
            await trio.sleep(seconds)
            return result

        self.actions.put(action)
        result, error = self.results.get()
        if error:
            raise error
        return result

    def pick(self, index):
        return self.generators[index % len(self.generators)]

    @rule(n=st.integers(2, 4), t=st.sampled_from([60, 300]))
    def create(self, n, t):
        owner = (len(self.generators) + 1).to_bytes(20)
        self.generators.append(self.do(lambda: self.world.new_twap(owner, n=n, t=t)))

    @precondition(lambda self: self.generators)
    @rule(index=PICK, percent=st.sampled_from([40, 100]), delay=st.sampled_from([0, 30]))
    def fill(self, index, percent, delay):
        self.do(lambda: self.world.market.fill(self.pick(index), percent, delay=delay), 1)

    @precondition(lambda self: self.generators)
    @rule(index=PICK)
    def remove(self, index):
        self.do(lambda: self.world.market.remove(self.pick(index)))

    @rule(seconds=st.sampled_from([20, 130]))
    def let_parts_expire(self, seconds):
        self.do(lambda: None, seconds)

    @rule(depth=st.integers(1, 5), requeue=st.booleans())
    def reorg(self, depth, requeue):
        self.do(lambda: self.world.node.reorg(depth, requeue=requeue), 3)

    @rule(
        name=st.sampled_from(["orderbook", "orderbook", "rpc"]),
        fault=provider_failures(),
        seconds=st.sampled_from([30, 200]),
    )
    def outage(self, name, fault, seconds):
        self.do(lambda: self.world.providers[name].fail(fault, seconds=seconds), 1)

    @rule()
    def kill_and_start(self):
        self.do(lambda: self.process.kill(), 0)
        self.do(lambda: self.process.start(), 1)

    @invariant()
    def no_final_status_without_evidence(self):
        assert not self.do(lambda: [*self.world.auditor.violations(Snapshot(), self.stored())], 0)

    def stored(self):
        return read_snapshot(self.process.folder.path / "indexer.db")

    def differences(self):
        return set(self.world.auditor.differences(self.stored()))

    def teardown(self):
        def fills(process):
            stored = self.world.stored(process).items()
            return {
                uid: (order.status == "fulfilled", order.sold, order.bought)
                for uid, order in stored
            }

        async def fault_free():
            async with running(bot, self.world) as fresh:
                await trio.sleep(60)
                return fills(fresh)

        try:
            self.do(lambda: [provider.recover() for provider in self.world.providers.values()], 240)
            assert self.do(fault_free, 0) == fills(self.process)
            assert not self.do(self.differences, 30) & self.do(self.differences, 0)
            assert not self.process.events.named("actor.crashed")
        finally:
            self.actions.put(None)
            self.thread.join()


TestIndexing = Indexing.TestCase
TestIndexing.settings = settings(max_examples=settings().max_examples // 10, stateful_step_count=20)
