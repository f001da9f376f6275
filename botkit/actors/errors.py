"""The ways an actor, an `ask` or a stop can end badly."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from typing import Any, Literal

import trio

halt_current_supervisor: ContextVar[Callable[[str], None]] = ContextVar("botkit.halt")


class Halt(BaseException):
    """Raise this in an actor when going on is unsafe. The halt is latched until `resume`.

    It takes effect as it is created, so nothing on its way up can lose it: not a bare `except`,
    nor an `await` in a `finally` that turns it into `Cancelled`. For trouble that will pass by
    itself, see `Outage`.
    """

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        halt = halt_current_supervisor.get(None)
        if halt and trio.lowlevel.in_trio_task():
            halt(reason)


class Outage(Exception):
    """Something the actor depends on is unavailable.

    If it escapes an actor, the supervisor halts, probes, and resumes by itself. Unlike `Halt`, it
    may be caught by an actor that can do without.
    """

    @property
    def fields(self) -> Mapping[str, Any]:
        """Details for the events that report this outage."""
        return {}


class NoReply(Exception):
    """An `ask` got no answer.

    Attributes:
        why: "timeout"; "died", if the actor ended while it held the request; or "dropped", if the
            mailbox was full or the actor halted. Unless it was dropped, the request may have been
            acted on.
    """

    def __init__(self, actor: str, why: Literal["timeout", "died", "dropped"]) -> None:
        explanation = {
            "timeout": "did not reply in time",
            "died": "ended before it replied",
            "dropped": "never saw the request",
        }
        super().__init__(f"{actor} {explanation[why]}")
        self.why = why


class Stuck(Exception):
    """What an actor crashes with when it passes its `message_deadline_seconds`."""


class CleanupUnconfirmed(Exception):
    """Raised by `Supervisor.run` when a stop could not confirm that nothing is left.

    Attributes:
        leftovers: Names what may still be live, for an operator to see to.
    """

    def __init__(self, leftovers: Sequence[str]) -> None:
        super().__init__(f"clean-up was not confirmed; may still be live: {', '.join(leftovers)}")
        self.leftovers = leftovers


def leaves(error: BaseException) -> Iterator[BaseException]:
    """The exceptions inside any nesting of groups."""
    if isinstance(error, BaseExceptionGroup):
        for member in error.exceptions:
            yield from leaves(member)
    else:
        yield error
