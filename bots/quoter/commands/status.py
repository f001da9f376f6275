"""`status`: how the quoter stands, from its state folder and the chain. It loads no key."""

from typing import Any

from attrs import asdict, evolve

from botkit import Outage, now
from botkit.abi import short
from botkit.chain import pending_transactions, spending
from botkit.ops import Invocation, StateFolder
from bots.quoter.accounts.database import AccountsError
from bots.quoter.accounts.holding import in_bps
from bots.quoter.accounts.wording import ether, percent
from bots.quoter.clients.chain import ChainReader
from bots.quoter.clients.connections import open_node
from bots.quoter.config import NO_KEY, Essentials, Markets
from bots.quoter.display import Amounts, clock, draw, offer_rows
from bots.quoter.ledger import Ledger, folder_name, open_ledger
from bots.quoter.policies import Snapshot

Part = tuple[list[str], dict[str, Any]]
"""One part of the status: its lines for people, and its fields for `--json`."""

_FILLS_SHOWN = 10


async def status(call: Invocation[Essentials]) -> int:
    """Returns 1 if the chain cannot be read or the journal is damaged, after printing the rest."""
    config = evolve(call, environ={**call.environ, **NO_KEY}).config
    folder = StateFolder(folder_name(config), call.environ)
    token = config.contracts.loan_asset_address
    with open_ledger(config, folder.path, scratch=True, emergency=True) as ledger:
        if not config.markets and (journalled := _journalled_markets(ledger)):
            config = evolve(config, markets=Markets(allowlist=journalled))
        try:
            async with open_node(config) as rpc:
                offers = _offers(await ChainReader(config, rpc, ledger).snapshot(), token)
        except Outage as outage:
            roots = [tree.key for tree in ledger.open()]
            listed = ", ".join(map(short, roots)) or "nothing"
            lines = [f"The chain cannot be read: {outage}.", f"The journal has as live: {listed}."]
            offers = lines, {"chain_unavailable": str(outage), "journalled": roots}
        parts = [_process(folder), offers, _fills(ledger, Amounts(token)), _transactions(ledger)]
        if ledger.halted_markets:
            parts.insert(1, _halted_markets(ledger))
        if damage := ledger.journal.damage:
            parts.append(([f"Offers may be missing here: {damage}."], {"journal_damage": damage}))
    lines = [line for part, _ in parts for line in (*part, "")][:-1]
    fields = {name: value for _, part in parts for name, value in part.items()}
    call.printer.result("status", lines, **fields)
    return 1 if "chain_unavailable" in fields or damage else 0


def _journalled_markets(ledger: Ledger) -> tuple[bytes, ...]:
    return tuple(dict.fromkeys(market_id for tree in ledger.all() for market_id in tree.markets))


def _process(folder: StateFolder) -> Part:
    running, latched = folder.running(), folder.halt_reason()
    live = running[0] if running else {}
    reason = live.get("reason") if running is not None else latched
    state = "stopped" if running is None else "halted" if reason else "running"
    line = f"The quoter is {state}"
    if latched:
        line += f", and waits for `resume`: {latched}"
    elif reason:
        line += f" until an outage ends: {reason}"
    lines = [f"{line}."]
    if live.get("phase") == "cleaning":
        lines.append("Its clean-up is not confirmed yet.")
    if (age := live.get("data_time") and round(now() - live["data_time"], 1)) is not None:
        lines.append(f"Its data is {age:.0f} s old.")
    return lines, {
        "state": state,
        "reason": reason,
        "latched": bool(latched),
        "data_age_seconds": age,
    }


def _halted_markets(ledger: Ledger) -> Part:
    reasons = dict(ledger.halted_markets)
    lines = [
        f"{f'Market {key}' if key.startswith('0x') else 'Every market'} is halted: {reason}."
        for key, reason in reasons.items()
    ]
    return lines, {"halted_markets": reasons}


def _offers(snapshot: Snapshot, token: bytes) -> Part:
    amount = Amounts(token)
    lines, markets = [f"Cash: {amount(snapshot.cash)}, at block {snapshot.block_number:,}."], []
    for market_id, view in snapshot.markets.items():
        credit = None if view.stale else view.credit
        held = "cannot be read" if credit is None else amount(credit)
        lines += ["", f"Market {short(market_id)}: credit {held}."]
        trees = []
        for standing in snapshot.in_market(market_id):
            tree = standing.publication
            if standing.takeable:
                rows = offer_rows(standing, snapshot.seconds_left(market_id))
                lines.append(f"  {tree.kind} {short(tree.key)}, until {clock(tree.expiry)}")
                lines += [f"    {line}" for line in draw(rows, token)]
                trees.append(
                    {"kind": tree.kind, "root": tree.key, "expiry": tree.expiry, "offers": rows}
                )
        lines += [] if trees else ["  no live offers"]
        markets.append({"market": market_id, "credit": credit, "trees": trees})
    adopted = sum(
        left > 0
        for standing in snapshot.standings
        if standing.publication.kind == "adopted"
        for left in standing.left
    )
    lines += ["", f"{adopted} adopted groups may be live."] if adopted else []
    return lines, {"cash": snapshot.cash, "markets": markets, "adopted_groups": adopted}


def _fills(ledger: Ledger, amount: Amounts) -> Part:
    try:
        fills = [*ledger.early_fills(), *ledger.accounts.last_fills(_FILLS_SHOWN)][-_FILLS_SHOWN:]
        tip = ledger.accounts.trail().tip
    except AccountsError as error:
        return [f"Recent fills are unknown: {error}."], {"fills": [], "accounts_error": str(error)}
    heading = f"Recent fills, up to {clock(tip.timestamp)}:" if tip else "Recent fills:"
    lines = [heading if fills else f"{heading} none."]
    for fill in fills:
        line = f"  {clock(fill.time)}  {'bought' if fill.buy else 'sold'} for {amount(fill.assets)}"
        line += "" if fill.rate is None else f" at {percent(in_bps(fill.rate))}"
        lines.append(f"{line} in {short(fill.market_id)}")
    rows = [
        {"time": fill.time, "market_id": fill.market_id, "buy": fill.buy, "assets": fill.assets}
        | {"units": fill.units or None, "rate_bps": in_bps(fill.rate)}
        for fill in fills
    ]
    return lines, {"fills": rows, "fills_known_until": tip and tip.timestamp}


def _transactions(ledger: Ledger) -> Part:
    spent = spending(ledger.journal)
    pending = [
        {"nonce": nonce, "call": name}
        for nonce, name in pending_transactions(ledger.journal).items()
    ]
    waiting = ", ".join(f"{sent['call']} (nonce {sent['nonce']})" for sent in pending)
    fee = ether(spent.fee_wei)
    lines = [
        f"Pending transactions: {waiting or 'none'}.",
        f"Mined transactions: {spent.transactions}, for {spent.gas:,} gas and {fee}.",
    ]
    return lines, {"pending": pending, "spent": asdict(spent)}
