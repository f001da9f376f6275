"""Bugs in the indexer."""

from tests.mutants.mutant import INDEXER, Mutant

MUTANTS = [
    Mutant(
        name="failed-lookup-counts-as-absent",
        file="bots/indexer/clients/orderbook.py",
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
        file="bots/indexer/store/rollback.py",
        old="owners.rewind(changes)",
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
        old="if isinstance(fact, Reading) and fact",
        new="if isinstance(fact, Reading) and not isinstance(fact, Polled) and fact",
        bots=INDEXER,
        consequence=(
            "A slow poll of a lost branch is stored after the rewind, and cancels a generator "
            "that is live."
        ),
    ),
    Mutant(
        name="stale-index-is-ready",
        file="bots/indexer/actors/readiness.py",
        old="(age := now() - indexed.time)",
        new="(age := indexed.time - now())",
        bots=INDEXER,
        consequence=(
            "Behind a node that has stopped, the indexer says that it is ready however old its "
            "newest block is."
        ),
    ),
    Mutant(
        name="removals-are-never-seen",
        file="bots/indexer/actors/checking.py",
        old="partial(work.active, block=at.number,",
        new="partial(work.active, block=0,",
        bots=INDEXER,
        consequence=(
            "A generator is checked only once, so one that its owner removes later stays active."
        ),
    ),
    Mutant(
        name="final-status-is-not-checked-again",
        file="bots/indexer/policies/lifecycle.py",
        old="if time > since + window_seconds:",
        new="if time > since - window_seconds:",
        bots=INDEXER,
        consequence="An order whose fill the orderbook reports late stays expired for good.",
    ),
    Mutant(
        name="passing-refusal-ends-a-generator",
        file="bots/indexer/policies/polling.py",
        old='outcome.name == "OrderNotValid" and reason in _FINAL_REASONS',
        new='outcome.name == "OrderNotValid" or reason in _FINAL_REASONS',
        bots=INDEXER,
        consequence=(
            "A polled generator whose condition is not met yet is completed, and its later "
            "orders are missed."
        ),
    ),
]
