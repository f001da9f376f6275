"""What the maker holds in one market, what that cost, and what it has earned. Integers only.

Cost is average cost. Credit that is sold, withdrawn, charged as a fee or lost takes its share of
the cost with it, and what came in for it, less that share, is realised. Debt is negative credit.
"""

from attrs import evolve, frozen

from bots.quoter.midnight.market import Position
from bots.quoter.midnight.ticks import BPS, WAD, YEAR, rate_price

_NO_POSITION = Position(0, 0, 0, 0)


@frozen
class Volume:
    """Trades on one side, added up. `weighted_rate` is the sum of each one's rate times assets."""

    trades: int = 0
    units: int = 0
    assets: int = 0
    weighted_rate: int = 0

    def plus(self, units: int, assets: int, rate: int | None) -> "Volume":
        weighted_rate = self.weighted_rate + assets * (rate or 0)
        return Volume(self.trades + 1, self.units + units, self.assets + assets, weighted_rate)

    def since(self, earlier: "Volume") -> "Volume":
        return Volume(
            self.trades - earlier.trades,
            self.units - earlier.units,
            self.assets - earlier.assets,
            self.weighted_rate - earlier.weighted_rate,
        )

    @property
    def rate(self) -> int | None:
        """The average yearly rate, in WAD."""
        return self.weighted_rate // self.assets if self.assets else None


@frozen
class Holding:
    """The maker's `position` in a market, and running totals since the accounts were opened.

    `position` is as Midnight stores it, so fees and losses are missing from it until `accrued`.
    The order of these fields is a stored format.
    """

    position: Position = _NO_POSITION
    bought: Volume = Volume()
    sold: Volume = Volume()
    loss_factor: int = 0
    cost: int = 0
    realised: int = 0
    redeemed: int = 0  # credit withdrawn at face value, less debt repaid
    continuous_fee: int = 0
    settlement_fee: int = 0  # only a taker pays it, as part of its price
    losses: int = 0
    unexplained: int = 0  # units that the chain showed, and that no log accounts for

    @property
    def units(self) -> int:
        """Credit less debt."""
        return self.position.credit - self.position.debt

    @property
    def cash_flow(self) -> int:
        """What this market has paid the maker, less what the maker has paid into it."""
        return self.sold.assets - self.bought.assets + self.redeemed

    def after_buy(self, units: int, assets: int, pending_fee: int, rate: int | None) -> "Holding":
        """After buying `units` for `assets`, which adds `pending_fee` to the fee still to come."""
        moved = self._moved(units, -assets, pending_fee)
        return evolve(moved, bought=self.bought.plus(units, assets, rate))

    def after_sell(self, units: int, assets: int, pending_fee: int, rate: int | None) -> "Holding":
        """After selling `units` for `assets`, which takes `pending_fee` off the fee to come."""
        moved = self._moved(-units, assets, -pending_fee)
        return evolve(moved, sold=self.sold.plus(units, assets, rate))

    def after_withdrawal(self, units: int, pending_fee: int) -> "Holding":
        """After credit is exchanged for cash at face value."""
        return evolve(self._moved(-units, units, -pending_fee), redeemed=self.redeemed + units)

    def after_repayment(self, units: int) -> "Holding":
        return evolve(self._moved(units, -units, 0), redeemed=self.redeemed - units)

    def after_charge(self, *, fee: int, loss: int, pending_fee: int, time: int) -> "Holding":
        """After Midnight takes a continuous `fee` and a `loss` from the credit."""
        taken = min(fee + loss, self.position.credit)  # there may be less after a gap in the logs
        moved = self._moved(-taken, 0, -pending_fee)
        return evolve(
            moved,
            position=evolve(moved.position, last_accrual=time, last_loss_factor=self.loss_factor),
            continuous_fee=self.continuous_fee + min(fee, taken),
            losses=self.losses + taken - min(fee, taken),
        )

    def accrued(self, maturity: int, time: int) -> "Holding":
        """With the losses and the continuous fee that Midnight would take at `time`."""
        stored = self.position
        time = max(time, stored.last_accrual)
        after_loss = stored.accrued(self.loss_factor, maturity, stored.last_accrual)
        after_fee = stored.accrued(self.loss_factor, maturity, time)
        return self.after_charge(
            fee=after_loss.credit - after_fee.credit,
            loss=stored.credit - after_loss.credit,
            pending_fee=stored.pending_fee - after_fee.pending_fee,
            time=time,
        )

    def corrected(self, position: Position, loss_factor: int, price: int) -> "Holding":
        """With the `position` that the chain shows. Units come in, or go, at `price`."""
        units = position.credit - position.debt - self.units
        return evolve(
            self._moved(units, -(units * price // WAD), 0),
            position=position,
            loss_factor=loss_factor,
            unexplained=self.unexplained + units,
        )

    def value(self, price: int | None) -> int:
        """What its units would fetch at `price`. With no price, they are worth their cost."""
        return self.cost if price is None else self.units * price // WAD

    def _moved(self, units: int, proceeds: int, pending_fee: int) -> "Holding":
        """The holding after a change, with the cost and the realised profit brought up to date.

        All three arguments are signed: a buy has positive `units` and negative `proceeds`.
        """
        held, cost, realised = self.units, self.cost - proceeds, self.realised
        if not units:
            cost, realised = self.cost, realised + proceeds
        elif held * units < 0:
            closed = min(abs(units), abs(held))
            gain = proceeds * closed // abs(units) - self.cost * closed // abs(held)
            cost, realised = cost + gain, realised + gain
        position = evolve(
            self.position,
            credit=max(0, held + units),
            debt=max(0, -held - units),
            pending_fee=max(0, min(self.position.pending_fee + pending_fee, held + units)),
        )
        return evolve(self, position=position, cost=cost, realised=realised)


def executed_rate(units: int, assets: int, seconds_left: int) -> int | None:
    """The yearly simple rate, in WAD, at which `assets` grow to `units`; None if there is none."""
    if assets <= 0 or seconds_left <= 0:
        return None
    return (units - assets) * WAD * YEAR // (assets * seconds_left)


def mark_price(target_bps: int | None, seconds_left: int) -> int | None:
    """What a unit is worth, in WAD: its price at the target rate, and face value from maturity."""
    if seconds_left <= 0:
        return WAD
    return None if target_bps is None else rate_price(target_bps, seconds_left)


def in_bps(rate: int | None) -> float | None:
    """A rate in WAD, in basis points to two decimals. For showing, never for sums."""
    return None if rate is None else (rate * 100 + BPS // 2) // BPS / 100
