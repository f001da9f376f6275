"""Events on standard output: a line each, for people or as JSON."""

import json
import os
import shutil
import sys
from collections.abc import Callable, Container, Iterable, Mapping, Sequence, Set
from contextlib import AbstractContextManager
from datetime import UTC, datetime
from math import isfinite
from typing import Any

from botkit.events import Event, Level
from botkit.ops.outlet import Outlet
from botkit.runtime import now

_COLOURS = {"debug": "2", "info": "36", "warning": "33", "error": "31"}
_PROGRESS_SECONDS = 10
_SAFE_INTEGER = 2**53  # above this, a JSON reader that uses doubles would round


def plain(text: str) -> str:
    """Text that cannot move a terminal's cursor or forge a second line."""
    return "".join(
        char if char.isprintable() else char.encode("unicode_escape").decode() for char in text
    )


def jsonable(value: object) -> object:
    """A value as JSON events show it.

    Bytes become hex, and sets become lists. Integers above 2**53, infinities and NaN become text.
    """
    if isinstance(value, bytes):
        return "0x" + value.hex()
    if isinstance(value, Mapping):
        return {_json_key(key): jsonable(item) for key, item in value.items()}
    if isinstance(value, Set):
        return sorted(map(jsonable, value), key=str)
    if isinstance(value, list | tuple):
        return [jsonable(item) for item in value]
    if isinstance(value, int) and abs(value) > _SAFE_INTEGER:
        return str(value)
    if isinstance(value, float) and not isfinite(value):
        return str(value)
    return value


def _json_key(key: object) -> object:
    shown = jsonable(key)
    return shown if isinstance(shown, str | int | float | None) else str(shown)


def table(rows: Sequence[Sequence[object]], right: Container[int] = ()) -> list[str]:
    """Lay out rows as lines of text with aligned columns.

    `right` has the numbers, from 0, of the columns to align to the right. Control characters in a
    cell are escaped. Raises `ValueError` if the rows differ in length.
    """
    cells = [[plain(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return [
        "  ".join(
            cell.rjust(widths[column]) if column in right else cell.ljust(widths[column])
            for column, cell in enumerate(row)
        ).rstrip()
        for row in cells
    ]


class Printer:
    """A listener that prints events on standard output. A command has one as `call.printer`.

    Args:
        as_json: Print one JSON object a line, and not text for people.
        verbose: Print debug events too.
        illustrate: Gives lines to print under an event, in text for people.

    An event with a `progress` field from 0 to 1 is a bar on a terminal, and elsewhere a line at
    most every ten seconds. Use `say` and `result` in place of `print`, which would spoil the JSON
    and can block the event loop.
    """

    def __init__(
        self,
        *,
        as_json: bool = False,
        verbose: bool = False,
        illustrate: Callable[[Event], Iterable[str]] = lambda event: (),
    ) -> None:
        self.as_json = as_json
        self._verbose = verbose
        self._illustrate = illustrate
        self._terminal = sys.stdout is not None and sys.stdout.isatty() and not as_json
        self._colour = self._terminal and not os.environ.get("NO_COLOR")
        self._bar_shown = False
        self._outlet = Outlet(lambda: sys.stdout)
        self._progress_shown_at: dict[object, float] = {}

    def __call__(self, event: Event) -> None:
        if event.level == "debug" and not self._verbose:
            return
        if "progress" in event.fields and not self._show_progress(event):
            return
        time = datetime.fromtimestamp(event.time, UTC)
        if self.as_json:
            stamp = time.isoformat(timespec="milliseconds").replace("+00:00", "Z")
            head = {"time": stamp, "level": event.level, "event": event.name}
            line = {**head, "message": event.message, **event.fields, **head}
            self._write(json.dumps(jsonable(line), default=str))
            return
        name = f"{event.name:<19}"
        if self._colour:
            name = f"\x1b[{_COLOURS[event.level]}m{name}\x1b[0m"
        extra = [" " * 10 + plain(line) for line in self._illustrate(event)]
        self._write("\n".join([f"{time:%H:%M:%S}  {name} {plain(event.message)}", *extra]))

    def say(self, *lines: str) -> None:
        """Print lines for people, with control characters escaped. In JSON it prints nothing."""
        if not self.as_json:
            self._write("\n".join(map(plain, lines)))

    def result(
        self, name: str, lines: Sequence[str], /, level: Level = "info", **fields: Any
    ) -> None:
        """Print a command's result: `lines` for people, or in JSON the event `name` with `fields`.

        The first line is the event's message, so there must be one. Other listeners do not get it.
        """
        self.say(*lines)
        if self.as_json:
            self(Event(now(), level, name, lines[0], fields))

    def _show_progress(self, event: Event) -> bool:
        """Draw the bar, or say whether the event is due to be printed as a line."""
        if self._terminal:
            done = round(20 * event.fields["progress"])
            line = f"[{'#' * done:-<20}] {plain(event.message)}"
            self._write(line[: shutil.get_terminal_size().columns - 1], end="")
            self._bar_shown = True
            return False
        source = event.fields.get("name")
        if due := event.time - self._progress_shown_at.get(source, 0) >= _PROGRESS_SECONDS:
            self._progress_shown_at[source] = event.time
        return due

    def detached(self) -> AbstractContextManager[None]:
        """In this block a thread does the writing, so a stuck pipe cannot hold up a cancel.

        If ten thousand lines are waiting, later ones are dropped.
        """
        return self._outlet.detached()

    def flush(self) -> None:
        """Wait for detached lines to be written, for two seconds at most."""
        self._outlet.flush()

    def _write(self, text: str, end: str = "\n") -> None:
        erase, self._bar_shown = "\r\x1b[K" if self._bar_shown else "", False
        self._outlet.write(erase + text + end)
