"""The maker's offers: as the journal records them, and as they stand on the chain."""

from functools import cached_property
from typing import Literal, Self

from attrs import evolve, field, frozen

from bots.quoter.midnight.rates import best_tick
from bots.quoter.midnight.ticks import MAX_TICK, WAD, price, units_bought
from bots.quoter.policies.settings import Strategy

API_TICK_SPACING = 4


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

    @classmethod
    def to_cancel(cls, group_id: bytes, cap: int) -> Self:
        """A group whose terms are not needed, since it is recorded only to be cancelled.

        It passes for a sell at the highest price, so it reserves no cash and crosses nothing.
        """
        return cls(group_id, buy=False, ticks=(MAX_TICK,), cap=cap)

    def at(self, time: int, spacing: int = API_TICK_SPACING) -> "Group":
        """A copy with the best ticks that a taker can have at `time`."""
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

    `rested_at` is the time from which the side may have a whole burst of refills again.
    `owed_assets` were taken from earlier trees, and are not yet put back. The side is `displaced`
    if others' offers were in its way.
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

    If its `kind` is a strategy, it is one tree of this bot's in one market. An `adopted` one holds
    groups that the bot took over from Morpho's quoter, with no known root or terms. An `unknown`
    one holds offers of the maker's that this bot did not make.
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
        """How much of each group's cap was unfilled when it was last seen."""
        used = self.consumed or (0,) * len(self.groups)
        return tuple(
            max(0, group.cap - taken) for group, taken in zip(self.groups, used, strict=True)
        )

    def history(self, *, buy: bool) -> SideHistory:
        """What it hands on to its successor about one side."""
        return self.buys if buy else self.sells


@frozen
class Standing:
    """A publication as the chain has it, with what is `left` of each group's cap.

    It is `ratified` if its ratifier would pass it.
    It is `stale` if its groups could not be read, and are taken to be as last seen.
    """

    publication: Publication
    left: tuple[int, ...]
    ratified: bool = True
    stale: bool = False

    @classmethod
    def untouched(cls, publication: Publication) -> Self:
        """The standing of a publication of which nothing has been filled."""
        return cls(publication, tuple(group.cap for group in publication.groups))

    @property
    def takeable(self) -> bool:
        """Whether it is ratified, and some of it is unfilled."""
        return self.ratified and any(self.left)

    def at(self, time: int) -> "Standing":
        """A copy whose Rate offers have the ticks that they reach by `time`. Never journal it."""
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
        """The most assets that its unfilled buys, or sells, can trade."""
        return sum(group.assets(left) for group, left in self.open_groups(buy=buy))

    def units(self, *, buy: bool) -> int:
        """The most units that its unfilled buys, or sells, can trade."""
        return sum(group.units(left) for group, left in self.open_groups(buy=buy))

    def ticks(self, *, buy: bool) -> list[int]:
        """The ticks of its unfilled buys, or sells."""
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
