"""What the quoter knows, and what it means to do about it."""

from collections.abc import Callable, Mapping
from functools import cached_property
from math import lcm
from operator import add
from typing import Literal, Self

from attrs import astuple, evolve, field, frozen

from bots.quoter.midnight.deployments import RATIFIERS, RatifierKind
from bots.quoter.midnight.market import Market
from bots.quoter.midnight.rates import best_tick
from bots.quoter.midnight.ticks import WAD, price, units_bought, up
from bots.quoter.midnight.trees import Tree
from bots.quoter.policies.controls import Guards
from bots.quoter.policies.settings import Limits, Strategy
from bots.quoter.policies.settings import SlotId as SlotId

NEVER = 2**63
SHORTEST_LIFETIME_SECONDS = 300  # the API's rule, as is the spacing
_API_TICK_SPACING = 4


def side_name(*, buy: bool) -> str:
    return "buys" if buy else "sells"


@frozen
class Maker:
    """Who makes offers, and how long they last."""

    address: bytes
    ratifier: bytes
    lifetime_seconds: int

    @property
    def quotes_by_rate(self) -> bool:
        """Whether its offers keep their rate, and not their price."""
        return RATIFIERS[self.ratifier] is RatifierKind.RATE


@frozen
class Group:
    """Offers on one side that share a cap, which is in assets unless `in_units`.

    `ticks` are as published. The bot's own Rate offers also have `rates`, and their market's
    `maturity`, from which `at` works out the ticks that they have risen to.
    """

    id: bytes
    buy: bool
    ticks: tuple[int, ...]
    cap: int
    in_units: bool = False
    rates: tuple[int, ...] = ()
    maturity: int = 0

    def at(self, time: int, spacing: int = _API_TICK_SPACING) -> "Group":
        """With the best ticks that a taker can have then."""
        if not self.rates:
            return self
        ticks = (
            best_tick(rate, self.maturity - time, spacing, buy=self.buy) for rate in self.rates
        )
        return evolve(self, ticks=tuple(ticks))

    def assets(self, amount: int) -> int:
        """The most assets that change hands for this much of the cap."""
        return amount * price(max(self.ticks)) // WAD if self.in_units else amount

    def units(self, amount: int) -> int:
        """The most units that change hands for this much of the cap."""
        return amount if self.in_units else units_bought(amount, min(self.ticks))


@frozen
class SideHistory:
    """What a tree hands on to its successor about one of its sides.

    At `rested_at` the side may have a whole burst of refills again. `owed_assets` were taken from
    earlier trees, and are not yet put back. It is `displaced` if others' offers were in its way.
    """

    rested_at: int = 0
    owed_assets: int = 0
    displaced: bool = False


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
    skew_bps: int = 0
    serial: int = 0  # one more than that of the strategy's last tree in this market
    sells: SideHistory = SideHistory()
    buys: SideHistory = SideHistory()
    published_in: int | None = None  # the block
    published_by: bytes = b""  # the transaction
    ended: Ending | None = None
    consumed: tuple[int, ...] = field(default=(), eq=False)  # as last seen, to notice fills

    @property
    def left(self) -> tuple[int, ...]:
        """Each group's room, as last seen."""
        used = self.consumed or (0,) * len(self.groups)
        return tuple(max(0, g.cap - c) for g, c in zip(self.groups, used, strict=True))

    def history(self, *, buy: bool) -> SideHistory:
        return self.buys if buy else self.sells


@frozen
class Standing:
    """A publication as the chain has it. It is `ratified` if its ratifier would pass it.

    It is `stale` if its groups could not be read, and are taken to be as last seen.
    """

    publication: Publication
    left: tuple[int, ...]
    ratified: bool = True
    stale: bool = False

    @classmethod
    def untouched(cls, publication: Publication) -> Self:
        return cls(publication, tuple(group.cap for group in publication.groups))

    @property
    def takeable(self) -> bool:
        return self.ratified and any(self.left)

    def at(self, time: int) -> "Standing":
        """As takers find it then. It is for comparing prices, and not for the journal."""
        if not any(group.rates for group in self.publication.groups):
            return self
        groups = tuple(group.at(time) for group in self.publication.groups)
        return evolve(self, publication=evolve(self.publication, groups=groups))

    def open_groups(self, *, buy: bool) -> list[tuple[Group, int]]:
        """One side's groups that have room, each with how much."""
        pairs = zip(self.publication.groups, self.left, strict=True)
        return [(group, left) for group, left in pairs if group.buy == buy and left]

    def best_group(self, *, buy: bool) -> tuple[Group, int] | None:
        """The group that was one side's best when it was published, and its room."""
        pairs = zip(self.publication.groups, self.left, strict=True)
        side = [(group, left) for group, left in pairs if group.buy == buy]
        return (max if buy else min)(side, key=lambda pair: pair[0].ticks, default=None)

    def assets(self, *, buy: bool) -> int:
        return sum(group.assets(left) for group, left in self.open_groups(buy=buy))

    def units(self, *, buy: bool) -> int:
        return sum(group.units(left) for group, left in self.open_groups(buy=buy))

    def ticks(self, *, buy: bool) -> list[int]:
        return [tick for group, _ in self.open_groups(buy=buy) for tick in group.ticks]

    @cached_property
    def assets_to_spend(self) -> int:
        """The cash that the maker spends if every buy is filled."""
        if self.publication.kind == "unknown":  # its ratifier may allow any price, up to face
            return sum(left for _, left in self.open_groups(buy=True))
        # A Rate buy is dearest as it expires, and on the finest grid that a market can be given.
        expiry, buys = self.publication.expiry, self.open_groups(buy=True)
        return sum(group.at(expiry, spacing=1).assets(left) for group, left in buys)

    @cached_property
    def units_to_buy(self) -> int:
        """The credit that the maker gains if every buy is filled."""
        return self.units(buy=True)


@frozen
class Book:
    """The best ticks that others offer, dust apart."""

    highest_buy: int | None = None
    lowest_sell: int | None = None


@frozen(kw_only=True)
class MarketView:
    """One market, and the maker's credit there.

    A strategy in `troubles` is withdrawn. If the view is `stale`, some read of it failed, and the
    other strategies are left as they are. The `book` is empty until a plan needs it.

    Where the credit cannot be read, any buy that has gone may have been filled. So the market's
    exposure is never taken to be below `last_exposure`, its exposure when it was last read.

    `bootstrap_rate_bps` is the rate at which a bootstrap buys here, whether or not it does so now.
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
    pending_fee: int = 0
    loss_factor: int = 0
    bootstrap_rate_bps: int | None = None
    halted: str | None = None  # the operator's reason

    @property
    def spacing(self) -> int:
        """The grid that both the contract and the API accept."""
        return lcm(self.tick_spacing, _API_TICK_SPACING)

    def credit_after(self, seconds: int, seconds_left: int) -> int:
        """The credit that the continuous fee leaves after so many more seconds."""
        fee = up(self.pending_fee * min(seconds, seconds_left), seconds_left)
        return max(0, self.credit - fee - bool(fee))  # the contract's rounding may take one more


@frozen
class Omissions:
    """How many rungs of a quote could not be offered as they were designed."""

    out_of_bounds: int = 0
    under_floor: int = 0
    moved: int = 0  # to a tick that is clear of others' offers
    left_out: int = 0  # for want of such a tick

    def __add__(self, other: "Omissions") -> "Omissions":
        return Omissions(*map(add, astuple(self), astuple(other)))

    def __str__(self) -> str:
        parts = (
            (self.out_of_bounds, "dropped {} outside the rate bounds"),
            (self.under_floor, "withheld {} under the API's size floor"),
            (self.moved, "moved {} clear of others' offers"),
            (self.left_out, "left out {} that would cross"),
        )
        return "; ".join(text.format(count) for count, text in parts if count)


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
    omissions: Omissions = Omissions()
    dust_assets: int = 0  # smaller offers are left out of the book that it is fitted to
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
        return Standing.untouched(self.publication) if self.publication else None


@frozen
class RecentFill:
    """A take of one of the maker's offers. `buy` is the maker's side."""

    time: int
    market_id: bytes
    buy: bool
    units: int


@frozen
class Wallet:
    """The maker's ether, its loan tokens, and how many of those Midnight may draw."""

    ether_wei: int = 0
    balance: int = 0
    allowance: int = 0


@frozen(kw_only=True)
class Snapshot:
    """The maker's affairs at one block. `cash` is what Midnight could draw.

    `latest_trees` has each slot's newest tree, even if that is dead. `floor_assets` is the least
    offer that the API takes. `fills` and `gas_spent_wei`, which is of the last 24 hours, go only
    as far as the `guards` need.
    """

    block_number: int
    time: int
    cash: int
    markets: Mapping[bytes, MarketView]
    standings: tuple[Standing, ...] = ()
    wallet: Wallet = Wallet()
    latest_trees: Mapping[SlotId, Publication] = field(factory=dict)
    floor_assets: int = 0
    guards: Guards = field(factory=Guards)
    fills: tuple[RecentFill, ...] = ()
    gas_spent_wei: int = 0
    readonly: bool = False  # no plan is carried out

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

    def last(self, slot: SlotId) -> Standing | None:
        """A slot's newest tree, live or dead, with what takers had left of it."""
        trees = self.of(*slot)
        if recorded := self.latest_trees.get(slot):
            trees.append(Standing(recorded, recorded.left))
        return max(trees, key=lambda tree: tree.publication.serial, default=None)

    def matured_credit(self) -> dict[bytes, int]:
        """The credit that waits to be redeemed, by market."""
        return {
            market_id: view.credit
            for market_id, view in self.markets.items()
            if view.credit and self.seconds_left(market_id) <= 0
        }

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
