"""A follower's cursor, with enough blocks behind it to find where a reorg forked."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any, Self

from attrs import frozen

from botkit.abi import from_hex, to_hex
from botkit.chain.logs.overlap import Overlap, Tally
from botkit.chain.values import Block

_DENSE = 32


@frozen
class Mark:
    """A block that was on the chain when a `Follower` passed it. A new hash there shows a reorg."""

    number: int
    hash: bytes
    timestamp: int


@frozen
class Trail:
    """A `Follower`'s cursor, with enough blocks behind it to find where a reorg forked.

    Store it whole, with `to_json`. The tip's number alone cannot show a reorg.

    Attributes:
        marks: Oldest first: each of the newest 32, and before them ever fewer.
        overlap: Which blocks are still to be read again, and what was applied from them. With none,
            every block up to the tip is settled.
    """

    marks: tuple[Mark, ...] = ()
    overlap: Overlap | None = None

    @property
    def tip(self) -> Mark | None:
        """The newest block that is fully handled, or None at the start."""
        return self.marks[-1] if self.marks else None

    def extended(self, block: Block) -> "Trail":
        """This trail with `block` as its tip, and its older marks thinned out."""
        marks = [*self.marks, Mark(block.number, block.hash, block.timestamp)]
        kept = marks[:1]
        for mark, following in pairwise(marks[1 : 1 - _DENSE]):
            # A rollback then redoes at most twice the depth of the reorg.
            if following.number - kept[-1].number > block.number - following.number:
                kept.append(mark)
        return Trail((*kept, *marks[1:][-_DENSE:]), self.overlap)

    def through(self, number: int) -> "Trail":
        """This trail without the marks after block `number`."""
        marks = tuple(mark for mark in self.marks if mark.number <= number)
        overlap = self.overlap.through(marks[-1].number) if self.overlap and marks else None
        return Trail(marks, overlap)

    def to_json(self) -> dict[str, Any]:
        """The whole trail, for a Follower that stores its own."""
        marks = [[mark.number, to_hex(mark.hash), mark.timestamp] for mark in self.marks]
        if self.overlap is None:
            return {"marks": marks, "overlap": None}
        tallies = [
            [tally.number, to_hex(tally.hash), *tally.counts] for tally in self.overlap.tallies
        ]
        return {"marks": marks, "overlap": {"first": self.overlap.first, "tallies": tallies}}

    @classmethod
    def from_json(cls, json: Mapping[str, Any]) -> Self:
        """The inverse of `to_json`."""
        marks = tuple(Mark(number, from_hex(hash_), time) for number, hash_, time in json["marks"])
        if (overlap := json["overlap"]) is None:
            return cls(marks)
        tallies = tuple(
            Tally(number, from_hex(hash_), tuple(counts))
            for number, hash_, *counts in overlap["tallies"]
        )
        return cls(marks, Overlap(overlap["first"], tallies))
