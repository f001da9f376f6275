"""What a poll of a generator says, and when to poll it again."""

from math import ceil

from attrs import evolve, frozen

from botkit.actors.policies import doubled
from bots.indexer.cow.chains import Chain
from bots.indexer.cow.orders import Order
from bots.indexer.cow.polls import PollRefusal
from bots.indexer.policies.lifecycle import Moment

_FARTHEST = 2**53
_FINAL_REASONS = ("after twap finish", "order expired")
_SOONEST_SECONDS = 12
_DAY_SECONDS = 86_400


@frozen(kw_only=True)
class PollVerdict:
    """What a poll of a generator said, and when the next is due.

    `misses` counts the polls in a row that gave no order. The next poll is due at `next_time`.
    `next_block` is only an estimate for people, unless the handler asked for that block.
    """

    result: str
    misses: int = 0
    next_block: int = 0
    next_time: int | None = None
    order: Order | None = None
    finished: bool = False


def judge_poll(
    outcome: Order | PollRefusal | None,
    misses: int,
    at: Moment,
    chain: Chain,
    ends_at: int | None = None,
    last_result: str | None = None,
) -> PollVerdict:
    """The verdict on one poll. An `outcome` of None is the node's failure, and decides nothing.

    A refusal ends the generator only if the poll before it gave the same, as its `last_result`.
    """

    def again_in(seconds: int, verdict: PollVerdict) -> PollVerdict:
        estimate = at.block + chain.blocks_in(seconds)
        return evolve(verdict, next_time=at.time + seconds, next_block=estimate)

    if isinstance(outcome, Order):
        left = outcome.valid_to + 1 - at.time
        return again_in(
            max(_SOONEST_SECONDS, min(left, 240)), PollVerdict(result="success", order=outcome)
        )
    if outcome is None:
        return again_in(_backoff(misses + 1), PollVerdict(result="unavailable", misses=misses + 1))
    # PostgreSQL refuses a NUL, and nothing bounds a handler's reason.
    reason = (outcome.reason or "")[:200].replace("\0", "\ufffd")
    result, misses = ": ".join(filter(None, [outcome.name or "undecodable", reason])), misses + 1
    over = outcome.name == "OrderNotValid" and reason in _FINAL_REASONS
    if over or outcome.name == "PollNever" or (ends_at is not None and at.time > ends_at):
        if misses > 1 and result == last_result:
            return PollVerdict(result=result, finished=True)
        return again_in(_SOONEST_SECONDS, PollVerdict(result=result, misses=misses))
    wanted = min(outcome.number or 0, _FARTHEST)
    match outcome.name:
        case "PollTryAtBlock" if wanted > at.block:
            # Blocks may come faster than they have, so a long wait is only a day at a time.
            seconds = min(ceil((wanted - at.block) * chain.block_seconds), _DAY_SECONDS)
            return PollVerdict(result=result, next_block=wanted, next_time=at.time + seconds)
        case "PollTryAtEpoch" if wanted > at.time:
            return PollVerdict(result=result, next_time=wanted)
        case "PollTryNextBlock" | "PollTryAtBlock" | "PollTryAtEpoch" | "OrderNotValid":
            seconds = _SOONEST_SECONDS if misses <= 50 else 120 if misses <= 200 else 600
        case _:  # the owner may yet mend its Safe or its guard
            seconds = _backoff(misses)
    return again_in(seconds, PollVerdict(result=result, misses=misses))


def _backoff(misses: int) -> int:
    return int(doubled(_SOONEST_SECONDS, misses, _DAY_SECONDS))
