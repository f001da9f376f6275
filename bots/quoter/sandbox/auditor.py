"""Judges the quoter by the chain, and by every signed offer that has left it."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import httpx
from attrs import define, field

from botkit import Event, now
from botkit.abi import from_hex, short
from botkit.testing import Process, decode_transaction
from bots.quoter.config import Config
from bots.quoter.midnight import payload
from bots.quoter.midnight.contracts import ECRECOVER, MEMPOOL, Midnight, Ratifier
from bots.quoter.midnight.market import Market
from bots.quoter.midnight.ticks import WAD, price
from bots.quoter.midnight.trees import Item, proven_root
from bots.quoter.sandbox.venue import Venue

# A reorg may undo a cancel or a fill that the bot has rightly acted on.
_AFTER_REORG_SECONDS = 120


@define(eq=False)
class Seen:
    """A tree whose proofs have left the bot, whether or not they reached the chain."""

    root: bytes
    items: Sequence[Item]
    strategy: str = "ladder"
    folder: int = -1  # how many state folders had been lost when it left; -1 until judged
    was_live: bool = False
    was_cancelled: bool = False  # if it is live again, a reorg revived it
    carriers: set[bytes] = field(factory=set)  # the transactions that would publish it

    @property
    def market(self) -> Market:
        return self.items[0].offer.market


@define
class Auditor:
    venue: Venue
    midnight: Midnight
    markets: Sequence[Market]
    untouchable: Sequence[Item] = ()
    """Offers that are the maker's but not the bot's, and that nobody takes."""
    trees: dict[bytes, Seen] = field(factory=dict, init=False)
    _state: object = field(default=None, init=False)
    _live: tuple[object, list[Seen]] = field(default=(None, []), init=False)

    def overhear(self, request: httpx.Request) -> None:
        """Called with each request as it is sent, so that even one that fails counts as a leak."""
        for call in _json_objects(request):
            with suppress(ValueError, TypeError, LookupError):  # a served sandbox has other callers
                self._overhear(request.url.path, call)

    def _overhear(self, path: str, body: Any) -> None:
        if path.endswith("/validate"):
            data, carrier = from_hex(body["payload"]), b""
        elif body["method"] == "eth_sendRawTransaction":
            sent = decode_transaction(from_hex(body["params"][0]))
            data, carrier = sent.data if sent.to == MEMPOOL else b"", sent.hash
        else:
            return
        items = payload.decode(data) if data else []
        if items and (root := proven_root(items[0], signed=items[0].offer.ratifier == ECRECOVER)):
            self.trees.setdefault(root, Seen(root, items)).carriers.add(carrier)

    def live(self) -> list[Seen]:
        """The trees that the chain would honour."""
        time = self.venue.node.head.timestamp
        self.trees = {r: t for r, t in self.trees.items() if t.items[0].offer.expiry >= time - 60}
        unexpired = [tree for tree in self.trees.values() if time <= tree.items[0].offer.expiry]
        if self._live[0] != (key := (self.venue.node.head.state, unexpired)):
            self._live = key, [t for t in unexpired if self._accepted(t) and self.open(t)]
        return self._live[1]

    def open(self, tree: Seen) -> list[tuple[Item, int]]:
        """Its unexpired offers that have room, each with how much."""
        node = self.venue.node
        return [
            (item, left)
            for item in tree.items
            if node.head.timestamp <= item.offer.expiry
            and (
                left := item.offer.max_assets - node.read(self.midnight.consumed(item.offer.group))
            )
            > 0
        ]

    def violations(self, process: Process, event: Event | None) -> Iterator[str]:
        node, config = self.venue.node, process.config
        if node.head.state is not self._state:
            self._state = node.head.state
            for tree in self.trees.values():
                tree.was_cancelled |= tree.was_live and not self._accepted(tree)
                tree.was_live |= self._accepted(tree)
            if any(node.read(self.midnight.consumed(i.offer.group)) for i in self.untouchable):
                yield "it cancelled a group that is not its own"
        for tree in [tree for tree in self.trees.values() if tree.folder < 0]:
            tree.folder, tree.was_live = process.folders_lost, self._accepted(tree)
            tree.strategy = _strategy(tree, config)
            yield from self._judge_new(tree, config)
        if event and event.name == "cleanup.confirmed":
            for tree in self.live():
                ours = tree.folder == process.folders_lost and not tree.was_cancelled
                if ours and any(self.venue.takeable(item) for item, _ in self.open(tree)):
                    yield f"its clean-up was confirmed while {short(tree.root)} is takeable"

    def shortfall(self, process: Process) -> str | None:
        live = self.live()
        for entry in process.config.ladder:
            ladders = [t for t in live if (t.strategy, t.market.id) == ("ladder", entry.market_id)]
            if len(ladders) > 1 and any(tree.was_cancelled for tree in ladders):
                return f"a ladder that a reorg revived in {short(entry.market_id)} is still live"
            if not any(self._on_chain(tree) for tree in ladders):
                return f"{short(entry.market_id)} is not quoted"
        return None

    def _judge_new(self, new: Seen, config: Config) -> Iterator[str]:
        if any(item.offer.expiry > now() + config.maker.lifetime_seconds for item in new.items):
            yield f"{short(new.root)} would outlive a dead bot by more than the offer lifetime"
        if now() < self.venue.node.reorged_at + _AFTER_REORG_SECONDS:
            return
        # Nothing could tell a bot of a tree that never reached the chain and whose record it lost.
        live = [
            tree
            for tree in self.live()
            if not tree.was_cancelled and (tree.folder == new.folder or self._on_chain(tree))
        ]
        here = [tree for tree in live if tree.market == new.market]
        if any(tree is not new and tree.strategy == new.strategy for tree in here):
            yield f"{short(new.root)} is a second live {new.strategy} in its market"
        offers = [item.offer for tree in here for item, _ in self.open(tree)]
        if any(b.tick >= s.tick for b in offers if b.buy for s in offers if not s.buy):
            yield f"its own offers cross since {short(new.root)}"
        entries = config.ladder if new.strategy == "ladder" else config.bootstrap
        limits = next(each.limits for each in entries if each.market_id == new.market.id)
        if any(item.offer.buy for item in new.items) and (
            self._exposure(here, [new.market]) > limits.market_exposure
            or self._exposure(live, self.markets) > limits.total_exposure
        ):
            yield f"{short(new.root)} takes its exposure past a cap"

    def _exposure(self, trees: Iterable[Seen], markets: Iterable[Market]) -> int:
        node = self.venue.node
        credit = sum(
            node.read(self.midnight.position(each.id))
            .accrued(0, each.maturity, node.head.timestamp)
            .credit
            for each in markets
        )
        buys = {
            item.offer.group: left * WAD // price(item.offer.tick)
            for tree in trees
            for item, left in self.open(tree)
            if item.offer.buy
        }
        return credit + sum(buys.values())

    def _accepted(self, tree: Seen) -> bool:
        ratifier = Ratifier(tree.items[0].offer.ratifier, self.midnight.maker)
        return self.venue.node.read(ratifier.accepts(tree.root))

    def _on_chain(self, tree: Seen) -> bool:
        return any(each in self.venue.node.included for each in tree.carriers)


def _json_objects(request: httpx.Request) -> list[Any]:
    """The body, or each call of a batch, if the request could hold an offer."""
    if request.url.path.endswith("/validate") or b"eth_sendRawTransaction" in request.content:
        with suppress(ValueError):
            body = json.loads(request.content)
            return body if isinstance(body, list) else [body]
    return []


def _strategy(tree: Seen, config: Config) -> str:
    """Offers do not say who planned them. No ladder of the sandbox's is a lone buy that small."""
    (offer, *more), sizes = (i.offer for i in tree.items), [e.offer_size for e in config.bootstrap]
    return (
        "bootstrap"
        if not more and offer.buy and offer.max_assets <= max(sizes, default=0)
        else "ladder"
    )
