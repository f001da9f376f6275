"""`halt` and `resume`, with the option `--market` added to the commands that every bot has."""

from argparse import ArgumentParser
from contextlib import suppress
from math import inf

import trio
from attrs import evolve

from botkit import Supervisor, emit, now
from botkit.abi import from_hex, short
from botkit.ops import HALT, RESUME, AlreadyRunning, Command, CommandFailed, Invocation, supervise
from bots.quoter.actors import Cancel
from bots.quoter.actors.market_switch import (
    MarketStatus,
    find_market,
    market_status,
    may_be_in,
    switch_market,
)
from bots.quoter.clients.connections import open_node
from bots.quoter.commands.halt import confirm_halt
from bots.quoter.config import Essentials
from bots.quoter.ledger import Ledger, open_halted_markets, open_ledger
from bots.quoter.tree.supervisors import add_transaction_actors

_POLL_SECONDS = 0.2
_RESUME_SECONDS = 10


async def _halt_market(call: Invocation[Essentials]) -> int:
    """Returns 0 once the chain shows the market's offers dead, or 1 if `--timeout` passes first."""
    status, cancels = None, not call.config.identity.readonly
    with trio.move_on_after(call.args.timeout):
        while (status := await _switch(call, call.args.reason)).live and cancels:
            await trio.sleep(_POLL_SECONDS)
    if status is None or (status.live and cancels):
        message = "the market's cancel is not confirmed; run this again, or `halt` all markets"
        emit("halt.unconfirmed", message, "error")
        return 1
    await confirm_halt(call, market_id := from_hex(status.market))
    message = f"{short(market_id)} is halted and its offers are dead, until `resume --market`"
    emit("halt.confirmed", message, market=market_id)
    return 0


async def _resume_market(call: Invocation[Essentials]) -> int:
    with trio.move_on_after(_RESUME_SECONDS):
        market = (await _switch(call, None)).market
        message = f"{short(from_hex(market))} no longer has a halt of its own"
        if call.folder.halt_reason():
            message += ", but the whole quoter is halted until `resume`"
        emit("resume.confirmed", message, market=market)
        return 0
    emit("resume.unconfirmed", "the quoter is running but has not taken the order", "error")
    return 1


async def _resume_all(call: Invocation[Essentials]) -> int:
    """Resume the bot, and name each market that `halt --market` halted, which stays halted."""
    code = await _run(RESUME, call)
    for market, reason in open_halted_markets(call.folder.path).items():
        name = market if market.startswith("0x") else "every market"
        message = f"{name} stays halted until `resume --market`: {reason}"
        emit("market.halted", message, "warning", market=market, reason=reason)
    return code


async def _switch(call: Invocation[Essentials], reason: str | None) -> MarketStatus:
    """Halt or resume the market through the running quoter, or in this process if there is none.

    A `reason` of None resumes it. This tries until it succeeds, so the caller sets the deadline.
    """
    request = {"market": call.args.market, "reason": reason}
    while True:
        with suppress(AlreadyRunning), call.folder.lock(wait_seconds=0):
            return await _switch_with_no_bot_running(call, reason)
        with suppress(CommandFailed):  # it is starting or stopping, or runs a single cycle
            return MarketStatus(**await call.folder.request(request))
        await trio.sleep(_POLL_SECONDS)


async def _switch_with_no_bot_running(
    call: Invocation[Essentials], reason: str | None
) -> MarketStatus:
    with open_ledger(call.config, call.folder.path, emergency=True) as ledger:
        market_id = find_market(call.args.market, call.config.allowlist, ledger)
        switch_market(ledger, market_id, reason, call.config.allowlist)
        if reason is not None and not call.config.identity.readonly:
            await _cancel(call, ledger, market_id, reason)
        return market_status(ledger, market_id)


async def _cancel(
    call: Invocation[Essentials], ledger: Ledger, market_id: bytes, reason: str
) -> None:
    keys = [
        publication.key
        for publication in ledger.watched(now())  # a reorg may have undone an earlier cancel
        if publication.kind != "unknown" and may_be_in(publication, market_id)
    ]
    async with open_node(call.config) as rpc:
        root = Supervisor("quoter", permanent=True)
        canceller = (await add_transaction_actors(root, call.config, rpc, ledger)).canceller
        await supervise(call, root, lambda: canceller.ask(Cancel, keys, reason, timeout=inf))


async def _run(command: Command, call: Invocation[Essentials]) -> int:
    result = command.run(call)
    return result if isinstance(result, int) else await result


async def _halt(call: Invocation[Essentials]) -> int:
    return await (_run(HALT, call) if call.args.market is None else _halt_market(call))


async def _resume(call: Invocation[Essentials]) -> int:
    return await (_resume_all(call) if call.args.market is None else _resume_market(call))


def _market_option(parser: ArgumentParser) -> None:
    parser.add_argument("--market", metavar="ID", help="this market alone; its id's start will do")


def _halt_options(parser: ArgumentParser) -> None:
    HALT.add_options(parser)
    _market_option(parser)


COMMANDS = (
    evolve(HALT, run=_halt, add_options=_halt_options),
    evolve(RESUME, run=_resume, add_options=_market_option),
)
