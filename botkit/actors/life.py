"""The nursery of a running supervisor, and the tasks that do the work of its current phase."""

from collections.abc import Awaitable, Callable
from contextvars import copy_context

import trio


class Life:
    """One run of a supervisor, from a start to the next stop.

    It calls `started` and `stopped` to tell the parent. Its nursery outlasts the stop if an actor
    does.
    """

    def __init__(
        self, nursery: trio.Nursery, started: Callable[[], None], stopped: Callable[[], None]
    ) -> None:
        self.nursery = nursery
        self.finished = trio.Event()
        self._started: Callable[[], None] | None = started
        self._stopped = stopped
        self._context = copy_context()
        self._work: list[trio.CancelScope] = []

    def nested(self) -> "Life":
        """A life for a branch, in this one's nursery and context, that reports to nobody."""
        return self._context.copy().run(Life, self.nursery, lambda: None, lambda: None)

    def report_started(self) -> None:
        started, self._started = self._started, None
        if started:
            started()

    def begin(self, *work: Callable[[], Awaitable[None]]) -> None:
        """Cancel the tasks of the last phase, and start these in their place."""

        async def task(scope: trio.CancelScope, job: Callable[[], Awaitable[None]]) -> None:
            with scope:
                await trio.lowlevel.checkpoint_if_cancelled()
                await job()

        for scope in self._work:
            scope.cancel()
        self._work = [trio.CancelScope() for _ in work]
        for scope, job in zip(self._work, work, strict=True):
            # In the supervisor's own context, and not in that of whichever actor caused this.
            self._context.copy().run(self.nursery.start_soon, task, scope, job)

    def finish(self) -> None:
        """Cancel the work, and tell the parent that the supervisor has stopped."""
        self.begin()
        self.finished.set()
        self._stopped()
