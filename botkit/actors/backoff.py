"""Backing off from one of many things, while the rest go on."""

from collections.abc import Hashable, Iterator
from math import inf
from typing import Generic, TypeVar

import trio

from botkit.actors.policies import Recovery, ResumePolicy

K = TypeVar("K", bound=Hashable)


class Backoff(Generic[K]):
    """Backs off from each of many things that fail, such as markets, while the rest go on.

    A key that fails is held until it has recovered. `key in backoff` says whether it is held.

    Args:
        policy: How long to wait between tries, and how many good ones release a key.
        most_keys: The most keys that are held. Beyond it, the one tried longest ago is released.

    Example:
        >>> from botkit.testing import simulate
        >>> async def main():
        ...     backoff = Backoff()
        ...     backoff.record("ETH", ok=False)
        ...     return [market for market in ("ETH", "BTC") if backoff.is_due(market)]
        >>> simulate(main)
        ['BTC']
    """

    def __init__(self, policy: ResumePolicy | None = None, *, most_keys: int = 100_000) -> None:
        self._policy = policy or ResumePolicy()
        self._most_keys = most_keys
        self._held: dict[K, Recovery] = {}
        self._released: dict[K, Recovery] = {}  # kept to notice flapping

    def __contains__(self, key: K) -> bool:
        return key in self._held

    def __iter__(self) -> Iterator[K]:
        """The keys that are held, the first to be due first."""
        return iter(sorted(self._held, key=self.due_at))

    def due_at(self, key: K) -> float:
        """When to try a key again, on trio's clock."""
        return self._held[key].probe_at if key in self._held else -inf

    def is_due(self, key: K) -> bool:
        """Whether to try a key now: it is not held, or its wait is over."""
        return self.due_at(key) <= trio.current_time()

    def failures(self, key: K) -> int:
        """How often a key that is held has failed in a row."""
        return self._held[key].failed_probes + 1 if key in self._held else 0

    def record(self, key: K, *, ok: bool) -> None:
        """Note whether a try of this key succeeded."""
        policy, now = self._policy, trio.current_time()
        if key in self._held:
            recovery = policy.probed(self._held.pop(key), ok, now)
            self._keep(self._released if policy.recovered(recovery) else self._held, key, recovery)
        elif not ok:
            self._keep(self._held, key, policy.begin(self._released.pop(key, None), now))

    def forget(self, key: K) -> None:
        """Stop holding a key that will not be tried again."""
        self._held.pop(key, None)

    def _keep(self, recoveries: dict[K, Recovery], key: K, recovery: Recovery) -> None:
        recoveries[key] = recovery
        if len(recoveries) > self._most_keys:
            del recoveries[next(iter(recoveries))]
