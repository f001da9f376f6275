"""Supervisors: nurseries that restart crashed actors, and halt them without ending the process.

`lifecycle.step` decides what a supervisor does next. This carries that out.
"""

from collections.abc import Awaitable, Callable, Iterable, Iterator, MutableMapping
from functools import partial
from typing import Any, Literal, ParamSpec, TypeVar, assert_never, final

import trio
from attrs import frozen

from botkit.actors.actor import Actor, Gauge
from botkit.actors.caretaker import Caretaker
from botkit.actors.children import Children
from botkit.actors.detached import Detached
from botkit.actors.errors import CleanupUnconfirmed, Halt, NoReply, Outage
from botkit.actors.life import Life
from botkit.actors.lifecycle import Action, Halted, Lifecycle, Lingering, Phase, Signal, step
from botkit.actors.mailbox import Address, Inbox
from botkit.actors.policies import RestartPolicy, ResumePolicy
from botkit.actors.worker import ActorStatistics, Worker
from botkit.events import describe, emit
from botkit.secrets import scrub

M = TypeVar("M")
P = ParamSpec("P")
ShownPhase = Literal["running", "cleaning", "halted", "stopped"]

_SHOWN: dict[Phase, ShownPhase] = {
    "new": "stopped",
    "running": "running",
    "ending": "cleaning",
    "cleaning": "cleaning",
    "halted": "halted",
    "checking": "cleaning",
    "stopped": "stopped",
}


@frozen
class SupervisorStatistics:
    """One supervisor at one moment. `halted` means that its clean-up is confirmed.

    `clean_at` is the Unix time at which it was last seen to be clean.
    """

    name: str
    phase: ShownPhase
    permanent: bool
    reason: str | None
    latched: bool
    actors: tuple[ActorStatistics, ...]
    clean_at: float | None = None


@final
class Supervisor:
    """Starts its children in the order they were added, and stops them in reverse.

    `cleanup` undoes what the actors left in the world, and returns only when that is certain. It
    runs after every halt and at the stop. `leftovers` names what it has yet to undo.

    The world can undo a clean-up, as a reorg undoes a cancel. If `still_clean` is given, it is
    awaited every `recheck_seconds` of a halt and once more at the stop, and when it returns False,
    `cleanup` runs again. `foreign` names what the bot can see and may not undo; a stop that finds
    any is not clean.

    A `permanent` supervisor never halts its own actors, and restarts them without limit: each halt
    goes to its nested supervisors instead. It is the home of the actors that clean-up needs.
    """

    def __init__(
        self,
        name: str,
        *,
        cleanup: Callable[[], Awaitable[object]] | None = None,
        leftovers: Callable[[], Iterable[str]] = tuple,
        still_clean: Callable[[], Awaitable[bool]] | None = None,
        recheck_seconds: float = 5,
        foreign: Callable[[], Iterable[str]] = tuple,
        permanent: bool = False,
        restart: RestartPolicy | None = None,
        resume: ResumePolicy | None = None,
    ) -> None:
        self.name = name
        self._leftovers = leftovers
        self._foreign = foreign
        self._permanent = permanent
        self._restart_policy = restart or RestartPolicy()
        self._caretaker = Caretaker(
            name=name,
            cleanup=cleanup,
            still_clean=still_clean,
            recheck_seconds=recheck_seconds,
            probe=self._probe,
            policy=resume or ResumePolicy(),
            halt=self.halt,
        )
        self._state = Lifecycle()
        self._children = Children(self._restart_policy, self._dropped)
        self._taken_names: set[str] = set()  # at the root: those of the supervisors in the tree
        self._names: dict[str, int] = {}
        self._reserved: list[tuple[object, Inbox]] = []
        self._root = self
        self._latches: MutableMapping[str, str] = {}
        self._crash_times: list[float] = []
        self._stop_requested = trio.Event()
        self._stop_seconds = 20.0
        self._cleans_up = True
        self._life: Life | None = None
        self._seen_clean_by_parent: bool | None = None

    def add(self, actor: Callable[P, Actor[M]], /, *args: P.args, **kwargs: P.kwargs) -> Address[M]:
        """Supervise `actor(*args, **kwargs)`, which is built anew for every start."""
        inbox = next((inbox for kind, inbox in self._reserved if kind is actor), None)
        if inbox:
            self._reserved.remove((actor, inbox))
        inbox = inbox or self._new_inbox(actor)
        self._adopt(Worker(self, partial(actor, *args, **kwargs), inbox))
        return Address(inbox)

    def reserve(self, actor: Callable[..., Actor[M]], /) -> Address[M]:
        """The address that the next `add` of this class will have, for actors added before it."""
        self._reserved.append((actor, inbox := self._new_inbox(actor)))
        return Address(inbox)

    def nest(self, supervisor: "Supervisor") -> "Supervisor":
        """Make `supervisor` a child of this one, and return it. Its halts stay its own."""
        self._adopt(supervisor)
        for nested in supervisor._subtree():
            nested._root = self._root
        return supervisor

    def add_keyed(
        self, key: str, actor: Callable[P, Actor[M]], /, *args: P.args, **kwargs: P.kwargs
    ) -> Address[M]:
        """As `add`, at any time and until `remove(key)`. It is named as in `Watcher[key]`.

        If the key has an actor of this class already, that one's address is returned, so an actor
        that adds others can do the same after each of its own restarts.
        """
        kind = _actor_class(actor)
        name = f"{kind.__name__}[{key}]"
        if (worker := self._children.find(key)) is None:
            worker = Worker(self, partial(actor, *args, **kwargs), Inbox(name, kind.mailbox))
            self._children.add(worker, key)
        if not (isinstance(worker, Worker) and worker.inbox.name == name):
            raise ValueError(f"{self.name} has another kind of child with the key {key!r}")
        return Address(worker.inbox)

    def nest_keyed(self, supervisor: "Supervisor") -> None:
        """As `nest`, at any time and until `remove(supervisor.name)`. Give it its actors first.

        It is for one of many things, such as markets, whose failures must not touch each other.
        """
        if self._permanent:
            raise ValueError(f"{self.name} never halts, so a new branch would escape an operator's")
        root, branch = self._root, list(supervisor._subtree())
        if any(nested.name in root._taken_names for nested in branch):
            raise ValueError("each supervisor in a tree needs a name of its own")
        for nested in branch:
            nested._root = root
            root._taken_names.add(nested.name)
        self._children.add(supervisor, supervisor.name)
        supervisor._restore_latches()

    async def remove(self, key: str) -> None:
        """End a keyed child for good, if there is one. It goes even if this call is cancelled.

        This returns once it has ended. A supervisor ends when its clean-up is confirmed, however
        long that takes.
        """
        await self._children.remove(key)

    def keys(self) -> set[str]:
        """The keys of its keyed children, those that are being removed too."""
        return self._children.keys()

    def halt(self, reason: str) -> None:
        """Cancel the actors now, clean up, and stay halted until `resume`."""
        self._begin_halt(Halted(scrub(reason), latched=True))

    def resume(self) -> None:
        """End every halt here and below, each as soon as its clean-up is confirmed."""
        for supervisor in self._subtree():
            supervisor._root._latches.pop(supervisor.name, None)
            if supervisor._state.halt:
                supervisor._crash_times.clear()
                supervisor._signal("resume")

    def stop(self, deadline_seconds: float = 20, *, clean_up: bool = True) -> None:
        """Halt the whole tree for good, which ends `run`. Calling it again changes nothing.

        Without `clean_up`, as after a one-shot job that is meant to last, what the actors did is
        left in the world. A supervisor that is halting already cleans up all the same.
        """
        root = self._root
        if root._stop_requested.is_set():
            return
        root._stop_seconds, root._cleans_up = deadline_seconds, clean_up
        root._stop_requested.set()
        for supervisor in () if clean_up else root._subtree():
            if supervisor._state.phase == "running":
                supervisor._caretaker.cleanup = supervisor._caretaker.still_clean = None

    def statistics(self) -> list[SupervisorStatistics]:
        """This supervisor and all below it."""
        return [supervisor._own_statistics() for supervisor in self._subtree()]

    def gauges(self) -> list[Gauge]:
        """The gauges of every running actor, here and below."""
        workers = (worker for nested in self._subtree() for worker in nested._workers())
        return [gauge for worker in workers for gauge in worker.gauges()]

    def leftovers(self) -> list[str]:
        """What may be live if the process ended now, here and below."""
        names = []
        for supervisor in self._unclean():
            names += list(supervisor._leftovers()) or [supervisor.name]
        for supervisor in self._subtree():
            names += supervisor._foreign()
            names += [f"the actor {name}, which does not end" for name in supervisor._lingering()]
        return names

    async def run(
        self,
        latches: MutableMapping[str, str] | None = None,
        *,
        quiet: bool = False,
        task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED,
    ) -> None:
        """Run until `stop`, then raise `CleanupUnconfirmed` if anything may still be live.

        Cancelling this call is a `stop` too: clean-up is shielded until the deadline, which holds
        even if an actor never ends. `nursery.start` returns once the actors have started.

        `latches` keeps the reason for each latched halt by supervisor name; pass one that is
        stored, and a latch outlives the process. A `quiet` tree reports no start and no stop.
        """
        supervisors = list(self._subtree())
        self._taken_names = {supervisor.name for supervisor in supervisors}
        if len(self._taken_names) < len(supervisors):
            raise ValueError("each supervisor in a tree needs a name of its own")
        for _, inbox in (pair for supervisor in supervisors for pair in supervisor._reserved):
            raise ValueError(f"an address is reserved for {inbox.name}, which was never added")
        if latches is not None:
            latches.update(self._latches)
            self._latches = latches
        if not quiet:
            emit("bot.started", f"{self.name} started", bot=self.name)
        self._restore_latches()
        if self._stop_requested.is_set():
            self._interrupt()

        started = trio.Event()

        def ended() -> None:
            started.set()
            self._stop_requested.set()

        tree = Detached(partial(self._live, started.set, lambda: None), ended)
        try:
            await started.wait()
            task_status.started()
            await self._stop_requested.wait()
        finally:
            if self._state.phase != "stopped":
                self._interrupt()
            await tree.join(self._stop_seconds)
            self._report_stop(quiet)

    def _report_stop(self, quiet: bool) -> None:
        if leftovers := self.leftovers():
            error = CleanupUnconfirmed(leftovers)
            emit("bot.stopped", str(error), "error", bot=self.name, leftovers=leftovers)
            raise error
        if not quiet:
            how = "cleanly" if self._cleans_up else "and left its work in place"
            emit("bot.stopped", f"{self.name} stopped {how}", bot=self.name, leftovers=[])

    def _own_statistics(self) -> SupervisorStatistics:
        halt, reason = self._state.halt, None
        if halt:
            reason = halt.reason
        elif self._state.lingering:
            reason = f"{', '.join(self._lingering())} does not end"
        return SupervisorStatistics(
            name=self.name,
            phase=_SHOWN[self._state.phase],
            permanent=self._permanent,
            reason=reason,
            latched=halt is not None and halt.latched,
            actors=tuple(worker.statistics() for worker in self._workers()),
            clean_at=self._caretaker.clean_at,
        )

    # The children

    def _new_inbox(self, actor: object) -> Inbox:
        kind = _actor_class(actor)
        count = self._names[kind.__name__] = self._names.get(kind.__name__, 0) + 1
        return Inbox(kind.__name__ + (f"-{count}" if count > 1 else ""), kind.mailbox)

    def _adopt(self, subject: "Worker | Supervisor") -> None:
        if self._state.started:
            raise RuntimeError(f"add every child of {self.name} before it runs, or give it a key")
        self._children.add(subject)

    def _dropped(self, child: object) -> None:
        if isinstance(child, Supervisor):
            self._root._taken_names -= {nested.name for nested in child._subtree()}

    def _restore_latches(self) -> None:
        latches = self._root._latches
        for supervisor in self._subtree():
            if supervisor.name in latches:
                supervisor.halt(latches[supervisor.name])

    def _workers(self) -> list[Worker]:
        return [child for child in self._children if isinstance(child, Worker)]

    def _nested(self) -> list["Supervisor"]:
        return [child for child in self._children if isinstance(child, Supervisor)]

    def _subtree(self) -> Iterator["Supervisor"]:
        yield self
        for nested in self._nested():
            yield from nested._subtree()

    def _lingering(self) -> list[str]:
        return [worker.inbox.name for worker in self._workers() if worker.lingers]

    def _unclean(self) -> list["Supervisor"]:
        def is_clean(supervisor: Supervisor) -> bool:
            if supervisor._seen_clean_by_parent is not None:
                return supervisor._seen_clean_by_parent
            caretaker, phase = supervisor._caretaker, supervisor._state.phase
            trusted = phase in ("halted", "checking") and not caretaker.still_clean
            return not caretaker.cleanup or phase == "stopped" or trusted

        return [supervisor for supervisor in self._subtree() if not is_clean(supervisor)]

    async def _probe(self) -> None:
        for supervisor in self._subtree():
            for worker in supervisor._workers():
                await worker.probe()

    # What happens to it

    def _interrupt(self) -> None:
        self._signal("stop")

    def _begin_halt(self, halt: Halted, **fields: Any) -> None:
        if self._permanent:
            for nested in self._nested():
                nested._begin_halt(halt, **fields)
        else:
            self._signal(halt, **fields)

    def _failed(self, worker: Worker, errors: list[BaseException]) -> None:
        crashes = []
        for error in errors:
            if isinstance(error, Halt):
                self.halt(str(error))
            elif isinstance(error, Outage):
                self._begin_halt(Halted(scrub(str(error)), latched=False), **error.fields)
            elif isinstance(error, KeyboardInterrupt):
                self.stop()
            elif isinstance(error, NoReply) and (
                worker.lingers or self._children.due_to_restart(worker)
            ):
                return  # it was cut off, or was asking the actor whose crash restarts them both
            else:
                crashes.append(error)
        policy, now = self._restart_policy, trio.current_time()
        if crashes or self._permanent:
            self._crash_times = [*policy.recent(self._crash_times, now), now]
        if crashes:
            worker.report_crash(crashes[0])
            if len(self._crash_times) > policy.limit:
                self.halt(f"{worker.inbox.name} keeps crashing: {describe(crashes[0])}")
        self._children.plan_restart(worker, len(self._crash_times))

    def _lingering_changed(self, worker: Worker) -> None:
        if worker.lingers and self._state.phase == "running":  # it cannot be restarted
            self._begin_halt(Halted(f"{worker.inbox.name} does not end", latched=False))
        if not self._permanent:
            self._signal(Lingering(len(self._lingering())))

    # What it does

    async def _live(self, started: Callable[[], None], stopped: Callable[[], None]) -> None:
        """From its start to its stop, and then until any actor that it cut off has ended."""
        async with trio.open_nursery() as nursery:
            life = self._life = Life(nursery, started, stopped)
            self._seen_clean_by_parent = None
            self._signal("start")
            if self._state.phase != "running":
                life.report_started()
            await life.finished.wait()

    def _signal(self, signal: Signal, **fields: Any) -> None:
        self._state, actions = step(self._state, signal)
        for action in actions:
            self._carry_out(action, fields)

    def _carry_out(self, action: Action, fields: dict[str, Any]) -> None:
        life, caretaker, halt = self._life, self._caretaker, self._state.halt
        if action == "report halt":
            assert halt
            self._report_halt(halt, fields)
            return
        assert life
        match action:
            case "run actors" | "end branches":
                life.begin(self._run_children)
            case "cancel actors":
                self._children.cancel_now()
                self._children.wake()
            case "end actors":
                self._children.wake()
            case "clean up":
                life.begin(partial(self._then, caretaker.clean_up, "clean"))
            case "wait":
                probing = [partial(self._then, caretaker.until_recovered, "recovered")]
                watching = partial(self._then, caretaker.until_undone, "not clean")
                life.begin(watching, *(probing if halt and not halt.latched else []))
            case "look once more":
                life.begin(self._look_once_more)
            case "finish":
                life.finish()
            case "report resume":
                emit("bot.resumed", f"{self.name} resumed", supervisor=self.name)
            case "report undone":
                message = f"the clean-up of {self.name} no longer holds"
                emit("cleanup.undone", message, "error", supervisor=self.name)
            case _:
                assert_never(action)

    def _report_halt(self, halt: Halted, fields: dict[str, Any]) -> None:
        if halt.latched:
            self._root._latches[self.name] = halt.reason
        until = "until `resume`" if halt.latched else "until the outage ends"
        fields |= {"supervisor": self.name, "reason": halt.reason, "latched": halt.latched}
        emit("bot.halted", f"{self.name} halted {until}: {halt.reason}", "error", **fields)

    async def _run_children(self) -> None:
        assert self._life
        life = self._life
        await self._children.run(
            life.nursery, lambda: self._state.phase == "running", life.report_started
        )
        self._signal("actors ended")

    async def _look_once_more(self) -> None:
        for nested in self._nested():
            nested._doubt()
        await self._look_at_branches()
        clean = await self._caretaker.look_once_more()
        await trio.lowlevel.checkpoint_if_cancelled()
        self._signal("clean" if clean else "not clean")

    def _doubt(self) -> None:
        for supervisor in self._subtree():
            caretaker, never_ran = supervisor._caretaker, supervisor._state.phase == "new"
            if caretaker.cleanup and (caretaker.still_clean or never_ran):
                supervisor._seen_clean_by_parent = False

    async def _look_at_branches(self) -> None:
        """Those of a halted supervisor are not running, so it takes their last look for them."""

        async def look(branch: Supervisor) -> None:
            await branch._look_at_branches()
            if branch._seen_clean_by_parent is False:
                never_ran = branch._state.phase == "new"
                if never_ran or not await branch._caretaker.look_once_more():
                    await branch._caretaker.clean_up()
                branch._seen_clean_by_parent = True

        async with trio.open_nursery() as nursery:
            for nested in self._nested():
                nursery.start_soon(look, nested)

    async def _then(self, work: Callable[[], Awaitable[None]], signal: Signal) -> None:
        await work()
        await trio.lowlevel.checkpoint_if_cancelled()  # the phase that it served may be over
        self._signal(signal)


def _actor_class(actor: object) -> type[Actor[Any]]:
    if not (isinstance(actor, type) and issubclass(actor, Actor)):
        raise TypeError("add takes an Actor class and its arguments: `add(Planner, config)`")
    return actor
