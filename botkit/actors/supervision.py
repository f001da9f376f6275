"""A supervisor at work. `lifecycle.step` decides what it does next, and this carries that out."""

from collections.abc import Awaitable, Callable, Iterable, Iterator, MutableMapping, Sequence
from functools import partial
from typing import Any, assert_never

import trio
from attrs import define, field

from botkit.actors.caretaker import Caretaker
from botkit.actors.children import Children
from botkit.actors.errors import Halt, NoReply, Outage
from botkit.actors.life import Life
from botkit.actors.lifecycle import Action, Halted, Lifecycle, Lingering, Signal, step
from botkit.actors.mailbox import Inbox
from botkit.actors.policies import MOST_DOUBLINGS, RestartPolicy, ResumePolicy
from botkit.actors.worker import Worker
from botkit.events import describe, emit
from botkit.secrets import scrub


@define(eq=False)
class SupervisionTree:
    """What the supervisors under one root share. `latches` has reasons, by supervisor name."""

    root: "Supervision"
    names: set[str] = field(factory=set)
    latches: MutableMapping[str, str] = field(factory=dict)
    stop_requested: trio.Event = field(factory=trio.Event)
    stop_seconds: float = 20
    cleans_up: bool = True


class Supervision:
    """The state and the children of one `Supervisor`, which explains the arguments."""

    def __init__(
        self,
        name: str,
        *,
        cleanup: Callable[[], Awaitable[object]] | None,
        leftovers: Callable[[], Iterable[str]],
        still_clean: Callable[[], Awaitable[bool]] | None,
        recheck_seconds: float,
        foreign: Callable[[], Iterable[str]],
        permanent: bool,
        restart: RestartPolicy,
        resume: ResumePolicy,
    ) -> None:
        self.name = name
        self.permanent = permanent
        self.leftovers = leftovers
        self.foreign = foreign
        self.state = Lifecycle()
        self.tree = SupervisionTree(self)
        self.children = Children(restart, self._free_names)
        self.reserved: list[tuple[object, Inbox]] = []
        self.caretaker = Caretaker(
            name=name,
            cleanup=cleanup,
            still_clean=still_clean,
            recheck_seconds=recheck_seconds,
            probe=self._probe,
            policy=resume,
            halt=self.halt,
        )
        self._restart_policy = restart
        self._crash_times: list[float] = []
        self._life: Life | None = None

    # Its children and their state

    def workers(self) -> list[Worker]:
        return [child for child in self.children if isinstance(child, Worker)]

    def branches(self) -> list["Supervision"]:
        return [child for child in self.children if isinstance(child, Supervision)]

    def subtree(self) -> Iterator["Supervision"]:
        """This supervisor, and then every one below it."""
        yield self
        for branch in self.branches():
            yield from branch.subtree()

    def subtree_workers(self) -> list[Worker]:
        return [worker for supervision in self.subtree() for worker in supervision.workers()]

    def lingering(self) -> list[str]:
        """The names of its actors that were cut off, and have yet to end."""
        return [worker.inbox.name for worker in self.workers() if worker.lingers]

    def unclean(self) -> list["Supervision"]:
        """The supervisors, here and below, whose clean-up is not known to hold."""
        return [
            supervision
            for supervision in self.subtree()
            if supervision.caretaker.cleanup
            and not supervision.state.is_clean(undoable=bool(supervision.caretaker.still_clean))
        ]

    # Orders from outside

    def halt(self, reason: str) -> None:
        self._begin_halt(Halted(scrub(reason), latched=True))

    def resume(self) -> None:
        self.tree.latches.pop(self.name, None)
        if self.state.halt:
            self._crash_times.clear()
            self._signal("resume")

    def stop(self) -> None:
        self._signal("stop")

    def restore_latches(self) -> None:
        for supervision in self.subtree():
            if supervision.name in self.tree.latches:
                supervision.halt(self.tree.latches[supervision.name])

    async def live(self, started: Callable[[], None], stopped: Callable[[], None]) -> None:
        """Run until the stop, and then until any actor that was cut off has ended."""
        async with trio.open_nursery() as nursery:
            self._start(life := Life(nursery, started, stopped))
            await life.finished.wait()

    # Reports from its workers

    def worker_failed(self, worker: Worker, errors: list[BaseException]) -> None:
        crashes = []
        for error in errors:
            if isinstance(error, Halt):
                self.halt(str(error))
            elif isinstance(error, Outage):
                self._begin_halt(Halted(scrub(str(error)), latched=False), **error.fields)
            elif isinstance(error, KeyboardInterrupt):
                self.tree.stop_requested.set()
            elif isinstance(error, NoReply) and (
                worker.lingers or self.children.due_to_restart(worker)
            ):
                return  # it was cut off, or was asking the actor whose crash restarts them both
            else:
                crashes.append(error)
        policy, now = self._restart_policy, trio.current_time()
        if crashes or self.permanent:
            newest = self._crash_times[
                -(policy.limit + MOST_DOUBLINGS) :
            ]  # older ones cannot matter
            self._crash_times = [*policy.recent(newest, now), now]
        if crashes:
            worker.report_crash(crashes[0])
            if len(self._crash_times) > policy.limit:
                self.halt(f"{worker.inbox.name} keeps crashing: {describe(crashes[0])}")
        self.children.plan_restart(worker, len(self._crash_times))

    def lingering_changed(self, worker: Worker) -> None:
        if worker.lingers and self.state.phase == "running":  # it cannot be restarted
            self._begin_halt(Halted(f"{worker.inbox.name} does not end", latched=False))
        if not self.permanent:
            self._signal(Lingering(len(self.lingering())))

    # Carrying out the lifecycle's actions

    def _start(self, life: Life) -> None:
        self._life = life
        self._signal("start")
        if self.state.phase != "running":
            life.report_started()

    def _begin_halt(self, halt: Halted, **fields: Any) -> None:
        if self.permanent:
            for branch in self.branches():
                branch._begin_halt(halt, **fields)
        else:
            self._signal(halt, **fields)

    def _signal(self, signal: Signal, **fields: Any) -> None:
        self.state, actions = step(self.state, signal)
        for action in actions:
            self._carry_out(action, fields)

    def _carry_out(self, action: Action, fields: dict[str, Any]) -> None:
        life, caretaker, halt = self._life, self.caretaker, self.state.halt
        if action == "report halt":
            assert halt
            self._report_halt(halt, fields)
            return
        assert life
        match action:
            case "run actors" | "end branches":
                life.begin(partial(self._then, partial(self._run_children, life), "actors ended"))
            case "cancel actors":
                self.children.cancel_now()
                self.children.wake()
            case "end actors":
                self.children.wake()
            case "clean up":
                life.begin(partial(self._then, partial(self._clean_up, life), "clean"))
            case "wait":
                probing = [partial(self._then, caretaker.until_recovered, "recovered")]
                watching = partial(self._then, caretaker.until_undone, "not clean")
                life.begin(watching, *(probing if halt and not halt.latched else []))
            case "look once more":
                last_lives = [branch._stop_again(life) for branch in self.branches()]
                life.begin(partial(self._look_once_more, life, last_lives))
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
            self.tree.latches[self.name] = halt.reason
        until = "until `resume`" if halt.latched else "until the outage ends"
        fields |= {"supervisor": self.name, "reason": halt.reason, "latched": halt.latched}
        emit("bot.halted", f"{self.name} halted {until}: {halt.reason}", "error", **fields)

    async def _run_children(self, life: Life) -> None:
        await self.children.run(
            life.nursery, lambda: self.state.phase == "running", life.report_started
        )

    def _stop_again(self, parent: Life) -> Life:
        """A halted parent's branch is not running, so it is started just to take its last look."""
        self.stop()
        self._start(life := parent.nested())
        return life

    async def _clean_up(self, life: Life) -> None:
        await self.caretaker.clean_up()
        await self._stop_latecomers(life)

    async def _stop_latecomers(self, life: Life) -> None:
        """Have each branch clean up that was added, here or below, after its siblings had ended."""
        while lives := [latecomer._stop_again(life) for latecomer in self._latecomers()]:
            for last_life in lives:
                await last_life.finished.wait()

    def _latecomers(self) -> list["Supervision"]:
        """The outermost branches that have never been started, and have something to clean up."""
        found = []
        for branch in self.branches():
            if branch.state.phase != "new":
                found += branch._latecomers()
            elif not branch.state.started and branch.unclean():
                found.append(branch)
        return found

    async def _look_once_more(self, life: Life, branch_lives: Sequence[Life]) -> None:
        for branch_life in branch_lives:
            await branch_life.finished.wait()
        clean = await self.caretaker.look_once_more()
        await self._stop_latecomers(life)
        await trio.lowlevel.checkpoint_if_cancelled()
        self._signal("clean" if clean else "not clean")

    async def _then(self, work: Callable[[], Awaitable[None]], signal: Signal) -> None:
        await work()
        await trio.lowlevel.checkpoint_if_cancelled()  # the phase that it served may be over
        self._signal(signal)

    async def _probe(self) -> None:
        for worker in self.subtree_workers():
            await worker.probe()

    def _free_names(self, removed: object) -> None:
        if isinstance(removed, Supervision):
            self.tree.names -= {supervision.name for supervision in removed.subtree()}
