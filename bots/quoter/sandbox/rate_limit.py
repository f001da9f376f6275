"""The limits that Morpho's API puts on one address."""

from collections import deque
from math import ceil, inf

from attrs import define, field, frozen


@frozen
class _Rule:
    most_requests: int
    window_seconds: int
    ban_seconds: int


_RULES = (_Rule(750, 60, 600), _Rule(3334, 600, 604_800))
_REMEMBERED = max(rule.most_requests for rule in _RULES) + 1


@define
class RateLimit:
    """Counts requests, and bans a client that sends too many.

    Refused requests count too, so a client that ignores the short ban earns the long one.
    """

    _times: deque[float] = field(factory=lambda: deque(maxlen=_REMEMBERED), init=False)
    _banned_until: float = field(default=-inf, init=False)

    @property
    def was_hit(self) -> bool:
        return self._banned_until > -inf

    def count(self, time: float) -> int:
        """Count a request. Returns the seconds for which its sender is banned, or 0."""
        self._times.append(time)
        for rule in _RULES:
            if len(self._times) > rule.most_requests and (
                time - self._times[-rule.most_requests - 1] < rule.window_seconds
            ):
                self._banned_until = max(self._banned_until, time + rule.ban_seconds)
        return ceil(round(self._banned_until - time, 3)) if time < self._banned_until else 0
