"""Supervisors: nurseries that restart crashed actors, and halt them without ending the process.

One task per supervisor walks these phases. `halt`, `resume` and `stop` only record what is wanted
and wake that task, so an order that arrives in any phase is acted on in the next.

    running   on a halt or stop   the actors are cancelled and joined        -> cleaning
    cleaning  once confirmed      clean-up is retried until it returns       -> halted, or stopped
    halted    on resume, or after good probes if it was only an outage       -> running
"""

from collections.abc import Awaitable, Callable, Iterable, Iterator, MutableMapping
from functools import partial
from typing import Any, Literal, ParamSpec, TypeVar, final

import trio
from attrs import frozen

from botkit.actors.actor import Actor, Gauge
from botkit.actors.children import Children
from botkit.actors.errors import CleanupUnconfirmed, Halt, NoReply, Outage, leaves
from botkit.actors.mailbox import Address, Inbox
from botkit.actors.policies import Recovery, RestartPolicy, ResumePolicy, doubled
from botkit.actors.worker import ActorStatistics, Worker
from botkit.events import describe, emit
from botkit.secrets import scrub

M = TypeVar("M")
P = ParamSpec("P")
Phase = Literal["running", "cleaning", "halted", "stopped"]


@frozen
class SupervisorStatistics:
    """One supervisor at one moment. `halted` and `stopped` mean that clean-up was confirmed."""

    name: str
    phase: Phase
    permanent: bool
    reason: str | None
    latched: bool
    actors: tuple[ActorStatistics, ...]


@frozen
class _Halted:
    reason: str
    latched: bool


@final
class Supervisor:
    """Starts its children in the order they were added, and stops them in reverse.

    `cleanup` undoes what the actors left in the world, and returns only when that is certain. It
    runs after every halt and at the stop. `leftovers` names what it has yet to undo.

    A `permanent` supervisor never halts its own actors, and restarts them without limit: each halt
    goes to its nested supervisors instead. It is the home of the actors that clean-up needs.
    """

    def __init__(
        self,
        name: str,
        *,
        cleanup: Callable[[], Awaitable[object]] | None = None,
        leftovers: Callable[[], Iterable[str]] = tuple,
        permanent: bool = False,
        restart: RestartPolicy | None = None,
        resume: ResumePolicy | None = None,
    ) -> None:
        self.name = name
        self._cleanup = cleanup
        self._leftovers = leftovers
        self._permanent = permanent
        self._restart_policy = restart or RestartPolicy()
        self._resume_policy = resume or ResumePolicy()
        self._children = Children(self._restart_policy)
        self._names: dict[str, int] = {}
        self._root = self
        self._latches: MutableMapping[str, str] = {}
        self._crash_times: list[float] = []
        self._recovery: Recovery | None = None
        self._halted: _Halted | None = None
        self._must_clean = False  # outlasts a resume that comes before the clean-up
        self._clean = False
        self._stopping = False
        self._phase: Phase = "stopped"
        self._wake = trio.CancelScope()
        self._stop_requested = trio.Event()
        self._stop_seconds = 20.0

    def add(self, actor: Callable[P, Actor[M]], /, *args: P.args, **kwargs: P.kwargs) -> Address[M]:
        """Supervise `actor(*args, **kwargs)`, which is built anew for every start."""
        if not (isinstance(actor, type) and issubclass(actor, Actor)):
            raise TypeError("add takes an Actor class and its arguments: `add(Planner, config)`")
        count = self._names[actor.__name__] = self._names.get(actor.__name__, 0) + 1
        inbox = Inbox(actor.__name__ + (f"-{count}" if count > 1 else ""), actor.mailbox)
        self._adopt(
            Worker(self.name, partial(actor, *args, **kwargs), inbox, self.halt, self._failed)
        )
        return Address(inbox)

    def nest(self, supervisor: "Supervisor") -> "Supervisor":
        """Make `supervisor` a child of this one, and return it. Its halts stay its own."""
        self._adopt(supervisor)
        for each in supervisor._tree():
            each._root = self._root
        return supervisor

    def halt(self, reason: str) -> None:
        """Cancel the actors now, clean up, and stay halted until `resume`."""
        self._begin_halt(_Halted(scrub(reason), latched=True))

    def resume(self) -> None:
        """End every halt here and below, each as soon as its clean-up is confirmed."""
        for supervisor in self._tree():
            supervisor._root._latches.pop(supervisor.name, None)
            if supervisor._halted:
                supervisor._halted = None
                supervisor._crash_times.clear()
                supervisor._wake_up()

    def stop(self, deadline_seconds: float = 20) -> None:
        """Halt the whole tree for good, which ends `run`. Calling it again changes nothing."""
        if not self._root._stop_requested.is_set():
            self._root._stop_seconds = deadline_seconds
            self._root._stop_requested.set()

    def statistics(self) -> list[SupervisorStatistics]:
        """This supervisor and all below it."""
        return [
            SupervisorStatistics(
                name=each.name,
                phase="cleaning" if each._must_clean else each._phase,
                permanent=each._permanent,
                reason=each._halted.reason if each._halted else None,
                latched=each._halted is not None and each._halted.latched,
                actors=tuple(worker.statistics() for worker in each._workers()),
            )
            for each in self._tree()
        ]

    def gauges(self) -> list[Gauge]:
        """The gauges of every running actor, here and below."""
        actors = (worker.actor for each in self._tree() for worker in each._workers())
        return [gauge for actor in actors if actor for gauge in actor.gauges()]

    async def run(self, latches: MutableMapping[str, str] | None = None) -> None:
        """Run until `stop`, then raise `CleanupUnconfirmed` if its deadline passed.

        Cancelling this call is a `stop` too: clean-up is shielded until the deadline. `latches`
        keeps the reason for each latched halt by supervisor name; pass one that is stored, and a
        latch outlives the process.
        """
        tree = list(self._tree())
        if len({each.name for each in tree}) < len(tree):
            raise ValueError("each supervisor in a tree needs a name of its own")
        if latches is not None:
            latches.update(self._latches)
            self._latches = latches
        emit("bot.started", f"{self.name} started", bot=self.name)
        for each in tree:
            if each.name in self._latches:
                each.halt(self._latches[each.name])

        shield = trio.CancelScope(shield=True)

        async def live() -> None:
            with shield:
                await self._live(started=lambda: None)

        try:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(live)
                try:
                    await self._stop_requested.wait()
                finally:
                    shield.relative_deadline = self._stop_seconds
                    self._interrupt()
        finally:
            self._report_stop()

    def _report_stop(self) -> None:
        unclean = self._unclean()
        leftovers = [name for each in unclean for name in list(each._leftovers()) or [each.name]]
        if leftovers:
            error = CleanupUnconfirmed(leftovers)
            emit("bot.stopped", str(error), "error", bot=self.name, leftovers=leftovers)
            raise error
        emit("bot.stopped", f"{self.name} stopped cleanly", bot=self.name, leftovers=[])

    def _adopt(self, subject: "Worker | Supervisor") -> None:
        if self._phase != "stopped":
            raise RuntimeError(f"add every child of {self.name} before it runs")
        self._children.add(subject)

    def _workers(self) -> list[Worker]:
        return [child for child in self._children if isinstance(child, Worker)]

    def _nested(self) -> list["Supervisor"]:
        return [child for child in self._children if isinstance(child, Supervisor)]

    def _tree(self) -> Iterator["Supervisor"]:
        yield self
        for nested in self._nested():
            yield from nested._tree()

    def _unclean(self) -> list["Supervisor"]:
        return [each for each in self._tree() if each._cleanup and not each._clean]

    def _wake_up(self) -> None:
        self._wake.cancel()
        self._children.wake()

    def _interrupt(self) -> None:
        self._stopping = True
        self._wake_up()

    def _begin_halt(self, halted: _Halted, **fields: Any) -> None:
        if self._permanent:
            for nested in self._nested():
                nested._begin_halt(halted, **fields)
            return
        if self._halted and (self._halted.latched or not halted.latched):
            return
        self._halted = halted
        self._must_clean = not self._clean
        self._children.cancel_now()
        self._wake_up()
        if halted.latched:
            self._root._latches[self.name] = halted.reason
        until = "until `resume`" if halted.latched else "until the outage ends"
        fields |= {"supervisor": self.name, "reason": halted.reason, "latched": halted.latched}
        emit("bot.halted", f"{self.name} halted {until}: {halted.reason}", "error", **fields)

    def _failed(self, worker: Worker, errors: list[BaseException]) -> None:
        crashes = []
        for error in errors:
            if isinstance(error, Halt):
                self.halt(str(error))
            elif isinstance(error, Outage):
                self._begin_halt(_Halted(scrub(str(error)), latched=False), **error.fields)
            elif isinstance(error, KeyboardInterrupt):
                self.stop()
            elif isinstance(error, NoReply) and self._children.due_to_restart(worker):
                return  # it was asking the actor whose crash restarts them both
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

    async def _live(self, started: Callable[[], None]) -> None:
        def wanted() -> bool:
            return not (self._halted or self._must_clean or self._stopping)

        self._phase = "running"
        started()
        while True:
            self._clean &= not wanted()
            await self._children.run(wanted)
            self._phase = "cleaning"
            await self._clean_up()
            self._phase = "halted"
            await self._wait_for_resume()
            if self._stopping:
                self._phase, self._stopping = "stopped", False
                return
            self._phase = "running"
            emit("bot.resumed", f"{self.name} resumed", supervisor=self.name)

    async def _clean_up(self) -> None:
        failures = 0
        while self._cleanup and not self._clean:
            if error := await self._attempt(self._cleanup):
                message = f"clean-up of {self.name} is not confirmed yet: {describe(error)}"
                emit("cleanup.retry", message, "error", supervisor=self.name)
                await trio.sleep(doubled(0.5, failures, 10))
                failures += 1
            else:
                self._clean = True
                emit("cleanup.confirmed", f"{self.name} is cleaned up", supervisor=self.name)
        self._clean, self._must_clean = True, False

    async def _wait_for_resume(self) -> None:
        while self._halted and not self._stopping:
            self._wake = trio.CancelScope()
            with self._wake:
                if self._halted.latched:
                    await trio.sleep_forever()
                await self._probe_until_good()
            if not self._wake.cancel_called:
                self._halted = None

    async def _probe_until_good(self) -> None:
        policy = self._resume_policy
        self._recovery = policy.begin(self._recovery, trio.current_time())
        while not policy.recovered(self._recovery):
            await trio.sleep_until(self._recovery.probe_at)
            if error := await self._attempt(self._probe):
                fields = error.fields if isinstance(error, Outage) else {}
                why = scrub(str(error)) if isinstance(error, Outage) else describe(error)
                message = f"{self.name} stays halted: {why}"
                emit("probe.failed", message, "warning", supervisor=self.name, **fields)
            self._recovery = policy.probed(self._recovery, error is None, trio.current_time())

    async def _probe(self) -> None:
        for each in self._tree():
            for worker in each._workers():
                await worker.build().probe()

    async def _attempt(self, action: Callable[[], Awaitable[object]]) -> BaseException | None:
        """Run a probe or a clean-up, and return how it failed. A `Halt` from it latches."""
        failures: list[BaseException] = []
        try:
            await action()
        except* (Exception, Halt) as group:
            failures = list(leaves(group))
        for failure in failures:
            if isinstance(failure, Halt):
                self.halt(str(failure))
        return failures[0] if failures else None
