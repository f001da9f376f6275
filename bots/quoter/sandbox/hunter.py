"""A taker who looks for a sure profit: to buy credit from the maker, and sell it back for more."""

from collections.abc import Iterator, Sequence

from attrs import define, field, frozen

from botkit import now
from bots.quoter.midnight.market import Market
from bots.quoter.midnight.ticks import price
from bots.quoter.midnight.trees import Item
from bots.quoter.sandbox.audit.evidence import SeenTree
from bots.quoter.sandbox.stand_ins import TAKER, StandIns, take

PATIENCE_SECONDS = 120  # long enough for the maker to answer, and too short to earn interest


@frozen
class _Holding:
    market: Market
    units: int
    price: int
    bought_at: float


@define
class Hunter:
    """Takes the maker's best sell, and then watches for a buy at a higher price."""

    stand_ins: StandIns
    _holding: _Holding | None = field(default=None, init=False)

    @property
    def is_waiting(self) -> bool:
        return self._holding is not None and now() <= self._holding.bought_at + PATIENCE_SECONDS

    def buy(self, market: Market, live: Sequence[SeenTree]) -> None:
        if sells := self._offers(market, live, buy=False):
            item, units = min(sells, key=_tick)
            self.stand_ins.node.queue(TAKER, take(item, units))
            self._holding = _Holding(market, units, price(item.offer.tick), now())

    def profits(self, live: Sequence[SeenTree]) -> Iterator[str]:
        """Sells what it holds if the maker now bids more for it, and says so."""
        held = self._holding
        if not (held and self.is_waiting):
            return
        if buys := self._offers(held.market, live, buy=True):
            item, units = max(buys, key=_tick)
            if price(item.offer.tick) > held.price:
                self.stand_ins.node.queue(TAKER, take(item, min(units, held.units)))
                self._holding = None
                yield "a taker bought from the maker, and sold back to it at a sure profit"

    def _offers(
        self, market: Market, live: Sequence[SeenTree], *, buy: bool
    ) -> list[tuple[Item, int]]:
        return [
            (self.stand_ins.at_best_tick(item), units)
            for tree in live
            for item, units in tree.open
            if tree.market == market and item.offer.buy == buy
        ]


def _tick(offer_and_units: tuple[Item, int]) -> int:
    return offer_and_units[0].offer.tick
