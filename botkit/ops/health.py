"""Whether a bot is doing its job."""

from botkit.actors import ActorStatistics, Supervisor


def problems(root: Supervisor) -> list[str]:
    """The reasons why a bot is not ready, which `/readyz` shows. Empty if it is ready.

    There is one for each supervisor under `root` that is not running, and for each actor whose
    `health` names a problem.
    """
    found = []
    for supervisor in root.statistics():
        if supervisor.reason:
            found.append(f"{supervisor.name} is halted: {supervisor.reason}")
        elif supervisor.phase != "running":
            found.append(f"{supervisor.name} is {supervisor.phase}")
        else:
            unwell = (actor for actor in supervisor.actors if actor.health.problem)
            found += [f"{supervisor.name}: {actor.name} {actor.health.problem}" for actor in unwell]
    return found


def data_time(actor: ActorStatistics) -> float | None:
    """When an actor's newest data was true, if it gives that as a number."""
    time = actor.health.data_time
    return time if isinstance(time, int | float) else None
