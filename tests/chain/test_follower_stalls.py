"""What a Follower does about a node whose fault never passes."""

import pytest
import trio

from botkit.testing import simulated
from tests.support.following import EITHER_HEADERS, Chain, rewrite_logs, until
from tests.support.meddling import per_call


def null_old_headers(chain):
    def is_old(call):
        asked = call["method"] == "eth_getBlockByNumber" and call["params"][0]
        return asked and asked != "latest" and int(asked, 16) < 1500

    return per_call(chain.provider, lambda call: {"result": None} if is_old(call) else None)


def other_block_hashes(chain):
    return rewrite_logs(chain.provider, blockHash="0x" + "5a" * 32)


def pruned_logs(chain):
    chain.provider.prune(1500)
    return lambda: chain.provider.prune(None)


@pytest.mark.parametrize(
    ("fault", "awaited"),
    [
        (null_old_headers, "a node that has the blocks and logs from 1 on"),
        (other_block_hashes, "logs of block 1 that have its header's hash"),
        (pruned_logs, "a node that has the blocks and logs from 1 on"),
    ],
)
class TestFaultsThatNeverHeal:
    def chain(self, journal, endpoints):
        chain = Chain(journal, age_seconds=8000, endpoints=endpoints)
        chain.node.bystander = True
        chain.log(1)
        return chain

    @EITHER_HEADERS
    @simulated
    async def test_it_halts_once_and_says_why(self, journal, fault, awaited, full_headers):
        heal = fault(chain := self.chain(journal, endpoints=1))
        async with chain.following(start_block=1, full_headers=full_headers) as events:
            await trio.sleep(900)
            (halt,) = events.named("bot.halted")
            assert awaited in halt.message
            assert awaited in events.named("probe.failed")[-1].message
            assert (chain.seen, events.named("bot.resumed")) == ([], [])
            heal()
            await until(events, "sync.done")
        assert chain.numbers() == [1]

    @simulated
    async def test_another_endpoint_takes_over(self, journal, fault, awaited):
        fault(chain := self.chain(journal, endpoints=2))
        async with chain.following(start_block=1) as events:
            await trio.sleep(100)
        assert (chain.numbers(), events.named("bot.halted")) == ([1], [])


@simulated
async def test_a_node_that_stays_behind_the_tip_is_named(journal):
    chain = Chain(journal)
    async with chain.following() as events:
        await trio.sleep(9)
        chain.server.frozen_at = chain.node.head.number - 5
        await trio.sleep(600)
        (halt,) = events.named("bot.halted")
        assert "is waiting for a node that has" in halt.message
        assert events.named("sync.stalled")
        chain.server.frozen_at = None
        await events.next("bot.resumed")
