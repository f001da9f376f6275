"""The order in which a supervisor's children start, restart and end."""

from collections.abc import Callable, Iterator, Sequence
from math import inf
from typing import Protocol

import trio
from attrs import Factory, define

from botkit.actors.policies import RestartPolicy
from botkit.actors.worker import Worker


class Branch(Protocol):
    """A nested supervisor, as its parent sees it."""

    async def _live(self, started: Callable[[], None]) -> None: ...

    def _interrupt(self) -> None: ...

    def _unclean(self) -> Sequence[object]: ...


@define(eq=False)
class _Child:
    subject: Worker | Branch
    running: bool = False
    ended: trio.Event = Factory(trio.Event)
    restart_at: float | None = None


class Children:
    """They start in the order they were added, and end in reverse."""

    def __init__(self, policy: RestartPolicy) -> None:
        self._policy = policy
        self._children: list[_Child] = []
        self._wake = trio.CancelScope()

    def __iter__(self) -> Iterator[Worker | Branch]:
        return (child.subject for child in self._children)

    def add(self, subject: Worker | Branch) -> None:
        self._children.append(_Child(subject))

    def wake(self) -> None:
        """Have `run` look again at whether it is still wanted."""
        self._wake.cancel()

    def cancel_now(self) -> None:
        """Cancel each actor that no nested clean-up may need: those added after the last branch."""
        for child in reversed(self._children):
            if not isinstance(child.subject, Worker):
                break
            child.subject.cancel()

    def due_to_restart(self, worker: Worker) -> bool:
        return self._children[list(self).index(worker)].restart_at is not None

    def plan_restart(self, worker: Worker, recent_crashes: int) -> None:
        restart_at = trio.current_time() + self._policy.wait(recent_crashes)
        for affected in self._policy.affected(list(self).index(worker), len(self._children)):
            self._children[affected].restart_at = restart_at
        self.wake()

    async def run(self, wanted: Callable[[], bool]) -> None:
        """Keep them all running while they are `wanted`, then end and join them."""
        for child in self._children:
            child.restart_at = None
            if wanted() and isinstance(child.subject, Worker):
                child.subject.inbox.open()
        async with trio.open_nursery() as nursery:
            await self._tend(nursery, self._children, wanted)
            for position, child in reversed(list(enumerate(self._children))):
                if isinstance(child.subject, Worker):
                    await self._end(child)
                    child.subject.inbox.close()
                elif child.running or child.subject._unclean():
                    await self._end_branch(nursery, child, self._children[:position])

    async def _end_branch(
        self, nursery: trio.Nursery, branch: _Child, earlier: Sequence[_Child]
    ) -> None:
        # Its clean-up may need the actors before it, even if they crash or never started.
        await self._end(branch)
        if not branch.running:
            await nursery.start(self._live, branch, lambda: True)
        workers = [child for child in earlier if isinstance(child.subject, Worker)]
        await self._tend(nursery, workers, lambda: branch.running)

    async def _tend(
        self, nursery: trio.Nursery, children: Sequence[_Child], wanted: Callable[[], bool]
    ) -> None:
        while wanted():
            self._wake = trio.CancelScope()
            for child in reversed(children):
                if child.running and child.restart_at is not None:
                    await self._end(child)
            for child in children:
                if (
                    wanted()
                    and not child.running
                    and (child.restart_at or 0) <= trio.current_time()
                ):
                    await nursery.start(self._live, child, wanted)
            due = (each.restart_at for each in children if each.restart_at and not each.running)
            with self._wake:
                await trio.sleep_until(min(due, default=inf))

    async def _live(
        self, child: _Child, wanted: Callable[[], bool], task_status: trio.TaskStatus[None]
    ) -> None:
        subject, restarted = child.subject, child.restart_at is not None
        child.running, child.ended, child.restart_at = True, trio.Event(), None
        try:
            if not wanted():  # a halt came while this task was being started
                task_status.started()
            elif isinstance(subject, Worker):
                await subject.live(task_status.started, restarted=restarted)
            else:
                await subject._live(task_status.started)
        finally:
            child.running = False
            child.ended.set()
            self.wake()

    async def _end(self, child: _Child) -> None:
        """Join an actor. A branch is only told, since its clean-up may wait on a restart here."""
        if not isinstance(child.subject, Worker):
            child.subject._interrupt()
        elif child.running:
            child.subject.cancel()
            await child.ended.wait()
