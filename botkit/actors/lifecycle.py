"""A supervisor's life, as a table and one pure step.

    new       it has not started, and an earlier process may have left something to clean up
    running   its actors run
    ending    they are cancelled, and being joined
    cleaning  the clean-up is tried until it is confirmed
    halted    it is clean; it waits to resume, and may watch that it stays clean
    checking  it is stopping from a halt, and looks once more
    stopped   it is clean and has ended. A parent may start it again

An order (halt, resume, stop) only changes what is wanted, so none is lost, in whichever phase it
comes. `TRANSITIONS` then says where each phase goes, on what is wanted or on work that has ended.
"""

from collections.abc import Mapping
from typing import Literal, assert_never

from attrs import evolve, frozen

Phase = Literal["new", "running", "ending", "cleaning", "halted", "checking", "stopped"]
Wanted = Literal["to run", "to halt", "to stop"]
Progress = Literal["actors ended", "clean", "not clean"]
Order = Literal["start", "resume", "recovered", "stop"]
Action = Literal[
    "run actors",
    "cancel actors",  # all at once
    "end actors",  # one by one, last first
    "end branches",  # that never ran, and so have yet to clean up
    "clean up",
    "wait",  # probe if it is only an outage, and watch that it stays clean
    "look once more",  # after each branch, which has stopped, has been started to do the same
    "finish",
    "report halt",
    "report resume",
    "report undone",
]

TRANSITIONS: Mapping[tuple[Phase, Wanted | Progress], tuple[Phase, tuple[Action, ...]]] = {
    ("new", "to run"): ("running", ("run actors",)),
    ("new", "to halt"): ("ending", ("end branches",)),
    ("new", "to stop"): ("ending", ("end branches",)),
    ("running", "to halt"): ("ending", ("cancel actors",)),
    ("running", "to stop"): ("ending", ("end actors",)),
    ("ending", "actors ended"): ("cleaning", ("clean up",)),
    ("cleaning", "clean"): ("halted", ("wait",)),
    ("halted", "not clean"): ("cleaning", ("report undone", "clean up")),
    ("halted", "to run"): ("running", ("report resume", "run actors")),
    ("halted", "to stop"): ("checking", ("look once more",)),
    ("checking", "not clean"): ("cleaning", ("report undone", "clean up")),
    ("checking", "clean"): ("stopped", ("finish",)),
    ("stopped", "to run"): ("running", ("run actors",)),
    ("stopped", "to halt"): ("halted", ("wait",)),
    ("stopped", "to stop"): ("checking", ("look once more",)),
}


@frozen
class Halted:
    """A halt. One that is not `latched` is an outage, which good probes end."""

    reason: str
    latched: bool


@frozen
class Lingering:
    """How many actors that were cut off have yet to end."""

    actors: int


Signal = Order | Progress | Halted | Lingering


@frozen
class Lifecycle:
    """A supervisor's phase, and the orders that stand.

    Attributes:
        started: Its parent has started it, and it has not stopped since.
        lingering: How many of its actors were cut off, and have yet to end.
    """

    phase: Phase = "new"
    started: bool = False
    stopping: bool = False
    halt: Halted | None = None
    lingering: int = 0

    @property
    def wanted(self) -> Wanted:
        if self.stopping:
            return "to stop"
        return "to halt" if self.halt or self.lingering else "to run"

    def is_clean(self, *, undoable: bool) -> bool:
        """Whether its clean-up is known to hold. An `undoable` one holds only at the last look."""
        return self.phase == "stopped" or (self.phase in ("halted", "checking") and not undoable)


def step(state: Lifecycle, signal: Signal) -> tuple[Lifecycle, list[Action]]:
    """The state after `signal`, and what to do about it, in order."""
    actions: list[Action] = []
    match signal:
        case Halted() if state.halt is None or (signal.latched and not state.halt.latched):
            state = evolve(state, halt=signal)
            actions += ["report halt", "wait"] if state.phase == "halted" else ["report halt"]
        case Halted():
            pass  # the first reason stands, and no outage lifts a latch
        case "resume":
            state = evolve(state, halt=None)
        case "recovered":
            state = state if state.halt and state.halt.latched else evolve(state, halt=None)
        case "start":
            state = evolve(state, started=True)
        case "stop":
            state = evolve(state, stopping=True)
        case Lingering(actors):
            state = evolve(state, lingering=actors)
        case "clean" if state.phase == "cleaning" and state.stopping:
            # A clean-up that is confirmed at this very moment needs no second look.
            state = _moved(evolve(state, phase="checking"), signal, actions)
        case "actors ended" | "clean" | "not clean":
            state = _moved(state, signal, actions)
        case _:
            assert_never(signal)
    while state.started and (state.phase, state.wanted) in TRANSITIONS:
        state = _moved(state, state.wanted, actions)
    return state, actions


def _moved(state: Lifecycle, cause: Wanted | Progress, actions: list[Action]) -> Lifecycle:
    phase, more = TRANSITIONS.get((state.phase, cause), (state.phase, ()))
    actions += more
    if "finish" in more:
        return evolve(state, phase=phase, started=False, stopping=False)
    return evolve(state, phase=phase)
