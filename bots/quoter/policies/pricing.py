"""From rates to ticks, and from ticks to a tree of offers."""

from collections.abc import Iterable, Sequence

from attrs import evolve, frozen

from botkit.abi import ZERO_ADDRESS
from bots.quoter.midnight import rates, ticks
from bots.quoter.midnight.market import MAX_CAP
from bots.quoter.midnight.offers import Offer, grouped
from bots.quoter.midnight.trees import Tree
from bots.quoter.policies.ladder import Quote
from bots.quoter.policies.publications import Group
from bots.quoter.policies.settings import Limits
from bots.quoter.policies.state import Maker, MarketView


@frozen
class Window:
    """The ticks whose rates are within bounds at one moment. It is empty if `lowest > highest`."""

    lowest: int
    highest: int
    spacing: int
    seconds_left: int

    def __contains__(self, tick: int) -> bool:
        return self.lowest <= tick <= self.highest

    def tick(self, rate_bps: int, *, buy: bool) -> int:
        """A rate's tick: rounded in the maker's favour, and then into the window."""
        wanted = ticks.rate_price(rate_bps, self.seconds_left)
        rounded = ticks.tick_at_or_below if buy else ticks.tick_at_or_above
        return max(self.lowest, min(rounded(wanted, self.spacing), self.highest))

    def rate_bps(self, tick: int) -> int:
        """The yearly rate that this tick's price gives until maturity."""
        return ticks.apr(tick, self.seconds_left) // ticks.BPS


@frozen
class Level:
    """One offer's worth of a quote. `rate_bps` is the rate that was rounded to its tick."""

    buy: bool
    tick: int
    assets: int
    rate_bps: int = 0

    @property
    def units(self) -> int:
        """The offer's cap: the fewest units that are worth its assets."""
        return ticks.div_up(self.assets * ticks.WAD, ticks.price(self.tick))

    def at(self, tick: int, allowed: Window) -> "Level":
        """The same assets at another tick."""
        if tick == self.tick:
            return self
        return evolve(self, tick=tick, rate_bps=allowed.rate_bps(tick))

    def rate(self, seconds_left: int, spacing: int) -> int:
        """Its rate as a Rate offer: `rate_bps`, or else its tick's if it was moved from there.

        Levels that do not cross thus never come to, since each buy's rate is above each sell's.
        """
        rate = rates.per_second(self.rate_bps, buy=self.buy)
        if rates.best_tick(rate, seconds_left, spacing, buy=self.buy) == self.tick:
            return rate
        return rates.implied_by(self.tick, seconds_left, buy=self.buy)


def window(limits: Limits, seconds_left: int, spacing: int) -> Window:
    """The ticks on a grid of `spacing` whose rates are within the limits' bounds."""
    lowest, highest = (
        ticks.tick_at_or_above(ticks.rate_price(rate, seconds_left), spacing)
        for rate in (limits.maximum_rate_bps, limits.minimum_rate_bps)
    )
    if ticks.apr(highest, seconds_left) < limits.minimum_rate_bps * ticks.BPS:
        highest -= spacing
    return Window(lowest, highest, spacing, seconds_left)


def levels(quote: Quote, allowed: Window, bootstrap_tick: int | None = None) -> list[Level]:
    """Sells and then buys, innermost first. Rungs of one side that share a tick merge."""
    floor = 0 if bootstrap_tick is None else min(bootstrap_tick + allowed.spacing, allowed.highest)
    priced = [
        Level(buy, allowed.tick(rung.rate_bps, buy=buy), rung.assets, rung.rate_bps)
        for buy, side in ((False, quote.sells), (True, quote.buys))
        for rung in side
    ]
    return merged(
        level if level.buy else level.at(max(floor, level.tick), allowed) for level in priced
    )


def merged(wanted: Iterable[Level]) -> list[Level]:
    """One level for each side and tick, in the order in which they first appear."""
    by_place = dict[tuple[bool, int], Level]()
    for level in wanted:
        place = level.buy, level.tick
        first = by_place.get(place)
        by_place[place] = evolve(first, assets=first.assets + level.assets) if first else level
    return list(by_place.values())


def within_units(side: Sequence[Level], most_units: int, least_assets: int) -> list[Level]:
    """One side, cut from the outside in until its caps add up to no more than `most_units`.

    No level is cut below `least_assets`. Where that is not enough, the two outermost become one.
    """
    kept = list(side)
    while kept:
        excess = sum(level.units for level in kept) - most_units
        cut = list[Level]()
        for level in reversed(kept):
            if excess > 0 and level.assets > least_assets:
                assets = (level.units - excess) * ticks.price(level.tick) // ticks.WAD
                cut.append(evolve(level, assets=max(assets, least_assets)))
                excess -= level.units - cut[-1].units
            else:
                cut.append(level)
        if excess <= 0:
            return cut[::-1]
        outermost = kept.pop()
        if kept:
            kept[-1] = evolve(kept[-1], assets=kept[-1].assets + outermost.assets)
    return []


def units_payable(cash: int, buys: Sequence[Level], maker: Maker, allowed: Window) -> int:
    """The units that `cash` still pays for as these buys expire, if their price rises."""
    if not (buys and maker.quotes_by_rate):
        return MAX_CAP
    lowest_rate = min(level.rate(allowed.seconds_left, allowed.spacing) for level in buys)
    seconds_left_at_expiry = allowed.seconds_left - maker.lifetime_seconds
    return cash * ticks.WAD // rates.price_bound(lowest_rate, seconds_left_at_expiry, buy=True)


def _at_best_tick(level: Level, seconds_left: int, spacing: int) -> Level:
    """Just before maturity several ticks have one price, and levels on them are one Rate offer."""
    rate = level.rate(seconds_left, spacing)
    return evolve(level, tick=rates.best_tick(rate, seconds_left, spacing, buy=level.buy))


def build_tree(
    wanted: Sequence[Level], maker: Maker, view: MarketView, start: int, *, per_book: bool = False
) -> tuple[Tree, tuple[Group, ...]]:
    """A group for each level or, `per_book`, one for each side with the side's total as its cap.

    Caps are in units. In assets they would bound neither the credit that is bought nor that sold.
    """
    maturity = view.market.maturity
    seconds_left, spacing, by_rate = maturity - start, view.spacing, maker.quotes_by_rate
    if by_rate:
        wanted = merged(_at_best_tick(level, seconds_left, spacing) for level in wanted)
    sides = [[level for level in wanted if level.buy == buy] for buy in (False, True)]
    offers, groups = list[Offer](), list[Group]()
    for members in filter(None, sides) if per_book else ([level] for level in wanted):
        buy, dearest = members[0].buy, max(members, key=lambda level: level.tick)
        cap = evolve(dearest, assets=sum(level.assets for level in members)).units
        offers += grouped(
            [
                Offer(
                    market=view.market,
                    buy=buy,
                    maker=maker.address,
                    start=start,
                    expiry=min(start + maker.lifetime_seconds, view.market.maturity),
                    tick=level.tick,
                    receiver=ZERO_ADDRESS if buy else maker.address,
                    ratifier=maker.ratifier,
                    reduce_only=not buy,
                    max_units=cap,
                    continuous_fee_cap=view.continuous_fee,
                    rate=level.rate(seconds_left, spacing) if by_rate else None,
                )
                for level in members
            ]
        )
        member_ticks = tuple(level.tick for level in members)
        group = Group(offers[-1].group, buy, member_ticks, cap, in_units=True)
        if by_rate:
            member_rates = tuple(level.rate(seconds_left, spacing) for level in members)
            group = evolve(group, rates=member_rates, maturity=maturity)
        groups.append(group)
    return Tree.of(offers), tuple(groups)
