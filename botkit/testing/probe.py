"""An address with no actor behind it."""

from typing import Any, Generic, TypeVar

import trio

from botkit.actors import Address, Mailbox
from botkit.actors.mailbox import Asked, Inbox

M = TypeVar("M")


class Probe(Generic[M]):
    """Give `address` to the actor under test, and see what it sends.

    A request that came by `ask` waits until the test answers through its `reply`.
    """

    def __init__(self) -> None:
        self.messages: list[M] = []
        """All that has been sent, in order."""
        self.address: Address[M] = Address(_Recorder(self))
        self._taken = 0
        self._grew = trio.Event()

    async def next(self, *, within: float = 3600) -> M:
        """The first message that `next` has not yet returned, or `TimeoutError`."""
        with trio.move_on_after(within):
            while self._taken == len(self.messages):
                await self._grew.wait()
            self._taken += 1
            return self.messages[self._taken - 1]
        raise TimeoutError(f"no message within {within} s")


class _Recorder(Inbox):
    def __init__(self, probe: Probe[Any]) -> None:
        super().__init__("Probe", Mailbox())
        self._probe = probe

    def offer(self, item: object) -> bool:
        self._probe.messages.append(item.message if isinstance(item, Asked) else item)
        self._probe._grew.set()
        self._probe._grew = trio.Event()
        self.sends_until_yield = 1  # so that the test gets a turn between messages
        return True
