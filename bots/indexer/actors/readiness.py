"""Judges readiness by what is in the database, whichever process put it there."""

from collections.abc import Iterator
from datetime import timedelta
from math import ceil

import trio
from attrs import asdict, define, field
from sqlalchemy import Connection

from botkit import Actor, Gauge, Health, Mailbox, Outage, now
from botkit.reads import Refresh
from bots.indexer.clients.orderbook import UIDS_PER_REQUEST
from bots.indexer.config import Config
from bots.indexer.store.database import Database
from bots.indexer.store.progress import Backlog, Progress, backlogs, progress

_OUT_OF_DATE = "has yet to read the database"
_READY_SECONDS = 10
_UNREADY_SECONDS = 1
_ROWS_COUNTED_PER_SECOND = 20_000  # so that counting a backlog takes little from working it off
_SCANNED_BLOCKS_PER_SECOND = 20_000


@define
class Readiness(Actor[Refresh]):
    """Reports ready while every chain in the database is fresh and complete.

    A `Refresh` says that what it last read no longer holds, and has it look again at once.
    """

    mailbox = Mailbox(1, overflow="drop_oldest")

    database: Database
    config: Config
    _chains: list[tuple[Progress, Backlog]] = field(factory=list, init=False)
    _failure: str | None = field(default=_OUT_OF_DATE, init=False)
    _refresh: trio.Event = field(factory=trio.Event, init=False)

    async def run(self) -> None:
        while True:
            self._refresh = trio.Event()
            try:
                self._chains = await self.database.read(self._look)
                self._failure = _OUT_OF_DATE if self._refresh.is_set() else None
            except Outage as outage:
                self._failure = f"finds that {outage}"
            counted = sum(backlog.lookups + backlog.checks for _, backlog in self._chains)
            pause = _UNREADY_SECONDS + counted / _ROWS_COUNTED_PER_SECOND
            with trio.move_on_after(pause if self.health().problem else _READY_SECONDS):
                await self._refresh.wait()

    async def receive(self, message: Refresh) -> None:
        self._failure = self._failure or _OUT_OF_DATE
        self._refresh.set()

    def health(self) -> Health:
        reasons = [reason for chain in self._chains if (reason := self._unready(*chain))]
        reasons = reasons if self._chains else ["no chain is indexed yet"]
        oldest = min((indexed.time for indexed, _ in self._chains if indexed.time), default=None)
        return Health(
            self._failure or (f"finds that {'; '.join(reasons)}" if reasons else None), oldest
        )

    def gauges(self) -> Iterator[Gauge]:
        for indexed, backlog in self._chains:
            where = {"chain": indexed.chain.name}
            yield Gauge("indexer_block", "The newest block indexed", indexed.block or 0, where)
            yield Gauge("indexer_head_block", "The newest block seen", indexed.head_block, where)
            for kind, count in asdict(backlog).items():
                labels = {**where, "kind": kind}
                yield Gauge("indexer_backlog", "Work left behind the newest block", count, labels)
            seconds = self._seconds_left(backlog)
            yield Gauge("indexer_backlog_seconds", "About how long that will take", seconds, where)

    def _look(self, connection: Connection) -> list[tuple[Progress, Backlog]]:
        by_chain = backlogs(connection)
        chains = progress(connection, self.config)
        return [(indexed, by_chain.get(indexed.chain.id, Backlog())) for indexed in chains]

    def _seconds_left(self, backlog: Backlog) -> int:
        """The orderbook's rate limit sets the pace, unless a scan takes longer."""
        requests = ceil(backlog.lookups / UIDS_PER_REQUEST) + backlog.listings + backlog.schedules
        of_orderbook = requests / self.config.general.requests_per_second
        return ceil(max(of_orderbook, backlog.blocks / _SCANNED_BLOCKS_PER_SECOND))

    def _unready(self, indexed: Progress, backlog: Backlog) -> str | None:
        name = indexed.chain.name
        if not (indexed.backfilled and indexed.time):
            return f"{name} is backfilling ({indexed.percent}%)"
        if (age := now() - indexed.time) > self.config.max_lag_seconds[indexed.chain.id]:
            return f"{name}'s newest block is {age:.0f} s old"
        if indexed.complete:
            return None
        counts = {
            "orders to look up": backlog.lookups,
            "owners' listings to read": backlog.listings,
            "TWAPs with parts to write": backlog.schedules,
            "generators to check": backlog.checks,
            "blocks to scan": backlog.blocks,
        }
        if left := ", ".join(f"{count:,} {what}" for what, count in counts.items() if count):
            return f"{name} has {left} (about {timedelta(seconds=self._seconds_left(backlog))})"
        return f"{name} has yet to look for the latest removals"
