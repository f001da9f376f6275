"""Halting one market while the others go on."""

import re
from collections.abc import Callable, Iterable

import trio
from attrs import define, field, frozen

from botkit import Actor, Address, Reply, emit
from botkit.abi import from_hex, short, to_hex
from botkit.config import ConfigError
from botkit.reads import Refresh
from bots.quoter.ledger import Ledger
from bots.quoter.policies import Publication

_FEWEST_DIGITS = 4
_SAVE_AGAIN_SECONDS = 1


@frozen
class MarketStatus:
    """A market's id in hex, and how many of the bot's publications may be takeable there."""

    market: str
    live: int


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
    """Notes a market's halt in the ledger, and wakes the reader, so that its offers are withdrawn.

    A change that the disk refuses holds in memory, and is stored as soon as it can be.
    """

    ledger: Ledger
    reader: Address[Refresh]
    allowlist: Callable[[], Iterable[bytes]]
    _switched: trio.Event = field(factory=trio.Event, init=False)

    async def receive(self, request: SwitchMarket) -> None:
        try:
            market_id = find_market(request.market, self.allowlist(), self.ledger)
        except ConfigError as error:
            request.reply.fail(error)
            return
        if switch_market(self.ledger, market_id, request.reason, self.allowlist()):
            self._switched.set()
            with trio.move_on_after(1):  # if its mailbox is full, it will read soon anyway
                await self.reader.send(Refresh())
        request.reply.send(market_status(self.ledger, market_id))

    async def run(self) -> None:
        while True:
            self._switched = trio.Event()
            try:
                self.ledger.halted_markets.save()
            except OSError:
                await trio.sleep(_SAVE_AGAIN_SECONDS)
            else:
                await self._switched.wait()


def find_market(text: str, allowlist: Iterable[bytes], ledger: Ledger) -> bytes:
    """Raises `ConfigError` unless `text` names one known market: no typo may pass for a halt."""
    prefix = text.strip().lower().removeprefix("0x").rstrip(".…")  # as the log shortens it
    known = _known_markets(allowlist, ledger)
    found = [market_id for market_id in known if market_id.hex().startswith(prefix)]
    if len(prefix) < _FEWEST_DIGITS or len(found) != 1:
        raise ConfigError("--market: must be the id of one allowed market, or the start of it")
    return found[0]


def switch_market(
    ledger: Ledger, market_id: bytes, reason: str | None, allowlist: Iterable[bytes]
) -> bool:
    """Halt a market for `reason`, or with None resume it. Returns whether that changed anything."""
    key, name, halted = to_hex(market_id), short(market_id), ledger.halted_markets
    if halted.get(key) == reason:
        return False
    if reason is None:
        # A damaged file halts every market with one latch, and the others must stay halted.
        others = map(to_hex, _known_markets(allowlist, ledger) - {market_id})
        halted.replace({other: halted[other] for other in others if other in halted})
        emit("market.resumed", f"{name} may be quoted again", market=market_id)
    else:
        halted[key] = reason
        message = f"{name} is halted until `resume --market`: {reason}"
        emit("market.halted", message, "warning", market=market_id, reason=reason)
    return True


def market_status(ledger: Ledger, market_id: bytes) -> MarketStatus:
    live = [known for known in ledger.open() if may_be_in(known, market_id) and any(known.left)]
    return MarketStatus(to_hex(market_id), len(live))


def may_be_in(publication: Publication, market_id: bytes) -> bool:
    """Whether it may have offers in that market. Adopted groups name none, so may be in any."""
    return market_id in publication.markets or not publication.markets


def _known_markets(allowlist: Iterable[bytes], ledger: Ledger) -> set[bytes]:
    journalled = (market_id for known in ledger.all() for market_id in known.markets)
    halted = (key for key in ledger.halted_markets if re.fullmatch("0x[0-9a-f]{64}", key))
    return {*allowlist, *journalled, *map(from_hex, halted)}
