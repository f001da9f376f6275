"""An order's life. Its status follows from four facts, and a failed lookup is none of them.

the chain's Trade logs   the orderbook's last word   when it was asked      status, first match
fill it wholly           anything, or never asked                           fulfilled
                         fulfilled, or cancelled     at any time            that
                         anything, or absent         after a removal that   cancelled
                                                     came before it expired
                         expired                     at any time            expired
                         anything, or absent         after its `valid_to`   expired
                         open                        at any time            open
fill it in part          absent, or never asked                             open
none                     absent, or never asked                             none: only a candidate

Its executed amounts are the chain's, unless the orderbook knows of more.
"""

from typing import Literal, Self, assert_never

from attrs import evolve, field, frozen

from botkit.reads.lookups import Absent, Found, Lookup, Unavailable

Status = Literal["open", "fulfilled", "expired", "cancelled"]
FINAL = ("fulfilled", "expired", "cancelled")

_CANDIDATE_SECONDS = 5
_OPEN_SECONDS = 20  # a fill does not wait for this, since it has a log
_FINAL_SECONDS = 30
_SLOWEST_SECONDS = 120
_STALE_SECONDS = 300  # how long the orderbook may go on showing a fill that a reorg undid


@frozen
class Moment:
    """A block's number and its timestamp. All time here is the chain's."""

    block: int
    time: int


@frozen
class Executed:
    """How much of an order has been sold and bought, and the fee, in the tokens' smallest units."""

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


@frozen
class Proven:
    """The sum of an order's Trade logs."""

    sell: int
    buy: int
    in_full: bool

    @classmethod
    def of(cls, sell: int, buy: int, kind: str | None, sell_amount: int, buy_amount: int) -> Self:
        """What these sums prove. Selling all that it offers fills an order of either kind."""
        return cls(sell, buy, sell >= sell_amount or (kind == "buy" and buy >= buy_amount))


@frozen(kw_only=True)
class Tracked:
    """One order. It is looked up again once the chain reaches `due_at`; with None, never.

    `status` and `executed` follow from the rest, and last changed at `changed_at`.
    """

    valid_to: int
    opens_at: int
    due_at: int | None
    status: Status | None = None
    executed: Executed | None = None
    changed_at: int | None = None
    book_status: Status | None = None
    book_executed: Executed | None = None
    answered: Moment | None = None
    withdrawn: Moment | None = None
    proven: Proven | None = None
    undone_at: int | None = None


@frozen
class Answered:
    """A lookup, and the newest block that was known before it was asked."""

    lookup: Lookup[BookOrder]
    asked: Moment


@frozen
class Withdrawal:
    """By `seen`, every generator of the order had ended; with None, one of them is live."""

    seen: Moment | None
    now: Moment


@frozen
class Traded:
    """The order's Trade logs have changed at `time`: there are more, or one was `undone`."""

    proven: Proven | None
    time: int
    undone: bool = False


@frozen
class Rewound:
    """A reorg undid every block after `to`, and perhaps fills that the orderbook had reported."""

    to: Moment


OrderFact = Answered | Withdrawal | Traded | Rewound
"""Anything that `transition` takes."""


def transition(order: Tracked, fact: OrderFact, window_seconds: int) -> Tracked:
    """The order after one more fact.

    `window_seconds` is how long a final status is checked again, in case of a reorg.
    """
    match fact:
        case Answered(lookup, asked):
            match lookup:
                case Unavailable():
                    return order
                case Found(book):
                    known = evolve(
                        order, answered=asked, book_status=book.status, book_executed=book.executed
                    )
                    if order.undone_at and asked.time <= order.undone_at + _STALE_SECONDS:
                        known = _without_unproven_fills(known)
                case Absent():  # an order that it once knew keeps its fills
                    known = evolve(order, answered=asked)
                case _:
                    assert_never(lookup)
            known = _restated(known, asked.time)
            return evolve(known, due_at=_next_lookup(known, asked.time, window_seconds))
        case Withdrawal(seen, now):
            if seen == order.withdrawn or (seen and order.due_at is None):
                return order
            due_at = min(seen.time, now.time) if seen else now.time
            return _restated(_due_by(evolve(order, withdrawn=seen), due_at), now.time)
        case Traded(proven, time, undone):
            known = evolve(order, proven=proven)
            if undone:
                known = _without_unproven_fills(evolve(known, undone_at=time))
            if undone or _sold(proven) > _sold(order.book_executed):
                known = _due_by(known, time)  # only the orderbook knows the fee
            return _restated(known, time)
        case Rewound(to):
            if order.answered is None or order.answered.block <= to.block:
                return order
            known = evolve(order, answered=to)
            # No block that was undone can have filled an order which had already expired.
            if order.valid_to >= to.time:
                known = evolve(known, due_at=to.time)
                if (order.changed_at or 0) > to.time:
                    known = _without_the_books_fills(evolve(known, answered=None))
            return _restated(known, to.time)
        case _:
            assert_never(fact)


def needs_listing(order: Tracked, answer: Answered, window_seconds: int) -> bool:
    """Whether an answer by UID must wait for the owner's listing to bear it out."""
    return (
        isinstance(answer.lookup, Absent)
        and order.book_status in (None, "open")
        and may_be_forgotten(order.valid_to, answer.asked, window_seconds)
    )


def may_be_forgotten(valid_to: int, asked: Moment, window_seconds: int) -> bool:
    """Whether an order is so old that the lookup by UID may have dropped it, unlike a listing."""
    return valid_to < asked.time - window_seconds


def _sold(amounts: Executed | Proven | None) -> int:
    return amounts.sell if amounts else 0


def _due_by(order: Tracked, time: int) -> Tracked:
    return (
        order if order.due_at is not None and order.due_at <= time else evolve(order, due_at=time)
    )


def _without_the_books_fills(order: Tracked) -> Tracked:
    return evolve(order, book_status="open" if order.book_status else None, book_executed=None)


def _without_unproven_fills(order: Tracked) -> Tracked:
    unproven = _sold(order.book_executed) > _sold(order.proven)
    return _without_the_books_fills(order) if unproven else order


def _status(order: Tracked) -> Status | None:
    if order.proven and order.proven.in_full:
        return "fulfilled"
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
    return order.book_status or ("open" if order.proven else None)


def _executed(order: Tracked) -> Executed | None:
    proven, book = order.proven, order.book_executed
    if proven and (proven.in_full or proven.sell >= _sold(book)):
        return Executed(proven.sell, proven.buy, book.fee if book else 0)
    return book


def _restated(order: Tracked, time: int) -> Tracked:
    status, executed = _status(order), _executed(order)
    if status == order.status and executed == order.executed:
        return order
    return evolve(order, status=status, executed=executed, changed_at=time)


def _next_lookup(order: Tracked, time: int, window_seconds: int) -> int | None:
    if order.status in FINAL:
        if order.proven and order.proven.in_full and order.book_status == "fulfilled":
            return None  # the two agree, and a reorg would show in the logs
        since = max(min(order.valid_to, order.changed_at or time), order.undone_at or 0)
        if time > since + window_seconds:
            return None
        # Anyone can create a million parts that are never posted, and each lookup is rationed.
        if not (order.book_status or order.proven) and time >= since + _FINAL_SECONDS:
            return since + window_seconds + 1
        return time + max(_FINAL_SECONDS, min((time - since) // 8, _SLOWEST_SECONDS))
    if order.withdrawn:  # the removal is newer than this answer
        return min(order.withdrawn.time, order.valid_to + 1)
    if time < order.opens_at:
        return order.opens_at
    # The longer an order has waited, the less likely it is to change in the next few seconds.
    quickest = _OPEN_SECONDS if order.status else _CANDIDATE_SECONDS
    pause = max(quickest, min((time - order.opens_at) // 50, _SLOWEST_SECONDS))
    return min(time + pause, order.valid_to + 1)
