"""A Follower finds the logs that a lagging backend left out."""

from random import Random

import pytest
import trio

from botkit.testing import simulated
from tests.support.following import Chain, until


@pytest.mark.parametrize("cap", [None, 10])
@pytest.mark.parametrize("block_seconds", [0.2, 2])
@simulated
async def test_one_cannot_hide_a_log_and_the_rewind_is_short(block_seconds, cap):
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
    (rewind,) = chain.rewinds()
    assert next(chain.node.busy_blocks()).timestamp - rewind.trail.tip.timestamp < 60
    assert (len(events.named("log.late")), events.named("chain.reorg")) == (1, [])


@pytest.mark.parametrize("down_seconds", [0, 3600])
@simulated
async def test_nor_at_the_end_of_a_backfill_and_across_a_restart(journal, down_seconds):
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
    *_, newest = chain.node.busy_blocks()
    assert newest.timestamp - chain.rewinds()[0].trail.tip.timestamp < 65


@simulated
async def test_one_that_omits_what_was_applied_causes_no_rewind():
    chain = Chain()
    async with chain.following():
        await trio.sleep(1)
        chain.queue(1)
        await trio.sleep(4)
        catch_up = chain.lag_logs(lambda: 30)
        await trio.sleep(20)
        catch_up()
        await trio.sleep(100)
    assert (chain.numbers(), chain.rewinds()) == ([1], [])


@simulated
async def test_the_overlap_is_never_fewer_blocks_than_blocks_by_hash():
    chain = Chain(block_seconds=12)
    async with chain.following(blocks_by_hash=20):
        await trio.sleep(1)
        chain.lag_logs(lambda: 19 * 12)
        chain.queue(1)
        await trio.sleep(300)
    assert chain.numbers() == [1]


@pytest.mark.parametrize("seed", range(6))
@simulated
async def test_lag_reorgs_and_restarts_mixed_by_chance_lose_nothing(journal, seed):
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
    assert len(chain.truth()) >= 15  # of the 45 that were made, less those that reorgs dropped
