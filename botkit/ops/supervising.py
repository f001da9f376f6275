"""Running a supervisor as a process does: alone in its folder, and obeying halts and signals."""

from collections.abc import Awaitable, Callable, Iterator, MutableMapping
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, TypeVar, overload

import trio

from botkit.actors import Supervisor, stop_on_signals
from botkit.actors.errors import leaves
from botkit.events import Event, listen
from botkit.ops.bot import Invocation
from botkit.ops.control import Control
from botkit.ops.errors import CommandFailed
from botkit.ops.latches import WHOLE_BOT
from botkit.ops.watchdog import watched

T = TypeVar("T")


@overload
async def supervise(
    call: Invocation[Any], root: Supervisor, *, stop_seconds: float = 20
) -> None: ...
@overload
async def supervise(
    call: Invocation[Any],
    root: Supervisor,
    work: Callable[[], Awaitable[T]],
    *,
    stop_seconds: float = 20,
) -> T: ...
async def supervise(
    call: Invocation[Any],
    root: Supervisor,
    work: Callable[[], Awaitable[Any]] | None = None,
    *,
    stop_seconds: float = 20,
) -> Any:
    """Run `root` so that it respects every halt, until a signal or until `work` returns its result.

    It takes the state folder's lock, unless the caller holds `call.folder.lock()` already. Without
    `work`, a halt leaves `root` halted until `resume`, as in `start`. With `work`, a latched halt
    raises `CommandFailed` before anything runs; so does a later halt, outage or signal, once it has
    cancelled `work`. In an emergency command, which only cancels, no halt prevents `work`.

    It always ends by stopping `root`, and raises `CleanupUnconfirmed` after `stop_seconds`.
    """
    with ExitStack() as stack:
        if not call.folder.locked:
            stack.enter_context(call.folder.lock())
        try:
            if work is None:
                return await _until_a_signal(call, root, stop_seconds)
            return await _until_done(call, root, work, stop_seconds)
        except BaseExceptionGroup as group:
            failures = (error for error in leaves(group) if not isinstance(error, trio.Cancelled))
            failure = next(failures, group)
        raise failure


@contextmanager
def stoppable(
    call: Invocation[Any],
    root: Supervisor,
    stop_seconds: float,
    on_signal: Callable[[], object] = lambda: None,
) -> Iterator[None]:
    """In this block a signal stops `root`, and no stuck output or blocked loop can prevent that."""

    def stop() -> None:
        on_signal()
        root.stop(stop_seconds)

    with call.printer.detached(), stop_on_signals(stop), watched(root, stop_seconds, call.printer):
        yield


async def _until_a_signal(call: Invocation[Any], root: Supervisor, stop_seconds: float) -> None:
    with stoppable(call, root, stop_seconds):
        answerer = partial(call.bot.answer, call, root) if call.bot.answer else None
        control = Control(call.folder, root, root.halt, answerer)
        async with trio.open_nursery() as nursery:
            await nursery.start(control.serve)
            await root.run(control.latches)
            nursery.cancel_scope.cancel()


async def _until_done(
    call: Invocation[Any], root: Supervisor, work: Callable[[], Awaitable[T]], stop_seconds: float
) -> T:
    working = trio.CancelScope()
    interruptions: list[str] = []

    def interrupt(why: str) -> None:
        interruptions.append(why)
        working.cancel()

    def halt(reason: str) -> None:
        interrupt(f"{call.bot.name} is halted until `resume`: {reason}")
        latches[WHOLE_BOT] = reason
        root.halt(reason)

    def notice_halts(event: Event) -> None:
        if event.name == "bot.halted":
            interrupt(event.message)

    control = None if call.emergency else Control(call.folder, root, halt)
    latches: MutableMapping[str, str] = control.latches if control else {}
    if latches:
        reason = next(iter(latches.values()))
        raise CommandFailed(f"{call.bot.name} is halted until `resume`: {reason}")
    with (
        stoppable(call, root, stop_seconds, lambda: interrupt("interrupted")),
        listen(notice_halts),
    ):
        async with trio.open_nursery() as nursery:
            await nursery.start(root.run, latches)
            try:
                with working:
                    # Orders end with the work. A finished command may leave its offers up, so
                    # its stop confirms nothing: `halt` waits for the lock and cleans up itself.
                    async with trio.open_nursery() as orders:
                        if control:
                            await orders.start(control.serve)
                        result = await work()
                        orders.cancel_scope.cancel()
            finally:
                root.stop(stop_seconds)
    if interruptions:
        raise CommandFailed(interruptions[0])
    return result
