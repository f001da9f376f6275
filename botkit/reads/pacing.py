"""Keeping to a provider's published request rate."""

from math import inf

import trio


class TokenBucket:
    """Lets `burst` requests through at once, and `per_second` after that, in order of arrival."""

    def __init__(self, per_second: float, burst: int) -> None:
        self._gap_seconds = 1 / per_second
        self._burst = burst
        self._full_at = -inf
        self._queue = trio.Lock()

    @property
    def spare(self) -> float:
        """How many requests could go now without waiting."""
        if not self._gap_seconds:
            return inf
        return self._burst - max(0, self._full_at - trio.current_time()) / self._gap_seconds

    async def take(self) -> None:
        """Wait for one request's turn."""
        if not self._gap_seconds:
            return
        async with self._queue:
            turn_at = self._full_at - (self._burst - 1) * self._gap_seconds
            await trio.sleep_until(turn_at)
            self._full_at = max(self._full_at, trio.current_time()) + self._gap_seconds
