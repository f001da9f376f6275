"""What the quoter knows, and what it means to do about it."""

from collections.abc import Callable, Mapping
from math import lcm
from operator import add

from attrs import astuple, evolve, field, frozen

from bots.quoter.midnight.deployments import RATIFIERS, RatifierKind
from bots.quoter.midnight.market import Market
from bots.quoter.midnight.ticks import div_up
from bots.quoter.midnight.trees import Tree
from bots.quoter.policies.controls import Guards
from bots.quoter.policies.publications import API_TICK_SPACING, Publication, Standing
from bots.quoter.policies.settings import Limits, SlotId

NEVER = 2**63
SHORTEST_LIFETIME_SECONDS = 300  # the API's rule


def side_name(*, buy: bool) -> str:
    return "buys" if buy else "sells"


@frozen
class Maker:
    """Who makes offers, through which ratifier, and the longest that they last."""

    address: bytes
    ratifier: bytes
    lifetime_seconds: int

    @property
    def quotes_by_rate(self) -> bool:
        """Whether its offers keep their rate, and not their price."""
        return RATIFIERS[self.ratifier] is RatifierKind.RATE


@frozen
class Book:
    """The best ticks that other makers offer, leaving out their dust offers."""

    highest_buy: int | None = None
    lowest_sell: int | None = None


@frozen(kw_only=True)
class MarketView:
    """One market, and the maker's credit there.

    `troubles` has the reason for each strategy that is suspended here, and must be withdrawn. If
    the view is `stale`, some read of it failed, and the offers of any other strategy are left as
    they are. The `book` is empty until a plan needs it.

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
        return lcm(self.tick_spacing, API_TICK_SPACING)

    def credit_after(self, seconds: int, seconds_left: int) -> int:
        """The credit that the continuous fee leaves after so many more seconds."""
        fee = div_up(self.pending_fee * min(seconds, seconds_left), seconds_left)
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
    """What to do in one slot: cancel the keys in `replaces`, then publish `tree` if there is one.

    It is out of date once the slot's open publications differ from those that it `assumed`.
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
    predecessor: Standing | None = None  # the slot's last tree, as takers had left it by then
    shrinks: bool = False  # the live offers are too large to stay until `tree` is validated
    dust_assets: int = 0  # smaller offers are left out of the book that it is fitted to
    revise: "Callable[[Book], Plan | None] | None" = field(default=None, eq=False, repr=False)

    @property
    def rests(self) -> bool:
        """Whether there is nothing to do, which overrides any earlier plan for its slot."""
        return not (self.replaces or self.tree)

    @property
    def withdrawal(self) -> "Plan":
        """Its cancel alone."""
        return Plan(self.kind, self.market_id, self.reason, self.assumed, self.replaces)

    @property
    def slot(self) -> SlotId:
        """The strategy and market that it is for."""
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
class Balances:
    """The maker's ether, its loan tokens, and how many of those Midnight may draw."""

    ether_wei: int = 0
    balance: int = 0
    allowance: int = 0


@frozen(kw_only=True)
class Snapshot:
    """The maker's affairs at one block. `cash` is what Midnight could draw.

    `latest_trees` has each slot's newest tree, even if that is dead. `floor_assets` is the smallest
    offer that the API takes. `fills` has the recent fills if the `guards` have a fill breaker, and
    `gas_spent_wei` has the last 24 hours' fees if they have a gas budget.
    """

    block_number: int
    time: int
    cash: int
    markets: Mapping[bytes, MarketView]
    standings: tuple[Standing, ...] = ()
    wallet: Balances = Balances()
    latest_trees: Mapping[SlotId, Publication] = field(factory=dict)
    floor_assets: int = 0
    guards: Guards = field(factory=Guards)
    fills: tuple[RecentFill, ...] = ()
    gas_spent_wei: int = 0
    readonly: bool = False  # no plan is carried out

    def seconds_left(self, market_id: bytes) -> int:
        """The time until a market matures. It is zero or less once it has."""
        return self.markets[market_id].market.maturity - self.time

    def in_market(self, market_id: bytes) -> list[Standing]:
        """The standing of each publication that has offers in this market."""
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
        """A copy that lacks this strategy's trees in this market, as if they were cancelled."""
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
