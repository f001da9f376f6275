"""The actor that applies an edited strategy to the running quoter."""

from collections.abc import Awaitable, Callable

import trio
from attrs import define, frozen

from botkit import Actor, Outage, Reply, emit
from botkit.config import ConfigError
from bots.quoter.config import Config

TRIAL_SECONDS = 120


@frozen
class Reload:
    """Answered with the names of the settings that changed, or fails having changed nothing."""

    reply: Reply[list[str]]
    config: Config


@define
class Reloader(Actor[Reload]):
    """Takes one `Reload` at a time. `apply` tries the new settings, and then goes by them."""

    apply: Callable[[Config], Awaitable[list[str]]]

    async def receive(self, request: Reload) -> None:
        try:
            edited = await self._apply_in_time(request.config)
        except (ConfigError, Outage) as error:
            emit("config.refused", f"the edit changes nothing: {error}", "warning")
            request.reply.fail(error)
            return
        if edited:
            emit("config.reloaded", f"now going by the edited {', '.join(edited)}", settings=edited)
        request.reply.send(edited)

    async def _apply_in_time(self, config: Config) -> list[str]:
        with trio.move_on_after(TRIAL_SECONDS):
            return await self.apply(config)
        raise Outage(f"it could not be checked in {TRIAL_SECONDS} s")
