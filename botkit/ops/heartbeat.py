"""A heartbeat that tells a dead man's switch that the bot is ready."""

from typing import Never

import trio
from attrs import define

from botkit.actors import Actor, Outage, Supervisor
from botkit.events import emit
from botkit.ops.health import problems
from botkit.secrets import Secret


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
