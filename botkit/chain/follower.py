"""The actor that reads every log of interest, in order, through reorgs and lagging nodes."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import timedelta
from typing import Never

import trio
from attrs import define, field, frozen

from botkit.actors import Actor, Health
from botkit.chain.journal import Journal
from botkit.chain.rpc.client import Rpc
from botkit.chain.trail import Mark, Trail
from botkit.chain.values import Block, Log, LogFilter
from botkit.events import emit
from botkit.reads import ProviderError
from botkit.runtime import now

_LOGS_PER_STEP = 500
_BLOCKS_BY_HASH_PER_STEP = 32


@frozen
class Advance:
    """The logs of the blocks up to the tip of `trail`. `blocks` has the header of each with any."""

    trail: Trail
    logs: Sequence[Log]
    blocks: Mapping[int, Block]
    head: Block


@frozen
class Rewind:
    """A reorg: undo all that came from blocks after the tip of `trail`; with no tip, everything."""

    trail: Trail


class _Reorged(Exception):
    """The chain changed under a read, which must be made again."""


@define(kw_only=True)
class Follower(Actor[Never]):
    """Calls `apply` with each step along the chain, from `start_block` on. Subclasses write it.

    With a `journal`, the cursor is saved after `apply` returns, so a crash may repeat a step. To
    have each exactly once, store `step.trail` in one transaction with its effects, and override
    `load`. The newest `blocks_by_hash` are asked for by hash, since a backend that lacks them would
    answer a range with "no logs".
    """

    rpc: Rpc
    filters: Sequence[LogFilter]
    start_block: int = 0
    journal: Journal | None = None
    name: str = "chain"
    poll_seconds: float = 2
    stale_after_seconds: float = 300
    most_blocks: int = 10_000
    blocks_by_hash: int = 16
    _trail: Trail = field(factory=Trail, init=False)
    _caught_up: bool = field(default=False, init=False)

    async def apply(self, step: Advance | Rewind) -> None:
        """Act on one step. If this raises, the step will come again."""
        raise NotImplementedError(f"{type(self).__name__} needs `async def apply(self, step)`")

    async def load(self) -> Trail:
        """The trail of the last step that was applied."""
        trails = self.journal.section("trails", Trail) if self.journal else {}
        return trails.get(self.name, Trail())

    async def probe(self) -> None:
        await self.rpc.head()

    def health(self) -> Health:
        if not (tip := self._trail.tip) or not self._caught_up:
            return Health("has yet to reach the head of the chain")
        age = now() - tip.timestamp
        stale = age > self.stale_after_seconds
        return Health(f"has no block newer than {age:.0f} s" if stale else None, tip.timestamp)

    async def run(self) -> None:
        self._trail = await self.load()
        began = trio.current_time(), self._next
        while True:
            head = await self.rpc.head()
            try:
                await self._follow(head, began)
            except _Reorged:
                await self._rewind(head)
            except ProviderError as error:
                # The block was there a moment ago, so this is a reorg or a backend that is behind.
                if error.kind != "lagging":
                    raise
            await trio.sleep(self.poll_seconds)

    @property
    def _next(self) -> int:
        return self._trail.tip.number + 1 if self._trail.tip else self.start_block

    async def _follow(self, head: Block, began: tuple[float, int]) -> None:
        marks = (mark for mark in self._trail.marks if mark.number == head.number)
        if any(mark.hash != head.hash for mark in marks):
            raise _Reorged
        while self._next <= head.number - self.blocks_by_hash:
            blocks_wanted = min(self.most_blocks, self.rpc.log_blocks)
            last = min(head.number - self.blocks_by_hash, self._next + blocks_wanted - 1)
            end = (await self._headers({last}, head))[last]
            logs = await self.rpc.logs_between(self._next, last, self.filters)
            for some in _slices(logs):
                last = some[-1].block_number if some and some[-1] is not logs[-1] else end.number
                blocks = await self._headers({last, *(log.block_number for log in some)}, end)
                await self._advance(blocks[last], some, blocks, head)
                self._report_progress(head, *began)
        while self._next <= head.number:
            last = min(head.number, self._next + _BLOCKS_BY_HASH_PER_STEP - 1)
            blocks = await self._headers(set(range(self._next, last + 1)), head)
            if any(blocks[n].parent_hash != blocks[n - 1].hash for n in blocks if n - 1 in blocks):
                raise _Reorged
            batch = self.rpc.batch()
            answers = [
                batch.logs(each, blocks[n])
                for n in range(self._next, last + 1)
                for each in self.filters
            ]
            await batch.send()
            await self._advance(
                blocks[last], [log for a in answers for log in a.value], blocks, head
            )
        if not self._caught_up and self._trail.tip:
            self._caught_up = True
            message = f"{self.name} has reached block {self._next - 1:,}"
            emit("sync.done", message, name=self.name, block=self._next - 1)

    async def _headers(self, numbers: set[int], end: Block) -> dict[int, Block]:
        """They are on one chain with the trail if its tip and `end` are both still there."""
        ends: list[Block | Mark] = [*filter(None, [self._trail.tip]), end]
        batch = self.rpc.batch()
        answers = {n: batch.header(n) for n in sorted(numbers | {each.number for each in ends})}
        await batch.send()
        if any(answers[each.number].value.hash != each.hash for each in ends):
            raise _Reorged
        return {number: answer.value for number, answer in answers.items()}

    async def _advance(
        self, last: Block, logs: Sequence[Log], blocks: Mapping[int, Block], head: Block
    ) -> None:
        if any(log.block_hash != blocks[log.block_number].hash for log in logs):
            raise _Reorged
        unique = {(log.block_number, log.index): log for log in logs}
        ordered = [unique[place] for place in sorted(unique)]
        await self._step(Advance(self._trail.extended(last), ordered, blocks, head))

    async def _rewind(self, head: Block) -> None:
        marks = self._trail.through(head.number).marks
        batch = self.rpc.batch()
        answers = [batch.header(mark.number) for mark in marks]
        await batch.send()
        same = [m.number for m, a in zip(marks, answers, strict=True) if m.hash == a.value.hash]
        if len(same) == len(marks):
            return  # it changed only where nothing was followed yet
        trail = self._trail.through(max(same, default=-1))
        where = f"block {trail.tip.number:,}" if trail.tip else "the start"
        depth = self._next - 1 - (trail.tip.number if trail.tip else self.start_block - 1)
        await self._step(Rewind(trail))
        emit(
            "chain.reorg",
            f"a reorg on {self.name}: back to {where}",
            "warning",
            name=self.name,
            depth=depth,
        )

    async def _step(self, step: Advance | Rewind) -> None:
        await self.apply(step)
        if self.journal:
            self.journal.section("trails", Trail).note(self.name, step.trail)
        self._trail = step.trail

    def _report_progress(self, head: Block, began_at: float, began_block: int) -> None:
        if self._caught_up:
            return
        done, left = self._next - self.start_block, head.number + 1 - self._next
        seconds = round((trio.current_time() - began_at) * left / max(1, self._next - began_block))
        share = done / (done + left)
        message = f"{self.name} {share:.1%}, block {self._next - 1:,} of {head.number:,}"
        message += f", {timedelta(seconds=seconds)} left"
        fields = {"progress": round(share, 4), "block": self._next - 1, "seconds_left": seconds}
        emit("sync.progress", message, "info", name=self.name, **fields)


def _slices(logs: Sequence[Log]) -> Iterator[list[Log]]:
    """Whole blocks, a few hundred logs at a time, so that no step is long. At least one."""
    some: list[Log] = []
    for log in logs:
        if len(some) >= _LOGS_PER_STEP and log.block_number != some[-1].block_number:
            yield some
            some = []
        some.append(log)
    yield some
