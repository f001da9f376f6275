"""What Morpho's API knows: the valid offers that the Mempool has logged."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Protocol, TypeVar

from attrs import define, evolve, field, frozen

from botkit.abi import Call
from bots.quoter.midnight import payload
from bots.quoter.midnight.contracts import Midnight, Ratifier
from bots.quoter.midnight.deployments import DEPLOYMENTS, Deployment
from bots.quoter.midnight.market import MAX_CAP, Market
from bots.quoter.midnight.offers import Offer
from bots.quoter.midnight.ticks import WAD, price, units_bought
from bots.quoter.midnight.trees import Item, Tree, proven_claim
from bots.quoter.sandbox.rules import SMALLEST_ASSETS, TICK_SPACING, broken_rules

T = TypeVar("T")


class Chain(Protocol):
    """As much of a chain as the API needs, so that it can stand in front of any node."""

    def time(self) -> int: ...

    def read(self, call: Call[T]) -> T: ...

    def published(self) -> Iterable[tuple[int, bytes]]:
        """Each payload that the Mempool has logged, with its block's time."""


@frozen
class IndexedOffer:
    """An offer in the index. `item` is at its best tick, which the API may not be reporting."""

    item: Item
    reported_tick: int
    root: bytes
    created_at: int
    consumed: int
    affordable_units: int = MAX_CAP
    """The most that its maker's cash or credit allows."""

    @property
    def left(self) -> int:
        offer = self.item.offer
        return max(0, (offer.max_assets or offer.max_units) - self.consumed)

    @property
    def units(self) -> int:
        """The most that one take can have."""
        return min(units_within(self.item.offer, self.left), self.affordable_units)

    @property
    def assets(self) -> int:
        return self.units * price(self.item.offer.tick) // WAD


def units_within(offer: Offer, room: int) -> int:
    """The most units that one take can have of an offer with this much of its cap left."""
    if offer.max_units:
        return room
    return units_bought(room, offer.tick) if offer.buy else room * WAD // price(offer.tick)


def _entry(item: Item, root: bytes, created_at: int, consumed: int, time: int) -> IndexedOffer:
    carried, current = item.offer.tick, item.offer.tick_at(time, TICK_SPACING)
    if carried == current:
        return IndexedOffer(item, carried, root, created_at, consumed)
    # Nothing says which of a Rate offer's ticks is reported, so each is, in alternate minutes.
    reported = carried if time // 60 % 2 else current
    return IndexedOffer(item.at(current), reported, root, created_at, consumed)


@define
class Index:
    """The offers that the API has accepted, read from the chain's Mempool logs."""

    chain: Chain
    markets: Sequence[Market]
    floor_assets: int = SMALLEST_ASSETS
    """The least that an offer may be for."""
    delisted: set[bytes] = field(factory=set, init=False)
    """The ids of markets that the API no longer shows. Their offers stay takeable on chain."""
    _accepted: dict[bytes, tuple[int, list[tuple[bytes, Item]]]] = field(factory=dict, init=False)

    @property
    def deployment(self) -> Deployment:
        return DEPLOYMENTS[self.markets[0].chain_id]

    def listed(self, maker: bytes) -> list[IndexedOffer]:
        """A maker's offers that have started, have not expired and are not used up.

        Offers under a cancelled root are included, since Morpho does not say that they are dropped.
        """
        return [entry for entry in self._entries(maker, cancelled=True) if entry.left]

    def takeable(self, market_id: bytes, *, buy: bool) -> list[IndexedOffer]:
        """One side of a market's book, best first, without offers that their maker cannot fund."""
        funded = (
            evolve(entry, affordable_units=self._affordable_units(entry.item.offer))
            for entry in self._entries(None, cancelled=False, side=(market_id, buy))
            if entry.left
        )
        entries = [entry for entry in funded if entry.units]
        return sorted(entries, key=lambda entry: entry.item.offer.tick, reverse=buy)

    def _entries(
        self, maker: bytes | None, *, cancelled: bool, side: tuple[bytes, bool] | None = None
    ) -> Iterator[IndexedOffer]:
        """`side` is a market's id, and whether the offers are buys."""
        time = self.chain.time()
        read = self.chain.read
        seen = set[tuple[bytes, bytes]]()
        for created_at, data in self.chain.published():
            if data not in self._accepted:
                items = self._accept(data)
                last_expiry = max((item.offer.expiry for _, item in items), default=0)
                self._accepted[data] = last_expiry, items
            expiry, items = self._accepted[data]
            if expiry < time or maker not in (None, (first := items[0][1].offer).maker):
                continue
            if side and not any(item.offer.market.id == side[0] for _, item in items):
                continue
            if not cancelled and not read(
                Ratifier(first.ratifier, first.maker).accepts(items[0][0])
            ):
                continue
            for root, item in items:
                offer = item.offer
                if side and side != (offer.market.id, offer.buy):
                    continue
                if offer.start <= time <= offer.expiry and (root, offer.hash) not in seen:
                    seen.add((root, offer.hash))
                    consumed = read(
                        Midnight(offer.market.midnight, offer.maker).consumed(offer.group)
                    )
                    yield _entry(item, root, created_at, consumed, time)

    def _accept(self, data: bytes) -> list[tuple[bytes, Item]]:
        try:
            items = payload.decode(data)
        except payload.BadPayload:
            return []
        market_ids = [market.id for market in self.markets]
        if broken_rules(items, self.deployment, market_ids, self.floor_assets):
            return []
        # It builds the tree again, so only a whole one, in the order of its leaves, is kept.
        root, claims = Tree.of([item.offer for item in items]).root, set(map(proven_claim, items))
        claim, offer = claims.pop(), items[0].offer
        if claims or not claim or claim.root != root:
            return []
        if claim.signer and claim.signer != offer.maker:
            midnight = Midnight(offer.market.midnight, offer.maker)
            if not self.chain.read(midnight.is_authorized(claim.signer)):
                return []
        return [(root, item) for item in items]

    def _affordable_units(self, offer: Offer) -> int:
        read, market = self.chain.read, offer.market
        midnight = Midnight(market.midnight, offer.maker)
        if offer.buy:
            return units_bought(read(midnight.balance(market.loan_token)), offer.tick)
        if not offer.reduce_only:
            return MAX_CAP
        # The fee eats credit every second, so this is what a take a minute from now could have.
        loss_factor, soon = read(midnight.state(market.id)).loss_factor, self.chain.time() + 60
        return read(midnight.position(market.id)).accrued(loss_factor, market.maturity, soon).credit
