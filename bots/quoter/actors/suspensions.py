"""Strategies that are withdrawn from a market after a failure there, while the others go on."""

from collections.abc import Container
from math import inf

import trio

from botkit import Backoff
from bots.quoter.policies.settings import SlotId


class Suspensions:
    """The reader's record of what is suspended, and why.

    A suspension ends as an outage halt does: after two good probes, under the same backoff.
    """

    def __init__(self, grace_seconds: float) -> None:
        self._grace_seconds = grace_seconds
        self._reasons: dict[SlotId, str] = {}
        self._backoff = Backoff[SlotId]()
        self._last_good: dict[SlotId, float] = {}

    def reason(self, slot: SlotId) -> str | None:
        return self._reasons.get(slot)

    def next_probe_at(self) -> float:
        return min(map(self._backoff.due_at, self._reasons), default=inf)

    def due(self) -> list[SlotId]:
        """The suspended slots whose probe is due, longest overdue first."""
        return [slot for slot in self._backoff if self._backoff.is_due(slot)]

    def keep_only(self, market_ids: Container[bytes]) -> None:
        """Forget all markets but these. The rest are not read, so their probes would stay due."""
        for slot in [slot for slot in self._reasons if slot[1] not in market_ids]:
            del self._reasons[slot]
            self._backoff.forget(slot)

    def add(self, slot: SlotId, reason: str) -> None:
        if slot not in self._reasons:
            self._backoff.record(slot, ok=False)
        self._reasons[slot] = reason

    def observe(self, slot: SlotId, failure: str | None) -> None:
        """Take in how a cycle's reads went. A failure that outlasts the grace suspends the slot."""
        now = trio.current_time()
        if failure is None:
            self._last_good[slot] = now
        elif now - self._last_good.get(slot, -inf) >= self._grace_seconds:
            self.add(slot, self._reasons.get(slot, failure))

    def probed(self, slot: SlotId, *, good: bool) -> None:
        self._backoff.record(slot, ok=good)
        if slot not in self._backoff:
            self._reasons.pop(slot, None)
