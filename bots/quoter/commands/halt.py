"""The quoter's own check before `halt` reports success."""

from botkit import now
from botkit.ops import CommandFailed, Invocation
from bots.quoter.clients.chain import ChainReader
from bots.quoter.clients.connections import open_node
from bots.quoter.clients.discovery import Discovery, IncompleteScan
from bots.quoter.config import Essentials
from bots.quoter.ledger import open_ledger


async def confirm_halt(call: Invocation[Essentials]) -> None:
    """As at a stop, the maker must have no live offer that the bot did not make.

    Under `sudo` or another `XDG_STATE_HOME`, `halt` reaches a folder that no bot has used.
    """
    if call.config.identity.readonly:
        raise CommandFailed(
            "with --readonly only a read-only copy is halted, and nothing cancelled"
        )
    config, incomplete = call.config, None
    with open_ledger(config, call.folder.path, scratch=True) as ledger:
        if ledger.has_published and not ledger.foreign(now()):
            return
        async with open_node(config) as rpc:
            try:
                if not ledger.has_published:
                    await Discovery(config, rpc, ledger).scan()
            except IncompleteScan as error:
                incomplete = error
            snapshot = await ChainReader(config, rpc, ledger).snapshot()
    if any(standing.takeable for standing in snapshot.standings):
        raise CommandFailed(
            f"the maker has live offers that the bot of {call.folder.path} did not make; run `halt`"
            " with the user and XDG_STATE_HOME of the bot that did, or run `invalidate`"
        )
    if incomplete:
        raise CommandFailed(
            f"the bot of {call.folder.path} is halted, but has made no offers, and another's may be"
            f" live: it {incomplete}"
        )
