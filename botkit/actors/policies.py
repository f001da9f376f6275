"""When a supervisor restarts a crashed actor, and when it resumes after an outage."""

from collections.abc import Sequence
from typing import Literal

from attrs import field, frozen, validators

__all__ = ["Recovery", "RestartPolicy", "ResumePolicy", "doubled"]

MOST_DOUBLINGS = 64  # past any wait, and far short of an overflow


def doubled(first: float, times: int, longest: float) -> float:
    """`first`, doubled `times` times, but no more than `longest`."""
    return min(longest, first * 2.0 ** min(times, MOST_DOUBLINGS))


@frozen(kw_only=True)
class RestartPolicy:
    """Which actors a crash restarts, and how soon. The strategies are OTP's; the backoff is not.

    Args:
        strategy: "one_for_one" restarts the crashed actor, "rest_for_one" also those added after
            it, and "one_for_all" all of them.
        limit: More crashes than this in `window_seconds` is a latched halt.
        first_wait_seconds: The wait before a restart. It doubles with each crash in the window, up
            to `longest_wait_seconds`.
    """

    strategy: Literal["one_for_one", "rest_for_one", "one_for_all"] = field(
        default="one_for_one",
        validator=validators.in_(("one_for_one", "rest_for_one", "one_for_all")),
    )
    limit: int = 5
    window_seconds: float = 600
    first_wait_seconds: float = 0.1
    longest_wait_seconds: float = 10

    def affected(self, crashed: int, children: int) -> range:
        """The positions of the children to restart when the one at `crashed` dies."""
        start = 0 if self.strategy == "one_for_all" else crashed
        return range(start, crashed + 1 if self.strategy == "one_for_one" else children)

    def recent(self, crash_times: Sequence[float], now: float) -> list[float]:
        """The crashes that still count against the limit."""
        return [time for time in crash_times if now - time < self.window_seconds]

    def wait(self, crashes: int) -> float:
        """Seconds before the restart that follows the given number of recent crashes."""
        return doubled(self.first_wait_seconds, crashes - 1, self.longest_wait_seconds)


@frozen
class Recovery:
    """Progress back from an outage, as a `ResumePolicy` works it out.

    Attributes:
        began_at: When the outage began.
        streak: How many outages have followed each other closely, this one included.
        probe_at: When to probe next.
        good_probes: How many in a row have succeeded.
        failed_probes: How many in a row have failed.
    """

    began_at: float
    streak: int
    probe_at: float
    good_probes: int = 0
    failed_probes: int = 0


@frozen(kw_only=True)
class ResumePolicy:
    """When a supervisor that an `Outage` has halted probes, and when it resumes.

    Args:
        first_wait_seconds: The wait before a probe. It doubles with each that fails, up to
            `longest_wait_seconds`.
        good_probes: So many successful probes in a row end the outage.
        flap_window_seconds: Each outage within this long of the last doubles the wait for its first
            probe, up to `longest_first_wait_seconds`, so that a flapping provider cannot burn gas.
    """

    first_wait_seconds: float = 5
    longest_wait_seconds: float = 60
    good_probes: int = 2
    flap_window_seconds: float = 3600
    longest_first_wait_seconds: float = 900

    def begin(self, previous: Recovery | None, now: float) -> Recovery:
        """The recovery from an outage that starts now."""
        flapping = previous is not None and now - previous.began_at < self.flap_window_seconds
        streak = previous.streak + 1 if previous and flapping else 1
        wait = doubled(self.first_wait_seconds, streak - 1, self.longest_first_wait_seconds)
        return Recovery(now, streak, probe_at=now + wait)

    def probed(self, recovery: Recovery, good: bool, now: float) -> Recovery:
        """The recovery after one more probe."""
        goods = recovery.good_probes + 1 if good else 0
        failures = 0 if good else recovery.failed_probes + 1
        wait = doubled(self.first_wait_seconds, failures, self.longest_wait_seconds)
        return Recovery(recovery.began_at, recovery.streak, now + wait, goods, failures)

    def recovered(self, recovery: Recovery) -> bool:
        """Whether the outage is over."""
        return recovery.good_probes >= self.good_probes
