"""Which orders a generator of a computed type yields, and when a generator is over."""

from collections.abc import Mapping
from typing import Any, Literal

from attrs import frozen

from bots.indexer.cow.orders import BUY, SELL, Order
from bots.indexer.cow.twap import Twap

GeneratorStatus = Literal["Active", "Cancelled", "Completed"]

EAGER_PARTS = 1000
MOST_PARTS = 100_000
_AHEAD_SECONDS = 3600


@frozen
class Part:
    """One order of a TWAP, and the time from which it can trade."""

    order: Order
    opens_at: int


@frozen
class Schedule:
    """How far the parts of one creation of a TWAP have been written.

    The first thousand are all written. Past those, only parts that can have traded are, each
    within an hour of its opening, up to a hundred thousand.
    """

    twap: Twap
    created_at: int
    next_index: int = 0

    def more(self, time: int, ended_at: int | None, most: int) -> tuple[list[Part], "Schedule"]:
        """Up to `most` parts that are due to be written by `time`, and the schedule after them.

        `ended_at` is when the creation ended, if it has.
        """
        parts, schedule = list[Part](), self
        while len(parts) < most and (due := schedule.due_at(ended_at)) is not None and due <= time:
            index = schedule._index
            parts.append(Part(self.twap.part(index), self.twap.opens(index)))
            schedule = Schedule(self.twap, self.created_at, index + 1)
        return parts, schedule

    def due_at(self, ended_at: int | None) -> int | None:
        """When the next part is to be written, or None if there are no more."""
        index, twap = self._index, self.twap
        if index >= twap.count:
            return None
        if index < EAGER_PARTS:
            return 0
        if index >= self._first_lazy + MOST_PARTS - EAGER_PARTS:
            return None
        if ended_at is not None and twap.opens(index) > ended_at:
            return None
        return max(0, twap.opens(index) - _AHEAD_SECONDS)

    @property
    def _first_lazy(self) -> int:
        return max(EAGER_PARTS, self.twap.first_valid_at(self.created_at))

    @property
    def _index(self) -> int:
        return (
            self.next_index
            if self.next_index < EAGER_PARTS
            else max(self.next_index, self._first_lazy)
        )


def last_valid_to(twap: Twap) -> int:
    """When a TWAP's last part expires; zero if it has none."""
    return twap.part(twap.count - 1).valid_to if twap.count else 0


def sole_order(order_type: str, fields: Mapping[str, Any], owner: bytes) -> Order:
    """Of a StopLoss, or of a CirclesBackingOrder whose handler's constants are among `fields`."""
    return Order(
        fields["sellToken"],
        fields["buyToken"],
        fields["receiver"] if order_type == "StopLoss" else owner,
        fields["sellAmount"],
        fields["buyAmount"],
        fields["validTo"],
        fields["appData"],
        kind=SELL if fields.get("isSellOrder", True) else BUY,
        partially_fillable=fields.get("isPartiallyFillable", False),
    )


def generator_status(*, removed: bool, verified: bool, exhausted: bool) -> GeneratorStatus:
    """It is `exhausted` when it can yield no more and none of its orders is still undecided."""
    return "Cancelled" if removed else "Completed" if verified and exhausted else "Active"
