"""The class with which a bot's author builds a supervision tree, and gives it orders."""

from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, MutableMapping
from functools import partial
from typing import Any, ParamSpec, TypeVar, final

import trio

from botkit.actors.actor import Actor, Gauge
from botkit.actors.detached import Detached
from botkit.actors.errors import CleanupUnconfirmed
from botkit.actors.mailbox import Address, Inbox
from botkit.actors.policies import RestartPolicy, ResumePolicy
from botkit.actors.statistics import SupervisorStatistics, statistics_of
from botkit.actors.supervision import Supervision
from botkit.actors.worker import Worker
from botkit.events import emit

M = TypeVar("M")
P = ParamSpec("P")


@final
class Supervisor:
    """Runs actors, restarts those that crash, and halts them without ending the process.

    Its children start in the order they were added, and stop in reverse.

    Args:
        name: What events and latches call it. No other supervisor in its tree may have it.
        cleanup: Undoes what the actors left in the world, and returns only when that is certain.
            It runs after every halt and at the stop, and is tried again for as long as it raises.
        leftovers: Names what `cleanup` has yet to undo, for a stop that runs out of time.
        still_clean: Checks that the clean-up still holds, since a reorg can undo a cancel. It is
            awaited every `recheck_seconds` of a halt and once more at the stop. When it returns
            False, `cleanup` runs again.
        foreign: Names what the bot can see and may not undo, such as another program's offers. A
            stop that finds any is not clean.
        permanent: If true, it never halts its own actors, and restarts them without limit. Each
            halt goes to its nested supervisors instead.
        restart: Which actors a crash restarts, how soon, and how many crashes make a halt.
        resume: How it comes back from an `Outage`.

    Its own actors have ended by the time `cleanup` runs. So put an actor that `cleanup` needs,
    such as a `Sender`, under a `permanent` parent.

    Example:
        >>> from botkit.testing import simulate, supervised
        >>> async def cancel_offers():
        ...     print("nothing is live")
        >>> async def main():
        ...     root = Supervisor("root", cleanup=cancel_offers)
        ...     async with supervised(root) as events:
        ...         root.halt("the price jumped")
        ...         await events.next("cleanup.confirmed")
        ...         print("halted")
        >>> simulate(main)
        nothing is live
        halted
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
        self._supervision = Supervision(
            name,
            cleanup=cleanup,
            leftovers=leftovers,
            still_clean=still_clean,
            recheck_seconds=recheck_seconds,
            foreign=foreign,
            permanent=permanent,
            restart=restart or RestartPolicy(),
            resume=resume or ResumePolicy(),
        )
        self._actors_named: Counter[str] = Counter()

    def add(self, actor: Callable[P, Actor[M]], /, *args: P.args, **kwargs: P.kwargs) -> Address[M]:
        """Supervise `actor(*args, **kwargs)`, and return its address.

        The actor is built anew for every start, from the very same arguments.

        Raises:
            TypeError: If `actor` is not an `Actor` class. Pass the class, not an instance.
            RuntimeError: If the supervisor is running. Use `add_keyed` then.
        """
        reserved = self._supervision.reserved
        inbox = next((inbox for kind, inbox in reserved if kind is actor), None)
        if inbox:
            reserved.remove((actor, inbox))
        inbox = inbox or self._new_inbox(actor)
        self._add_fixed(Worker(self._supervision, partial(actor, *args, **kwargs), inbox))
        return Address(inbox)

    def reserve(self, actor: Callable[..., Actor[M]], /) -> Address[M]:
        """The address that the next `add` of this class will have, for actors added before it."""
        self._supervision.reserved.append((actor, inbox := self._new_inbox(actor)))
        return Address(inbox)

    def address(self, actor: Callable[..., Actor[M]], /) -> Address[M]:
        """The address of the actor of this class or a subclass, here or below.

        Raises `LookupError` unless there is exactly one.
        """
        return Address(self._only(self._supervision.subtree_workers(), actor).inbox)

    def nest(self, supervisor: "Supervisor") -> "Supervisor":
        """Make `supervisor` a child of this one, and return it. Its halts stay its own.

        Raises:
            RuntimeError: If this supervisor is running. Use `nest_keyed` then.
        """
        self._add_fixed(supervisor._supervision)
        for supervision in supervisor._supervision.subtree():
            supervision.tree = self._supervision.tree
        return supervisor

    def add_keyed(
        self, key: str, actor: Callable[P, Actor[M]], /, *args: P.args, **kwargs: P.kwargs
    ) -> Address[M]:
        """As `add`, at any time and until `remove(key)`. It is named as in `Balance[key]`.

        If the key has an actor of this class already, that one's address is returned, so an actor
        that adds others can do the same after each of its own restarts. If it has another kind of
        child, this raises `ValueError`.
        """
        kind, children = _actor_class(actor), self._supervision.children
        name = f"{kind.__name__}[{key}]"
        if (worker := children.find(key)) is None:
            build = partial(actor, *args, **kwargs)
            children.add(worker := Worker(self._supervision, build, Inbox(name, kind.mailbox)), key)
        if not (isinstance(worker, Worker) and worker.inbox.name == name):
            raise ValueError(f"{self.name} has another kind of child with the key {key!r}")
        return Address(worker.inbox)

    def nest_keyed(self, supervisor: "Supervisor") -> None:
        """As `nest`, at any time and until `remove(supervisor.name)`. Give it its actors first.

        It is for one of many things, such as markets, whose failures must not touch each other. One
        that is added during a stop never runs, but does clean up.

        Raises:
            ValueError: If this supervisor is `permanent`, or if the tree has that name already.
        """
        if self._supervision.permanent:
            raise ValueError(f"{self.name} never halts, so a new branch could miss a halt")
        tree, branch = self._supervision.tree, supervisor._supervision
        if any(supervision.name in tree.names for supervision in branch.subtree()):
            raise ValueError("each supervisor in a tree needs a name of its own")
        for supervision in branch.subtree():
            supervision.tree = tree
            tree.names.add(supervision.name)
        self._supervision.children.add(branch, supervisor.name)
        branch.restore_latches()

    async def remove(self, key: str) -> None:
        """End a keyed child for good, if there is one. It goes even if this call is cancelled.

        This returns once it has ended. A supervisor ends when its clean-up is confirmed, however
        long that takes.
        """
        await self._supervision.children.remove(key)

    def keys(self) -> set[str]:
        """The keys of its keyed children, those that are being removed too."""
        return self._supervision.children.keys()

    def replace(
        self, actor: Callable[P, Actor[M]], /, *args: P.args, **kwargs: P.kwargs
    ) -> Address[M]:
        """From now on, build the actor of this class from these arguments, at the same address.

        It is for a change of settings. A running actor is cancelled at once, and starts anew with
        an empty mailbox. Nothing is cleaned up, and no crash is counted. Actors that are replaced
        together have all ended before any starts. During a halt only the arguments change.

        Raises `LookupError` unless `add` gave this supervisor exactly one actor of that class.
        """
        children = self._supervision.children
        worker = self._only(
            [found for found in children.fixed_workers() if found.kind is actor], actor
        )
        worker.build = partial(actor, *args, **kwargs)
        children.renew(worker)
        return Address(worker.inbox)

    def halt(self, reason: str) -> None:
        """Cancel the actors now, clean up, and stay halted until `resume`.

        It returns at once, without waiting for the clean-up. `reason` is shown to the operator.
        """
        self._supervision.halt(reason)

    def resume(self) -> None:
        """End every halt here and below, each as soon as its clean-up is confirmed."""
        for supervision in self._supervision.subtree():
            supervision.resume()

    def stop(self, deadline_seconds: float = 20, *, clean_up: bool = True) -> None:
        """Halt the whole tree for good, which ends `run`. Calling it again changes nothing.

        Args:
            deadline_seconds: After this long, `run` gives up on the clean-up and raises
                `CleanupUnconfirmed`.
            clean_up: If false, as after a one-shot job that is meant to last, what the actors did
                is left in the world. A supervisor that is halting already cleans up all the same.
        """
        tree = self._supervision.tree
        if tree.stop_requested.is_set():
            return
        tree.stop_seconds, tree.cleans_up = deadline_seconds, clean_up
        tree.stop_requested.set()
        for supervision in () if clean_up else tree.root.subtree():
            if supervision.state.phase == "running":
                supervision.caretaker.cleanup = supervision.caretaker.still_clean = None

    def statistics(self) -> list[SupervisorStatistics]:
        """The state of this supervisor, and then of all below it."""
        return [statistics_of(supervision) for supervision in self._supervision.subtree()]

    def gauges(self) -> list[Gauge]:
        """The gauges of every running actor, here and below."""
        workers = self._supervision.subtree_workers()
        return [gauge for worker in workers for gauge in worker.gauges()]

    def leftovers(self) -> list[str]:
        """What may be live if the process ended now, here and below."""
        names = []
        for supervision in self._supervision.unclean():
            names += list(supervision.leftovers()) or [supervision.name]
        for supervision in self._supervision.subtree():
            names += supervision.foreign()
            names += [f"the actor {name}, which does not end" for name in supervision.lingering()]
        return names

    async def run(
        self,
        latches: MutableMapping[str, str] | None = None,
        *,
        quiet: bool = False,
        task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED,
    ) -> None:
        """Run the tree until `stop`. Call it on the root alone.

        Cancelling this call is a `stop` too: clean-up is shielded until the deadline, which holds
        even if an actor never ends. `nursery.start` returns once the actors have started.

        Args:
            latches: Keeps the reason for each latched halt, by supervisor name. Pass one that is
                stored, and a latch outlives the process.
            quiet: If true, neither the start nor a clean stop is reported.

        Raises:
            CleanupUnconfirmed: If anything may still be live at the end.
            ValueError: If two supervisors share a name, or a reserved address has no actor.
        """
        root, tree = self._supervision, self._supervision.tree
        self._check_wiring()
        if latches is not None:
            latches.update(tree.latches)
            tree.latches = latches
        if not quiet:
            emit("bot.started", f"{self.name} started", bot=self.name)
        root.restore_latches()
        if tree.stop_requested.is_set():
            root.stop()

        started = trio.Event()

        def ended() -> None:
            started.set()
            tree.stop_requested.set()

        task = Detached(partial(root.live, started.set, lambda: None), ended)
        try:
            await started.wait()
            task_status.started()
            await tree.stop_requested.wait()
        finally:
            if root.state.phase != "stopped":
                root.stop()
            await task.join(tree.stop_seconds)
            self._report_stop(quiet)

    def _check_wiring(self) -> None:
        subtree, tree = list(self._supervision.subtree()), self._supervision.tree
        tree.names = {supervision.name for supervision in subtree}
        if len(tree.names) < len(subtree):
            raise ValueError("each supervisor in a tree needs a name of its own")
        for _, inbox in (pair for supervision in subtree for pair in supervision.reserved):
            raise ValueError(f"an address is reserved for {inbox.name}, which was never added")

    def _report_stop(self, quiet: bool) -> None:
        if leftovers := self.leftovers():
            error = CleanupUnconfirmed(leftovers)
            emit("bot.stopped", str(error), "error", bot=self.name, leftovers=leftovers)
            raise error
        if not quiet:
            how = "cleanly" if self._supervision.tree.cleans_up else "and left its work in place"
            emit("bot.stopped", f"{self.name} stopped {how}", bot=self.name, leftovers=[])

    def _only(self, workers: Iterable[Worker], actor: object) -> Worker:
        kind = _actor_class(actor)
        found = [worker for worker in workers if issubclass(worker.kind, kind)]
        if len(found) != 1:
            raise LookupError(f"{self.name} has {len(found)} actors of the class {kind.__name__}")
        return found[0]

    def _new_inbox(self, actor: object) -> Inbox:
        kind = _actor_class(actor)
        self._actors_named[kind.__name__] += 1
        count = self._actors_named[kind.__name__]
        return Inbox(kind.__name__ + (f"-{count}" if count > 1 else ""), kind.mailbox)

    def _add_fixed(self, child: Worker | Supervision) -> None:
        if self._supervision.state.started:
            raise RuntimeError(f"add every child of {self.name} before it runs, or give it a key")
        self._supervision.children.add(child)


def _actor_class(actor: object) -> type[Actor[Any]]:
    if not (isinstance(actor, type) and issubclass(actor, Actor)):
        raise TypeError("add takes an Actor class and its arguments: `add(Planner, config)`")
    return actor
