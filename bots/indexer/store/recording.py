"""Each fact as one transaction's worth of changes."""

from collections import Counter
from typing import assert_never

from attrs import evolve, frozen

from botkit.abi import to_hex
from botkit.chain import Rewind
from bots.indexer.facts import (
    Answers,
    Checked,
    Created,
    Fact,
    Followed,
    Listed,
    Logs,
    PartsDue,
    Polled,
    Proxy,
    Reading,
    RecheckDue,
    Root,
    Scanned,
)
from bots.indexer.policies.scans import Sources, unread
from bots.indexer.store import (
    creations,
    flash_loans,
    listings,
    orders,
    owners,
    parts,
    polls,
    rechecks,
    requests,
    rollback,
    roots,
    scanning,
    trades,
)
from bots.indexer.store.changes import Changes
from bots.indexer.store.cursor import Cursor, read_cursor
from bots.indexer.store.generators import event_ids
from bots.indexer.store.rows import Rows
from bots.indexer.store.summaries import summarise
from bots.indexer.store.tables import cursors, transactions

_GAP_SECONDS = 90


@frozen
class _Transaction:
    hash: str
    block_number: int
    block_timestamp: int


def take_over(rows: Rows, start_block: int, sources: Sources) -> Cursor:
    """The cursor that a new writer goes on from. With no `block`, it may not be stored yet.

    If the writer wants logs that were never read, such as a new factory's, a scan now owes them.
    """
    stored = read_cursor(rows)
    if stored is None:
        return Cursor(start_block, sources)
    if stored.block is not None:
        indexed = range(stored.start_block, stored.block + 1)
        requests.for_scan(rows, unread(stored.sources, sources), indexed)
    rows.update(cursors, [cursor := evolve(stored, sources=sources)])
    return cursor


def record(rows: Rows, cursor: Cursor, fact: Fact) -> tuple[Cursor, Counter[str]]:
    """Returns the cursor after the fact, and how many orders came to each status."""
    if isinstance(fact, Reading) and fact.rewinds != cursor.rewinds:
        return cursor, Counter()
    moved = _moved(cursor, fact)
    # Clients sync by `updatedAtBlock`, and may have seen the newest block's changes already.
    changes = Changes(rows, moved.head, stamp=max(cursor.highest_block + 1, moved.highest_block))
    match fact:
        case Followed():
            _followed(changes, cursor, fact)
        case Rewind():
            rollback.rewind(changes, noticed_at=cursor.head_time)
        case Scanned():
            _scanned(changes, cursor, fact)
        case Checked():
            polls.record_checks(changes, fact.checks)
            if fact.swept_at and fact.swept_at - (cursor.swept_at or fact.swept_at) > _GAP_SECONDS:
                polls.record_gap(changes)
        case Polled():
            polls.record_polls(changes, fact)
        case Answers():
            orders.answer(changes, fact.orders, fact.asked)
            trades.answer(changes, fact.strays, fact.asked)
            flash_loans.answer(changes, fact.flash_loans, fact.asked)
        case Listed():
            listings.record(changes, fact)
        case PartsDue():
            parts.write_parts(changes)
        case RecheckDue():
            rechecks.work_off(changes, cursor)
        case _:
            assert_never(fact)
    summarise(changes, changes.touched)
    if moved is not cursor:
        rows.insert(cursors, [moved] if cursor.block is None else [])
        rows.update(cursors, [moved])
    return moved, changes.statuses


def _moved(cursor: Cursor, fact: Fact) -> Cursor:
    match fact:
        case Followed(step):
            return cursor.advanced(step)
        case Rewind(trail):
            return cursor.rewound(trail)
        case Checked(swept_at=int(time)):
            return evolve(cursor, swept_at=time)
    return cursor


def _followed(changes: Changes, before: Cursor, followed: Followed) -> None:
    rows, logs, tip = changes.rows, followed.logs, followed.step.trail.tip
    assert tip
    # Roots end one another, so the new ones wait their turn while a scan reads the old.
    owed = requests.owed_scan(rows) if logs.roots else None
    is_deferred = owed is not None and "roots" in owed.subjects
    if is_deferred or not followed.with_trades:
        requests.for_scan(rows, ["trades"], range(before.first_unsettled_block, tip.number + 1))
    owed_at = (before.time or 0) + 1  # the step's first block is no older
    _add(changes, evolve(logs, roots=()) if is_deferred else logs, owed_at)


def _scanned(changes: Changes, cursor: Cursor, scanned: Scanned) -> None:
    _add(changes, scanned.logs, owed_at=0)
    if changes.has_new_traders and cursor.block is not None:
        # The blocks past this scan were followed without knowing them, and lack their trades.
        followed = range(scanned.scan.last_block + 1, cursor.block + 1)
        requests.for_scan(changes.rows, ["trades"], followed)
    if scanned.through is not None:
        scanning.advance(changes.rows, scanned.scan, scanned.through)


def _add(changes: Changes, logs: Logs, owed_at: int) -> None:
    """Logs that are stored already change nothing."""
    rows, proxies = changes.rows, [*logs.proxies, *(loan.adapter for loan in logs.flash_loans)]
    logged: list[Created | Root | Proxy] = [*logs.created, *logs.roots, *proxies]
    if logged:
        rows.insert(
            transactions,
            [
                _Transaction(to_hex(fact.log.transaction_hash), fact.log.block_number, fact.time)
                for fact in logged
            ],
        )
        ids = event_ids(rows.chain.id, [(created.log, created.time) for created in logs.created])
        creations.add(changes, dict(zip(ids, logs.created, strict=True)), roots={})
        roots.add(changes, logs.roots)
        flash_loans.add(changes, logs.flash_loans)
        new_owners = {created.owner for created in logs.created} | {r.owner for r in logs.roots}
        owners.add(changes, proxies, [to_hex(owner) for owner in new_owners])
    if logs.forgeries:
        owners.disown(changes, logs.forgeries)
    if logs.fills:
        trades.add(changes, logs.fills, owed_at)
