"""What a bot reports. Logs, metrics and tests are all listeners to the same events."""

import logging
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from types import FrameType
from typing import Any, Literal

from attrs import frozen

from botkit.runtime import now
from botkit.secrets import scrub

Level = Literal["debug", "info", "warning", "error"]


@frozen
class Event:
    """One thing that happened: a sentence for people and fields for programs."""

    time: float
    level: Level
    name: str
    message: str
    fields: Mapping[str, Any]


class ReadRetry(Event):
    """A failed attempt at a read, which will be tried again. Its `RetryPolicy` gives it a name."""


class ReadUnavailable(Event):
    """A read that has given up. Its `RetryPolicy` gives it a name."""


Listener = Callable[[Event], object]

_listeners: ContextVar[tuple[Listener, ...]] = ContextVar("botkit.listeners", default=())
_log = logging.getLogger("botkit")


def emit(name: str, message: str, /, level: Level = "info", **fields: Any) -> None:
    """Report an event to every listener, or to the `botkit` logger if there is none."""
    report(Event(now(), level, name, message, fields))


def report(event: Event) -> None:
    """As `emit`, for an event that is already made."""
    _tell(_listeners.get() or (_to_logging,), event)


@contextmanager
def listen(listener: Listener) -> Iterator[None]:
    """Call `listener` with each event of this task and of the tasks it starts in the block."""
    token = _listeners.set((*_listeners.get(), listener))
    try:
        yield
    finally:
        _listeners.reset(token)


@contextmanager
def muted(when: Callable[[], bool]) -> Iterator[None]:
    """Keep the block's events from the listeners outside it, whenever `when()` is true.

    Listeners that are added inside the block still get them.
    """
    outside = _listeners.get()

    def gate(event: Event) -> None:
        if not when():
            _tell(outside, event)

    token = _listeners.set((gate,))
    try:
        yield
    finally:
        _listeners.reset(token)


def _tell(listeners: Iterable[Listener], event: Event) -> None:
    for listener in listeners:
        try:
            listener(event)
        except Exception as error:  # a full disk or closed pipe must not stop a cancel
            _log.error("a listener failed on %s: %s", event.name, describe(error))


def describe(error: BaseException) -> str:
    """One line about an exception, without URLs or secrets."""
    return scrub(f"{type(error).__name__}: {error}".removesuffix(": "))


def locate(error: BaseException) -> list[str]:
    """Where an exception came from, innermost last. No source text and no variables."""
    return places(traceback.walk_tb(error.__traceback__))


def places(frames: Iterable[tuple[FrameType, int]]) -> list[str]:
    """The file, line and function of the last few frames."""
    return [
        f"{Path(frame.f_code.co_filename).name}:{line} in {frame.f_code.co_name}"
        for frame, line in frames
    ][-8:]


def _to_logging(event: Event) -> None:
    _log.log(getattr(logging, event.level.upper()), "%s: %s", event.name, event.message)
