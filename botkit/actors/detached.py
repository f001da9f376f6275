"""Running a task that its caller can leave behind."""

from collections.abc import Awaitable, Callable
from contextvars import copy_context

import trio

_UNWIND_SECONDS = 0.5


class Detached:
    """Runs `work` as a trio system task, which `join` can give up on. It then calls `ended`.

    A nursery waits for every task, even one behind a shield or in a stuck thread. A stop has a
    deadline all the same, so the supervision tree runs outside any nursery.
    """

    def __init__(self, work: Callable[[], Awaitable[None]], ended: Callable[[], None]) -> None:
        self._scope = trio.CancelScope()
        self._ended = trio.Event()
        self._error: BaseException | None = None

        async def task() -> None:
            try:
                with self._scope:
                    await work()
            except BaseException as error:  # out of a system task, it would crash trio itself
                self._error = error
            finally:
                self._ended.set()
                ended()

        trio.lowlevel.spawn_system_task(task, name="supervision", context=copy_context())

    async def join(self, seconds: float) -> None:
        """Wait that long, even if cancelled; then cancel the work, and leave what does not end."""
        with trio.move_on_after(seconds, shield=True):
            await self._ended.wait()
        self._scope.cancel()
        with trio.move_on_after(_UNWIND_SECONDS, shield=True):
            await self._ended.wait()
        if self._error:
            raise self._error
