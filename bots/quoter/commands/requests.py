"""The running quoter's side of `reload`, `halt --market` and `resume --market`."""

from math import inf
from typing import Any

import trio
from attrs import asdict

from botkit import Supervisor
from botkit.ops import CommandFailed, Invocation
from bots.quoter.actors import MarketSwitch, Reload, Reloader, SwitchMarket
from bots.quoter.config import Config


async def answer(call: Invocation[Config], root: Supervisor, request: Any) -> object:
    """Pass a command's request to the actor that serves it, and return the reply."""
    match request:
        case "reload":
            # In a thread, so that a long file or a slow disk cannot hold up a halt.
            config = await trio.to_thread.run_sync(call.load_again, abandon_on_cancel=True)
            # The Reloader has a deadline of its own.
            return await root.address(Reloader).ask(Reload, config, timeout=inf)
        case {"market": str(market), "reason": str() | None as reason}:
            return asdict(await root.address(MarketSwitch).ask(SwitchMarket, market, reason))
    raise CommandFailed("the quoter that is running does not know this request")
