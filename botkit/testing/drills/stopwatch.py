"""Naming a checker that is slow, so that a drill is not taken to have hung."""

import sys
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

T = TypeVar("T")

SLOW_SECONDS = 10.0


class Stopwatch:
    """Totals the real time in each checker, and names on standard error any that passes 10 s."""

    def __init__(self) -> None:
        self._seconds: dict[str, float] = defaultdict(float)
        self._running: tuple[str, float] | None = None
        self._named: set[str] = set()

    def time(self, name: str, checker: Callable[[], T]) -> T:
        self._running = name, (began := time.monotonic())
        try:
            return checker()
        finally:
            self._running = None
            self._seconds[name] += time.monotonic() - began
            self._name_if_slow(name, self._seconds[name])

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Also watch from a thread during the block, since a checker may never return."""
        done = threading.Event()

        def watch() -> None:
            while not done.wait(SLOW_SECONDS / 5):
                if running := self._running:
                    self._name_if_slow(running[0], time.monotonic() - running[1])

        threading.Thread(target=watch, daemon=True).start()
        try:
            yield
        finally:
            done.set()

    def _name_if_slow(self, name: str, seconds: float) -> None:
        if seconds >= SLOW_SECONDS and name not in self._named:
            self._named.add(name)
            why = "it is called thousands of times, so keep it cheap or cache it"
            print(
                f"warning: {name} has taken {seconds:.0f} s of this drill; {why}", file=sys.stderr
            )
