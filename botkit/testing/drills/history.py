"""The faults that a drill has inflicted so far, for its checkers to judge by."""

from collections import Counter
from collections.abc import Container, Iterator
from contextlib import contextmanager
from math import inf

from botkit.runtime import now


class FaultHistory:
    """Faults by kind. Outside a drill there are none."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self._active: Counter[str] = Counter()
        self._ended_at: dict[str, float] = {}

    @contextmanager
    def during(self, kind: str) -> Iterator[None]:
        self.counts[kind] += 1
        self._active[kind] += 1
        try:
            yield
        finally:
            self._active[kind] -= 1
            self._ended_at[kind] = now()

    def seconds_since(self, *kinds: str, but: Container[str] = ()) -> float:
        """Since a fault of these kinds, or else of any kind `but` those, was last going on."""
        wanted = [kind for kind in kinds or self.counts if kind not in but]
        if any(self._active[kind] for kind in wanted):
            return 0
        return now() - max((self._ended_at.get(kind, -inf) for kind in wanted), default=-inf)
