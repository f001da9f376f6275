"""One place under a supervisor, and the succession of actors that fill it."""

from collections.abc import Callable
from typing import Any

import trio
from attrs import frozen

from botkit.actors.actor import Actor, Health
from botkit.actors.errors import halt_current_supervisor, leaves
from botkit.actors.mailbox import Inbox
from botkit.events import describe, emit, locate


@frozen
class ActorStatistics:
    """One actor at one moment."""

    name: str
    running: bool
    restarts: int
    mailbox_depth: int
    mailbox_dropped: int
    health: Health


class Worker:
    """Runs one actor at a time, in a cancel scope of its own, and reports how it failed."""

    def __init__(
        self,
        supervisor: str,
        build: Callable[[], Actor[Any]],
        inbox: Inbox,
        halt: Callable[[str], None],
        failed: Callable[["Worker", list[BaseException]], None],
    ) -> None:
        self.build = build
        self._where = {"supervisor": supervisor, "actor": inbox.name}
        self.inbox = inbox
        self.actor: Actor[Any] | None = None
        self.restarts = 0
        self._lost: str | None = None  # the type of the message that the last actor died holding
        self._halt = halt
        self._failed = failed
        self._scope: trio.CancelScope | None = None

    def statistics(self) -> ActorStatistics:
        inbox, actor = self.inbox, self.actor
        health = actor.health() if actor else Health("is not running")
        return ActorStatistics(
            inbox.name, actor is not None, self.restarts, inbox.depth, inbox.dropped, health
        )

    def cancel(self) -> None:
        if self._scope:
            self._scope.cancel()

    def crash(self, error: Exception) -> None:
        """End the actor wherever it is waiting, as if it had raised `error` there."""
        if self._scope and not self._scope.cancel_called:
            self._scope.cancel()
            self._failed(self, [error])

    def report_crash(self, error: BaseException) -> None:
        lost = self.inbox.lost
        message = f"{self.inbox.name} crashed: {describe(error)}"
        message += f"; a {lost} is lost" if lost else ""
        details = {"error": describe(error), "lost": lost, "where": locate(error), **self._where}
        emit("actor.crashed", message, "error", **details)

    async def live(self, started: Callable[[], None], *, restarted: bool) -> None:
        if restarted:
            self.restarts += 1
            message = f"{self.inbox.name} restarted"
            emit("actor.restarted", message, "info", lost=self._lost, **self._where)
        halt_current_supervisor.set(self._halt)
        with trio.CancelScope() as self._scope:
            started()
            try:
                actor = self.actor = self.build()
                if type(actor).run is Actor.run:
                    await self.inbox.deliver(actor.receive)
                async with trio.open_nursery() as nursery:
                    nursery.start_soon(actor.run)
                    await self.inbox.deliver(actor.receive)
            except BaseException as error:
                # A cancellation is not a failure, but one may arrive in a group with it.
                if failures := [e for e in leaves(error) if not isinstance(e, trio.Cancelled)]:
                    self._failed(self, failures)
            finally:
                self._scope = self.actor = None
                self._lost = self.inbox.lost
                self.inbox.actor_ended()
