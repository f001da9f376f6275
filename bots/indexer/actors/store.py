"""How a chain's other actors reach its rows."""

from collections.abc import Callable
from math import inf
from typing import TypeVar

import trio
from attrs import frozen

from botkit import Address
from bots.indexer.actors.recorder import Bulletin, Lead, Record
from bots.indexer.config import ChainConfig
from bots.indexer.facts import Fact
from bots.indexer.store.cursor import Cursor
from bots.indexer.store.database import Database
from bots.indexer.store.rows import Rows
from bots.indexer.store.work import Agenda

T = TypeVar("T")


@frozen
class Store:
    """Reads a chain's rows from the database, and has its Recorder write them."""

    database: Database
    config: ChainConfig
    recorder: Address[Lead | Record]
    bulletin: Bulletin

    @property
    def cursor(self) -> Cursor:
        """How far the chain is indexed, as of the last transaction."""
        return self.bulletin.cursor

    @property
    def agenda(self) -> Agenda:
        """When each kind of work is next due, as of the last transaction."""
        return self.bulletin.agenda

    @property
    def next_change(self) -> trio.Event:
        """Set when the next fact is stored. Take it before reading, and no change is missed."""
        return self.bulletin.next_change

    # Neither has a deadline. A standby waits for as long as the writer lives, and a database that
    # fails halts the whole chain.

    async def lead(self) -> Cursor:
        """Wait until this process writes the chain. Only then do `cursor` and `agenda` hold."""
        await self.recorder.ask(Lead, timeout=inf)
        return self.cursor

    async def record(self, fact: Fact) -> None:
        """Store a fact, and return once it is committed."""
        await self.recorder.ask(Record, fact, timeout=inf)

    async def read(self, query: Callable[[Rows], T]) -> T:
        """Run `query` in a thread, on this chain's rows. Raises `Outage` without the database."""
        return await self.database.read(
            lambda connection: query(Rows(connection, self.config.chain))
        )
