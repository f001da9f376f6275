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

    async def _live(self, started: Callable[[], None], stopped: Callable[[], None]) -> None: ...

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
        self._children: dict[Worker | Branch, _Child] = {}
        self._wake = trio.CancelScope()

    def __iter__(self) -> Iterator[Worker | Branch]:
        return iter(self._children)

    def add(self, subject: Worker | Branch) -> None:
        self._children[subject] = _Child(subject)

    def wake(self) -> None:
        """Have `run` look again at whether it is still wanted."""
        self._wake.cancel()

    def cancel_now(self) -> None:
        """Cancel each actor that no nested clean-up may need: those added after the last branch."""
        self._cancel_down_to_a_branch(list(self._children.values()))

    def due_to_restart(self, worker: Worker) -> bool:
        return self._children[worker].restart_at is not None

    def plan_restart(self, worker: Worker, recent_crashes: int) -> None:
        restart_at = trio.current_time() + self._policy.wait(recent_crashes)
        children = list(self._children.values())
        crashed = children.index(self._children[worker])
        for position in self._policy.affected(crashed, len(children)):
            children[position].restart_at = restart_at
        self.wake()

    async def run(
        self, nursery: trio.Nursery, wanted: Callable[[], bool], started: Callable[[], None]
    ) -> None:
        """Keep them all running while they are `wanted`, then end them.

        An actor that will not end is cut off, and stays in `nursery` after this has returned.
        """
        children = list(self._children.values())
        for child in children:
            child.restart_at = None
            if wanted() and isinstance(child.subject, Worker):
                child.subject.inbox.open()
        await self._start_due(nursery, children, wanted)
        started()
        await self._tend(nursery, children, wanted)
        for position, child in reversed(list(enumerate(children))):
            if isinstance(child.subject, Worker):
                await self._end(child)
                child.subject.inbox.close()
                if child.running:  # so that the next one's grace is running already
                    self._cancel_down_to_a_branch(children[:position])
            elif child.running or child.subject._unclean():
                await self._end_branch(nursery, child, children[:position])

    def _cancel_down_to_a_branch(self, children: Sequence[_Child]) -> None:
        for child in reversed(children):
            if not isinstance(child.subject, Worker):
                break
            child.subject.cancel()

    async def _end_branch(
        self, nursery: trio.Nursery, branch: _Child, earlier: Sequence[_Child]
    ) -> None:
        # Its clean-up may need the actors before it, even if they crash or never started.
        workers = [child for child in earlier if isinstance(child.subject, Worker)]
        for child in workers:
            assert isinstance(child.subject, Worker)
            child.subject.inbox.open()
        await self._end(branch)
        if not branch.running:
            await nursery.start(self._live, branch, lambda: True)
        await self._tend(nursery, workers, lambda: branch.running)

    async def _tend(
        self, nursery: trio.Nursery, children: Sequence[_Child], wanted: Callable[[], bool]
    ) -> None:
        while wanted():
            self._wake = trio.CancelScope()
            for child in reversed(children):
                if child.running and child.restart_at is not None:
                    await self._end(child)
            await self._start_due(nursery, children, wanted)
            due = (child.restart_at for child in children if child.restart_at and not child.running)
            with self._wake:
                await trio.sleep_until(min(due, default=inf))

    async def _start_due(
        self, nursery: trio.Nursery, children: Sequence[_Child], wanted: Callable[[], bool]
    ) -> None:
        for child in children:
            if wanted() and not child.running and (child.restart_at or 0) <= trio.current_time():
                await nursery.start(self._live, child, wanted)

    async def _live(
        self, child: _Child, wanted: Callable[[], bool], task_status: trio.TaskStatus[None]
    ) -> None:
        subject, restarted, ended = child.subject, child.restart_at is not None, trio.Event()
        child.running, child.ended, child.restart_at = True, ended, None

        def note_end() -> None:
            if not ended.is_set():  # a branch has ended before an actor that it cut off has
                child.running = False
                ended.set()
                self.wake()

        try:
            if not wanted():  # a halt came while this task was being started
                task_status.started()
            elif isinstance(subject, Worker):
                await subject.live(task_status.started, restarted=restarted)
            else:
                await subject._live(task_status.started, note_end)
        finally:
            note_end()

    async def _end(self, child: _Child) -> None:
        """Join an actor. A branch is only told, since its clean-up may wait on a restart here."""
        if not isinstance(child.subject, Worker):
            child.subject._interrupt()
        elif child.running:
            with trio.move_on_at(child.subject.cancel()):
                await child.ended.wait()
            if child.running:
                child.subject.cut_off()
