"""A standard stream that may be closed, full or stuck."""

import os
import select
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from threading import Condition, Thread
from typing import TextIO

_MOST_WAITING = 10_000
_LAST_LINES_SECONDS = 2


class Outlet:
    """Writes to whatever `stream` returns. A failed write loses its own text, and no later one."""

    def __init__(self, stream: Callable[[], TextIO | None]) -> None:
        self._stream = stream
        self._detached = 0
        self._waiting = deque[str]()  # the first is being written
        self._changed = Condition()
        self._writer_runs = False
        self._line_is_cut = False

    def write(self, text: str) -> None:
        """Write now, or raise `OSError`. While detached, it neither waits nor raises."""
        with self._changed:
            if self._detached or self._waiting:
                self._enqueue(text)
                return
        with suppress(BrokenPipeError):  # the reader has gone, as `head` does
            self._put(text)

    @contextmanager
    def detached(self) -> Iterator[None]:
        """Write from a thread during the block, and `flush` after it."""
        self._detached += 1
        try:
            yield
        finally:
            self._detached -= 1
            if not self._detached:
                self.flush()

    def flush(self) -> None:
        """Wait for the thread to catch up, but not for long."""
        with self._changed:
            self._changed.notify_all()
            self._changed.wait_for(lambda: not self._waiting, _LAST_LINES_SECONDS)

    def _enqueue(self, text: str) -> None:
        if len(self._waiting) < _MOST_WAITING:
            self._waiting.append(text)
            self._changed.notify_all()
        if not self._writer_runs:
            Thread(target=self._drain, name="botkit output", daemon=True).start()
            self._writer_runs = True

    def _drain(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting or not self._detached)
                if not self._waiting:
                    self._writer_runs = False
                    return
            with suppress(OSError, ValueError):
                self._put(self._waiting[0])
            with self._changed:
                self._waiting.popleft()
                self._changed.notify_all()

    def _put(self, text: str) -> None:
        if (stream := self._stream()) is None:
            return
        try:
            descriptor = stream.fileno()
        except OSError:  # not a file, so it cannot be full or stuck
            stream.write(text)
            return
        if not self._waiting:
            stream.flush()  # what `print` has buffered comes first
        # Past the stream's buffer: Python would flush that as it exits, and hang or exit 120.
        data = ("\n" * self._line_is_cut + text).encode(stream.encoding, "replace")
        while data:
            try:
                written = os.write(descriptor, data)
            except BlockingIOError:
                select.select([], [descriptor], [])
            else:
                self._line_is_cut = written < len(data) and not data[:written].endswith(b"\n")
                data = data[written:]
