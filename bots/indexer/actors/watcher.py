"""Judges readiness by what is in the database, whichever process put it there."""

from collections.abc import Iterator
from typing import Never

import trio
from attrs import define, field

from botkit import Actor, Gauge, Health, Outage, now
from bots.indexer.config import Config
from bots.indexer.store.database import Database
from bots.indexer.store.progress import Progress, progress


@define
class Watcher(Actor[Never]):
    database: Database
    config: Config
    _chains: list[Progress] = field(factory=list, init=False)
    _failure: str | None = field(default="has yet to read the database", init=False)

    async def run(self) -> None:
        while True:
            try:
                self._chains = await self.database.read(lambda c: progress(c, self.config))
                self._failure = None
            except Outage as outage:
                self._failure = f"finds that {outage}"
            await trio.sleep(1 if self.health().problem else 10)

    def health(self) -> Health:
        reasons = [reason for each in self._chains if (reason := self._unready(each))]
        reasons = reasons if self._chains else ["no chain is indexed yet"]
        oldest = min((each.time for each in self._chains if each.time), default=None)
        return Health(
            self._failure or (f"finds that {'; '.join(reasons)}" if reasons else None), oldest
        )

    def gauges(self) -> Iterator[Gauge]:
        for each in self._chains:
            where = {"chain": each.chain.name}
            yield Gauge("indexer_block", "The newest block indexed", each.block or 0, where)
            yield Gauge("indexer_head_block", "The newest block seen", each.head_block, where)

    def _unready(self, each: Progress) -> str | None:
        name = each.chain.name
        if not (each.backfilled and each.time):
            return f"{name} is backfilling ({each.percent}%)"
        if (age := now() - each.time) > self.config.max_lag_seconds[each.chain.id]:
            return f"{name}'s newest block is {age:.0f} s old"
        return f"{name} has owners' past orders to recover" if each.history_pending else None
