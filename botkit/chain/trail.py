"""A follower's cursor, with enough blocks behind it to find where a reorg forked."""

from itertools import pairwise

from attrs import frozen

from botkit.chain.values import Block

_DENSE = 32


@frozen
class Mark:
    """A block that was on the chain when it was followed."""

    number: int
    hash: bytes
    timestamp: int


@frozen
class Trail:
    """Marks in order: each of the newest, then ever further apart. It never holds many."""

    marks: tuple[Mark, ...] = ()

    @property
    def tip(self) -> Mark | None:
        """The newest block that is fully handled."""
        return self.marks[-1] if self.marks else None

    def extended(self, block: Block) -> "Trail":
        """With `block` as its tip."""
        marks = [*self.marks, Mark(block.number, block.hash, block.timestamp)]
        kept = marks[:1]
        for mark, following in pairwise(marks[1 : 1 - _DENSE]):
            # A rollback then redoes at most twice the depth of the reorg.
            if following.number - kept[-1].number > block.number - following.number:
                kept.append(mark)
        return Trail((*kept, *marks[1:][-_DENSE:]))

    def through(self, number: int) -> "Trail":
        """Without the marks after block `number`."""
        return Trail(tuple(mark for mark in self.marks if mark.number <= number))
