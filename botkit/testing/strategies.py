"""Hypothesis strategies for what every bot meets. They need the `testing` extra."""

from collections.abc import Iterable

from hypothesis import strategies as st

from botkit.reads import RetryPolicy
from botkit.testing.drills.faults import KINDS
from botkit.testing.drills.schedule import Trouble
from botkit.testing.provider import FAULTS, Fault

__all__ = ["addresses", "amounts", "fault_schedules", "provider_failures", "retry_policies"]


def addresses() -> st.SearchStrategy[bytes]:
    """Twenty bytes; they shrink towards the zero address."""
    return st.binary(min_size=20, max_size=20)


def amounts(least: int = 0, most: int = 2**256 - 1) -> st.SearchStrategy[int]:
    """Raw token amounts, drawn often from either side of the powers of ten and two."""
    edges = [10**6, 10**18, 2**53, 2**64, 2**128]
    near = [edge + step for edge in edges for step in (-1, 0, 1) if least <= edge + step <= most]
    return st.integers(least, most) | st.sampled_from([least, *near, most])


def provider_failures() -> st.SearchStrategy[Fault]:
    """Anything that `Provider.fail` takes: statuses, network faults and bad bodies."""
    return st.sampled_from(FAULTS)


def retry_policies() -> st.SearchStrategy[RetryPolicy]:
    """Valid policies, from a single attempt to ten."""
    return st.builds(
        RetryPolicy,
        attempts=st.integers(1, 10),
        first_wait_seconds=st.floats(0, 5),
        longest_wait_seconds=st.floats(0, 60),
        jitter=st.booleans(),
        budget_seconds=st.none() | st.floats(0, 60),
    )


def fault_schedules(
    seconds: float = 600, kinds: Iterable[str] = KINDS, most: int = 6
) -> st.SearchStrategy[list[Trouble]]:
    """Scripts for `Scenario(script=...)`. One that breaks a bot shrinks to the faults needed."""
    troubles = st.builds(
        Trouble,
        at=st.integers(0, int(seconds)),
        kind=st.sampled_from(list(kinds)),
        seconds=st.integers(1, 180),
        seed=st.integers(0, 1000),
    )
    return st.lists(troubles, max_size=most)
