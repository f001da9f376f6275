"""Halting one market while the others go on."""

from collections.abc import Callable, Iterable

import trio
from attrs import define, frozen

from botkit import Actor, Address, Reply, emit, now
from botkit.abi import short, to_hex
from botkit.config import ConfigError
from botkit.reads import Refresh
from bots.quoter.ledger import Ledger

_SHORTEST_PREFIX = len("0x1234")


@frozen
class MarketStatus:
    """A market's id, and how many trees may be takeable there: the bot's, and others'."""

    market: str
    own: int
    foreign: int


@frozen
class SwitchMarket:
    """Halts a market for `reason`, or with None resumes it. It is safe to repeat.

    `market` is its id, or as much of the start as tells it from the others.
    """

    reply: Reply[MarketStatus]
    market: str
    reason: str | None


@define
class MarketSwitch(Actor[SwitchMarket]):
    """Notes a market's halt in the ledger, and has the reader look, so that plans follow."""

    ledger: Ledger
    reader: Address[Refresh]
    allowlist: Callable[[], Iterable[bytes]]

    async def receive(self, request: SwitchMarket) -> None:
        try:
            market_id = find_market(request.market, self.allowlist(), self.ledger)
        except ConfigError as error:
            request.reply.fail(error)
            return
        if switch_market(self.ledger, market_id, request.reason):
            with trio.move_on_after(1):  # a full mailbox has `Refresh`es enough
                await self.reader.send(Refresh())
        request.reply.send(market_status(self.ledger, market_id))


def find_market(text: str, allowlist: Iterable[bytes], ledger: Ledger) -> bytes:
    """Raises `ConfigError` unless `text` names one known market: no typo may pass for a halt."""
    known = {to_hex(market_id) for market_id in allowlist} | set(ledger.halted_markets)
    known |= {to_hex(market_id) for tree in ledger.all() for market_id in tree.markets}
    prefix = text.strip().lower().rstrip(".…")  # as the log shortens it
    found = [market for market in known if market.startswith(prefix)]
    if len(prefix) < _SHORTEST_PREFIX or len(found) != 1:
        raise ConfigError("--market: must be the id of one allowed market, or the start of it")
    return bytes.fromhex(found[0].removeprefix("0x"))


def switch_market(ledger: Ledger, market_id: bytes, reason: str | None) -> bool:
    """Halt a market for `reason`, or with None resume it. Returns whether that changed anything."""
    key, name = to_hex(market_id), short(market_id)
    if ledger.halted_markets.get(key) == reason:
        return False
    if reason is None:
        del ledger.halted_markets[key]
        emit("market.resumed", f"{name} may be quoted again", market=market_id)
    else:
        ledger.halted_markets[key] = reason
        message = f"{name} is halted until `resume --market`: {reason}"
        emit("market.halted", message, "warning", market=market_id, reason=reason)
    return True


def market_status(ledger: Ledger, market_id: bytes) -> MarketStatus:
    own = [tree for tree in ledger.open(market_id=market_id) if any(tree.left)]
    foreign = [tree for tree in ledger.foreign(now()) if market_id in tree.markets]
    return MarketStatus(to_hex(market_id), len(own), len(foreign))
