"""Turning the signals that would end a process into an orderly stop."""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import trio


@contextmanager
def stop_on_signals(stop: Callable[[], object]) -> Iterator[None]:
    """Call `stop` on SIGTERM, SIGINT or, unless under `nohup`, SIGHUP.

    After one has come, these signals are ignored for good: the process is on its way out, and a
    second must cut short neither its clean-up nor its exit code. That rules out
    `trio.open_signal_receiver`, which re-raises unread signals as it closes.
    """
    token = trio.lowlevel.current_trio_token()
    numbers = [signal.SIGTERM, signal.SIGINT]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        numbers.append(signal.SIGHUP)

    came: list[int] = []

    def handle(number: int, _frame: object) -> None:
        came.append(number)
        token.run_sync_soon(stop)

    previous = {number: signal.signal(number, handle) for number in numbers}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, signal.SIG_IGN if came else handler)
