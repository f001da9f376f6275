"""What has left the bot, and what the chain has made of it."""

import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from math import inf
from types import SimpleNamespace
from typing import Any

import httpx
from attrs import define, field, frozen

from botkit import now
from botkit.abi import from_hex, short
from botkit.testing import Included, Tx, decode_transaction
from bots.quoter.midnight import payload
from bots.quoter.midnight.contracts import Midnight, Ratifier
from bots.quoter.midnight.events import TAKE, Take
from bots.quoter.midnight.market import Market, MarketState, Position
from bots.quoter.midnight.offers import Offer
from bots.quoter.midnight.ticks import WAD, price
from bots.quoter.midnight.trees import Item, proven_root
from bots.quoter.sandbox.stand_ins import StandIns

_KEPT_SECONDS = 300  # after its expiry, so that what the bot says of a tree can still be judged


@define(eq=False)
class SeenTree:
    """A tree whose proofs have left the bot, whether or not they reached the chain."""

    root: bytes
    items: Sequence[Item]
    left_at: float = field(factory=now)
    carriers: set[bytes] = field(factory=set)
    """The hashes of the transactions that would publish it."""
    open: Sequence[tuple[Item, int]] = ()
    """The offers that the chain would honour until they expire, each with its unfilled units."""
    ended_at: float = -inf
    """When it was last seen to be cancelled or filled. If it is `open` again, it was revived."""
    orphaned: bool = False
    """Whether the state folder that recorded it has been lost."""
    strategy: str = ""
    """The strategy that planned it. Offers do not say, so the `Case` works that out."""

    def __str__(self) -> str:
        return short(self.root)

    @property
    def first(self) -> Offer:
        """Its first offer. The others have the same market, ratifier, start and expiry."""
        return self.items[0].offer

    @property
    def market(self) -> Market:
        return self.first.market

    def units(self, *, buy: bool) -> int:
        """What is unfilled on one side. Offers of one group share it."""
        groups = {item.offer.group: left for item, left in self.open if item.offer.buy == buy}
        return sum(groups.values())

    def offered_assets(self, *, buy: bool) -> int:
        """What one side was worth as it was published."""
        offers = (item.offer for item in self.items if item.offer.buy == buy)
        worth = {offer.group: offer.max_units * price(offer.tick) // WAD for offer in offers}
        return sum(worth.values())

    def assets(self, *, buy: bool) -> int:
        """The most that one side's unfilled units could change hands for."""
        groups = dict[bytes, int]()
        for item, left in (pair for pair in self.open if pair[0].offer.buy == buy):
            offer = item.offer
            dearest = left * price(offer.tick_at(offer.expiry, spacing=1)) // WAD
            groups[offer.group] = max(dearest, groups.get(offer.group, 0))
        return sum(groups.values())


@define
class Signature:
    """A signed transaction that has left the bot."""

    tx: Tx
    left_at: float = field(factory=now)
    orphaned: bool = False
    was_mined: bool = False
    """Whether a block has held it, even one that a reorg has since undone."""


@frozen
class Fill:
    """A take of one of the maker's offers, in a canonical block."""

    time: int
    block_number: int
    transaction: bytes
    take: Take


@define
class Evidence:
    """Every signed offer and transaction, from the moment that a request holds it."""

    stand_ins: StandIns
    midnight: Midnight
    trees: dict[bytes, SeenTree] = field(factory=dict, init=False)
    signatures: dict[bytes, Signature] = field(factory=dict, init=False)
    unjudged: list[SeenTree | Signature] = field(factory=list, init=False)
    fills: Sequence[Fill] = field(default=(), init=False)
    """The maker's fills, oldest first, as of the last call of `live`."""
    gas_costs: Sequence[tuple[int, Signature, int]] = field(default=(), init=False)
    """For each mined transaction of the bot's: its block's time, itself, and its fee in wei."""
    _takes: dict[bytes, list[Take]] = field(factory=dict, init=False)
    _raw_heard: set[str] = field(factory=set, init=False)
    _state: object = field(default=None, init=False)
    _positions: dict[bytes, tuple[object, Position, MarketState]] = field(factory=dict, init=False)

    def overhear(self, request: httpx.Request) -> None:
        """Called with each request as it is sent, so that even one that fails counts as a leak."""
        for call in _json_objects(request):
            with suppress(ValueError, TypeError, LookupError):  # a served sandbox has other callers
                if request.url.path.endswith("/validate"):
                    self._note_tree(from_hex(call["payload"]), carrier=b"")
                elif call["method"] == "eth_sendRawTransaction":
                    self._note_transaction(call["params"][0])

    def orphan_everything(self) -> None:
        for tree in self.trees.values():
            tree.orphaned = True
        for signature in self.signatures.values():
            signature.orphaned = True

    def live(self) -> list[SeenTree]:
        """The trees that the chain would honour."""
        head = self.stand_ins.node.head
        if head.state is not self._state:
            self._state, oldest = head.state, head.timestamp - _KEPT_SECONDS
            self.trees = {
                root: tree for root, tree in self.trees.items() if tree.first.expiry >= oldest
            }
            for tree in self.trees.values():
                self._read(tree)
            self._read_blocks()
        time = head.timestamp
        return [tree for tree in self.trees.values() if tree.open and time <= tree.first.expiry]

    def on_chain(self, tree: SeenTree) -> bool:
        return any(carrier in self.stand_ins.node.included for carrier in tree.carriers)

    def pending(self) -> list[Signature]:
        """The bot's transactions that are in the pool, and that could yet be mined."""
        node = self.stand_ins.node
        return [
            self.signatures[tx.hash]
            for tx in node.pool.values()
            if tx.hash in self.signatures and tx.nonce >= node.nonce(tx.sender)
        ]

    def credit(self, market: Market) -> int:
        position, state = self._position(market)
        time = self.stand_ins.node.head.timestamp
        return position.accrued(state.loss_factor, market.maturity, time).credit

    def loss_factor(self, market: Market) -> int:
        return self._position(market)[1].loss_factor

    def continuous_fee(self, market: Market) -> int:
        return self._position(market)[1].continuous_fee

    def _position(self, market: Market) -> tuple[Position, MarketState]:
        """The maker's position and the market's state, cached until the chain's state changes."""
        node, known = self.stand_ins.node, self._positions.get(market.id)
        if not known or known[0] is not node.head.state:
            position = node.read(self.midnight.position(market.id))
            state = node.read(self.midnight.state(market.id))
            known = self._positions[market.id] = node.head.state, position, state
        return known[1:]

    def cash(self, token: bytes) -> int:
        return self.stand_ins.node.read(self.midnight.balance(token))

    def exposure(self, trees: Iterable[SeenTree], markets: Iterable[Market]) -> int:
        """Credit in these markets, and the units that these trees could add to it."""
        return sum(map(self.credit, markets)) + sum(tree.units(buy=True) for tree in trees)

    def _read_blocks(self) -> None:
        fills, costs = list[Fill](), []
        for block in self.stand_ins.node.busy_blocks():
            for included in block.transactions:
                tx_hash = included.tx.hash
                if signature := self.signatures.get(tx_hash):
                    signature.was_mined = True
                    fee_wei = included.result.gas_used * included.gas_price_wei
                    costs.append((block.timestamp, signature, fee_wei))
                elif included.result.logs:
                    takes = self._takes_in(included)
                    fills += (Fill(block.timestamp, block.number, tx_hash, take) for take in takes)
        self.fills, self.gas_costs = fills, costs

    def _takes_in(self, included: Included) -> list[Take]:
        if (tx_hash := included.tx.hash) not in self._takes:
            takes = (
                TAKE.decode(SimpleNamespace(address=address, topics=topics, data=data))
                for address, topics, data in included.result.logs
            )
            maker = self.midnight.maker
            self._takes[tx_hash] = [take for take in takes if take and take.maker == maker]
        return self._takes[tx_hash]

    def _note_transaction(self, raw: str) -> None:
        if raw in self._raw_heard:
            return
        tx = decode_transaction(from_hex(raw))
        self._raw_heard.add(raw)
        self.signatures[tx.hash] = Signature(tx)
        self.unjudged.append(self.signatures[tx.hash])
        if tx.to == self.stand_ins.deployment.mempool:
            self._note_tree(tx.data, carrier=tx.hash)

    def _note_tree(self, data: bytes, carrier: bytes) -> None:
        first = next(iter(items := payload.decode(data)), None)
        if first and first.offer.kind.is_v1 and not carrier:
            return  # a draft that was sent to be validated, and that nobody can take
        if first and (root := proven_root(first)):
            if root not in self.trees:
                self.trees[root] = SeenTree(root, items)
                self.unjudged.append(self.trees[root])
                self._read(self.trees[root])
            self.trees[root].carriers.add(carrier)

    def _read(self, tree: SeenTree) -> None:
        read, was_open = self.stand_ins.node.read, bool(tree.open)
        accepted = read(Ratifier(tree.first.ratifier, self.midnight.maker).accepts(tree.root))
        tree.open = [
            (item, left)
            for item in (tree.items if accepted else ())
            if (left := item.offer.max_units - read(self.midnight.consumed(item.offer.group))) > 0
        ]
        if was_open and not tree.open:
            tree.ended_at = now()


def _json_objects(request: httpx.Request) -> list[Any]:
    """The body, or each call of a batch, if the request could hold an offer."""
    if b"eth_sendRawTransaction" in request.content or b'"payload"' in request.content:
        with suppress(ValueError):
            body = json.loads(request.content)
            return body if isinstance(body, list) else [body]
    return []
