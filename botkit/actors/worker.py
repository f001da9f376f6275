"""The part of a supervisor that runs one actor, and builds a new one at each restart."""

from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from functools import partial
from math import inf
from typing import Any, Protocol, cast

import trio
from attrs import frozen

from botkit.actors.actor import Actor, Gauge, Health
from botkit.actors.errors import Stuck, halt_current_supervisor, leaves
from botkit.actors.mailbox import Inbox, Outbox, current_outbox
from botkit.events import describe, emit, locate

GRACE_SECONDS = 2
_SLOW_MESSAGE_SECONDS = 60

Receive = Callable[[Any], Awaitable[None]]
wrap_receive: ContextVar[Callable[[str, Receive], Receive] | None] = ContextVar(
    "botkit.wrap_receive", default=None
)
"""A hook for drills. It is given an actor's name and `receive`, and may make that actor hang."""


@frozen
class ActorStatistics:
    """A snapshot of one actor's state, as `SupervisorStatistics.actors` holds it.

    Attributes:
        running: Whether it has started and not ended. One that was cut off has not ended.
        restarts: How often it has been restarted.
        mailbox_depth: How many messages wait.
        mailbox_dropped: How many were dropped, by overflow or during a halt.
    """

    name: str
    running: bool
    restarts: int
    mailbox_depth: int
    mailbox_dropped: int
    health: Health


class Parent(Protocol):
    """A supervisor, as its workers see it."""

    name: str

    def halt(self, reason: str) -> None: ...

    def worker_failed(self, worker: "Worker", errors: list[BaseException]) -> None: ...

    def lingering_changed(self, worker: "Worker") -> None: ...


class Worker:
    """Runs one actor at a time, in a cancel scope of its own, and reports how it failed."""

    def __init__(self, supervisor: Parent, build: partial[Actor[Any]], inbox: Inbox) -> None:
        self.build = build
        self.inbox = inbox
        self.actor: Actor[Any] | None = None
        self.restarts = 0
        self._supervisor = supervisor
        self._lost: str | None = None  # the type of the message that the last actor died holding
        self._scope: trio.CancelScope | None = None
        self._outbox: Outbox | None = None
        self._grace_ends_at = inf

    @property
    def kind(self) -> type:
        """The class of its actors."""
        return cast(type, self.build.func)

    @property
    def lingers(self) -> bool:
        """Whether its actor was cut off, and has yet to end."""
        return self._outbox is not None and self._outbox.is_cut

    def statistics(self) -> ActorStatistics:
        inbox, running = self.inbox, self.actor is not None
        return ActorStatistics(
            inbox.name, running, self.restarts, inbox.depth, inbox.dropped, self._health()
        )

    def cancel(self) -> float:
        """Cancel the actor, and return the time by which it should have ended."""
        if self._scope:
            self._scope.cancel()
        self._grace_ends_at = min(self._grace_ends_at, trio.current_time() + GRACE_SECONDS)
        return self._grace_ends_at

    def cut_off(self) -> None:
        """Go on without an actor that does not end. Nothing that it sends arrives any more."""
        if self._outbox and not self._outbox.is_cut:
            self._outbox.cut()
            self.inbox.actor_ended()
            message = f"{self.inbox.name} did not end when cancelled, and is cut off"
            emit("actor.cut_off", message, "error", **self._where)
            self._supervisor.lingering_changed(self)

    def crash(self, error: Exception) -> None:
        """End the actor wherever it is waiting, as if it had raised `error` there."""
        if self._scope and not self._scope.cancel_called:
            self.cancel()
            self._supervisor.worker_failed(self, [error])

    def report_crash(self, error: BaseException) -> None:
        lost = self.inbox.lost
        message = f"{self.inbox.name} crashed: {describe(error)}"
        message += f"; a {lost} is lost" if lost else ""
        details = {"error": describe(error), "lost": lost, "where": locate(error), **self._where}
        emit("actor.crashed", message, "error", **details)

    async def live(self, started: Callable[[], None], *, restarted: bool) -> None:
        """Build an actor and run it until it fails or is cancelled. It raises nothing."""
        if restarted:
            self.restarts += 1
            message = f"{self.inbox.name} restarted"
            emit("actor.restarted", message, "info", lost=self._lost, **self._where)
        self._outbox, self._grace_ends_at = self._new_outbox(), inf
        current_outbox.set(self._outbox)
        halt_current_supervisor.set(self._supervisor.halt)
        with trio.CancelScope() as self._scope:
            started()
            try:
                self.actor = self.build()
                await self._run(self.actor)
            except BaseException as error:
                # A cancellation is not a failure, but one may arrive in a group with it.
                failures = [leaf for leaf in leaves(error) if not isinstance(leaf, trio.Cancelled)]
                if failures:
                    self._supervisor.worker_failed(self, failures)
            finally:
                lingered = self.lingers
                self._scope = self.actor = self._outbox = None
                self._lost = self.inbox.lost
                self.inbox.actor_ended()
        if lingered:
            self._supervisor.lingering_changed(self)

    async def probe(self) -> None:
        """Build a new actor under this worker's name, and call its `probe`."""
        token = current_outbox.set(self._new_outbox())
        try:
            await self.build().probe()
        finally:
            current_outbox.reset(token)

    def _new_outbox(self) -> Outbox:
        return Outbox((self._supervisor.name, self.inbox.name))

    async def _run(self, actor: Actor[Any]) -> None:
        wrap = wrap_receive.get()
        receive = wrap(self.inbox.name, actor.receive) if wrap else actor.receive
        if type(actor).run is Actor.run and actor.message_deadline_seconds == inf:
            await self.inbox.deliver(receive)  # a nursery would double an idle actor's memory
        async with trio.open_nursery() as nursery:
            nursery.start_soon(actor.run)
            if actor.message_deadline_seconds < inf:
                nursery.start_soon(self._keep_deadline, actor.message_deadline_seconds)
            await self.inbox.deliver(receive)

    async def _keep_deadline(self, seconds: float) -> None:
        while (held := self._held_seconds()) < seconds:
            await trio.sleep(seconds - held + 1e-6)
        self.crash(Stuck(f"one message took it over {seconds:g} s"))

    def _held_seconds(self) -> float:
        """For how long it has been on the message in hand."""
        return trio.current_time() - self.inbox.in_hand_since if self.inbox.lost else 0

    def gauges(self) -> list[Gauge]:
        try:
            return list(self.actor.gauges()) if self.actor else []
        except Exception as error:  # one actor's bug must not hide the gauges of the rest
            message = f"the gauges of {self.inbox.name} are left out: {describe(error)}"
            emit("http.failed", message, "error", where=locate(error))
            return []

    def _health(self) -> Health:
        if self.lingers:
            return Health("was cancelled, and does not end")
        if self.actor is None:
            return Health("is not running")
        try:
            health = self.actor.health()
        except Exception as error:  # one actor's bug must not hide the state of the rest
            return Health(f"cannot tell its health: {describe(error)}")
        if not health.problem and (held := self._held_seconds()) >= _SLOW_MESSAGE_SECONDS:
            return Health(f"has been on one {self.inbox.lost} for {held:.0f} s", health.data_time)
        return health

    @property
    def _where(self) -> dict[str, str]:
        return {"supervisor": self._supervisor.name, "actor": self.inbox.name}
