"""A Follower's trail of blocks."""

import json

from hypothesis import given
from hypothesis import strategies as st

from botkit.chain import Block, Mark, Trail
from botkit.chain.logs.overlap import Overlap, Tally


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


MARKS = (Mark(10, b"a", 100), Mark(20, b"b", 120), Mark(30, b"c", 140))
TALLIES = (Tally(18, b"x", (1, 0)), Tally(22, b"y", (0, 3)))


def test_a_trail_survives_json():
    for trail in (Trail(), Trail(MARKS), Trail(MARKS, Overlap(15, TALLIES))):
        assert Trail.from_json(json.loads(json.dumps(trail.to_json()))) == trail


def test_a_shortened_trail_forgets_the_logs_after_its_new_tip():
    trail = Trail(MARKS, Overlap(15, TALLIES))
    assert trail.through(25) == Trail(MARKS[:2], Overlap(15, TALLIES[:1]))
    assert trail.through(19) == Trail(MARKS[:1], Overlap(11))
    assert trail.through(9) == Trail()


def test_one_filters_missing_logs_do_not_mask_anothers_late_log():
    found = [Tally(22, b"y", (1, 0))]
    assert Overlap(15, TALLIES).first_late(found) == found[0]
    assert Overlap(15, TALLIES).first_late([Tally(22, b"y", (0, 0))]) is None
