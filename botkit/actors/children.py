"""The order in which a supervisor's children start, restart and end."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from heapq import heappop, heappush
from itertools import count
from math import inf
from typing import Protocol

import trio
from attrs import Factory, define

from botkit.actors.policies import RestartPolicy
from botkit.actors.worker import Worker


class Branch(Protocol):
    """A nested supervisor, as its parent sees it."""

    async def live(self, started: Callable[[], None], stopped: Callable[[], None]) -> None: ...

    def stop(self) -> None: ...

    def unclean(self) -> Sequence[object]: ...


@define(eq=False)
class _Child:
    member: Worker | Branch
    position: int
    key: str | None
    running: bool = False
    tasks: int = 0  # a stopped branch keeps its task for as long as a cut-off actor lives
    ended: trio.Event = Factory(trio.Event)
    restart_at: float | None = None
    removed: bool = False
    gone: trio.Event = Factory(trio.Event)


class Children:
    """A supervisor's actors and nested supervisors, which it calls branches.

    The fixed ones start in the order they were added, and end in reverse. Those with a key come and
    go. They are peers, so they all end together, and before the rest.
    """

    def __init__(self, policy: RestartPolicy, dropped: Callable[[Worker | Branch], None]) -> None:
        self._policy = policy
        self._dropped = dropped
        self._children: dict[Worker | Branch, _Child] = {}
        self._by_key: dict[str, _Child] = {}
        self._positions = count()
        # Those that are due to start or to end, so that no wake-up has to look at all of them.
        self._due: dict[_Child, None] = {}
        self._backing_off: list[tuple[float, int, _Child]] = []  # a heap, by time of restart
        self._taking_mail = False
        self._replaced: list[Worker] = []
        self._wake = trio.CancelScope()

    def __iter__(self) -> Iterator[Worker | Branch]:
        return iter(self._children)

    def keys(self) -> set[str]:
        return set(self._by_key)

    def fixed_workers(self) -> list[Worker]:
        return [child.member for child in self._fixed() if isinstance(child.member, Worker)]

    def find(self, key: str) -> Worker | Branch | None:
        """The child with this key, if any. Raises `RuntimeError` if it is being removed."""
        child = self._by_key.get(key)
        if child and child.removed:
            raise RuntimeError(f"the child {key!r} is being removed, and has yet to end")
        return child.member if child else None

    def add(self, member: Worker | Branch, key: str | None = None) -> None:
        child = self._children[member] = _Child(member, next(self._positions), key)
        if key is not None:
            self._by_key[key] = child
        if self._taking_mail and isinstance(member, Worker):
            member.inbox.open()
        self._mark_due(child)

    async def remove(self, key: str) -> None:
        """Tell a child to end, and wait for that. It is removed even if this call is cancelled."""
        if not (child := self._by_key.get(key)):
            return await trio.lowlevel.checkpoint()
        child.removed = True
        self._tell_to_end(child)
        self._mark_due(child)
        self._drop_if_removed(child)
        return await child.gone.wait()

    def wake(self) -> None:
        """Have `run` look again at whether it is still wanted."""
        self._wake.cancel()

    def cancel_now(self) -> None:
        """Cancel every keyed child, and the actors that were added after the last branch.

        The earlier actors go on for now, since a branch's clean-up may need them.
        """
        for child in list(self._by_key.values()):
            self._tell_to_end(child)
        self._cancel_down_to_a_branch(list(self._children.values()))

    def renew(self, worker: Worker) -> None:
        """Cancel an actor, and have `run` empty its mailbox and start it again at once."""
        if self._taking_mail:
            worker.cancel()
            self._children[worker].restart_at = inf  # it must not start before `_end_replaced`
            self._replaced.append(worker)
            self.wake()

    def due_to_restart(self, worker: Worker) -> bool:
        return self._children[worker].restart_at is not None

    def plan_restart(self, worker: Worker, recent_crashes: int) -> None:
        """Schedule a crashed actor's restart, with those that the strategy restarts too."""
        restart_at = trio.current_time() + self._policy.wait(recent_crashes)
        affected = [crashed := self._children[worker]]
        if crashed.key is None:  # no other child depends on a keyed one, so it restarts alone
            children = list(self._children.values())
            positions = self._policy.affected(children.index(crashed), len(children))
            affected = [children[position] for position in positions]
        for child in affected:
            child.restart_at = restart_at
            self._mark_due(child)

    async def run(
        self, nursery: trio.Nursery, wanted: Callable[[], bool], started: Callable[[], None]
    ) -> None:
        """Keep them all running while they are `wanted`, then end them.

        An actor that will not end is cut off, and stays in `nursery` after this has returned.
        """
        self._taking_mail, self._replaced = wanted(), []
        for child in self._children.values():
            child.restart_at = None
            self._mark_due(child)
            if self._taking_mail and isinstance(child.member, Worker):
                child.member.inbox.open()
        await self._start_due(nursery, self._due_among(self._due), wanted)
        started()
        await self._keep_running(nursery, self._due, wanted)
        self._taking_mail = False
        await self._end_keyed(nursery)
        fixed = self._fixed()
        for index, child in reversed(list(enumerate(fixed))):
            if isinstance(child.member, Worker):
                await self._end(child)
                child.member.inbox.close()
                if child.running:  # so that the next one's grace is running already
                    self._cancel_down_to_a_branch(fixed[:index])
            else:
                await self._end_branches(nursery, [child], fixed[:index])

    def _fixed(self) -> list[_Child]:
        return [child for child in self._children.values() if child.key is None]

    def _mark_due(self, child: _Child) -> None:
        self._due[child] = None
        self.wake()

    def _due_among(self, chosen: Iterable[_Child]) -> list[_Child]:
        due = (child for child in chosen if child in self._due)
        return sorted(due, key=lambda child: child.position)

    def _cancel_down_to_a_branch(self, children: Sequence[_Child]) -> None:
        for child in reversed(children):
            if not isinstance(child.member, Worker):
                break
            child.member.cancel()

    def _tell_to_end(self, child: _Child) -> None:
        if isinstance(child.member, Worker):
            child.member.cancel()
        elif child.running:
            child.member.stop()

    def _drop_if_removed(self, child: _Child) -> None:
        if child.removed and not child.gone.is_set() and not child.tasks:
            assert child.key is not None
            del self._children[child.member], self._by_key[child.key]
            self._due.pop(child, None)
            if isinstance(child.member, Worker):
                child.member.inbox.close()
            self._dropped(child.member)
            child.gone.set()

    async def _end_keyed(self, nursery: trio.Nursery) -> None:
        keyed = list(self._by_key.values())
        for child in keyed:
            self._tell_to_end(child)
        for child in keyed:
            if isinstance(child.member, Worker):
                await self._end(child)
                child.member.inbox.close()
        await self._end_branches(nursery, keyed, self._fixed())

    async def _end_replaced(self) -> None:
        """End the replaced actors, and only then drop their mail: they may write to each other."""
        replaced = list[Worker]()
        while self._replaced:
            replaced.append(self._replaced.pop())
            await self._end(self._children[replaced[-1]])
        for worker in replaced:
            worker.inbox.empty()
            self._children[worker].restart_at = None
            self._mark_due(self._children[worker])

    async def _end_branches(
        self, nursery: trio.Nursery, children: Sequence[_Child], earlier: Sequence[_Child]
    ) -> None:
        branches = [
            child
            for child in children
            if not isinstance(child.member, Worker)
            and (child.running or (child.member.unclean() and not child.removed))
        ]
        if not branches:
            return
        # Their clean-ups may need the actors before them, even if those crash or never started.
        workers = [child for child in earlier if isinstance(child.member, Worker)]
        for child in earlier:
            if isinstance(child.member, Worker):
                child.member.inbox.open()
        never_ran = [branch for branch in branches if not branch.running]
        for branch in branches:
            await self._end(branch)
        for branch in never_ran:
            await nursery.start(self._live, branch, lambda: True)

        def any_is_running() -> bool:
            while branches and not branches[-1].running:
                branches.pop()
            return bool(branches)

        await self._keep_running(nursery, workers, any_is_running)

    async def _keep_running(
        self, nursery: trio.Nursery, chosen: Iterable[_Child], wanted: Callable[[], bool]
    ) -> None:
        """End and start the `chosen` children as they fall due, while that is `wanted`."""
        while wanted():
            self._wake = trio.CancelScope()
            await self._end_replaced()
            self._recall_from_backoff()
            for child in reversed(self._due_among(chosen)):
                if child.running and (child.restart_at is not None or child.removed):
                    await self._end(child)
            await self._start_due(nursery, self._due_among(chosen), wanted)
            for child in self._due_among(chosen):
                if child.restart_at and child.restart_at < inf and not child.running:
                    del self._due[child]
                    heappush(self._backing_off, (child.restart_at, child.position, child))
            with self._wake:
                await trio.sleep_until(self._backing_off[0][0] if self._backing_off else inf)

    def _recall_from_backoff(self) -> None:
        while self._backing_off and self._backing_off[0][0] <= trio.current_time():
            *_, child = heappop(self._backing_off)
            if not (child.running or child.removed):
                self._due[child] = None

    async def _start_due(
        self, nursery: trio.Nursery, children: Sequence[_Child], wanted: Callable[[], bool]
    ) -> None:
        for child in children:
            waited = (child.restart_at or 0) <= trio.current_time()
            if waited and wanted() and not child.running and not child.removed:
                await nursery.start(self._live, child, wanted)

    async def _live(
        self, child: _Child, wanted: Callable[[], bool], task_status: trio.TaskStatus[None]
    ) -> None:
        if child.removed:  # while this task was being started
            return task_status.started()
        member, restarted, ended = child.member, child.restart_at is not None, trio.Event()
        child.running, child.ended, child.restart_at = True, ended, None
        child.tasks += 1
        self._due.pop(child, None)

        def note_end() -> None:
            if not ended.is_set():  # a branch has ended before an actor that it cut off has
                child.running = False
                ended.set()
                self._mark_due(child)

        try:
            if not wanted():  # a halt came while this task was being started
                task_status.started()
            elif isinstance(member, Worker):
                await member.live(task_status.started, restarted=restarted)
            else:
                await member.live(task_status.started, note_end)
        finally:
            note_end()
            child.tasks -= 1
            if isinstance(member, Worker) or not member.unclean():  # else a stop must name it
                self._drop_if_removed(child)
        return None

    async def _end(self, child: _Child) -> None:
        """Cancel an actor and wait for it, or tell a branch to stop.

        A branch is not waited for, since its clean-up may need one of our actors to be restarted.
        """
        if not isinstance(child.member, Worker):
            child.member.stop()
        elif child.running:
            with trio.move_on_at(child.member.cancel()):
                await child.ended.wait()
            if child.running:
                child.member.cut_off()
