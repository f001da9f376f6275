"""Sizes and prices the two sides of a ladder, within the maker's means and the order book."""

from collections.abc import Callable, Sequence

from attrs import evolve, frozen

from bots.quoter.midnight.ticks import MAX_TICK, WAD, price
from bots.quoter.policies.capacity import Capacities, capacities
from bots.quoter.policies.decision import SlotState
from bots.quoter.policies.ladder import Quote, within_bounds
from bots.quoter.policies.pricing import Level, levels, merged, units_payable, within_units
from bots.quoter.policies.refills import Refill, refill, without_best
from bots.quoter.policies.risk import (
    side_barred,
    skewed,
)
from bots.quoter.policies.settings import LadderSettings
from bots.quoter.policies.spread import nearest_clear, uncrossed
from bots.quoter.policies.state import Maker, Omissions, side_name

Design = Callable[[LadderSettings, int, Capacities, int | None], Quote]


@frozen(kw_only=True)
class Side:
    """One side of the ladder that would be published now.

    `most_assets` is its size before others' offers and the size floor cut it down. A live side
    of any size from `assets` to that is left alone, so a stranger who crosses it costs no gas.
    `barred` is the reason, if a risk control forbids this side.
    """

    buy: bool
    levels: Sequence[Level]
    most_assets: int
    refill: Refill
    omissions: Omissions
    barred: str | None

    @property
    def name(self) -> str:
        return side_name(buy=self.buy)

    @property
    def assets(self) -> int:
        return _total(self.levels)


def side_capacities(slot: SlotState, settings: LadderSettings, centre_bps: int) -> Capacities:
    """The assets that each side can offer, if all of it traded at its outermost rung's price.

    That is an estimate, for the design. `within_units` later holds each side to its exact limit.
    """
    reach, tick = settings.offset_bps(settings.rung_count - 1), slot.allowed.tick
    credit = slot.snapshot.markets[settings.market_id].credit
    worth = credit * price(tick(max(0, centre_bps - reach), buy=False)) // WAD
    lowest_tick = tick(max(0, centre_bps + reach), buy=True)
    return capacities(worth, slot.used, settings.limits, lowest_tick, settings.rung_count)


def bootstrap_bid(slot: SlotState) -> tuple[int | None, int | None]:
    """The rate and the tick at which the bootstrap buys, which sells must stay clear of.

    A bootstrap that is not buying now counts too. Otherwise a taker could buy from the ladder until
    the bootstrap refills, sell to that at a higher price, and repeat.
    """
    market_id = slot.settings.market_id
    trees = [tree for tree in slot.snapshot.of("bootstrap", market_id) if any(tree.left)]
    rates = [tree.publication.centre_bps for tree in trees]
    ticks = [tick for tree in trees for tick in tree.at(slot.snapshot.time).ticks(buy=True)]
    if (rate_bps := slot.snapshot.markets[market_id].bootstrap_rate_bps) is not None:
        rates.append(rate_bps)
        ticks.append(evolve(slot.allowed, lowest=0, highest=MAX_TICK).tick(rate_bps, buy=True))
    return min(rates, default=None), max(ticks, default=None)


def size_sides(
    slot: SlotState,
    settings: LadderSettings,
    maker: Maker,
    design: Design,
    centre_bps: int,
    skew_bps: int,
) -> tuple[Side, Side]:
    """The sells and the buys that would be published now, in that order."""
    snapshot, market_id, allowed = slot.snapshot, settings.market_id, slot.allowed
    refills = {buy: refill(settings, snapshot, buy=buy) for buy in (False, True)}
    # A side that must wait for its refill is designed as if it had not been filled. What takers had
    # is then cut from its best rungs, so that it looks as they left it.
    room = side_capacities(slot, settings, centre_bps)
    room = Capacities(
        sell=(room.sell or 0) + refills[False].withheld_assets,
        buy=(room.buy or 0) + refills[True].withheld_assets,
    )
    bootstrap_bps, bootstrap_tick = bootstrap_bid(slot)
    quote = design(settings, centre_bps, room, bootstrap_bps)
    quote = within_bounds(skewed(quote, skew_bps), settings.limits)
    priced = levels(quote, allowed, bootstrap_tick)
    book = slot.book
    if bootstrap_tick is not None:
        book = evolve(book, highest_buy=max(bootstrap_tick, book.highest_buy or 0))
    # The continuous fee wears credit away, and the last sell must still be takeable as it expires.
    seconds = maker.lifetime_seconds, allowed.seconds_left
    most_units = {
        False: snapshot.markets[market_id].credit_after(*seconds),
        True: slot.used.room(settings.limits),
    }
    least = max(settings.minimum_offer_assets, snapshot.floor_assets)

    def side(*, buy: bool) -> Side:
        barred = side_barred(snapshot, market_id, buy=buy)
        designed = [level for level in priced if level.buy == buy and not barred]
        due = without_best(designed, refills[buy].withheld_assets, least)
        placed = [nearest_clear(level, book, allowed) for level in due]
        clear = uncrossed(placed, book)
        payable = units_payable(slot.used.cash, clear if buy else (), maker, allowed)
        backed = within_units(merged(clear), min(most_units[buy], payable), least)
        offered = [level for level in backed if level.assets >= max(1, snapshot.floor_assets)]
        omissions = Omissions(
            out_of_bounds=quote.dropped_buys if buy else quote.dropped_sells,
            under_floor=len(backed) - len(offered),
            moved=sum(new.tick != old.tick for new, old in zip(placed, due, strict=True)),
            left_out=len(placed) - len(clear),
        )
        return Side(
            buy=buy,
            levels=offered,
            most_assets=_total(due),
            refill=refills[buy],
            omissions=omissions,
            barred=barred,
        )

    return side(buy=False), side(buy=True)


def _total(side: Sequence[Level]) -> int:
    return sum(level.assets for level in side)
