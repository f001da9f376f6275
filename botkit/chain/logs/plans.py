"""Which blocks a Follower reads next, as pure functions."""

from collections.abc import Iterable
from itertools import pairwise

from attrs import frozen

from botkit.chain.logs.overlap import Overlap
from botkit.chain.logs.trail import Trail
from botkit.chain.values import Block, Log

FIRST_STRETCH_BLOCKS = 256
LOGS_PER_STRETCH = 5000
_MOST_LOGS_AT_EVERY_POLL = 500
_POLLS_PER_REREAD = 3
_ORDINARY_LOG_BYTES = 1024
_MARKED_DEPTHS = (16, 4)  # in overlaps


@frozen
class ReadPlan:
    """The blocks to read in one pass.

    Attributes:
        anchor: The header at which `ranges` end. Only logs on its branch are handed over.
        ripe: Blocks up to this one are old enough for every backend to have. Once read, they are
            settled, and are not read again.
        backfill: The blocks are old, so that a node may have pruned their logs.
    """

    ranges: tuple[range, ...]
    anchor: Block
    ripe: int
    backfill: bool = False


def plan_backfill(first: int, anchor: Block, head: Block) -> ReadPlan:
    """The blocks from `first` to `anchor`, after which the overlap begins.

    Its last ranges are short, so that they leave marks near the head. Without those, a reorg that
    is deeper than the overlap would undo a whole stretch, which may be days of the chain.
    """
    overlap_blocks = head.number - anchor.number
    ends = [head.number - depth * overlap_blocks for depth in _MARKED_DEPTHS]
    starts = [first, *(end + 1 for end in ends if first <= end < anchor.number), anchor.number + 1]
    ranges = tuple(range(start, stop) for start, stop in pairwise(starts))
    return ReadPlan(ranges, anchor, anchor.number, backfill=True)


def plan_poll(
    trail: Trail,
    overlap: Overlap,
    head: Block,
    *,
    overlap_seconds: float,
    overlap_blocks: int,
    call_blocks: int,
) -> ReadPlan:
    """The new blocks, and as much of the overlap as is cheap or due.

    Where one call takes it all, the overlap is read at every poll, and a late log is found at
    once. Otherwise each block is read just once more, when it is ripe, a few polls' worth at once.
    """

    def newest_older_than(seconds: float) -> int:
        old = [
            mark.number
            for mark in trail.marks
            if mark.timestamp <= head.timestamp - seconds
            and mark.number <= head.number - overlap_blocks
        ]
        return max(old, default=-1)

    ripe = newest_older_than(overlap_seconds)
    whole = range(overlap.first, head.number + 1)
    applied = sum(sum(tally.counts) for tally in overlap.tallies)
    if trail.tip is None or (len(whole) <= call_blocks and applied <= _MOST_LOGS_AT_EVERY_POLL):
        return ReadPlan((whole,), head, ripe)
    due, new = range(overlap.first, ripe + 1), range(trail.tip.number + 1, whole.stop)
    if newest_older_than(1.5 * overlap_seconds) < overlap.first:  # the rest can wait for company
        # Not for long, though: a limit that no call tests grows until it seems to fit the overlap.
        worth_a_call = min(call_blocks, _POLLS_PER_REREAD * len(new))
        due = due[: len(due) - len(due) % worth_a_call]
    return ReadPlan((due, new), head, ripe)


def weigh(logs: Iterable[Log]) -> int:
    """How many ordinary logs would take as much memory. Limits on logs held go by this."""
    return sum(1 + len(log.data) // _ORDINARY_LOG_BYTES for log in logs)


def next_stretch_blocks(usual: int, blocks: int, logs: int) -> int:
    """How many blocks to hold at a time, after a stretch of `blocks` weighed `logs` logs."""
    fitting = max(1, blocks * LOGS_PER_STRETCH // max(1, logs))
    if logs > LOGS_PER_STRETCH:
        return min(usual, fitting)
    return max(usual, min(4 * blocks, fitting))
