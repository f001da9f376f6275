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
    Mutant(
        name="undone-trades-are-not-recounted",
        file="bots/indexer/store/trades.py",
        old="uids = rows.values(_TRADED_AFTER, block=block)",
        new="uids = rows.values(_TRADED_AFTER, block=noticed_at)",
        bots=INDEXER,
        consequence=(
            "A rewind deletes the lost branch's trades but finds no order to recount, so each "
            "keeps its stored sums. Those outrank the orderbook, so an order whose fill a reorg "
            "undid, and that is not filled again, is served as fulfilled for good."
        ),
    ),
    Mutant(
        name="gap-in-polling-is-never-noticed",
        file="bots/indexer/store/recording.py",
        old="(cursor.swept_at or fact.swept_at)",
        new="(moved.swept_at or fact.swept_at)",
        bots=INDEXER,
        consequence=(
            "A sweep is compared with itself, so no listing is read after downtime or an RPC "
            "outage. Orders that a polled generator yielded meanwhile, and that expired with no "
            "Trade log, are missing for as long as it stays active, while the indexer is ready."
        ),
    ),
    Mutant(
        name="rewind-overlooks-undone-removals",
        file="bots/indexer/store/rollback.py",
        old='_C["renewed_block", "verified_block", "finished_block", "ended_block"]',
        new='_C["renewed_block", "verified_block", "finished_block"]',
        bots=INDEXER,
        consequence=(
            "A rewind does not find an older creation whose only change on the lost branch was its "
            "end. When a reorg undoes a removal that the indexer has seen, the generator stays "
            "cancelled and is no longer checked or polled, so its live orders are served as "
            "cancelled and its later ones are missed."
        ),
    ),
]
