"""An order's life. Its status follows from three facts, and a failed lookup is none of them.

the orderbook's last word   when it was asked        status, first match
fulfilled, or cancelled     at any time              that
anything, or absent         after a removal          cancelled, if that was seen before it expired
expired                     at any time              expired
anything, or absent         after its `valid_to`     expired
open                        at any time              open
absent, or never asked                               none: it is only a candidate
"""

from typing import Literal, assert_never

from attrs import evolve, field, frozen

from botkit.reads.lookups import Absent, Found, Lookup, Unavailable

Status = Literal["open", "fulfilled", "expired", "cancelled"]
FINAL = ("fulfilled", "expired", "cancelled")

_QUICKEST_SECONDS = 5
_SLOWEST_SECONDS = 120
_RECHECK_SECONDS = 30


@frozen
class Moment:
    """A block. All time here is the chain's."""

    block: int
    time: int


@frozen
class Executed:
    sell: int = 0
    buy: int = 0
    fee: int = 0


@frozen(kw_only=True)
class BookOrder:
    """An order as the orderbook has it."""

    uid: bytes
    status: Status
    executed: Executed
    sell_amount: int = 0
    buy_amount: int = 0
    fee_amount: int = 0
    created_at: int = 0
    kind: str = "sell"
    receiver: bytes | None = None
    signature: bytes = field(default=b"", repr=False)


@frozen(kw_only=True)
class Tracked:
    """One order. It is looked up again once the chain reaches `due_at`; with None, never."""

    valid_to: int
    opens_at: int
    due_at: int | None
    status: Status | None = None
    book_status: Status | None = None
    executed: Executed | None = None
    answered: Moment | None = None
    withdrawn: Moment | None = None
    changed_at: int | None = None


@frozen
class Answered:
    """A lookup, and the newest block that was known before it was asked."""

    lookup: Lookup[BookOrder]
    asked: Moment


@frozen
class Withdrawal:
    """By `seen`, every generator of the order was removed; with None, one of them is live."""

    seen: Moment | None
    now: Moment


@frozen
class Rewound:
    """A reorg undid every block after `to`, and perhaps fills that the orderbook had reported."""

    to: Moment


def transition(
    order: Tracked, fact: Answered | Withdrawal | Rewound, window_seconds: int
) -> Tracked:
    """`window_seconds` is how long a final status is checked again, in case of a reorg."""
    match fact:
        case Answered(lookup, asked):
            match lookup:
                case Unavailable():
                    return order
                case Found(book):
                    known = evolve(
                        order, answered=asked, book_status=book.status, executed=book.executed
                    )
                case Absent():  # an order that it once knew keeps its fills
                    known = evolve(order, answered=asked)
                case _:
                    assert_never(lookup)
            known = _restated(order, known, asked.time)
            return evolve(known, due_at=_next_lookup(known, asked.time, window_seconds))
        case Withdrawal(seen, now):
            if seen == order.withdrawn or (seen and order.due_at is None):
                return order
            return _restated(order, evolve(order, withdrawn=seen, due_at=now.time), now.time)
        case Rewound(to):
            if order.answered is None or order.answered.block <= to.block:
                return order
            known = evolve(order, answered=to, due_at=to.time)
            # No block that was undone can have filled an order which had already expired.
            if order.valid_to < to.time:
                known = evolve(known, due_at=order.due_at)
            elif (order.changed_at or 0) > to.time:
                book_status: Status | None = "open" if order.book_status else None
                known = evolve(known, answered=None, book_status=book_status, executed=None)
            return _restated(order, known, to.time)
        case _:
            assert_never(fact)


def _status(order: Tracked) -> Status | None:
    if order.book_status in ("fulfilled", "cancelled"):
        return order.book_status
    answered, withdrawn = order.answered, order.withdrawn
    if (
        answered
        and withdrawn
        and answered.block >= withdrawn.block
        and withdrawn.time <= order.valid_to
    ):
        return "cancelled"
    if answered and answered.time > order.valid_to:
        return "expired"
    return order.book_status


def _restated(before: Tracked, after: Tracked, time: int) -> Tracked:
    status = _status(after)
    changed = (status, after.executed) != (before.status, before.executed)
    return evolve(after, status=status, changed_at=time if changed else after.changed_at)


def _next_lookup(order: Tracked, time: int, window_seconds: int) -> int | None:
    if order.status in FINAL:
        since = min(order.valid_to, order.changed_at or time)
        return None if time > since + window_seconds else time + _RECHECK_SECONDS
    if order.withdrawn:  # the removal is newer than this answer
        return min(order.withdrawn.time, order.valid_to + 1)
    if time < order.opens_at:
        return order.opens_at
    # The longer an order has waited, the less likely it is to change in the next few seconds.
    pause = max(_QUICKEST_SECONDS, min((time - order.opens_at) // 50, _SLOWEST_SECONDS))
    return min(time + pause, order.valid_to + 1)
