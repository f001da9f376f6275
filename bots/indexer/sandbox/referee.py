"""Holds a running indexer to its deadlines, and to how it may behave, given the faults so far."""

from collections.abc import Iterator
from math import inf

from botkit import Event, now
from botkit.testing import Deadline, Process, Sandbox
from bots.indexer.sandbox import faults
from bots.indexer.sandbox.auditor import Auditor
from bots.indexer.sandbox.differences import ALLOWED_SECONDS, Difference
from bots.indexer.sandbox.request_checker import RequestChecker
from bots.indexer.sandbox.served import misserved
from bots.indexer.sandbox.stored import Cursor, Snapshot, SnapshotReader

_ROLLBACKS = ("chain.reorg", "log.late")
_AUDIT_SECONDS = 30
_CAUGHT_UP_SECONDS = 12
_LATE_CALLS_SECONDS = 60  # how much longer anything may take while calls are served late
_READY_GRACE_SECONDS = 120  # how much longer than its deadline something may take, and it be ready
_IN_FLIGHT_SECONDS = 35  # a request that a fault has hung
_COOLDOWN_SECONDS = 130  # the longest Retry-After that a fault gives
_CATCH_UP_SECONDS = 3600  # a backfill ten blocks at a time, at five calls a second
_STALL_SECONDS = 120
_METERED_STALL_SECONDS = 900  # several long ranges are read at once, and stored when they are whole
_STALE_SECONDS = 300
_CALM_SECONDS = 300
_HIDDEN_SECONDS = 600


class Referee:
    """Decides when to audit the database, and whether a difference has lasted too long.

    A deadline counts only while the indexer has all that it needs to meet it.
    """

    def __init__(self, world: Sandbox, auditor: Auditor, requests: RequestChecker) -> None:
        self._world = world
        self._auditor = auditor
        self._requests = requests
        self._reader = SnapshotReader()
        self._stored = Snapshot()
        self._folders_lost = 0
        self._audited_at = self._rolled_back_at = -inf
        self._first_seen: dict[Difference, float] = {}
        self._troubled_at = self._behind_at = self._book_troubled_at = self._moved_at = now()
        self._catching_up = True
        self._halted_since = inf
        self._is_ready = False
        self._gaps: list[Difference] = []

    def violations(self, process: Process, event: Event | None) -> Iterator[str]:
        self._note_troubles(process, event)
        if event and event.name == "bot.halted" and not self._requests.has_cause_to_halt():
            yield f"it halted for a fault that it should have borne: {event.message}"
        name = event.name if event else None
        is_due = now() - self._audited_at >= _AUDIT_SECONDS or name in ("bot.stopped", *_ROLLBACKS)
        was_ready = self._is_ready and process.alive
        self._is_ready = process.ready if is_due or not was_ready else True  # asking is costly
        turned_ready = self._is_ready and not was_ready
        if is_due or turned_ready:
            is_afresh = process.folders_lost != self._folders_lost
            earlier = Cursor() if is_afresh else self._stored.cursor
            yield from self._audit(process)
            yield from self._gaps_while_ready(earlier, turned_ready=turned_ready)
            yield from self._missed_deadlines()
            last_trouble = max(self._behind_at, self._book_troubled_at, self._world.node.reorged_at)
            calm = now() - last_trouble > _CALM_SECONDS
            yield from self._requests.violations(calm=calm, moved_at=self._moved_at)
        if name in _ROLLBACKS and self._stored.newest_answer_block > self._stored.cursor.block:
            yield "after a rollback, it still trusts an answer from the time of an undone block"
        if name == "bot.stopped" and self._stored.orders:
            yield from misserved(process, self._stored)

    def shortfall(self, process: Process) -> str | None:
        """What has been wrong for longer than its deadline, whatever the faults."""
        if now() - self._audited_at > _AUDIT_SECONDS + 5:  # no drill is asking for `violations`
            self._compare(self._reader.read(process.folder.path / "indexer.db"))
        overdue = (
            difference.what
            for difference, since in self._first_seen.items()
            if now() - since > self._allowance(difference)
        )
        return next(overdue, None)

    def deadlines(self, process: Process) -> Iterator[Deadline]:
        history = self._world.faults

        def unready() -> bool:
            return not process.ready

        def nodes_are_down() -> bool:
            return all(node.down_seconds for node in self._requests.nodes)

        def lookups_fail() -> bool:
            if not self._world.providers["orderbook"].down_seconds or now() <= self._behind_at:
                return False
            return any(order.status == "open" for order in self._stored.orders.values())

        def is_ordered_to_halt() -> bool:
            return process.ordered_to_halt and process.alive

        def faults_are_over() -> bool:
            return history.seconds_since(but=faults.BEARABLE) > 0

        def all_is_well() -> bool:
            return now() > max(self._behind_at, self._book_troubled_at + _COOLDOWN_SECONDS)

        yield Deadline("it is unready while its data is old", unready, 40, whenever=self._is_stale)
        yield Deadline("it is unready with no node", unready, 200, whenever=nodes_are_down)
        yield Deadline("it is unready with no orderbook", unready, 180, whenever=lookups_fail)
        yield Deadline("it halts when told", lambda: process.halted, 5, whenever=is_ordered_to_halt)
        yield Deadline(
            "it resumes", lambda: self._halted_since == inf, 240, whenever=faults_are_over
        )
        yield Deadline("it is ready", lambda: self._is_ready, 180, whenever=all_is_well)

    def _note_troubles(self, process: Process, event: Event | None) -> None:
        history, time = self._world.faults, now()
        if self._halted_since < inf or (event and event.name in ("bot.halted", "bot.started")):
            self._halted_since = min(self._halted_since, time) if process.halted else inf
        if (
            self._halted_since < inf
            or history.seconds_since(but=faults.BEARABLE) < _IN_FLIGHT_SECONDS
            or history.seconds_since("blip", "outage") < _COOLDOWN_SECONDS
        ):
            self._troubled_at = time
            self._catching_up = True
        if self._catching_up:
            self._behind_at = time
        if self._auditor.market.orderbook.broken or not self._world.providers["orderbook"].is_well:
            self._book_troubled_at = time
        self._requests.note_failures()

    def _is_stale(self) -> bool:
        cursor = self._stored.cursor
        return not cursor.backfilled or now() - cursor.time > _STALE_SECONDS

    def _audit(self, process: Process) -> Iterator[str]:
        if process.folders_lost != self._folders_lost:
            self._reader, self._stored = SnapshotReader(), Snapshot()
        before = self._stored
        after = self._reader.read(process.folder.path / "indexer.db")
        yield from self._auditor.violations(before, after)
        if after.cursor.rewinds > before.cursor.rewinds:
            self._rolled_back_at = now()
            if not self._has_cause_to_rewind(before):
                yield "it rolled back, though there was no reorg and no node lagged"
        if after.cursor != before.cursor:
            self._moved_at = now()
            if self._audited_at > self._halted_since + _IN_FLIGHT_SECONDS:
                yield "it went on indexing while it was halted"
        self._folders_lost = process.folders_lost
        self._compare(after)
        caught_up = self._world.node.head.timestamp - after.cursor.time <= _CAUGHT_UP_SECONDS
        caught_up &= after.cursor.scanning_at is None
        is_metered = self._world.faults.seconds_since("metered provider") < _STALL_SECONDS
        patience = _METERED_STALL_SECONDS if is_metered else _STALL_SECONDS
        stalled = now() - max(self._moved_at, self._troubled_at) > patience
        if caught_up or stalled or now() - self._troubled_at > _CATCH_UP_SECONDS:
            self._catching_up = False

    def _has_cause_to_rewind(self, before: Snapshot) -> bool:
        lagged_at = now() - self._world.faults.seconds_since(*faults.HIDING_LOGS)
        return max(self._world.node.reorged_at, lagged_at) > before.cursor.time - _CALM_SECONDS

    def _compare(self, stored: Snapshot) -> None:
        self._world.node.sync()
        self._stored, self._audited_at = stored, now()
        self._first_seen = {
            difference: self._first_seen.get(difference, self._audited_at)
            for difference in self._auditor.differences(stored)
        }

    def _missed_deadlines(self) -> Iterator[str]:
        chain_since = max(self._behind_at, self._world.node.reorged_at, self._rolled_back_at)
        book_since = max(chain_since, self._book_troubled_at + _COOLDOWN_SECONDS)
        for difference, since in self._first_seen.items():
            if difference.source == "trade":  # its deadline is no longer than the gap between looks
                since = difference.since or since
            able_since = book_since if difference.needs_orderbook else chain_since
            if now() - max(since, able_since) > (seconds := self._allowance(difference)):
                yield f"after {seconds} s with nothing in its way, {difference.what}"

    def _gaps_while_ready(self, earlier: Cursor, *, turned_ready: bool) -> Iterator[str]:
        """Whatever the faults, ready means that nothing is missing up to the block it reports.

        Its verdict may be some seconds older than its cursor. So a gap must last from one look to
        the next or, as it turns ready, be one already at the `earlier` cursor, if it had one.
        """
        cursor, before = self._stored.cursor, self._gaps
        self._gaps = [gap for gap in self._first_seen if self._is_gap(gap, cursor.time)]
        for gap in self._gaps if self._is_ready else ():
            is_old = not earlier.backfilled or self._is_gap(gap, earlier.time)
            if gap in before or (turned_ready and is_old):
                yield f"it is ready at block {cursor.block:,}, though {gap.what}"

    def _is_gap(self, difference: Difference, reported: int) -> bool:
        history = self._world.faults
        if difference.since is None:
            return False
        age = reported - max(difference.since, self._world.node.reorged_at)
        if difference.source in ("trade", "log"):
            may_be_hidden = history.seconds_since(*faults.HIDING_LOGS) < _HIDDEN_SECONDS
            return age > (_READY_GRACE_SECONDS if may_be_hidden else 0)
        if difference.needs_orderbook and history.seconds_since("error items") < _HIDDEN_SECONDS:
            return False
        age = min(age, reported - self._rolled_back_at)  # a rollback undoes what calls had found
        return age > self._allowance(difference) + _READY_GRACE_SECONDS

    def _allowance(self, difference: Difference) -> int:
        calls_are_late = self._world.faults.seconds_since("late calls") < _LATE_CALLS_SECONDS
        return ALLOWED_SECONDS[difference.source] + calls_are_late * _LATE_CALLS_SECONDS
