"""The quoter's own check before `halt` reports success."""

from math import inf

import trio

from botkit import emit, now
from botkit.chain import Rpc
from botkit.ops import CommandFailed, Invocation
from bots.quoter.actors.market_switch import may_be_in
from bots.quoter.clients.chain import ChainReader
from bots.quoter.clients.connections import open_node
from bots.quoter.clients.discovery import Discovery, IncompleteScan
from bots.quoter.config import Essentials
from bots.quoter.ledger import Ledger, open_ledger

_SEARCH_SECONDS = 5


async def confirm_halt(call: Invocation[Essentials], market_id: bytes | None = None) -> None:
    """Raise `CommandFailed` if the maker has a live offer, in one market or with None in any.

    Under `sudo` or another `XDG_STATE_HOME`, `halt` reaches a folder that no bot has used. And a
    journal may be an older copy, such as a backup, that lacks the newest trees.
    """
    if call.config.identity.readonly:
        raise CommandFailed(
            "with --readonly only a read-only copy is halted, and nothing cancelled"
        )
    with open_ledger(call.config, call.folder.path, scratch=True) as ledger:
        if ledger.journal.damage:
            raise CommandFailed(f"only what could be read is cancelled: {ledger.journal.damage}")
        async with open_node(call.config) as rpc:
            unsearched = await _search_the_logs(call.config, rpc, ledger)
            if ledger.foreign(now()) or not ledger.has_published:
                snapshot = await ChainReader(call.config, rpc, ledger).snapshot()
                live = [
                    standing.publication for standing in snapshot.standings if standing.takeable
                ]
                if any(market_id is None or may_be_in(found, market_id) for found in live):
                    raise CommandFailed(
                        f"the maker has live offers that the bot of {call.folder.path} did not"
                        " make; run `halt` with the user and XDG_STATE_HOME of the bot that did,"
                        " or run `invalidate`"
                    )
        if unsearched and not ledger.has_published:
            raise CommandFailed(
                f"the bot of {call.folder.path} is halted, but has made no offers, and another's"
                f" may be live: it {unsearched}"
            )
    if unsearched:
        message = (
            f"every offer in the journal is dead, but any others may be missed: it {unsearched}"
        )
        emit("halt.unsearched", message, "warning")


async def _search_the_logs(config: Essentials, rpc: Rpc, ledger: Ledger) -> str | None:
    """Note any offers that the journal lacks. Returns what could not be searched, if anything."""
    # A journal that holds trees is most likely the right one, so it is not worth a long wait.
    with trio.move_on_after(_SEARCH_SECONDS if ledger.has_published else inf):
        try:
            await Discovery(config, rpc, ledger).scan()
        except IncompleteScan as error:
            return str(error)
        return None
    return f"could not read a whole offer lifetime of the Mempool's logs in {_SEARCH_SECONDS} s"
