"""How often a side may be refilled, as pure functions."""

from itertools import combinations

from attrs import evolve
from hypothesis import given
from hypothesis import strategies as st

from bots.quoter.policies.refills import next_refill_at
from tests.support.policies import (
    FUNDED,
    LADDER,
    ONE,
    bootstrap,
    changed,
    done,
    ladder,
    later,
    taken,
    ticks,
)

STEPS = st.lists(
    st.tuples(st.sampled_from([1, 1, 1, 7, 45]), st.booleans(), st.sampled_from([400, 400, 412])),
    min_size=20,
    max_size=30,
)


@given(STEPS, st.integers(1, 4))
def test_a_taker_gets_a_burst_of_refills_and_then_one_an_interval_whatever_else_happens(
    steps, burst
):
    settings = evolve(LADDER, refill_burst=burst)
    snapshot = changed(FUNDED, credit=50_000 * ONE)
    snapshot, refills = done(snapshot, ladder(snapshot, settings)), {False: [], True: []}

    def depth(buy):
        return sum(tree.assets(buy=buy) for tree in snapshot.standings)

    for seconds, buy, rate in steps:
        snapshot = later(taken(snapshot, buy=buy) if depth(buy) else snapshot, seconds)
        before = {side: depth(side) for side in refills}
        snapshot = done(snapshot, ladder(snapshot, settings, rate))
        for side, times in refills.items():
            times += [snapshot.time] if depth(side) > before[side] + ONE else []
    assert max(map(len, refills.values())) >= burst
    for times in refills.values():
        for (first, since), (last, until) in combinations(enumerate(times), 2):
            assert last - first + 1 <= burst + (until - since) // 60


def exhausted():
    """A ladder whose best buy was filled a fourth time, a second after the third."""
    snapshot = changed(FUNDED, credit=50_000 * ONE)
    for _ in range(4):
        snapshot = later(taken(done(snapshot, ladder(snapshot)), buy=True), 1)
    return snapshot


def test_a_refill_that_had_to_wait_falls_due_an_interval_after_the_first():
    snapshot = exhausted()
    assert next_refill_at([LADDER], snapshot) == FUNDED.time + 61
    assert ladder(later(snapshot, 56)) is None
    assert ladder(later(snapshot, 57)).standing.assets(buy=True) == 2000 * ONE


def test_shrinking_does_not_wait_and_neither_it_nor_an_expiry_brings_a_refill_forward():
    snapshot = exhausted()
    (live,) = snapshot.standings
    assert ladder(evolve(snapshot, cash=500 * ONE)).standing.assets(buy=True) <= 500 * ONE
    renewal = ladder(evolve(snapshot, standings=()))
    assert ticks(renewal, buy=True) == live.ticks(buy=True)
    assert ladder(done(snapshot, renewal)) is None
    assert ladder(later(done(snapshot, renewal), 57)).standing.assets(buy=True) == 2000 * ONE


def test_a_bootstrap_is_refilled_at_the_same_pace():
    snapshot = FUNDED
    for _ in range(4):
        snapshot = later(taken(done(snapshot, bootstrap(snapshot)), buy=True, kind="bootstrap"), 1)
    assert bootstrap(later(snapshot, 56)) is None
    assert bootstrap(later(snapshot, 57)).standing.assets(buy=True) == 500 * ONE
