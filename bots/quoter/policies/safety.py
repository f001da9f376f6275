"""Whether a market can be quoted at all, and whether a tree is safe to leave or to publish."""

from attrs import evolve

from bots.quoter.policies.capacity import exposure
from bots.quoter.policies.pricing import window
from bots.quoter.policies.publications import Standing
from bots.quoter.policies.risk import side_barred
from bots.quoter.policies.settings import Limits
from bots.quoter.policies.spread import crosses, with_own
from bots.quoter.policies.state import (
    SHORTEST_LIFETIME_SECONDS,
    Book,
    Snapshot,
)

MATURED = "it has matured, or will within five minutes"
HALTED = "the operator has halted it"


def why_unquotable(snapshot: Snapshot, market_id: bytes, limits: Limits) -> str | None:
    """Why nothing can be quoted in a market now."""
    view, seconds_left = snapshot.markets[market_id], snapshot.seconds_left(market_id)
    if seconds_left < SHORTEST_LIFETIME_SECONDS:
        return MATURED
    if view.halted is not None:
        return f"{HALTED}: {view.halted}"
    if trouble := view.troubles.get(limits.strategy):
        return trouble
    if snapshot.of("unknown", market_id):
        return "the maker has offers there that this bot did not make; wait, or `invalidate` them"
    allowed = window(limits, seconds_left, view.spacing)
    return "no tick lies within the rate bounds" if allowed.lowest > allowed.highest else None


def is_intended(reason: str) -> bool:
    """Whether a reason from `why_unquotable` is no failure: maturity, or a halt by the operator."""
    return reason.startswith((MATURED, HALTED))


def fault(
    standing: Standing, snapshot: Snapshot, limits: Limits, book: Book | None = None
) -> str | None:
    """Why a tree of offers must not be published or stay live, or None if it is safe.

    It is checked against the cash, the credit, the `limits`, the risk controls and the maker's
    other trees. Pass the order `book` for a new tree, which must not cross it. Leave it out
    for a live one, or any stranger could have it replaced.
    """
    tree, (market_id,) = standing.publication, standing.publication.markets
    if reason := why_unquotable(snapshot, market_id, limits):
        return reason
    view = snapshot.markets[market_id]
    others = evolve(
        snapshot, standings=tuple(other for other in snapshot.standings if other != standing)
    )
    used = exposure(others, market_id)
    book = with_own(book or Book(), [standing, *snapshot.in_market(market_id)], snapshot.time)
    current = standing.at(snapshot.time)
    sides = [(tick, buy) for buy in (False, True) for tick in current.ticks(buy=buy)]
    for buy in {buy for _, buy in sides}:
        if reason := side_barred(snapshot, market_id, buy=buy):
            return reason
    if tree.fee_cap != view.continuous_fee:
        return "the continuous fee changed"
    if standing.assets_to_spend > used.cash:
        return "its buys are more than the cash left for them"
    if standing.units_to_buy > used.room(limits):
        return "its buys would breach an exposure cap"
    # A cap in assets is a little more than the credit behind it, which is not worth a replacement.
    if standing.units(buy=False) > view.credit and all(group.in_units for group in tree.groups):
        return "its sells are more than the credit"
    if any(tick % view.spacing for tick, _ in sides):
        return "the tick spacing changed"
    if any(crosses(book, tick, buy=buy) for tick, buy in sides):
        return "an offer crosses another"
    return None
