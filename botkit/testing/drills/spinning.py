"""Noticing a bot that loops without ever waiting, for which virtual time would stand still."""

from collections.abc import Callable
from math import nan

import trio
from attrs import define, field

from botkit.events import places

MOST_STEPS_AT_ONCE = 50_000  # the example bots take some hundreds


@define(eq=False)
class SpinDetector(trio.abc.Instrument):
    """Calls `fail` once tasks have taken too many steps at one instant, and says where."""

    fail: Callable[[str], None]
    _instant: float = field(default=nan, init=False)
    _steps: int = field(default=0, init=False)

    def before_task_step(self, task: trio.lowlevel.Task) -> None:
        if (instant := trio.current_time()) != self._instant:
            self._instant, self._steps = instant, 0
        self._steps += 1
        if self._steps == MOST_STEPS_AT_ONCE:
            self.fail(f"it spins without ever waiting, at {_place_of(task)}")


def _place_of(task: trio.lowlevel.Task) -> str:
    """The functions in which a task is waiting, outermost first, without trio's own."""
    own = (
        (frame, line)
        for frame, line in task.iter_await_frames()
        if not frame.f_globals["__name__"].startswith("trio.")
    )
    return "; ".join(places(own))
