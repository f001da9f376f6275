"""Markets that are withdrawn after a failure of their own, while the others go on."""

from collections.abc import Container
from math import inf

import trio

from botkit.actors import Recovery, ResumePolicy

Slot = tuple[str, bytes]  # a strategy and a market


class Bench:
    """A market returns as a halted supervisor does, with each later read of it as a probe."""

    def __init__(self, grace_seconds: float) -> None:
        self._policy = ResumePolicy()
        self._grace_seconds = grace_seconds
        self._reasons: dict[Slot, str] = {}
        self._recoveries: dict[Slot, Recovery] = {}  # kept afterwards, to notice flapping
        self._last_good: dict[Slot, float] = {}

    def reason(self, slot: Slot) -> str | None:
        return self._reasons.get(slot)

    def next_probe_at(self) -> float:
        return min((self._recoveries[each].probe_at for each in self._reasons), default=inf)

    def keep_only(self, market_ids: Container[bytes]) -> None:
        """Any other is no longer read, so its next probe would be due for ever."""
        self._reasons = {slot: why for slot, why in self._reasons.items() if slot[1] in market_ids}

    def add(self, slot: Slot, reason: str) -> None:
        if slot not in self._reasons:
            previous = self._recoveries.get(slot)
            self._recoveries[slot] = self._policy.begin(previous, trio.current_time())
        self._reasons[slot] = reason

    def observe(self, slot: Slot, failure: str | None) -> None:
        """Take in how a read of the market went."""
        now = trio.current_time()
        if failure is None:
            self._last_good[slot] = now
        if slot not in self._reasons:
            if failure and now - self._last_good.get(slot, -inf) >= self._grace_seconds:
                self.add(slot, failure)
        elif now >= self._recoveries[slot].probe_at:
            recovery = self._policy.probed(self._recoveries[slot], failure is None, now)
            self._recoveries[slot] = recovery
            if self._policy.recovered(recovery):
                del self._reasons[slot]
