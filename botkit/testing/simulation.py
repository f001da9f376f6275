"""Virtual time, and a seed that fixes everything left to chance."""

import random
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar, TypeVarTuple

import trio
import trio.testing

from botkit import runtime
from botkit.events import Event, listen
from botkit.testing.provider import Provider, network

T = TypeVar("T")
Args = TypeVarTuple("Args")

EPOCH = 1_798_794_000  # 2027-01-01 09:00:00 UTC


def simulate(main: Callable[[*Args], Awaitable[T]], *args: *Args, seed: int = 0) -> T:
    """Run `main(*args)` on a clock that skips every wait, starting at a fixed date.

    The seed fixes trio's scheduling and all jitter, so the same seed gives the same run. Threads
    and sockets would spoil that, so `in_thread` runs inline, and an `HttpClient` reaches only what
    `network` gives it.
    """
    clock = trio.testing.MockClock(autojump_threshold=0)
    scheduler = trio._core._run  # trio has no public switch for this
    scheduler._ALLOW_DETERMINISTIC_SCHEDULING = True  # type: ignore[misc]
    scheduler._r.seed(seed)
    try:
        with (
            runtime.replaced(
                clock=lambda: EPOCH + clock.current_time(), rng=random.Random(seed), threads=False
            ),
            network(Provider.unreachable()),
        ):
            return trio.run(main, *args, clock=clock)
    finally:
        scheduler._ALLOW_DETERMINISTIC_SCHEDULING = False  # type: ignore[misc]


class Events(list[Event]):
    """Events in the order they happened."""

    def __init__(self) -> None:
        self._grew = trio.Event()

    def __call__(self, event: Event) -> None:
        self.append(event)
        self._grew.set()
        self._grew = trio.Event()

    def named(self, *names: str) -> list[Event]:
        """Those with any of these names."""
        return [event for event in self if event.name in names]

    async def next(self, name: str, *, within: float = 3600) -> Event:
        """Wait for the next event of this name, or raise `TimeoutError` after `within` seconds."""
        seen = len(self)
        with trio.move_on_after(within):
            while True:
                await self._grew.wait()
                for event in self[seen:]:
                    if event.name == name:
                        return event
                seen = len(self)
        raise TimeoutError(f"no {name} within {within} s; last: {[e.message for e in self[-5:]]}")


@contextmanager
def capture_events() -> Iterator[Events]:
    """Collect the events of this task, and of the tasks that it starts in the block."""
    events = Events()
    with listen(events):
        yield events
