"""Holds a running indexer to its deadlines, and to how it may behave, given the faults so far."""

from collections import deque
from collections.abc import Iterator
from math import inf

from botkit import Event, now
from botkit.testing import Deadline, Process, Provider, Sandbox
from bots.indexer.sandbox import faults
from bots.indexer.sandbox.auditor import Auditor, Difference
from bots.indexer.sandbox.stored import Snapshot, read_snapshot

CHAIN_SECONDS = 60
"""For what the chain alone shows to be stored: a creation, a removal, a proxy, a rollback."""
ORDERBOOK_SECONDS = 180
"""For what takes the orderbook too: a fill, a status, a polled type's past order."""

_AUDIT_SECONDS = 15
_IN_FLIGHT_SECONDS = 35  # a request that a fault has hung
_COOLDOWN_SECONDS = 130  # the longest Retry-After that a fault gives
_CATCH_UP_SECONDS = 900
_HALT_FOLLOWS_SECONDS = 150
_STALE_SECONDS = 300
_CALM_SECONDS = 300
_CALM_CALLS_A_MINUTE = 300
_CALLS_A_MINUTE = 1200
_CALM_LOOKUPS_A_MINUTE = 60
_LOOKUPS_A_SECOND = 5


class Referee:
    """A deadline counts only while the indexer has all that it needs to meet it."""

    def __init__(self, world: Sandbox, auditor: Auditor) -> None:
        self._world = world
        self._auditor = auditor
        self._stored = Snapshot()
        self._folders_lost = 0
        self._audited_at = -inf
        self._first_seen: dict[Difference, float] = {}
        self._troubled_at = self._behind_at = self._book_troubled_at = self._moved_at = now()
        self._catching_up = True
        self._halted_since = inf
        self._failure_times: deque[float] = deque(maxlen=3)
        self._failures = 0
        self._lookup_times: deque[float] = deque(maxlen=_LOOKUPS_A_SECOND * 2 + 1)
        self._too_quick = False
        self._minute = now(), 0, 0  # when it began, and the calls and lookups until then

    def note_lookup(self) -> None:
        """One more request has reached the orderbook. A restart may begin the pace afresh."""
        self._lookup_times.append(now())
        full = len(self._lookup_times) == self._lookup_times.maxlen
        quick = full and now() - self._lookup_times[0] < 2
        self._too_quick |= quick and self._world.faults.seconds_since(*faults.RESTARTS) > 2

    def violations(self, process: Process, event: Event | None) -> Iterator[str]:
        self._note_troubles(process)
        if event and event.name == "bot.halted" and not self._has_cause_to_halt():
            yield f"it halted for a fault that it should have borne: {event.message}"
        wrote = event is not None and event.name in ("orders.updated", "bot.stopped")
        if wrote or now() - self._audited_at >= _AUDIT_SECONDS:
            yield from self._audit(process)
            yield from self._missed_deadlines()
            yield from self._excessive_rates()

    def shortfall(self, process: Process) -> str | None:
        """What has been wrong for longer than its deadline, whatever the faults."""
        if now() - self._audited_at > _AUDIT_SECONDS + 5:  # no drill is asking for `violations`
            self._compare(read_snapshot(process.folder.path / "indexer.db"))
        overdue = (
            difference.what
            for difference, since in self._first_seen.items()
            if now() - since > _allowance(difference)
        )
        return next(overdue, None)

    def deadlines(self, process: Process) -> Iterator[Deadline]:
        history = self._world.faults

        def unready() -> bool:
            return not process.ready

        def nodes_are_down() -> bool:
            return all(node.down_seconds for node in self._nodes())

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
        yield Deadline("it is ready", lambda: process.ready, 180, whenever=all_is_well)

    def _nodes(self) -> list[Provider]:
        return [node for name, node in self._world.providers.items() if name != "orderbook"]

    def _note_troubles(self, process: Process) -> None:
        history, time = self._world.faults, now()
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
        failures = sum(node.failures for node in self._nodes())
        self._failure_times.extend([time] * (failures - self._failures))
        self._failures = failures

    def _has_cause_to_halt(self) -> bool:
        """Three failures close together are no blip, since a read has three attempts."""
        times = self._failure_times
        if len(times) == 3 and now() - times[0] < _HALT_FOLLOWS_SECONDS:
            return True
        return self._world.faults.seconds_since(but=faults.BEARABLE) < _HALT_FOLLOWS_SECONDS

    def _is_stale(self) -> bool:
        cursor = self._stored.cursor
        if not cursor.backfilled or now() - cursor.time > _STALE_SECONDS:
            return True
        return any(
            not generator.has_history and cursor.time - generator.origin[2] > _STALE_SECONDS
            for generator in self._stored.generators.values()
            if generator.owner not in self._auditor.market.created_again
        )

    def _audit(self, process: Process) -> Iterator[str]:
        before = self._stored if process.folders_lost == self._folders_lost else Snapshot()
        after = read_snapshot(process.folder.path / "indexer.db")
        yield from self._auditor.violations(before, after)
        if after.cursor.rewinds > before.cursor.rewinds and not self._has_cause_to_rewind(before):
            yield "it rolled back, though there was no reorg and no node lagged"
        if after.cursor != before.cursor:
            self._moved_at = now()
            if self._audited_at > self._halted_since + _IN_FLIGHT_SECONDS:
                yield "it went on indexing while it was halted"
        self._folders_lost = process.folders_lost
        self._compare(after)
        level = self._world.node.head.timestamp - after.cursor.time <= CHAIN_SECONDS / 2
        stalled = now() - max(self._moved_at, self._troubled_at) > CHAIN_SECONDS
        if level or stalled or now() - self._troubled_at > _CATCH_UP_SECONDS:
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
        chain_since = max(self._behind_at, self._world.node.reorged_at)
        book_since = max(chain_since, self._book_troubled_at + _COOLDOWN_SECONDS)
        for difference, since in self._first_seen.items():
            able_since = book_since if difference.needs_orderbook else chain_since
            if now() - max(since, able_since) > (seconds := _allowance(difference)):
                yield f"after {seconds} s with nothing in its way, {difference.what}"

    def _excessive_rates(self) -> Iterator[str]:
        if self._too_quick:
            yield f"it asked the orderbook over {_LOOKUPS_A_SECOND} times a second"
        began, calls_before, lookups_before = self._minute
        if (minutes := (now() - began) / 60) < 1:
            return
        calls = sum(node.calls.total() for node in self._nodes())
        lookups = self._world.providers["orderbook"].requests
        self._minute = now(), calls, lookups
        calls_a_minute = (calls - calls_before) / minutes
        lookups_a_minute = (lookups - lookups_before) / minutes
        troubled_at = max(self._behind_at, self._book_troubled_at, self._world.node.reorged_at)
        calm = now() - troubled_at > _CALM_SECONDS
        if calm and calls_a_minute > _CALM_CALLS_A_MINUTE:
            yield f"with nothing wrong, it made {calls_a_minute:.0f} calls in a minute"
        if calm and lookups_a_minute > _CALM_LOOKUPS_A_MINUTE:
            yield f"with nothing wrong, it made {lookups_a_minute:.0f} lookups in a minute"
        if self._moved_at < began and calls_a_minute > _CALLS_A_MINUTE:
            yield f"it made {calls_a_minute:.0f} calls in a minute, and indexed nothing"


def _allowance(difference: Difference) -> int:
    return ORDERBOOK_SECONDS if difference.needs_orderbook else CHAIN_SECONDS
