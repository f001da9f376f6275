"""What the quoter knows, and what it means to do about it."""

from collections.abc import Callable, Mapping
from functools import cached_property
from math import lcm
from typing import Literal

from attrs import evolve, field, frozen

from bots.quoter.midnight.market import Market
from bots.quoter.midnight.ticks import units_bought
from bots.quoter.midnight.trees import Tree
from bots.quoter.policies.settings import Limits, Strategy

NEVER = 2**63
SHORTEST_LIFETIME_SECONDS = 300  # the API's rule, as is the spacing
_API_TICK_SPACING = 4

SlotId = tuple[str, bytes]  # a strategy and a market


@frozen
class Maker:
    """Who makes offers, and how long they last."""

    address: bytes
    ratifier: bytes
    lifetime_seconds: int


@frozen
class Group:
    """Offers on one side that share a cap, which is in assets unless `in_units`."""

    id: bytes
    buy: bool
    ticks: tuple[int, ...]
    cap: int
    in_units: bool = False


@frozen
class Ending:
    """The block at which the chain showed a publication to be dead.

    It is `final` once the chain has shown that again, so much later that no reorg could undo it.
    """

    block_number: int
    timestamp: int
    final: bool = False


@frozen(kw_only=True)
class Publication:
    """The journal's record of offers that may be takeable.

    A strategy's is one tree in one market. `adopted` groups are the maker's own from another
    program, with no known root or terms. `unknown` ones are the maker's but not this bot's.
    """

    key: bytes
    kind: Strategy | Literal["adopted", "unknown"]
    markets: tuple[bytes, ...]
    groups: tuple[Group, ...]
    expiry: int
    ratifier: bytes | None = None  # if set, `key` is the tree's root
    centre_bps: int = 0
    fee_cap: int = 0
    settings_hash: bytes = b""
    published_in: int | None = None  # the block
    published_by: bytes = b""  # the transaction
    ended: Ending | None = None
    consumed: tuple[int, ...] = field(default=(), eq=False)  # as last seen, to notice fills

    @property
    def left(self) -> tuple[int, ...]:
        """Each group's room, as last seen."""
        used = self.consumed or (0,) * len(self.groups)
        return tuple(max(0, g.cap - c) for g, c in zip(self.groups, used, strict=True))


@frozen
class Standing:
    """A publication as the chain has it. It is `ratified` if its ratifier would pass it.

    It is `stale` if its groups could not be read, and are taken to be as last seen.
    """

    publication: Publication
    left: tuple[int, ...]
    ratified: bool = True
    stale: bool = False

    @property
    def takeable(self) -> bool:
        return self.ratified and any(self.left)

    def open_groups(self, *, buy: bool) -> list[tuple[Group, int]]:
        """One side's groups that have room, each with how much."""
        pairs = zip(self.publication.groups, self.left, strict=True)
        return [(group, left) for group, left in pairs if group.buy == buy and left]

    def assets(self, *, buy: bool) -> int:
        return sum(left for _, left in self.open_groups(buy=buy))

    def ticks(self, *, buy: bool) -> list[int]:
        return [tick for group, _ in self.open_groups(buy=buy) for tick in group.ticks]

    @cached_property
    def assets_to_spend(self) -> int:
        """The cash that the maker spends if every buy is filled."""
        return self.assets(buy=True)

    @cached_property
    def units_to_buy(self) -> int:
        """The credit that the maker gains if every buy is filled."""
        return sum(
            left if group.in_units else units_bought(left, min(group.ticks))
            for group, left in self.open_groups(buy=True)
        )


@frozen
class Book:
    """The best ticks that others offer."""

    highest_buy: int | None = None
    lowest_sell: int | None = None


@frozen(kw_only=True)
class MarketView:
    """One market, and the maker's credit there.

    A strategy in `troubles` is withdrawn. If the view is `stale`, some read of it failed, and the
    other strategies are left as they are. The `book` is empty until a plan needs it.

    Where the credit cannot be read, any buy that has gone may have been filled. So the market's
    exposure is never taken to be below `last_exposure`, its exposure when it was last read.
    """

    market: Market
    credit: int
    tick_spacing: int
    continuous_fee: int
    book: Book = Book()
    reference_rate_bps: int | None = None
    troubles: Mapping[str, str] = field(factory=dict)
    stale: bool = False
    last_exposure: int = 0

    @property
    def spacing(self) -> int:
        """The grid that both the contract and the API accept."""
        return lcm(self.tick_spacing, _API_TICK_SPACING)


@frozen
class Plan:
    """Cancel `replaces`, then publish `tree` if there is one, provided that it still fits.

    It stands only while its strategy's open publications in the market are those it `assumed`.
    If it was made without the order book, `revise` makes it again with one.
    """

    kind: str
    market_id: bytes
    reason: str
    assumed: tuple[Publication, ...]
    replaces: tuple[bytes, ...]
    publication: Publication | None = None
    tree: Tree | None = field(default=None, repr=False)
    limits: Limits | None = None
    left_out: int = 0  # offers that would have crossed
    revise: "Callable[[Book], Plan | None] | None" = field(default=None, eq=False, repr=False)

    @property
    def rests(self) -> bool:
        """Whether there is nothing to do, which overrides any earlier plan for its slot."""
        return not (self.replaces or self.tree)

    @property
    def slot(self) -> SlotId:
        return self.kind, self.market_id

    @property
    def standing(self) -> Standing | None:
        """The new tree, untouched."""
        return Standing(self.publication, self.publication.left) if self.publication else None


@frozen(kw_only=True)
class Snapshot:
    """The maker's affairs at one block. `cash` is what Midnight could draw."""

    block_number: int
    time: int
    cash: int
    markets: Mapping[bytes, MarketView]
    standings: tuple[Standing, ...] = ()

    def seconds_left(self, market_id: bytes) -> int:
        return self.markets[market_id].market.maturity - self.time

    def in_market(self, market_id: bytes) -> list[Standing]:
        return [
            standing for standing in self.standings if market_id in standing.publication.markets
        ]

    def of(self, kind: str, market_id: bytes) -> list[Standing]:
        """The standings of one kind in one market."""
        return [
            standing for standing in self.in_market(market_id) if standing.publication.kind == kind
        ]

    def without(self, kind: str, market_id: bytes) -> "Snapshot":
        gone = {standing.publication.key for standing in self.of(kind, market_id)}
        kept = (standing for standing in self.standings if standing.publication.key not in gone)
        return evolve(self, standings=tuple(kept))

    def after(self, plan: Plan) -> "Snapshot":
        """How things would stand once the plan is carried out."""
        if plan.rests:
            return self
        kept = [
            standing for standing in self.standings if standing.publication.key not in plan.replaces
        ]
        return evolve(self, standings=(*kept, *filter(None, [plan.standing])))
