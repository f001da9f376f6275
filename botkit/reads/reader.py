"""The actor that polls the outside world."""

from typing import Generic, TypeVar

import trio
from attrs import define, field, frozen

from botkit.actors import Actor, Address, Health, Mailbox, Outage
from botkit.actors.errors import Stuck
from botkit.events import emit
from botkit.runtime import now

S = TypeVar("S")

_SLOW_READ_SECONDS = 60


@frozen
class Refresh:
    """Asks a `Reader` to read now instead of waiting out its interval."""


@define(kw_only=True)
class Reader(Actor[Refresh], Generic[S]):
    """An actor that polls: it calls `read`, and sends each result on. Subclasses write `read`.

    If `read` raises an `Outage`, as a client does when its retries run out, the supervisor halts,
    and probes with `read` until it can resume. So `read` must change nothing in the world. A
    `message_deadline_seconds` covers each reading.

    Args:
        subscriber: Where each reading goes.
        interval_seconds: The wait after a reading. A `Refresh` cuts it short.
        stale_after_seconds: An `Outage` halts nothing until the last good reading is this old.

    Example:
        >>> from botkit import Supervisor
        >>> from botkit.testing import Probe, simulate, supervised
        >>> class Clock(Reader[float]):
        ...     async def read(self):
        ...         return trio.current_time()
        >>> async def main():
        ...     root, probe = Supervisor("root"), Probe()
        ...     root.add(Clock, subscriber=probe.address, interval_seconds=60)
        ...     async with supervised(root):
        ...         return [await probe.next() for _ in range(3)]
        >>> simulate(main)
        [0.0, 60.0, 120.0]
    """

    mailbox = Mailbox(1, overflow="drop_oldest")
    _async_hooks = (*Actor._async_hooks, "read")

    subscriber: Address[S]
    interval_seconds: float
    stale_after_seconds: float = 0
    _refresh: trio.Event = field(factory=trio.Event, init=False)
    _health: Health = field(default=Health("has no reading yet"), init=False)

    async def read(self) -> S:
        """Return a whole, fresh reading, or raise. Never a partial or default one."""
        raise NotImplementedError(f"{type(self).__name__} needs `async def read(self)`")

    def pause(self, reading: S) -> float:
        """Seconds to wait after `reading`. Override it to wake early for something due."""
        return self.interval_seconds

    async def receive(self, message: Refresh) -> None:
        """Read now, or as soon as the reading under way has ended."""
        self._refresh.set()

    async def probe(self) -> None:
        """Take one reading, and send it nowhere."""
        await self.read()

    def health(self) -> Health:
        """Not ready before its first reading, after a failed one, or when one is a minute late."""
        age = now() - (self._health.data_time or now())
        if age > self.interval_seconds + _SLOW_READ_SECONDS:
            return Health(f"has had no reading for {age:.0f} s", self._health.data_time)
        return self._health

    async def run(self) -> None:
        """Read, send and wait, for ever."""
        stale_at = trio.current_time()  # a first reading has nothing to fall back on
        while True:
            self._refresh = trio.Event()
            try:
                reading = await self._read_in_time()
            except Outage as outage:
                grace = stale_at - trio.current_time()
                if grace <= 0:
                    raise
                message = f"{outage}; the last reading stands for {grace:.0f} s more"
                emit("read.stale", message, "warning", **outage.fields)
                self._health = Health(f"cannot read: {outage}", self._health.data_time)
                pause = min(grace, self.interval_seconds)
            else:
                stale_at = trio.current_time() + self.stale_after_seconds
                self._health = Health(None, now())
                await self.subscriber.send(reading)
                pause = self.pause(reading)
            with trio.move_on_after(pause):
                await self._refresh.wait()

    async def _read_in_time(self) -> S:
        with trio.move_on_after(self.message_deadline_seconds):
            return await self.read()
        raise Stuck(f"one reading took it over {self.message_deadline_seconds:g} s")
