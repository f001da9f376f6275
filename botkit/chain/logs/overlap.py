"""The newest blocks, whose logs are read again in case a lagging backend left some out.

A node answers a range that it lacks with "no logs", and behind a load balancer nothing says which
node answered. So a block is settled only by a read made once it is old enough for all to have it.
"""

from collections.abc import Sequence
from itertools import groupby, zip_longest

from attrs import frozen

from botkit.chain.filters import LogFilter
from botkit.chain.values import Log


@frozen
class Tally:
    """How many logs of one block each filter found."""

    number: int
    hash: bytes
    counts: tuple[int, ...]

    def exceeds(self, other: "Tally | None") -> bool:
        """Whether this has a log that `other`, a tally of the same height, lacks."""
        if other is None or other.hash != self.hash:
            return True
        pairs = zip_longest(self.counts, other.counts, fillvalue=0)
        return any(ours > theirs for ours, theirs in pairs)


@frozen
class Overlap:
    """The blocks that are still to be read again.

    Attributes:
        first: The oldest of them. Every block before it is settled.
        tallies: One for each of them from which logs were applied.
    """

    first: int
    tallies: tuple[Tally, ...] = ()

    def after_read(self, blocks: range, applied: Sequence[Tally], ripe: int) -> "Overlap":
        """The overlap after reading `blocks`. Those up to `ripe` were old enough to be settled."""
        first = self.first
        if blocks.start <= first:
            first = max(first, min(ripe + 1, blocks.stop))
        tallies = (*self.tallies, *applied)
        return Overlap(first, tuple(tally for tally in tallies if tally.number >= first))

    def through(self, number: int) -> "Overlap":
        """This overlap without the blocks after `number`."""
        tallies = tuple(tally for tally in self.tallies if tally.number <= number)
        return Overlap(min(self.first, number + 1), tallies)

    def first_late(self, found: Sequence[Tally]) -> Tally | None:
        """The oldest block in which a second read has `found` a log that was never applied."""
        return _first_excess(found, self.tallies)

    def first_missing(self, found: Sequence[Tally], blocks: range) -> Tally | None:
        """The oldest of `blocks` with an applied log that a second read has not `found`."""
        return _first_excess([tally for tally in self.tallies if tally.number in blocks], found)


def count_logs(logs: Sequence[Log], filters: Sequence[LogFilter]) -> list[Tally]:
    """A tally for each block that has any of `logs`, which are in order."""
    tallies = []
    for (number, block_hash), group in groupby(
        logs, lambda log: (log.block_number, log.block_hash)
    ):
        in_block = list(group)
        counts = tuple(sum(map(wanted.matches, in_block)) for wanted in filters)
        tallies.append(Tally(number, block_hash, counts))
    return tallies


def _first_excess(tallies: Sequence[Tally], others: Sequence[Tally]) -> Tally | None:
    by_number = {other.number: other for other in others}
    return next((tally for tally in tallies if tally.exceeds(by_number.get(tally.number))), None)
