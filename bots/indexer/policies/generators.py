"""Which orders a generator yields, when to poll it, and when it is over."""

from collections.abc import Mapping
from typing import Any, Literal

from attrs import evolve, frozen

from bots.indexer.cow.chains import Chain
from bots.indexer.cow.orders import BUY, SELL, Order
from bots.indexer.cow.polls import Refusal
from bots.indexer.cow.twap import Twap
from bots.indexer.policies.lifecycle import Moment

GeneratorStatus = Literal["Active", "Cancelled", "Completed"]

EAGER_PARTS = 1000
MOST_PARTS = 100_000
_AHEAD_SECONDS = 3600
_FARTHEST = 2**53
_FINAL_REASONS = ("after twap finish", "order expired")


@frozen
class Part:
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


@frozen(kw_only=True)
class PollVerdict:
    """`misses` counts the polls in a row that gave no order.

    The next poll is due at `next_time`, and `next_block` is then only an estimate for people. With
    no time, the handler asked for that very block.
    """

    result: str
    misses: int = 0
    next_block: int = 0
    next_time: int | None = None
    order: Order | None = None
    finished: bool = False


def judge_poll(
    outcome: Order | Refusal | None,
    misses: int,
    at: Moment,
    chain: Chain,
    ends_at: int | None = None,
) -> PollVerdict:
    """An `outcome` of None is the node's failure, which says nothing about the generator."""

    def again_in(seconds: int, verdict: PollVerdict) -> PollVerdict:
        estimate = at.block + chain.blocks_in(seconds)
        return evolve(verdict, next_time=at.time + seconds, next_block=estimate)

    if isinstance(outcome, Order):
        left = outcome.valid_to + 1 - at.time
        return again_in(max(12, min(left, 240)), PollVerdict(result="success", order=outcome))
    if outcome is None:
        return again_in(_doubled(misses + 1), PollVerdict(result="unavailable", misses=misses + 1))
    # PostgreSQL refuses a NUL, and nothing bounds a handler's reason.
    reason = (outcome.reason or "")[:200].replace("\0", "\ufffd")
    result, misses = ": ".join(filter(None, [outcome.name or "undecodable", reason])), misses + 1
    over = outcome.name == "OrderNotValid" and reason in _FINAL_REASONS
    if over or outcome.name == "PollNever" or (ends_at is not None and at.time > ends_at):
        return PollVerdict(result=result, finished=True)
    wanted = min(outcome.number or 0, _FARTHEST)
    match outcome.name:
        case "PollTryAtBlock" if wanted > at.block:
            return PollVerdict(result=result, next_block=wanted)
        case "PollTryAtEpoch" if wanted > at.time:
            return PollVerdict(result=result, next_time=wanted)
        case "PollTryNextBlock" | "PollTryAtBlock" | "PollTryAtEpoch" | "OrderNotValid":
            seconds = 12 if misses <= 50 else 120 if misses <= 200 else 600
        case _:  # the owner may yet mend its Safe or its guard
            seconds = _doubled(misses)
    return again_in(seconds, PollVerdict(result=result, misses=misses))


def _doubled(misses: int) -> int:
    return min(12 << min(misses, 16), 86_400)
