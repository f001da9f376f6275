"""When a supervisor restarts an actor, and when it resumes after an outage."""

from hypothesis import given
from hypothesis import strategies as st

from botkit import RestartPolicy, ResumePolicy

SECONDS = st.floats(0.01, 1000)
STRATEGIES = st.sampled_from(["one_for_one", "rest_for_one", "one_for_all"])


@given(STRATEGIES, st.integers(0, 9), st.integers(1, 9))
def test_a_restart_covers_the_crashed_actor_and_only_what_its_strategy_says(strategy, before, rest):
    affected = RestartPolicy(strategy=strategy).affected(before, before + rest)
    expected = {"one_for_one": 1, "rest_for_one": rest, "one_for_all": before + rest}
    assert (before in affected, len(affected)) == (True, expected[strategy])
    assert set(affected) <= set(range(before + rest))


@given(SECONDS, SECONDS, st.integers(1, 10**6))
def test_restart_waits_grow_and_are_bounded(first, longest, crashes):
    policy = RestartPolicy(first_wait_seconds=first, longest_wait_seconds=longest)
    assert min(first, longest) <= policy.wait(crashes) <= policy.wait(crashes + 1) <= longest


@given(st.lists(st.floats(0, 2000)), SECONDS)
def test_only_crashes_inside_the_window_count(times, window):
    recent = RestartPolicy(window_seconds=window).recent(times, 2000)
    assert all((time in recent) == (2000 - time < window) for time in times)


@given(st.integers(1, 4), st.lists(st.booleans(), max_size=30))
def test_only_enough_good_probes_in_a_row_end_an_outage(needed, probes):
    policy = ResumePolicy(good_probes=needed)
    recovery = policy.begin(None, 0)
    for count, good in enumerate(probes, 1):
        now = recovery.probe_at
        recovery = policy.probed(recovery, good, now)
        assert policy.first_wait_seconds <= recovery.probe_at - now <= policy.longest_wait_seconds
        assert policy.recovered(recovery) == (probes[:count][-needed:] == [True] * needed)


@given(st.lists(st.integers(1, 8000), min_size=1, max_size=20))
def test_flapping_lengthens_the_first_wait_and_an_hours_calm_resets_it(gaps):
    policy, now = ResumePolicy(), 0
    recovery = policy.begin(None, now)
    for gap in gaps:
        last_wait, now = recovery.probe_at - now, now + gap
        recovery = policy.begin(recovery, now)
        assert recovery.probe_at - now == (5 if gap >= 3600 else min(2 * last_wait, 900))
