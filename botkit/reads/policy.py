"""How long to wait before asking again, as pure functions."""

from datetime import UTC
from email.utils import parsedate_to_datetime

from attrs import field, frozen, validators

from botkit.actors.policies import doubled

LONGEST_COOLDOWN_SECONDS = 600


@frozen(kw_only=True)
class RetryPolicy:
    """When an idempotent read is tried again. The defaults suit a bot with live offers.

    Args:
        attempts: How many are made in all.
        first_wait_seconds: The wait after the first failure. It doubles after each further one,
            up to `longest_wait_seconds`. A `Retry-After` takes its place, under the same cap.
        jitter: If true, each wait is drawn from between half of that and all of it.
        budget_seconds: No wait starts that would end this long after the first attempt began.
        retry_event: The name of the event for a failed attempt that will be followed by another.
        unavailable_event: The name of the event for giving up.
    """

    attempts: int = field(default=3, validator=validators.ge(1))
    first_wait_seconds: float = 0.5
    longest_wait_seconds: float = 4
    jitter: bool = True
    budget_seconds: float | None = None
    retry_event: str = "read.retry"
    unavailable_event: str = "read.unavailable"

    def wait(
        self, failures: int, elapsed: float, retry_after: float | None, draw: float
    ) -> float | None:
        """Seconds until the next attempt, or None to give up.

        Args:
            failures: How many attempts have failed.
            elapsed: Seconds since the first began.
            retry_after: The seconds that the provider asked for, if it did.
            draw: A random number, uniform in [0, 1].
        """
        if failures >= self.attempts:
            return None
        if retry_after is not None:
            wait = min(retry_after, self.longest_wait_seconds)
        else:
            backoff = doubled(self.first_wait_seconds, failures - 1, self.longest_wait_seconds)
            wait = backoff * (1 + draw) / 2 if self.jitter else backoff
        over_budget = self.budget_seconds is not None and elapsed + wait > self.budget_seconds
        return None if over_budget else wait


def parse_retry_after(header: str, now: float) -> float | None:
    """The seconds that a `Retry-After` asks for, ten minutes at most. None if past or junk."""
    if header.isascii() and header.isdigit():
        return min(float(header), LONGEST_COOLDOWN_SECONDS)
    try:
        date = parsedate_to_datetime(header)
    except (ValueError, OverflowError):
        return None
    seconds = date.replace(tzinfo=date.tzinfo or UTC).timestamp() - now
    return min(seconds, LONGEST_COOLDOWN_SECONDS) if seconds > 0 else None
