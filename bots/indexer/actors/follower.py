"""Follows the chain's logs, and hands each step to the Recorder."""

from math import inf

import trio
from attrs import define, field

from botkit import Health, emit, now
from botkit.chain import Advance, Block, Follower, Rewind, Trail
from bots.indexer.actors.store import Store
from bots.indexer.clients.logs import LogReader
from bots.indexer.facts import Followed
from bots.indexer.policies.scans import SUBJECTS
from bots.indexer.store.cursor import read_cursor

_SHORTEST_PAUSE_SECONDS = 6
_LONGEST_BLOCK_SECONDS = 12
_PAUSE_AFTER_NONE_SECONDS = 1.5
_NEAR_SECONDS = 3600
_NEAR_BLOCKS = 1000


@define(kw_only=True)
class OrderFollower(Follower):
    """Reads new blocks' logs, and has the Recorder store each step and each reorg.

    Near the head it reads every Trade log, in the same call as the other logs. A chain's history
    has millions, nearly all of them strangers'. So further back it reads none, and the Scanner
    fetches those of known owners afterwards.
    """

    store: Store
    reader: LogReader
    _without_trades_through: float = field(default=inf, init=False)
    _block_seconds: float = field(default=0, init=False)
    _poll_begins_at: float = field(default=inf, init=False)

    async def load(self) -> Trail:
        trail = (await self.store.lead()).to_trail()
        self._poll_begins_at = trio.current_time()
        await self._choose_filters(trail)
        return trail

    async def probe(self) -> None:
        cursor = await self.store.read(read_cursor)
        await self.probe_from(cursor.to_trail() if cursor else Trail())

    def pause(self, moved: bool) -> float:
        """After a block, until just before the next. A fast chain is read every few seconds.

        The pause after a slow poll is shorter, since the head that it read is old by then.
        """
        time, seconds = trio.current_time(), _PAUSE_AFTER_NONE_SECONDS
        if moved:
            block_seconds = min(self._block_seconds, _LONGEST_BLOCK_SECONDS)
            usual = max(_SHORTEST_PAUSE_SECONDS, block_seconds - _PAUSE_AFTER_NONE_SECONDS)
            until_overdue = self._poll_begins_at + _LONGEST_BLOCK_SECONDS - time
            seconds = max(seconds, min(usual, until_overdue))
        self._poll_begins_at = time + seconds
        return seconds

    def health(self) -> Health:
        return Health()  # Readiness judges by the database, which another process may be writing

    async def apply(self, step: Advance | Rewind) -> None:
        if isinstance(step, Rewind):
            await self.store.record(step)
            await self._choose_filters(step.trail)
            return
        tip, before = step.trail.tip, self.store.cursor
        assert tip
        with_trades = tip.number > self._without_trades_through
        times = {number: block.timestamp for number, block in step.blocks.items()}
        logs = await self.reader.read(step.logs, times, with_trades=with_trades)
        await self.store.record(Followed(step, logs, with_trades))
        if count := len(logs.created) + sum(len(root.leaves) for root in logs.roots):
            message = f"{self.name}: {count} created"
            emit("generators.created", message, chain=self.name, count=count)
        if before.block is not None and before.time is not None:
            self._block_seconds = (tip.timestamp - before.time) / (tip.number - before.block)
        if self._without_trades_through == inf and self._is_near(step.trail, step.head):
            # The ranges that are being fetched keep their filters, and end by this head.
            self.filters = [self.reader.filter_for_all()]
            self._without_trades_through = step.head.number

    async def _choose_filters(self, trail: Trail) -> None:
        """For reading on from `trail`, while no range is being fetched."""
        is_recent = trail.tip and now() - trail.tip.timestamp <= _NEAR_SECONDS
        if is_recent or self._is_near(trail, await self.rpc.head()):
            self.filters, self._without_trades_through = [self.reader.filter_for_all()], -1
        else:
            self.filters, self._without_trades_through = self.reader.filters_for(SUBJECTS), inf

    def _is_near(self, trail: Trail, head: Block) -> bool:
        if not (tip := trail.tip):
            return head.number - self.start_block <= _NEAR_BLOCKS
        seconds, blocks = head.timestamp - tip.timestamp, head.number - tip.number
        return seconds <= _NEAR_SECONDS or blocks <= _NEAR_BLOCKS
