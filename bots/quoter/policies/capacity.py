"""How much the maker can still offer."""

from attrs import evolve, frozen

from bots.quoter.midnight.ticks import WAD, price
from bots.quoter.policies.settings import Entry, Limits
from bots.quoter.policies.state import Snapshot

CROWDED_OUT = "matured credit fills the total cap; redeem it, or take its market off the allowlist"


@frozen
class Exposure:
    """What the maker has committed.

    `market` and `total` are its credit plus its unfilled buys, in units: in one market, and in all.
    `cash` is the loan tokens that no offer has reserved.
    """

    cash: int
    market: int
    total: int

    def room(self, limits: Limits) -> int:
        """The units that may still be bought."""
        return max(0, min(limits.market_exposure - self.market, limits.total_exposure - self.total))


@frozen
class Capacities:
    """The most assets that each side of a ladder can offer. None is no limit."""

    sell: int | None = None
    buy: int | None = None


def exposure(snapshot: Snapshot, market_id: bytes) -> Exposure:
    """The maker's exposure in one market and in all.

    It counts every tree in the snapshot, so take out the one that is being sized or checked first.
    """
    standings = snapshot.standings

    def held_in(market_id: bytes) -> int:
        buys = sum(standing.units_to_buy for standing in snapshot.in_market(market_id))
        return snapshot.markets[market_id].credit + buys

    credit = sum(view.credit for view in snapshot.markets.values())
    unaccounted = sum(
        max(0, view.last_exposure - held_in(unread_id))
        for unread_id, view in snapshot.markets.items()
        if view.last_exposure
    )
    return Exposure(
        cash=max(0, snapshot.cash - sum(standing.assets_to_spend for standing in standings)),
        market=held_in(market_id),
        total=credit + unaccounted + sum(standing.units_to_buy for standing in standings),
    )


def affordable(units: int, lowest_tick: int, offers: int) -> int:
    """Assets which, spread over `offers` at this tick or above, buy no more than `units`."""
    return max(0, units * price(lowest_tick) // WAD - offers)


def capacities(
    credit: int, used: Exposure, limits: Limits, lowest_tick: int, offers: int
) -> Capacities:
    """Sells may be as large as `credit`, and buys as the free cash and the caps allow."""
    return Capacities(credit, min(used.cash, affordable(used.room(limits), lowest_tick, offers)))


def is_crowded_out(snapshot: Snapshot, used: Exposure, settings: Entry, wanted: int) -> bool:
    """Whether matured credit takes room under the total cap that `wanted` buys would have used."""
    matured = sum(snapshot.matured_credit().values())
    redeemed = evolve(used, total=used.total - matured)
    buys_now = min(wanted, used.cash, used.room(settings.limits))
    buys_if_redeemed = min(wanted, used.cash, redeemed.room(settings.limits))
    return buys_if_redeemed - buys_now >= settings.dust_assets
