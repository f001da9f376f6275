"""Bugs in the indexer."""

from tests.mutants.mutant import INDEXER, Mutant

MUTANTS = [
    Mutant(
        name="failed-lookup-counts-as-absent",
        file="bots/indexer/orderbook.py",
        old="dict.fromkeys(uids[first:], page)",
        new="dict.fromkeys(uids[first:], Absent())",
        bots=INDEXER,
        consequence=(
            "During an orderbook outage, orders that were filled are marked as expired or "
            "cancelled."
        ),
    ),
    Mutant(
        name="proxies-survive-a-reorg",
        file="bots/indexer/store/recording.py",
        old="owners.rewind(self.rows, to.block)",
        new="pass",
        bots=INDEXER,
        consequence=(
            "Proxies and flash-loan orders from a lost branch stay, and orders keep the wrong "
            "owner."
        ),
    ),
    Mutant(
        name="poll-from-before-a-reorg-is-stored",
        file="bots/indexer/store/recording.py",
        old='case Polled() if fact.rewinds == self.rows.cursor["rewinds"]:',
        new="case Polled():",
        bots=INDEXER,
        consequence=(
            "A slow poll of a lost branch is stored after the rewind, and cancels a generator "
            "that is live."
        ),
    ),
    Mutant(
        name="stale-index-is-ready",
        file="bots/indexer/actors/watcher.py",
        old="(age := now() - each.time)",
        new="(age := each.time - now())",
        bots=INDEXER,
        consequence=(
            "Behind a node that has stopped, the indexer says that it is ready however old its "
            "newest block is."
        ),
    ),
    Mutant(
        name="removals-are-never-seen",
        file="bots/indexer/store/work.py",
        old="query = _UNVERIFIED if only_new else _WATCHED",
        new="query = _UNVERIFIED",
        bots=INDEXER,
        consequence=(
            "A generator is checked only once, so one that its owner removes later stays active."
        ),
    ),
    Mutant(
        name="final-status-is-not-checked-again",
        file="bots/indexer/policies/lifecycle.py",
        old="return None if time > since + window_seconds else",
        new="return None if time > since - window_seconds else",
        bots=INDEXER,
        consequence="An order whose fill the orderbook reports late stays expired for good.",
    ),
    Mutant(
        name="passing-refusal-ends-a-generator",
        file="bots/indexer/policies/generators.py",
        old='outcome.name == "OrderNotValid" and reason in _FINAL_REASONS',
        new='outcome.name == "OrderNotValid" or reason in _FINAL_REASONS',
        bots=INDEXER,
        consequence=(
            "A polled generator whose condition is not met yet is completed, and its later "
            "orders are missed."
        ),
    ),
]
