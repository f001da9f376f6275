"""Whether a bot is doing its job, and a heartbeat that says so to a dead man's switch."""

from typing import Never

import trio
from attrs import define

from botkit.actors import Actor, ActorStatistics, Outage, Supervisor
from botkit.events import emit
from botkit.secrets import Secret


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


@define
class Heartbeat(Actor[Never]):
    """An actor that GETs `url` every `interval_seconds` while `root` has no `problems`.

    It is for a monitor that alerts on silence. A failed request logs `heartbeat.failed`, and never
    halts the bot. Add it to a permanent supervisor, so that it outlives halts.
    """

    url: Secret
    root: Supervisor
    interval_seconds: float = 60

    async def run(self) -> None:
        # Imported late, so that `--help` stays quick.
        from botkit.config import ConfigError
        from botkit.reads import HttpClient

        try:
            http = HttpClient("heartbeat", self.url)
        except ConfigError as error:  # a proxy variable, say; the silence will alert the monitor
            emit("heartbeat.failed", str(error), "error")
            return
        async with http:
            while True:
                if problems(self.root):
                    await trio.sleep(1)
                    continue
                try:
                    await http.ping()
                except Outage as error:  # the monitor's trouble must not halt the bot
                    emit("heartbeat.failed", str(error), "warning", **error.fields)
                await trio.sleep(self.interval_seconds)
