"""A chain's only writer."""

from collections.abc import Callable, Iterator
from math import inf
from typing import TypeVar

import trio
from attrs import define, field, frozen

from botkit import Actor, Address, Gauge, Reply, emit, in_thread
from botkit.chain import Rewind, Trail
from bots.indexer.config import ChainConfig
from bots.indexer.facts import Fact, Logged
from bots.indexer.store.database import Database, Writer
from bots.indexer.store.recording import Recording
from bots.indexer.store.rows import Rows, trail_of

T = TypeVar("T")

_STANDBY_POLL_SECONDS = 1


@frozen
class Lead:
    """Answered with the stored trail, once this process is the chain's writer."""

    reply: Reply[Trail]


@frozen
class Record:
    """Answered once the fact is stored, in one short transaction."""

    reply: Reply[None]
    fact: Fact | Rewind


@define
class Recorder(Actor[Lead | Record]):
    """On a standby it keeps each `Lead` unanswered until this process becomes the writer."""

    message_deadline_seconds = 600

    database: Database
    config: ChainConfig
    _leader: Writer | None = field(default=None, init=False)
    _leading: trio.Event = field(factory=trio.Event, init=False)
    _in_use: trio.Lock = field(factory=trio.Lock, init=False)
    _waiting_to_lead: list[Lead] = field(factory=list, init=False)  # one for each other actor

    async def run(self) -> None:
        name, waited = self.config.chain.name, False
        try:
            while not await in_thread(self._try_to_lead):
                if not waited:
                    emit("writer.standby", f"another process writes {name}; waiting", chain=name)
                waited = True
                await trio.sleep(_STANDBY_POLL_SECONDS)
            if waited:
                emit("writer.leading", f"this process now writes {name}", chain=name)
            self._leading.set()
            for request in self._waiting_to_lead:
                await self._answer_lead(request)
            await trio.sleep_forever()
        finally:
            with trio.CancelScope(shield=True):  # for one transaction at most
                async with self._in_use:
                    if self._leader:
                        self.database.resign(self._leader)

    async def receive(self, message: Lead | Record) -> None:
        if isinstance(message, Record):
            await self._record(message)
        elif self._leading.is_set():
            await self._answer_lead(message)
        else:
            self._waiting_to_lead.append(message)

    async def _answer_lead(self, request: Lead) -> None:
        name, cursor = self.config.chain.name, await self._write(lambda rows: rows.cursor)
        if cursor and cursor["start_block"] != self.config.start_block:
            text = f"{name} is indexed from block {cursor['start_block']:,}"
            text += "; to start elsewhere, use an empty database"
            emit("config.ignored", text, "warning", settings=[f"{name.upper()}_START_BLOCK"])
        request.reply.send(trail_of(cursor))

    async def _record(self, message: Record) -> None:
        await self._leading.wait()
        name = self.config.chain.name
        start, fact = self.config.start_block, message.fact
        if changes := await self._write(lambda rows: Recording(rows, start).record(fact)):
            counts = ", ".join(f"{count} {status}" for status, count in sorted(changes.items()))
            emit(
                "orders.updated",
                f"{name}: {counts}",
                chain=name,
                counts=dict(sorted(changes.items())),
            )
        message.reply.send(None)

    async def probe(self) -> None:
        await self.database.read(lambda connection: Rows(connection, self.config.chain))

    def gauges(self) -> Iterator[Gauge]:
        where = {"chain": self.config.chain.name}
        yield Gauge(
            "indexer_writer", "1 if this process writes the chain", self._leading.is_set(), where
        )

    def _try_to_lead(self) -> bool:
        self._leader = self.database.lead(self.config.chain.id)
        return self._leader is not None

    async def _write(self, change: Callable[[Rows], T]) -> T:
        assert self._leader
        async with self._in_use:
            return await in_thread(
                self.database.write, self._leader, lambda c: change(Rows(c, self.config.chain))
            )


@define
class Store:
    """A chain's rows as the other actors have them: they read, and the Recorder writes."""

    database: Database
    config: ChainConfig
    recorder: Address[Lead | Record]
    next_change: trio.Event = field(factory=trio.Event, init=False)
    """Set when the next fact is stored. Take it before reading, and no change is missed."""
    next_move: trio.Event = field(factory=trio.Event, init=False)
    """The same, for the facts that move the cursor."""

    # Neither has a deadline. A standby waits for as long as the writer lives, and a database that
    # fails halts the whole chain.

    async def lead(self) -> Trail:
        return await self.recorder.ask(Lead, timeout=inf)

    async def record(self, fact: Fact | Rewind) -> None:
        await self.recorder.ask(Record, fact, timeout=inf)
        self.next_change.set()
        self.next_change = trio.Event()
        if isinstance(fact, Logged | Rewind):
            self.next_move.set()
            self.next_move = trio.Event()

    async def read(self, query: Callable[[Rows], T]) -> T:
        return await self.database.read(
            lambda connection: query(Rows(connection, self.config.chain))
        )
