"""Backing off from one key while the rest go on."""

import trio

from botkit import Backoff, ResumePolicy
from botkit.testing import simulated


async def waits(backoff, key, outcomes):
    found = []
    for ok in outcomes:
        backoff.record(key, ok=ok)
        found.append(max(0, backoff.due_at(key) - trio.current_time()))
        await trio.sleep(found[-1])
        assert backoff.is_due(key)
    return found


@simulated
async def test_a_key_waits_longer_each_time_and_returns_after_two_good_tries():
    backoff = Backoff()
    assert await waits(backoff, "a", [False] * 6) == [5, 10, 20, 40, 60, 60]
    assert (list(backoff), backoff.failures("a"), backoff.is_due("b")) == (["a"], 6, True)
    assert await waits(backoff, "a", [True, True, True]) == [5, 0, 0]
    assert "a" not in backoff


@simulated
async def test_a_key_that_flaps_waits_longer_from_the_first():
    backoff = Backoff(ResumePolicy(good_probes=1))
    assert await waits(backoff, "a", [False, True] * 3) == [5, 0, 10, 0, 20, 0]


@simulated
async def test_only_so_many_keys_are_kept():
    backoff = Backoff(most_keys=2)
    for key in "abc":
        backoff.record(key, ok=False)
    backoff.forget("c")
    assert list(backoff) == ["b"]
