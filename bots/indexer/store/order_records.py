"""Rows of `tables.orders`, to and from the values that `policies.lifecycle` works on."""

from typing import Self

from attrs import frozen

from botkit.abi import to_hex
from bots.indexer.cow.orders import BUY, Order, valid_to_of
from bots.indexer.policies import BookOrder, Creation, Executed, Moment, Proven, Tracked
from bots.indexer.policies.lifecycle import Status


@frozen
class Candidate:
    """An order as it is first stored."""

    order_uid: str
    conditional_order_generator_id: str
    kind: str
    sell_amount: int
    buy_amount: int
    fee_amount: int
    valid_to: int
    creation_date: int
    possible_valid_after_timestamp: int
    due_at: int
    updated_at_block: int
    current_run: bool = True


@frozen
class NewOrder:
    """An order that a creation yields. It is rolled back with `block`."""

    creation: Creation
    uid: str
    kind: str
    sell_amount: int
    buy_amount: int
    fee_amount: int
    valid_to: int
    opens_at: int
    created_at: int
    block: int

    @classmethod
    def yielded(
        cls, creation: Creation, uid: bytes, order: Order, opens_at: int, since: Moment
    ) -> Self:
        """One that was computed or polled, and has been known `since` then."""
        kind = "buy" if order.kind == BUY else "sell"
        terms = order.sell_amount, order.buy_amount, order.fee_amount, order.valid_to
        return cls(creation, to_hex(uid), kind, *terms, opens_at, since.time, since.block)

    @classmethod
    def recovered(cls, creation: Creation, order: BookOrder, block: int) -> Self:
        """One that only the orderbook could tell of."""
        terms = order.sell_amount, order.buy_amount, order.fee_amount, valid_to_of(order.uid)
        uid, time = to_hex(order.uid), order.created_at
        return cls(creation, uid, order.kind, *terms, time, time, block)

    def candidate(self, stamp: int) -> Candidate:
        return Candidate(
            order_uid=self.uid,
            conditional_order_generator_id=self.creation.generator_id,
            kind=self.kind,
            sell_amount=self.sell_amount,
            buy_amount=self.buy_amount,
            fee_amount=self.fee_amount,
            valid_to=self.valid_to,
            creation_date=self.created_at,
            possible_valid_after_timestamp=self.opens_at,
            # Not before it was known, or a new TWAP that starts in the past would be overdue.
            due_at=max(self.opens_at, self.created_at, self.creation.time),
            updated_at_block=stamp,
        )


@frozen
class OrderState:
    """The columns of an order that facts change."""

    order_uid: str
    updated_at_block: int
    promoted_at: int | None
    status: Status | None
    executed_sell_amount: int | None
    executed_buy_amount: int | None
    executed_fee: int | None
    changed_at: int | None
    book_status: Status | None
    book_sell_amount: int | None
    book_buy_amount: int | None
    traded_sell_amount: int | None
    traded_buy_amount: int | None
    undone_at: int | None
    answered_block: int | None
    answered_time: int | None
    withdrawn_block: int | None
    withdrawn_time: int | None
    due_at: int | None
    retry_at: int | None
    awaited_listing: str | None

    @staticmethod
    def of(uid: str, order: Tracked, stamp: int, promoted_at: int | None) -> "OrderState":
        executed, book, proven = order.executed, order.book_executed, order.proven
        answered, withdrawn = order.answered, order.withdrawn
        return OrderState(
            order_uid=uid,
            updated_at_block=stamp,
            promoted_at=promoted_at,
            status=order.status,
            executed_sell_amount=executed.sell if executed else None,
            executed_buy_amount=executed.buy if executed else None,
            executed_fee=executed.fee if executed else None,
            changed_at=order.changed_at,
            book_status=order.book_status,
            book_sell_amount=book.sell if book else None,
            book_buy_amount=book.buy if book else None,
            traded_sell_amount=proven.sell if proven else None,
            traded_buy_amount=proven.buy if proven else None,
            undone_at=order.undone_at,
            answered_block=answered.block if answered else None,
            answered_time=answered.time if answered else None,
            withdrawn_block=withdrawn.block if withdrawn else None,
            withdrawn_time=withdrawn.time if withdrawn else None,
            due_at=order.due_at,
            retry_at=None,
            awaited_listing=None,
        )


@frozen
class StoredOrder(OrderState):
    """An order's state, with the terms that it is judged by."""

    kind: str | None
    sell_amount: int
    buy_amount: int
    valid_to: int
    possible_valid_after_timestamp: int

    @property
    def is_waiting(self) -> bool:
        """Whether its next lookup goes by the clock or by a listing, and not by `due_at`."""
        return self.retry_at is not None or self.awaited_listing is not None

    def proven(self, sold: int | None, bought: int | None) -> Proven | None:
        """What Trade logs with these sums prove of it."""
        if sold is None or bought is None:
            return None
        return Proven.of(sold, bought, self.kind, self.sell_amount, self.buy_amount)

    def tracked(self) -> Tracked:
        fee = self.executed_fee
        return Tracked(
            valid_to=self.valid_to,
            opens_at=self.possible_valid_after_timestamp,
            due_at=0 if self.is_waiting else self.due_at,
            status=self.status,
            executed=_executed(self.executed_sell_amount, self.executed_buy_amount, fee),
            changed_at=self.changed_at,
            book_status=self.book_status,
            book_executed=_executed(self.book_sell_amount, self.book_buy_amount, fee),
            answered=_moment(self.answered_block, self.answered_time),
            withdrawn=_moment(self.withdrawn_block, self.withdrawn_time),
            proven=self.proven(self.traded_sell_amount, self.traded_buy_amount),
            undone_at=self.undone_at,
        )


def _executed(sell: int | None, buy: int | None, fee: int | None) -> Executed | None:
    return None if sell is None else Executed(sell, buy or 0, fee or 0)


def _moment(block: int | None, time: int | None) -> Moment | None:
    return None if block is None or time is None else Moment(block, time)
