"""What a Follower applies, through capped ranges, odd logs and restarts."""

import pytest
import trio
from attrs import frozen

from botkit.chain import Journal, Mark
from botkit.testing import simulated
from tests.support.following import Chain, rewrite_logs, until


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
    assert (chain.numbers(), chain.rewinds()) == ([1, 2], [])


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
    assert (chain.numbers(), chain.rewinds()) == ([2], [])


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
    assert (sorted(chain.numbers()), chain.rewinds()) == ([11, 22, 33], [])
