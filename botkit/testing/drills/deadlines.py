"""What must become true within so many seconds."""

from collections.abc import Callable, Iterable, Iterator

from attrs import field, frozen

from botkit.events import Event


@frozen
class Deadline:
    """`holds` must become true `within_seconds`, counted from when `whenever` does.

    `whenever` is a function, and the count starts again each time that is false. Or it is an
    event's name, and the count runs from such an event. `what` is for the report:

        Deadline("the offer is gone", lambda: not self.offer(), 60, whenever=lambda: process.halted)
    """

    what: str
    holds: Callable[[], object]
    within_seconds: float
    whenever: Callable[[], object] | str = field(kw_only=True)


class Timekeeper:
    """Times a list of deadlines."""

    def __init__(self, deadlines: Iterable[Deadline]) -> None:
        self._deadlines = list(deadlines)
        self._counting_since: list[float | None] = [None] * len(self._deadlines)

    def missed(self, event: Event | None, now: float) -> Iterator[str]:
        """Look at each deadline, and yield a message for any that has run out."""
        for index, deadline in enumerate(self._deadlines):
            since = self._counting_since[index]
            if isinstance(deadline.whenever, str):
                due = since is not None or (event is not None and event.name == deadline.whenever)
            else:
                due = bool(deadline.whenever())
            if not due or deadline.holds():
                self._counting_since[index] = None
            elif since is None:
                self._counting_since[index] = now
            elif now - since > deadline.within_seconds:
                yield f"a deadline of {deadline.within_seconds:g} s was missed: {deadline.what}"
