"""The actor that applies an edited strategy to the running quoter."""

from collections.abc import Awaitable, Callable

import trio
from attrs import define, frozen

from botkit import Actor, Outage, Reply, emit
from botkit.config import ConfigError
from bots.quoter.config import Config

CHECK_SECONDS = 120


@frozen
class Reload:
    """Asks the quoter to use `config` from now on.

    The reply has the names of the settings that changed. If it fails, nothing has changed.
    """

    reply: Reply[list[str]]
    config: Config


@define
class Reloader(Actor[Reload]):
    """Takes one `Reload` at a time. `apply` checks the new settings, and then puts them to use."""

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
        with trio.move_on_after(CHECK_SECONDS):
            return await self.apply(config)
        raise Outage(f"it could not be checked in {CHECK_SECONDS} s")
