"""A snapshot of a supervisor's state, for health checks and metrics."""

from typing import Literal

from attrs import frozen

from botkit.actors.lifecycle import Phase
from botkit.actors.supervision import Supervision
from botkit.actors.worker import ActorStatistics

ShownPhase = Literal["running", "cleaning", "halted", "stopped"]

_SHOWN: dict[Phase, ShownPhase] = {
    "new": "stopped",
    "running": "running",
    "ending": "cleaning",
    "cleaning": "cleaning",
    "halted": "halted",
    "checking": "cleaning",
    "stopped": "stopped",
}


@frozen
class SupervisorStatistics:
    """A snapshot of one supervisor's state, from `Supervisor.statistics`.

    Attributes:
        phase: `halted` means that its clean-up is confirmed; until then it is `cleaning`.
        reason: Why it is halted, or None if it is not.
        latched: Whether only `resume` can end its halt.
        clean_at: The Unix time at which it was last seen to be clean.
    """

    name: str
    phase: ShownPhase
    permanent: bool
    reason: str | None
    latched: bool
    actors: tuple[ActorStatistics, ...]
    clean_at: float | None = None


def statistics_of(supervision: Supervision) -> SupervisorStatistics:
    state, reason = supervision.state, None
    if state.halt:
        reason = state.halt.reason
    elif state.lingering:
        reason = f"{', '.join(supervision.lingering())} does not end"
    return SupervisorStatistics(
        name=supervision.name,
        phase=_SHOWN[state.phase],
        permanent=supervision.permanent,
        reason=reason,
        latched=state.halt is not None and state.halt.latched,
        actors=tuple([worker.statistics() for worker in supervision.workers()]),
        clean_at=supervision.caretaker.clean_at,
    )
