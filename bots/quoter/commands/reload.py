"""`reload`: have the running quoter apply an edited strategy."""

from botkit import emit
from botkit.ops import CommandFailed, Invocation
from bots.quoter.actors.reloader import CHECK_SECONDS
from bots.quoter.config import Essentials


async def reload(call: Invocation[Essentials]) -> int:
    """The running quoter reads its own files again, so the result is what a restart would load."""
    if call.folder.running() is None:
        raise CommandFailed("the quoter is not running; `start` will read the settings")
    edited = await call.folder.request("reload", timeout=2 * CHECK_SECONDS)
    message = (
        f"the quoter now goes by the edited {', '.join(edited)}"
        if edited
        else "nothing has changed in the running quoter's own --config and --env-file"
    )
    emit("reload.confirmed", message, settings=edited)
    return 0
