"""Backing off from one of many things, while the rest go on."""

from collections.abc import Hashable, Iterator
from math import inf
from typing import Generic, TypeVar

import trio

from botkit.actors.policies import Recovery, ResumePolicy

K = TypeVar("K", bound=Hashable)


class Backoff(Generic[K]):
    """Holds each key that fails, until it has recovered as `policy` has a supervisor recover.

        for market in markets:
            if backoff.is_due(market):
                backoff.record(market, ok=await try_to_read(market))

    `key in backoff` says whether a key is held. At most `most_keys` are remembered; past that, the
    one that failed longest ago is let go.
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
        """Take in how a try went."""
        policy, now = self._policy, trio.current_time()
        if key in self._held:
            recovery = policy.probed(self._held.pop(key), ok, now)
            self._keep(self._released if policy.recovered(recovery) else self._held, key, recovery)
        elif not ok:
            self._keep(self._held, key, policy.begin(self._released.pop(key, None), now))

    def forget(self, key: K) -> None:
        """For a key that will not be tried again."""
        self._held.pop(key, None)

    def _keep(self, recoveries: dict[K, Recovery], key: K, recovery: Recovery) -> None:
        recoveries[key] = recovery
        if len(recoveries) > self._most_keys:
            del recoveries[next(iter(recoveries))]
