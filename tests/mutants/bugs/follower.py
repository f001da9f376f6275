"""Bugs in the Follower."""

from tests.mutants.mutant import INDEXER, Mutant

MUTANTS = [
    Mutant(
        name="late-log-is-ignored",
        file="botkit/chain/logs/reading.py",
        old="late = self.overlap.first_late(found)",
        new="late = None",
        bots=INDEXER,
        consequence=(
            "A log that a lagging backend left out is found by the second read, and never indexed."
        ),
    ),
    Mutant(
        name="overlap-counts-blocks-not-seconds",
        file="botkit/chain/logs/plans.py",
        old="if mark.timestamp <= head.timestamp - seconds",
        new="if mark.timestamp <= head.timestamp + seconds",
        bots=INDEXER,
        consequence=(
            "Blocks settle after 16 more, so on a fast chain a backend that lags for longer "
            "hides a log for good."
        ),
    ),
    Mutant(
        name="reorg-of-the-tip-goes-unnoticed",
        file="botkit/chain/logs/reading.py",
        old="for applied in (check_tip, missing):",
        new="for applied in (missing,):",
        bots=INDEXER,
        consequence=(
            "A reorg that undoes no log causes no rewind, so a removal or a polled order from "
            "the lost branch stays."
        ),
    ),
    Mutant(
        name="rewind-is-not-applied",
        file="botkit/chain/logs/follower.py",
        old="await self._step(Rewind(trail))",
        new="self._trail = trail",
        bots=INDEXER,
        consequence=(
            "The cursor goes back but the database does not, so orders from a lost branch are "
            "served for good."
        ),
    ),
    Mutant(
        name="log-timestamps-are-not-checked",
        file="botkit/chain/logs/reading.py",
        old="stamps_hold = not self.full_headers and all(",
        new="stamps_hold = not self.full_headers or all(",
        bots=INDEXER,
        consequence="A node that stamps its logs in another unit gives orders the wrong times.",
    ),
    Mutant(
        name="rewind-keeps-the-lost-blocks-tallies",
        file="botkit/chain/logs/overlap.py",
        old="return Overlap(min(self.first, number + 1), tallies)",
        new="return Overlap(min(self.first, number + 1), self.tallies)",
        bots=INDEXER,
        consequence=(
            "After a reorg that undoes a block with a log, that block's tally stays in the trail. "
            "Each read finds it missing, sees another hash at its height and rewinds again, so the "
            "Follower never passes the fork. The trail is stored, so a restart does not help."
        ),
    ),
    Mutant(
        name="catch-up-skips-the-overlap",
        file="botkit/chain/logs/follower.py",
        old="plan_backfill(self._overlap.first, anchor, head)",
        new="plan_backfill(self._next_block, anchor, head)",
        bots=INDEXER,
        consequence=(
            "After over two minutes of downtime or outage, the catch-up starts past the unsettled "
            "blocks, so the overlap does not move, and the logs that it applies get no tally. The "
            "next poll reads them again, takes the first for a late log and rewinds to before it, "
            "where the same catch-up begins. The indexer loops there and never reaches the head."
        ),
    ),
]
