"""Virtual time, and a seed that fixes everything left to chance."""

import random
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from functools import partial, wraps
from typing import ParamSpec, TypeVar, TypeVarTuple

import trio
import trio.testing

from botkit import runtime
from botkit.actors import Supervisor
from botkit.actors.errors import leaves
from botkit.events import Event, listen
from botkit.testing.provider import Provider, network

T = TypeVar("T")
P = ParamSpec("P")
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


def simulated(test: Callable[P, Awaitable[T]]) -> Callable[P, T]:
    """Make an async test into a plain one that runs under `simulate`. It suits `@given` too."""

    @wraps(test)
    def run(*args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return simulate(partial(test, *args, **kwargs))
        except BaseExceptionGroup as group:  # so that a failed assertion reads as one
            first, *others = leaves(group)
            if others:
                raise
        raise first

    return run


@asynccontextmanager
async def supervised(root: Supervisor) -> AsyncIterator["Events"]:
    """Run a supervisor during the block, give its events, and stop it afterwards."""
    with capture_events() as events:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(root.run)
            await trio.testing.wait_all_tasks_blocked()
            yield events
            root.stop()


class Events(list[Event]):
    """Events in the order they happened: all of them, or about the last `keep`."""

    def __init__(self) -> None:
        self.keep: int | None = None
        self._waiters: list[tuple[str, trio.Event, list[Event]]] = []

    def __call__(self, event: Event) -> None:
        """Keep an event, and wake whoever waits for its name."""
        self.append(event)
        if self.keep and len(self) > 2 * self.keep:
            del self[: self.keep]
        for name, came, found in self._waiters:
            if name == event.name:
                found.append(event)
                came.set()

    def named(self, *names: str) -> list[Event]:
        """Those with any of these names."""
        return [event for event in self if event.name in names]

    async def next(self, name: str, *, within: float = 3600) -> Event:
        """Wait for the next event of this name, or raise `TimeoutError` after `within` seconds.

        One that has already happened does not count, even if it was as `supervised` started the
        bot. Look for those with `named`.
        """
        self._waiters.append(waiter := (name, trio.Event(), list[Event]()))
        try:
            with trio.move_on_after(within):
                await waiter[1].wait()
                return waiter[2][0]
        finally:
            self._waiters.remove(waiter)
        last = [event.message for event in self[-5:]]
        raise TimeoutError(f"no {name} within {within} s; last: {last}")


@contextmanager
def capture_events() -> Iterator[Events]:
    """Collect the events of this task, and of the tasks that it starts in the block."""
    events = Events()
    with listen(events):
        yield events
