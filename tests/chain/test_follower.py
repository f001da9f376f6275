"""What a Follower applies, through capped ranges, odd logs, reorgs and lagging backends."""

from random import Random

import pytest
import trio
from attrs import define, frozen

from botkit.chain import Advance, Journal, Mark, Rewind
from botkit.testing import simulated
from tests.support.following import (
    EITHER_HEADERS,
    LOGGER,
    LOGGER_CODE,
    Chain,
    Collector,
    rewrite_logs,
    until,
)
from tests.support.meddling import intercept, rewrite


def rewinds(chain):
    return [step for step in chain.steps if isinstance(step, Rewind)]


@simulated
async def test_ranges_shrink_without_gaps_and_grow_back():
    chain = Chain(age_seconds=200_000)
    chain.log(*range(20), gap=4000)
    chain.provider.cap_ranges(100)
    chain.provider.latency_seconds = 1
    async with chain.following(most_blocks=1000) as events:
        await until(events, "sync.progress")
        chain.provider.cap_ranges(None)
        await until(events, "sync.done")
    assert chain.numbers() == list(range(20))
    assert chain.provider.refusals
    assert 900 < max(map(len, chain.ranges)) <= 1000
    assert events.named("sync.progress")[0].fields["seconds_left"] > 0


@simulated
async def test_if_one_block_is_refused_the_cursor_holds_and_it_says_so():
    chain = Chain()
    chain.log(1, gap=50)
    chain.server.max_log_blocks = -1
    async with chain.following() as events:
        assert "log range" in (await until(events, "bot.halted")).message
        assert chain.seen == []
        chain.server.max_log_blocks = None
        await until(events, "sync.done")
    assert chain.numbers() == [1]


@simulated
async def test_when_the_head_jumps_every_block_is_read():
    chain = Chain()
    async with chain.following():
        await trio.sleep(1)
        chain.log(*range(100))
        await trio.sleep(5)
    assert chain.numbers() == list(range(100))


@simulated
async def test_the_cursor_outlives_the_process(journal):
    chain = Chain(journal)
    for number in (1, 2):
        chain.log(number)
        async with chain.following():
            await trio.sleep(5)
    assert (chain.numbers(), rewinds(chain)) == ([1, 2], [])


@simulated
async def test_a_trail_of_marks_alone_is_taken_up_where_it_ends(tmp_path):
    @frozen
    class FirstFormat:
        marks: tuple[Mark, ...]

    chain = Chain()
    chain.node.sync()
    chain.log(1)
    tip = chain.node.head
    stored = FirstFormat((Mark(tip.number, tip.hash, tip.timestamp),))
    with Journal(tmp_path / "journal.db") as journal:
        journal.section("trails", FirstFormat).note("chain", stored)
    chain.log(2)
    with Journal(tmp_path / "journal.db") as journal:
        async with chain.following(journal=journal):
            await trio.sleep(30)
    assert (chain.numbers(), rewinds(chain)) == ([2], [])


@pytest.mark.parametrize("stamp", [None, "0x0", "0x1234"], ids=["none", "zero", "wrong"])
@simulated
async def test_headers_are_read_where_logs_have_no_usable_timestamp(stamp):
    chain = Chain()
    chain.log(1, 2, 3)
    rewrite_logs(chain.provider, blockTimestamp=stamp)
    async with chain.following(full_headers=False) as events:
        await until(events, "sync.done")
    times = [step.blocks[log.block_number].timestamp for step in chain.steps for log in step.logs]
    assert times == [block.timestamp for block in chain.node.busy_blocks()]


@simulated
async def test_by_default_every_block_with_logs_has_its_whole_header():
    chain = Chain()
    chain.log(1, 2, 3)
    async with chain.following() as events:
        await until(events, "sync.done")
    blocks = [step.blocks[log.block_number] for step in chain.steps for log in step.logs]
    assert [block.parent_hash for block in blocks] == [chain.node.block(n).hash for n in range(3)]


@pytest.mark.parametrize("at_the_head", [False, True])
@simulated
async def test_logs_that_share_an_index_are_all_applied_once(at_the_head):
    chain = Chain()
    if at_the_head:
        chain.node.sync()
    chain.queue(11, 22, 33)
    rewrite_logs(chain.provider, logIndex="0x0", transactionIndex="0x0")
    async with chain.following():
        await trio.sleep(200)
    assert (sorted(chain.numbers()), rewinds(chain)) == ([11, 22, 33], [])


class TestReorgs:
    @pytest.mark.parametrize("depth", [1, 3, 60, 10**6])
    @simulated
    async def test_a_reorg_of_any_depth_rolls_back_to_what_is_still_there(self, depth):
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
    async def test_logs_from_a_branch_that_lost_are_never_applied(self, at_the_head, full_headers):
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
    async def test_logs_that_were_fetched_ahead_are_dropped_if_their_branch_loses(self):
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
        assert (chain.numbers(), rewinds(chain)) == ([1], [])

    @simulated
    async def test_one_that_a_stale_backend_hides_from_the_tips_check_is_still_undone(self):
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


class TestLaggingBackends:
    @pytest.mark.parametrize("cap", [None, 10])
    @pytest.mark.parametrize("block_seconds", [0.2, 2])
    @simulated
    async def test_one_cannot_hide_a_log_and_the_rewind_is_short(self, block_seconds, cap):
        chain = Chain(block_seconds=block_seconds, age_seconds=200)
        chain.provider.cap_ranges(cap)
        async with chain.following() as events:
            await trio.sleep(100)
            chain.lag_logs(lambda: 50)
            chain.node.sync()
            chain.queue(1)
            await trio.sleep(40)
            assert chain.numbers() == []
            await trio.sleep(100)
        assert chain.numbers() == [1]
        (rewind,) = rewinds(chain)
        assert next(chain.node.busy_blocks()).timestamp - rewind.trail.tip.timestamp < 60
        assert (len(events.named("log.late")), events.named("chain.reorg")) == (1, [])

    @pytest.mark.parametrize("down_seconds", [0, 3600])
    @simulated
    async def test_nor_at_the_end_of_a_backfill_and_across_a_restart(self, journal, down_seconds):
        chain = Chain(journal, age_seconds=50_000)
        chain.log(1)
        chain.node.sync()
        chain.log(2)
        catch_up = chain.lag_logs(lambda: 20)
        async with chain.following() as events:
            await until(events, "sync.done")
        assert chain.numbers() == [1]
        catch_up()
        await trio.sleep(down_seconds)
        async with chain.following():
            await trio.sleep(10)
        assert chain.numbers() == [1, 2]
        assert [*chain.node.busy_blocks()][-1].timestamp - rewinds(chain)[
            0
        ].trail.tip.timestamp < 65

    @simulated
    async def test_one_that_omits_what_was_applied_causes_no_rewind(self):
        chain = Chain()
        async with chain.following():
            await trio.sleep(1)
            chain.queue(1)
            await trio.sleep(4)
            catch_up = chain.lag_logs(lambda: 30)
            await trio.sleep(20)
            catch_up()
            await trio.sleep(100)
        assert (chain.numbers(), rewinds(chain)) == ([1], [])

    @simulated
    async def test_the_overlap_is_never_fewer_blocks_than_blocks_by_hash(self):
        chain = Chain(block_seconds=12)
        async with chain.following(blocks_by_hash=20):
            await trio.sleep(1)
            chain.lag_logs(lambda: 19 * 12)
            chain.queue(1)
            await trio.sleep(300)
        assert chain.numbers() == [1]

    @pytest.mark.parametrize("seed", range(6))
    @simulated
    async def test_lag_reorgs_and_restarts_mixed_by_chance_lose_nothing(self, journal, seed):
        rng = Random(seed)
        chain = Chain(journal, block_seconds=rng.choice([0.2, 2]), age_seconds=100)
        chain.provider.cap_ranges([None, 10, 50][seed % 3])
        chain.lag_logs(lambda: rng.choice([0, 0, 5, 45]))
        for run in range(3):
            async with chain.following(full_headers=bool(seed % 2)):
                for number in range(15):
                    chain.node.sync()
                    chain.queue(100 * run + number)
                    await trio.sleep(rng.uniform(0, 6))
                    if rng.random() < 0.15:
                        chain.node.reorg(rng.randint(1, 8), requeue=rng.random() < 0.5)
            await trio.sleep(rng.choice([0, 150]))
        async with chain.following():
            await trio.sleep(150)
        assert chain.numbers() == chain.truth()
