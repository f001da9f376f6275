"""A chain's only writer."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import TypeVar

import trio
from attrs import define, field, frozen

from botkit import Actor, Address, Gauge, Health, Reply, emit, in_thread
from botkit.reads import Refresh
from bots.indexer.config import ChainConfig
from bots.indexer.facts import Fact
from bots.indexer.policies.scans import Sources
from bots.indexer.store import recording, work
from bots.indexer.store.cursor import Cursor
from bots.indexer.store.database import Database, Writer
from bots.indexer.store.rows import Rows
from bots.indexer.store.tables import cursors
from bots.indexer.store.work import Agenda

T = TypeVar("T")

_STANDBY_POLL_SECONDS = 1


@frozen
class Lead:
    """A request that is answered once this process is the chain's writer."""

    reply: Reply[None]


@frozen
class Record:
    """A request to store a fact. It is answered once that is committed."""

    reply: Reply[None]
    fact: Fact


@define
class Bulletin:
    """The cursor and the agenda after the last transaction. Only the Recorder changes it."""

    cursor: Cursor = field(default=Cursor(start_block=0, sources=None))
    agenda: Agenda = field(factory=Agenda)
    next_change: trio.Event = field(factory=trio.Event)

    def post(self, cursor: Cursor, agenda: Agenda) -> None:
        self.cursor, self.agenda = cursor, agenda
        self.next_change.set()
        self.next_change = trio.Event()


@define
class Recorder(Actor[Lead | Record]):
    """A chain's only writer. It stores each fact in a transaction of its own.

    On a standby it keeps each `Lead` unanswered until this process becomes the writer.
    """

    message_deadline_seconds = 600

    database: Database
    config: ChainConfig
    sources: Sources
    bulletin: Bulletin
    readiness: Address[Refresh]
    _writer: Writer | None = field(default=None, init=False)
    _leading: trio.Event = field(factory=trio.Event, init=False)
    _has_waited: bool = field(default=False, init=False)
    _in_use: trio.Lock = field(factory=trio.Lock, init=False)
    _waiting_to_lead: list[Lead] = field(factory=list, init=False)  # one for each other actor

    async def run(self) -> None:
        name = self.config.chain.name
        try:
            while not await in_thread(self._try_to_lead):
                if not self._has_waited:
                    emit("writer.standby", f"another process writes {name}; waiting", chain=name)
                self._has_waited = True
                await trio.sleep(_STANDBY_POLL_SECONDS)
            if self._has_waited:
                emit("writer.leading", f"this process now writes {name}", chain=name)
            await self._take_over()
            self._leading.set()
            for request in self._waiting_to_lead:
                request.reply.send(None)
            await trio.sleep_forever()
        finally:
            with trio.CancelScope(shield=True):  # for one transaction at most
                async with self._in_use:
                    if self._writer:
                        self.database.resign(self._writer)

    async def receive(self, message: Lead | Record) -> None:
        if isinstance(message, Record):
            await self._record(message.fact)
            message.reply.send(None)
        elif self._leading.is_set():
            message.reply.send(None)
        else:
            self._waiting_to_lead.append(message)

    async def probe(self) -> None:
        await self.database.read(lambda connection: None)

    def health(self) -> Health:
        """Not ready until it has taken over, which may show that logs are still to be scanned."""
        is_settled = self._leading.is_set() or self._has_waited
        return Health(None if is_settled else "has yet to take over the database")

    def gauges(self) -> Iterator[Gauge]:
        where = {"chain": self.config.chain.name}
        yield Gauge(
            "indexer_writer", "1 if this process writes the chain", self._leading.is_set(), where
        )

    async def _take_over(self) -> None:
        def change(rows: Rows) -> tuple[Cursor, Agenda]:
            cursor = recording.take_over(rows, self.config.start_block, self.sources)
            return cursor, work.agenda(rows)

        name = self.config.chain.name
        cursor, agenda = await self._write(change)
        self.bulletin.post(cursor, agenda)
        if agenda.has_scans:
            await self.readiness.send(Refresh())
        if cursor.start_block != self.config.start_block:
            text = f"{name} is indexed from block {cursor.start_block:,}"
            text += "; to start elsewhere, use an empty database"
            emit("config.ignored", text, "warning", settings=[f"{name.upper()}_START_BLOCK"])

    async def _record(self, fact: Fact) -> None:
        await self._leading.wait()
        name, before = self.config.chain.name, self.bulletin.cursor

        def change(rows: Rows) -> tuple[Cursor, Agenda, Counter[str]]:
            cursor, statuses = recording.record(rows, before, fact)
            only_moved = rows.written <= {cursors}
            return cursor, self.bulletin.agenda if only_moved else work.agenda(rows), statuses

        cursor, agenda, statuses = await self._write(change)
        self.bulletin.post(cursor, agenda)
        if cursor.caught_up_at != before.caught_up_at:  # it has jumped, and may lack much behind it
            await self.readiness.send(Refresh())
        if counts := dict(sorted(statuses.items())):
            listed = ", ".join(f"{count} {status}" for status, count in counts.items())
            emit("orders.updated", f"{name}: {listed}", chain=name, counts=counts)

    def _try_to_lead(self) -> bool:
        self._writer = self.database.lead(self.config.chain.id)
        return self._writer is not None

    async def _write(self, change: Callable[[Rows], T]) -> T:
        assert self._writer
        async with self._in_use:
            return await in_thread(
                self.database.write,
                self._writer,
                lambda connection: change(Rows(connection, self.config.chain)),
            )
