"""Threads that report a blocked event loop, and end a process that cannot end itself."""

import faulthandler
import os
import select
import signal
import socket
import sys
import threading
import time
import traceback
from collections.abc import Awaitable, Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar, copy_context
from typing import NoReturn

import trio

from botkit.actors import Supervisor
from botkit.events import emit, places
from botkit.ops.output import Printer

BLOCKED_SECONDS = 5.0
_TICK_SECONDS = 0.25
_GRACE_SECONDS = 1  # past the stop deadline, for a loop that is not blocked to end by itself
_LAST_RESORT_SECONDS = 5
_LEAVING_SECONDS = 2
_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)

_command: ContextVar[ExitStack | None] = ContextVar("botkit.command", default=None)


def run_to_the_end(command: Callable[[], Awaitable[int]], printer: Printer) -> int:
    """`trio.run`, except that a task which outlives the command cannot keep the process alive."""
    timers: list[threading.Timer] = []

    async def main() -> int:
        with ExitStack() as until_the_command_ends:
            _command.set(until_the_command_ends)
            code = await command()
        timers.append(threading.Timer(_LEAVING_SECONDS, _exit, [code, printer]))
        timers[0].start()
        return code

    try:
        return trio.run(main)
    finally:
        for timer in timers:
            timer.cancel()


@contextmanager
def watched(root: Supervisor, stop_seconds: float, printer: Printer) -> Iterator[None]:
    """Watch the loop, and hold a signal to `stop_seconds`. Enter it inside `stop_on_signals`.

    Under `run_to_the_end` the watch lasts as long as the command, whose closing may hang too.
    """
    watchdog = _Watchdog(root, stop_seconds, printer)
    with ExitStack() as stack:
        (_command.get() or stack).enter_context(watchdog.running())
        for number in _STOP_SIGNALS:
            if callable(handler := signal.getsignal(number)):
                signal.signal(number, watchdog.before(handler))
                stack.callback(signal.signal, number, handler)
        yield


class _Watchdog:
    def __init__(self, root: Supervisor, stop_seconds: float, printer: Printer) -> None:
        self._root = root
        self._stop_seconds = stop_seconds
        self._printer = printer
        self._token = trio.lowlevel.current_trio_token()
        self._loop_thread = threading.get_ident()
        self._answered = threading.Event()
        self._last_resort_is_set = False

    @contextmanager
    def running(self) -> Iterator[None]:
        # Python's own handlers wait for the blocked thread. The wakeup descriptor does not.
        signals, wakeup = socket.socketpair()
        wakeup.setblocking(False)
        previous = signal.set_wakeup_fd(wakeup.fileno(), warn_on_full_buffer=False)
        thread = threading.Thread(
            target=copy_context().run, args=[self._watch, signals], name="botkit watchdog"
        )
        thread.start()
        try:
            yield
        finally:
            signal.set_wakeup_fd(previous)
            wakeup.close()
            thread.join()
            signals.close()
            if self._last_resort_is_set:
                faulthandler.cancel_dump_traceback_later()

    def before(self, handler: Callable[..., object]) -> Callable[..., object]:
        """`handler`, after setting a timer that works even if no Python thread can run.

        A runaway regular expression, for one, runs signal handlers but never lets go of the GIL.
        """

        def handle(*arguments: object) -> None:
            if not self._last_resort_is_set:
                self._last_resort_is_set = True
                seconds = self._stop_seconds + _LAST_RESORT_SECONDS
                with suppress(RuntimeError, OSError, ValueError):  # standard error is closed
                    faulthandler.dump_traceback_later(seconds, exit=True)
            handler(*arguments)

        return handle

    def _watch(self, signals: socket.socket) -> None:
        poll = select.poll()
        poll.register(signals, select.POLLIN)
        silent_seconds, exit_at = 0.0, float("inf")
        self._answered.set()
        while True:
            began = time.monotonic()
            if poll.poll(1000 * _TICK_SECONDS):
                if not (numbers := signals.recv(64)):
                    return
                self._token.run_sync_soon(lambda: None)  # trio has lent us its way to be woken
                if any(number in _STOP_SIGNALS for number in numbers):
                    exit_at = min(exit_at, time.monotonic() + self._stop_seconds + _GRACE_SECONDS)
                continue
            if self._answered.is_set():
                if silent_seconds >= BLOCKED_SECONDS:
                    message = f"the event loop runs again, after {silent_seconds:.0f} s"
                    emit("loop.unblocked", message, "warning", seconds=silent_seconds)
                silent_seconds = 0
                self._answered.clear()
                self._token.run_sync_soon(self._answered.set)
            else:
                # Counted in this thread's ticks, so that time spent suspended does not count.
                before, silent_seconds = silent_seconds, silent_seconds + _TICK_SECONDS
                if before < BLOCKED_SECONDS <= silent_seconds:
                    where = self._where()
                    message = f"the event loop is blocked at {where[-1]}; nothing can be cancelled"
                    emit("loop.blocked", message, "error", where=where)
            if began >= exit_at:
                self._give_up()

    def _where(self) -> list[str]:
        frames = traceback.walk_stack(sys._current_frames()[self._loop_thread])
        return places(reversed(list(frames)))

    def _give_up(self) -> NoReturn:
        name, where = self._root.name, self._where()
        leftovers = [name]
        with suppress(Exception):  # the bot's own code, called from a thread that it never expected
            leftovers = self._root.leftovers()
        message = f"{name} did not stop in time, and is ended at {where[-1]}"
        message += f"; may still be live: {', '.join(leftovers)}" if leftovers else ""
        with self._printer.detached():
            emit("bot.stopped", message, "error", bot=name, leftovers=leftovers, where=where)
            _exit(1, self._printer)


def _exit(code: int, printer: Printer) -> NoReturn:
    printer.flush()
    if sys.stdout:  # what `print` has buffered; from a thread, since the pipe may be stuck
        flusher = threading.Thread(target=sys.stdout.flush, daemon=True)
        flusher.start()
        flusher.join(_TICK_SECONDS)
    os._exit(code)
