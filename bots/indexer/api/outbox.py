"""Large replies on their way out, so that slow readers cannot fill the memory."""

from collections.abc import Iterator
from contextlib import contextmanager

import trio
from attrs import Factory, frozen

from bots.indexer.api.limits import MIB

_MOST_BYTES = 32 * MIB
_GRACE_SECONDS = 10


@frozen(eq=False)
class _Reply:
    size: int
    began: float = Factory(trio.current_time)
    scope: trio.CancelScope = Factory(trio.CancelScope)


class UnsentReplies:
    """Counts the bytes of the large replies that are being sent.

    When it is full and another reply waits, the oldest is cut off once it has had ten seconds.
    """

    def __init__(self) -> None:
        self._replies: list[_Reply] = []
        self._one_has_left = trio.Event()

    @contextmanager
    def sending(self, size: int) -> Iterator[None]:
        """Count `size` bytes for the length of the block, which is cancelled to make room."""
        self._replies.append(reply := _Reply(size))
        try:
            with reply.scope:
                yield
        finally:
            self._replies.remove(reply)
            self._one_has_left.set()

    async def wait_for_room(self) -> None:
        """Wait until it is no longer full. Only one task may call this at a time."""
        while sum(reply.size for reply in self._replies) > _MOST_BYTES:
            oldest, self._one_has_left = self._replies[0], trio.Event()
            with trio.move_on_at(oldest.began + _GRACE_SECONDS) as grace:
                await self._one_has_left.wait()
            if grace.cancelled_caught:
                oldest.scope.cancel()
                await self._one_has_left.wait()
