"""Naming a checker that is slow, or a place that is stuck, so that no drill hangs in silence."""

import sys
import threading
import time
import traceback
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from math import inf
from typing import TypeVar

import trio

from botkit.events import places

T = TypeVar("T")

SLOW_SECONDS = 10.0
_LEAST_HEADWAY_SECONDS = 10  # of virtual time in that much real time, where hours are usual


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
        """Also watch from a thread during the block, as a checker or a bot may never return."""
        done, thread = threading.Event(), threading.get_ident()
        clock = trio.lowlevel.current_clock()

        def watch() -> None:
            reached, reached_at = clock.current_time(), time.monotonic()
            while not done.wait(SLOW_SECONDS / 5):
                if clock.current_time() >= reached + _LEAST_HEADWAY_SECONDS:
                    reached, reached_at = clock.current_time(), time.monotonic()
                if running := self._running:
                    self._name_if_slow(running[0], time.monotonic() - running[1])
                elif time.monotonic() - reached_at >= SLOW_SECONDS:
                    _name_the_place_of(thread)
                    reached_at = inf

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


def _name_the_place_of(thread: int) -> None:
    innermost_first = traceback.walk_stack(sys._current_frames()[thread])
    where = "; ".join(places(reversed(list(innermost_first))))
    print(f"warning: the drill makes no headway. It is at: {where}", file=sys.stderr)
