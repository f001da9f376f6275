"""A Follower undoes what a reorg took, and applies nothing from a branch that lost."""

import pytest
import trio
from attrs import define

from botkit.chain import Advance
from botkit.testing import simulated
from tests.support.following import EITHER_HEADERS, LOGGER, LOGGER_CODE, Chain, Collector, until
from tests.support.meddling import intercept, rewrite


@pytest.mark.parametrize("depth", [1, 3, 60, 10**6])
@simulated
async def test_a_reorg_of_any_depth_rolls_back_to_what_is_still_there(depth):
    chain = Chain()
    async with chain.following() as events:
        for number in range(70):
            chain.node.sync()
            chain.queue(number)
            await trio.sleep(2)
        await trio.sleep(3)
        chain.node.reorg(depth, requeue=False)
        chain.node.edit(LOGGER, code=LOGGER_CODE)
        chain.log(99)
        await trio.sleep(10)
    assert (chain.numbers(), len(events.named("chain.reorg"))) == (chain.truth(), 1)


@EITHER_HEADERS
@pytest.mark.parametrize("at_the_head", [False, True])
@simulated
async def test_logs_from_a_branch_that_lost_are_never_applied(at_the_head, full_headers):
    chain = Chain()
    if at_the_head:
        chain.node.sync()
    chain.log(1)

    async def reorg_after_the_logs(request, inner):
        reply = await inner(request)
        if b"logIndex" in reply.content and chain.node.reorged_at < 0:
            chain.node.reorg(chain.node.head.number, requeue=False)
        return reply

    intercept(chain.provider, reorg_after_the_logs)
    async with chain.following(full_headers=full_headers) as events:
        await until(events, "sync.done")
    assert chain.node.reorged_at > 0
    assert not any(step.logs for step in chain.steps if isinstance(step, Advance))


@simulated
async def test_logs_that_were_fetched_ahead_are_dropped_if_their_branch_loses():
    @define(kw_only=True)
    class Slow(Collector):
        async def apply(self, step):
            await super().apply(step)
            await trio.sleep(10)

    chain = Chain(age_seconds=2000)
    chain.log(1, 2, 3, gap=300)
    async with chain.following(Slow) as events:
        await trio.sleep(5)
        chain.node.reorg(chain.node.head.number - 280, requeue=False)
        await until(events, "sync.done")
    assert (chain.numbers(), chain.rewinds()) == ([1], [])


@simulated
async def test_one_that_a_stale_backend_hides_from_the_tips_check_is_still_undone():
    chain = Chain()
    async with chain.following():
        await trio.sleep(1)
        chain.queue(1)
        await trio.sleep(2)
        lost, stale_answers = chain.node.head, [True]
        assert chain.numbers() == [1]
        chain.node.reorg(1, requeue=False)
        chain.node.mine()

        def show_the_old_tip_once(call, reply):
            if call["params"][:1] == [hex(lost.number)] and stale_answers:
                stale_answers.clear()
                reply["result"]["hash"] = "0x" + lost.hash.hex()

        rewrite(chain.provider, show_the_old_tip_once)
        await trio.sleep(10)
    assert (chain.numbers(), stale_answers) == ([], [])


@pytest.mark.parametrize("depth", [1, 2, 7, 20, 31, 50, 100])
@simulated
async def test_a_fork_is_found_in_a_few_calls_and_with_no_header_from_far_below_it(depth):
    chain = Chain()
    async with chain.following() as events:
        await trio.sleep(301)
        trail, forked = chain.steps[-1].trail, chain.node.sync().number - depth
        chain.provider.prune(forked - 2 * depth - 2, headers=True)
        chain.node.reorg(depth, requeue=False)
        calls_before = chain.calls().total()
        await until(events, "chain.reorg")
        assert chain.calls().total() - calls_before <= 16
    assert [step.trail for step in chain.rewinds()] == [trail.through(forked)]


@pytest.mark.parametrize("depth", [31, 100, 130, 300])
@simulated
async def test_a_reorg_just_after_a_backfill_undoes_at_most_four_times_its_depth(depth):
    chain = Chain(age_seconds=20_000)
    async with chain.following() as events:
        await until(events, "sync.done")
        chain.node.reorg(depth, requeue=False)
        reorg = await until(events, "chain.reorg")
    assert depth <= reorg.fields["depth"] <= 4 * depth
