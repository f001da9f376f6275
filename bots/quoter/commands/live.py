"""The commands that steer a running quoter: `reload`, and `halt` and `resume` for one market."""

from argparse import ArgumentParser
from contextlib import suppress
from math import inf
from typing import Any

import trio
from attrs import asdict, evolve

from botkit import Supervisor, emit, now
from botkit.abi import from_hex, short
from botkit.ops import HALT, RESUME, AlreadyRunning, Command, CommandFailed, Invocation, supervise
from bots.quoter.actors import Cancel, MarketSwitch, Reload, Reloader, SwitchMarket
from bots.quoter.actors.market_switch import (
    MarketStatus,
    find_market,
    market_status,
    may_be_in,
    switch_market,
)
from bots.quoter.actors.reloader import TRIAL_SECONDS
from bots.quoter.clients.connections import open_node
from bots.quoter.commands.halt import confirm_halt
from bots.quoter.config import Config, Essentials
from bots.quoter.ledger import Ledger, open_halted_markets, open_ledger
from bots.quoter.tree.supervisors import add_transaction_actors

_POLL_SECONDS = 0.2
_RESUME_SECONDS = 10


async def answer(call: Invocation[Config], root: Supervisor, request: Any) -> object:
    """The running quoter's side of these commands."""
    match request:
        case "reload":
            # In a thread, so that a long file or a slow disk cannot hold up a halt.
            config = await trio.to_thread.run_sync(call.load_again, abandon_on_cancel=True)
            return await root.address(Reloader).ask(Reload, config, timeout=inf)  # it has a limit
        case {"market": str(market), "reason": str() | None as reason}:
            return asdict(await root.address(MarketSwitch).ask(SwitchMarket, market, reason))
    raise CommandFailed("the quoter that is running does not know this request")


async def reload(call: Invocation[Essentials]) -> int:
    """The running quoter reads its own files again, so the result is what a restart would load."""
    if call.folder.running() is None:
        raise CommandFailed("the quoter is not running; `start` will read the settings")
    edited = await call.folder.request("reload", timeout=2 * TRIAL_SECONDS)
    message = (
        f"the quoter now goes by the edited {', '.join(edited)}"
        if edited
        else "nothing has changed in the running quoter's own --config and --env-file"
    )
    emit("reload.confirmed", message, settings=edited)
    return 0


async def _halt_market(call: Invocation[Essentials]) -> int:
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
        message = f"{short(from_hex(market))} is no longer halted by itself"
        if call.folder.halt_reason():
            message += ", but the whole quoter is, until `resume`"
        emit("resume.confirmed", message, market=market)
        return 0
    emit("resume.unconfirmed", "the quoter is running but has not taken the order", "error")
    return 1


async def _resume_all(call: Invocation[Essentials]) -> int:
    """A market that was halted by itself stays so: its reason may have outlived the other halt."""
    code = await _run(RESUME, call)
    for market, reason in open_halted_markets(call.folder.path).items():
        name = market if market.startswith("0x") else "every market"
        message = f"{name} stays halted until `resume --market`: {reason}"
        emit("market.halted", message, "warning", market=market, reason=reason)
    return code


async def _switch(call: Invocation[Essentials], reason: str | None) -> MarketStatus:
    """Halt or resume the market through the running quoter, or else here. It has no deadline."""
    request = {"market": call.args.market, "reason": reason}
    while True:
        with suppress(AlreadyRunning), call.folder.lock(wait_seconds=0):
            return await _switch_here(call, reason)
        with suppress(CommandFailed):  # it is starting or stopping, or runs a single cycle
            return MarketStatus(**await call.folder.request(request))
        await trio.sleep(_POLL_SECONDS)


async def _switch_here(call: Invocation[Essentials], reason: str | None) -> MarketStatus:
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
    Command("reload", "apply an edited strategy to the running quoter", reload, emergency=True),
)
