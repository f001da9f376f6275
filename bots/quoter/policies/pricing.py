"""From rates to ticks, and from ticks to a tree of offers."""

from collections import Counter
from collections.abc import Sequence

from attrs import frozen

from botkit.abi import ZERO_ADDRESS
from bots.quoter.midnight import ticks
from bots.quoter.midnight.offers import Offer, grouped
from bots.quoter.midnight.trees import Tree
from bots.quoter.policies.ladder import Quote
from bots.quoter.policies.settings import Limits
from bots.quoter.policies.state import Group, Maker, MarketView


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
        """Rounded in the maker's favour, and then into the window."""
        wanted = ticks.rate_price(rate_bps, self.seconds_left)
        rounded = ticks.tick_at_or_below if buy else ticks.tick_at_or_above
        return max(self.lowest, min(rounded(wanted, self.spacing), self.highest))

    def rate_bps(self, tick: int) -> int:
        return ticks.apr(tick, self.seconds_left) // ticks.BPS


@frozen
class Level:
    """One offer's worth of a quote."""

    buy: bool
    tick: int
    assets: int


def window(limits: Limits, seconds_left: int, spacing: int) -> Window:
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
    assets = Counter[tuple[bool, int]]()
    for rung in quote.sells:
        assets[False, max(floor, allowed.tick(rung.rate_bps, buy=False))] += rung.assets
    for rung in quote.buys:
        assets[True, allowed.tick(rung.rate_bps, buy=True)] += rung.assets
    return [Level(buy, tick, amount) for (buy, tick), amount in assets.items()]


def build_tree(
    wanted: Sequence[Level], maker: Maker, view: MarketView, start: int, *, per_book: bool = False
) -> tuple[Tree, tuple[Group, ...]]:
    """A group for each level or, `per_book`, one for each side with the side's total as its cap."""
    sides = [[level for level in wanted if level.buy == buy] for buy in (False, True)]
    offers, groups = list[Offer](), list[Group]()
    for members in filter(None, sides) if per_book else ([level] for level in wanted):
        buy, cap = members[0].buy, sum(level.assets for level in members)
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
                    max_assets=cap,
                    continuous_fee_cap=view.continuous_fee,
                )
                for level in members
            ]
        )
        groups.append(Group(offers[-1].group, buy, tuple(level.tick for level in members), cap))
    return Tree.of(offers), tuple(groups)
