"""A TWAP's parts. There may be four billion, so they are made one at a time."""

from collections.abc import Mapping
from typing import Any, Self

from attrs import frozen

from botkit.abi import ZERO_ADDRESS
from bots.indexer.cow.orders import LAST_SECOND, Order

_YEAR = 31_536_000


@frozen
class Twap:
    """A TWAP of `n` parts, one every `t` seconds, each valid for `span` seconds or else `t`.

    `start` is its `t0` or, if that is zero, the time that the owner's cabinet holds.
    """

    sell_token: bytes
    buy_token: bytes
    receiver: bytes
    part_sell_amount: int
    min_part_limit: int
    start: int
    n: int
    t: int
    span: int
    app_data: bytes

    @classmethod
    def of(cls, fields: Mapping[str, Any], cabinet: int) -> Self:
        return cls(*{**fields, "t0": fields["t0"] or cabinet}.values())

    @property
    def invalid(self) -> str | None:
        """The reason with which the handler refuses it, if it does."""
        rules = {
            "same token": self.sell_token != self.buy_token,
            "invalid token": ZERO_ADDRESS not in (self.sell_token, self.buy_token),
            "invalid part sell amount": self.part_sell_amount > 0,
            "invalid min part limit": self.min_part_limit > 0,
            "invalid start time": self.start < LAST_SECOND,
            "invalid num parts": 2 <= self.n <= LAST_SECOND,
            "invalid frequency": 1 <= self.t <= _YEAR,
            "invalid span": self.span <= self.t,
        }
        return next((reason for reason, holds in rules.items() if not holds), None)

    @property
    def count(self) -> int:
        """How many parts exist. One that would end after the last 32-bit second does not."""
        return 0 if self.invalid else min(self.n, self.first_valid_at(LAST_SECOND + 1))

    def opens(self, index: int) -> int:
        return self.start + index * self.t

    def first_valid_at(self, time: int) -> int:
        """The index of the first part that has not expired by `time`."""
        return max(0, -((self._valid_to(0) - time) // self.t))

    def part(self, index: int) -> Order:
        amounts = self.part_sell_amount, self.min_part_limit
        tokens = self.sell_token, self.buy_token, self.receiver
        return Order(*tokens, *amounts, self._valid_to(index), self.app_data)

    def _valid_to(self, index: int) -> int:
        return self.opens(index) + (self.span or self.t) - 1
