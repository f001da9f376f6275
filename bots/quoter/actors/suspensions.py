"""Strategies that are withdrawn from a market after a failure there, while the others go on."""

from collections.abc import Container
from math import inf

import trio

from botkit.actors import Recovery, ResumePolicy
from bots.quoter.policies.state import SlotId


class Suspensions:
    """The reader's record of what is suspended, and why.

    A suspension ends as an outage halt does: after two good probes, under the same backoff.
    """

    def __init__(self, grace_seconds: float) -> None:
        self._policy = ResumePolicy()
        self._grace_seconds = grace_seconds
        self._reasons: dict[SlotId, str] = {}
        self._recoveries: dict[SlotId, Recovery] = {}  # kept afterwards, to notice flapping
        self._last_good: dict[SlotId, float] = {}

    def reason(self, slot: SlotId) -> str | None:
        return self._reasons.get(slot)

    def next_probe_at(self) -> float:
        return min(map(self._probe_at, self._reasons), default=inf)

    def due(self) -> list[SlotId]:
        """The suspended slots whose probe is due, longest overdue first."""
        slots = sorted(self._reasons, key=self._probe_at)
        return [slot for slot in slots if self._probe_at(slot) <= trio.current_time()]

    def keep_only(self, market_ids: Container[bytes]) -> None:
        """Forget every other market. It is no longer read, so its probe would be due for ever."""
        self._reasons = {slot: why for slot, why in self._reasons.items() if slot[1] in market_ids}

    def add(self, slot: SlotId, reason: str) -> None:
        if slot not in self._reasons:
            previous = self._recoveries.get(slot)
            self._recoveries[slot] = self._policy.begin(previous, trio.current_time())
        self._reasons[slot] = reason

    def observe(self, slot: SlotId, failure: str | None) -> None:
        """Take in how a cycle's reads went. A failure that outlasts the grace suspends the slot."""
        now = trio.current_time()
        if failure is None:
            self._last_good[slot] = now
        elif now - self._last_good.get(slot, -inf) >= self._grace_seconds:
            self.add(slot, self._reasons.get(slot, failure))

    def probed(self, slot: SlotId, *, good: bool) -> None:
        recovery = self._policy.probed(self._recoveries[slot], good, trio.current_time())
        self._recoveries[slot] = recovery
        if self._policy.recovered(recovery):
            self._reasons.pop(slot, None)

    def _probe_at(self, slot: SlotId) -> float:
        return self._recoveries[slot].probe_at
