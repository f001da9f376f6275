"""Entries in the accounts: what each of Midnight's events, or a look at its state, changes."""

from typing import Literal

from attrs import evolve, frozen

from bots.quoter.accounts.holding import Holding, executed_rate
from bots.quoter.midnight.events import PositionEvent, Repay, Take, UpdatePosition, Withdraw
from bots.quoter.midnight.market import Position
from bots.quoter.midnight.ticks import WAD

Kind = Literal[
    "fill",  # a taker took an offer of the maker's
    "take",  # the maker took someone else's offer
    "withdrawal",
    "repayment",
    "update",  # Midnight took fees and losses, or the market's loss factor changed
    "opening",  # the position when the market entered the accounts
    "adjustment",  # the chain showed a position that the logs do not explain
]


@frozen(kw_only=True)
class AccountEntry:
    """One change to the maker's position. `buy` is whether the maker gained `units`.

    `rate` is the executed yearly rate, in WAD. `settlement_fee` is the taker's. `pending_fee` is
    the continuous fee to maturity that the maker took on with a buy, or shed with a sell.
    """

    kind: Kind
    market_id: bytes
    time: int
    block: int = 0
    transaction: bytes = b""
    buy: bool = False
    units: int = 0
    assets: int = 0
    rate: int | None = None
    settlement_fee: int = 0
    pending_fee: int = 0


@frozen
class Place:
    """Where on the chain something happened."""

    time: int
    block: int
    transaction: bytes = b""

    def entry(self, kind: Kind, market_id: bytes) -> AccountEntry:
        return AccountEntry(
            kind=kind,
            market_id=market_id,
            time=self.time,
            block=self.block,
            transaction=self.transaction,
        )


@frozen
class MarketReading:
    """The maker's position in a market, and the market's loss factor, as Midnight stores them."""

    position: Position
    loss_factor: int


def post_event(
    holding: Holding, event: PositionEvent, place: Place, *, maker: bytes, maturity: int
) -> tuple[AccountEntry, Holding]:
    """The entry for an event that names the maker, and the holding after it."""
    match event:
        case UpdatePosition():
            charged = holding.after_charge(
                fee=event.accrued_fee,
                loss=event.credit_decrease - event.accrued_fee,
                pending_fee=event.pending_fee_decrease,
                time=place.time,
            )
            return place.entry("update", event.market_id), charged
        case Withdraw(units=units, pending_fee_decrease=shed):
            entry = place.entry("withdrawal", event.market_id)
            entry = evolve(entry, units=units, assets=units, pending_fee=shed)
            return entry, holding.after_withdrawal(units, shed)
        case Repay(units=units):
            entry = place.entry("repayment", event.market_id)
            entry = evolve(entry, buy=True, units=units, assets=units)
            return entry, holding.after_repayment(units)
        case Take():
            return _post_trade(holding, event, place, maker, maturity)


def _post_trade(
    holding: Holding, take: Take, place: Place, maker: bytes, maturity: int
) -> tuple[AccountEntry, Holding]:
    buy, is_fill = take.buyer == maker, take.maker == maker
    assets = take.buyer_assets if buy else take.seller_assets
    entry = evolve(
        place.entry("fill" if is_fill else "take", take.market_id),
        buy=buy,
        units=take.units,
        assets=assets,
        rate=executed_rate(take.units, assets, maturity - place.time),
        settlement_fee=take.buyer_assets - take.seller_assets,
        pending_fee=take.buyer_pending_fee_increase if buy else take.seller_pending_fee_decrease,
    )
    trade = holding.after_buy if buy else holding.after_sell
    after = trade(entry.units, assets, entry.pending_fee, entry.rate)
    if not is_fill:
        after = evolve(after, settlement_fee=after.settlement_fee + entry.settlement_fee)
    return entry, after


def post_reading(
    holding: Holding | None,
    market_id: bytes,
    reading: MarketReading,
    place: Place,
    price: int | None,
) -> tuple[AccountEntry, Holding] | None:
    """The entry that makes a holding agree with the chain, or None if it does already.

    A market with no holding is opened. Units that appear are valued at `price`, or else at face.
    """
    before = holding or Holding()
    after = before.corrected(reading.position, reading.loss_factor, WAD if price is None else price)
    if after == holding:
        return None
    units = after.units - before.units
    kind: Kind = "opening" if holding is None else "adjustment" if units else "update"
    return evolve(place.entry(kind, market_id), buy=units > 0, units=abs(units)), after
