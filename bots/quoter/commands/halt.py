"""The quoter's own check before `halt` reports success."""

from botkit.ops import CommandFailed, Invocation
from bots.quoter.config import Config
from bots.quoter.desk import open_desk


async def confirm_halt(call: Invocation[Config]) -> None:
    """Under `sudo` or another `XDG_STATE_HOME`, `halt` reaches a folder that no bot has used."""
    if call.config.identity.readonly:
        raise CommandFailed(
            "with --readonly only a read-only copy is halted, and nothing cancelled"
        )
    async with open_desk(call.config, call.folder.path, scratch=True) as desk:
        if any(each.kind in ("ladder", "bootstrap") for each in desk.ledger.all()):
            return
        await desk.observer.discovery.scan(await desk.observer.rpc.head())
        snapshot, _ = await desk.observer.read_chain()
    if any(each.takeable for each in snapshot.standings):
        raise CommandFailed(
            f"the maker has live offers that the bot of {call.folder.path} did not make; run `halt`"
            " with the user and XDG_STATE_HOME of the bot that did, or run `invalidate`"
        )
