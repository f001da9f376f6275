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
        self._active: list[str] = []
        self._ended_at: dict[str, float] = {}

    @contextmanager
    def during(self, kind: str) -> Iterator[None]:
        """Record that a fault of this kind lasts for the length of the block."""
        self.counts[kind] += 1
        self._active.append(kind)
        try:
            yield
        finally:
            self._active.remove(kind)
            self._ended_at.pop(kind, None)
            self._ended_at[kind] = now()

    def seconds_since(self, *kinds: str, but: Container[str] = ()) -> float:
        """The time since a fault ended: 0 during one, and infinite if there has been none.

        Only faults of `kinds` count or, if none are given, faults of any kind not in `but`.
        """
        for kind in reversed(self._ended_at):  # checkers ask often, so the newest comes first
            if kind not in but and (not kinds or kind in kinds):
                ended_at = self._ended_at[kind]
                break
        else:
            ended_at = -inf
        going_on = any(kind not in but and (not kinds or kind in kinds) for kind in self._active)
        return 0 if going_on else now() - ended_at
