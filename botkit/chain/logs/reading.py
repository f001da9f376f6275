"""Carries out a plan: it fetches logs ahead, and hands over only those on the anchor's branch.

The anchor is a header that was read before any log. If it is still on the chain after a stretch of
logs has been read, they are of its branch, however many blocks they span.
"""

from collections import deque
from collections.abc import AsyncGenerator, Awaitable, Callable, Collection, Iterator, Sequence
from contextlib import aclosing
from math import inf

import trio
from attrs import define, field, frozen

from botkit.chain.filters import LogFilter
from botkit.chain.logs.overlap import Overlap, Tally, count_logs
from botkit.chain.logs.plans import (
    FIRST_STRETCH_BLOCKS,
    LOGS_PER_STRETCH,
    ReadPlan,
    next_stretch_blocks,
    weigh,
)
from botkit.chain.logs.trail import Mark
from botkit.chain.rpc.client import Rpc
from botkit.chain.values import Block, Log, in_order

_STRETCHES_AT_ONCE = 4
_CALLS_PER_STRETCH = 16  # where ranges are capped, so that headers stay a small part of the cost
_LOGS_PER_PIECE = 500
_ANCHOR_TRUSTED_SECONDS = 2


class Reorged(Exception):
    """A block that was `applied` seems to be on the chain no longer."""

    def __init__(self, applied: Mark | Tally) -> None:
        self.applied = applied


class LateLog(Exception):
    """`block` has a log that was left out when the block was applied."""

    def __init__(self, block: int) -> None:
        self.block = block


class Waiting(Exception):
    """The node's answers do not fit together yet. The message says what is awaited."""


@frozen
class Piece:
    """The logs and headers of the blocks `numbers`, which become one `Advance`.

    `end` is the last block's header. It is None if all were applied before, and still hold.
    """

    numbers: range
    end: Block | None = None
    logs: Sequence[Log] = ()
    blocks: dict[int, Block] = field(factory=dict)


@define(kw_only=True)
class PlanReader:
    """One pass over a plan's ranges, from a trail with this `tip` and `overlap`.

    The ranges are cut into stretches, of which a few are fetched at once. Each stretch is handed
    over in pieces of a few hundred logs.
    """

    rpc: Rpc
    filters: Sequence[LogFilter]
    plan: ReadPlan
    tip: Mark | None
    overlap: Overlap
    full_headers: bool
    most_blocks: int
    stretch_blocks: int
    _anchor_seen_at: float = field(default=-inf, init=False)

    async def hand_to(self, take: Callable[[Piece], Awaitable[None]]) -> None:
        """Call `take` with each piece in order. A failure is raised in its turn, and ungrouped."""
        failure: Exception | None = None
        async with trio.open_nursery() as nursery:
            try:
                await self._hand_over(nursery, take)
            except Exception as error:
                failure = error
            nursery.cancel_scope.cancel()
        if failure:
            raise failure

    async def try_first(self) -> None:
        """Read the first piece and drop it."""
        async with aclosing(self._pieces(next(self._stretches()))) as pieces:
            await anext(pieces)

    async def _hand_over(
        self, nursery: trio.Nursery, take: Callable[[Piece], Awaitable[None]]
    ) -> None:
        stretches, ahead = self._stretches(), deque[trio.MemoryReceiveChannel[Piece | Exception]]()
        while True:
            while len(ahead) < _STRETCHES_AT_ONCE and (stretch := next(stretches, None)):
                send, receive = trio.open_memory_channel[Piece | Exception](0)
                nursery.start_soon(self._fetch, stretch, send)
                ahead.append(receive)
            if not ahead:
                return
            async for piece in ahead.popleft():
                if isinstance(piece, Exception):
                    raise piece
                waited = trio.current_time() - self._anchor_seen_at > _ANCHOR_TRUSTED_SECONDS
                if piece.logs and waited:
                    await self._headers({self.plan.anchor.number})
                await take(piece)

    def _stretches(self) -> Iterator[range]:
        for left in self.plan.ranges:
            while left:
                widest = min(self.most_blocks, _CALLS_PER_STRETCH * self.rpc.log_blocks)
                size = min(self.stretch_blocks, widest)
                yield left[:size]
                left = left[size:]

    async def _fetch(self, stretch: range, send: trio.MemorySendChannel[Piece | Exception]) -> None:
        with send:
            try:
                async with aclosing(self._pieces(stretch)) as pieces:
                    async for piece in pieces:
                        await send.send(piece)
            except Exception as error:
                await send.send(error)

    async def _pieces(self, stretch: range) -> AsyncGenerator[Piece, None]:
        while stretch:
            part, logs = await self._logs(stretch)
            self.stretch_blocks = next_stretch_blocks(self.stretch_blocks, len(part), weigh(logs))
            async with aclosing(self._vouched_pieces(part, logs)) as pieces:
                async for piece in pieces:
                    yield piece
            stretch = stretch[len(part) :]

    async def _logs(self, stretch: range) -> tuple[range, list[Log]]:
        """The logs of a stretch or, if it proves to be crowded, of its first part."""
        first, last = stretch[0], stretch[-1]
        recent = not self.plan.backfill
        if last > self.plan.ripe:
            return stretch, await self.rpc.logs_between(first, last, self.filters, recent=recent)
        found = list[Log]()
        if len(stretch) <= FIRST_STRETCH_BLOCKS:  # so short that the filters can share requests
            end = first - 1
            while end < last and weigh(found) <= LOGS_PER_STRETCH:
                end, logs = await self.rpc.first_logs(end + 1, last, self.filters, recent=recent)
                found += logs
            return range(first, end + 1), found
        for wanted in self.filters:
            weight = 0
            async with aclosing(self.rpc.logs(first, last, wanted, blocks=len(stretch))) as replies:
                async for logs in replies:
                    found += logs
                    weight += weigh(logs)
                    if weight > LOGS_PER_STRETCH:
                        last = logs[-1].block_number
                        break
        return range(first, last + 1), in_order(log for log in found if log.block_number <= last)

    async def _vouched_pieces(
        self, stretch: range, logs: Sequence[Log]
    ) -> AsyncGenerator[Piece, None]:
        applied = self.tip.number if self.tip else -1
        new = [log for log in logs if log.block_number > applied]
        headers = await self._vouch(stretch, logs[: len(logs) - len(new)], new)
        if stretch[-1] <= applied:
            yield Piece(stretch)
            return
        # Some nodes fill the field with zero, or with another unit.
        stamps_hold = not self.full_headers and all(
            log.timestamp == headers[log.block_number].timestamp
            for log in new
            if log.block_number in headers
        )
        first = stretch.start
        for sliced_logs in _slices(new):
            last = (
                sliced_logs[-1].block_number
                if sliced_logs and sliced_logs[-1] is not new[-1]
                else stretch[-1]
            )
            known = _stamped_blocks(sliced_logs) | headers if stamps_hold else headers
            numbers = {last, *(log.block_number for log in sliced_logs)}
            if lacking := numbers - known.keys():
                known = known | await self._headers(lacking | {self.plan.anchor.number})
            for log in sliced_logs:
                _require_hash(known[log.block_number], log.block_hash)
            blocks = {number: known[number] for number in sorted(numbers)}
            yield Piece(range(first, last + 1), blocks[last], sliced_logs, blocks)
            first = last + 1

    async def _vouch(
        self, stretch: range, again: Sequence[Log], new: Sequence[Log]
    ) -> dict[int, Block]:
        """Raise unless the trail stands and the `new` logs follow it. Returns the headers read."""
        anchor, tip = self.plan.anchor, self.tip
        found = count_logs(again, self.filters)
        late = self.overlap.first_late(found)
        missing = self.overlap.first_missing(found, stretch)
        # One reply is of one branch, so its newest log speaks for all the others.
        newest = [
            next((log for log in reversed(new) if wanted.matches(log)), None)
            for wanted in self.filters
        ]
        witnesses = [log for log in newest if log]
        numbers = {log.block_number for log in witnesses}
        numbers |= {tally.number for tally in (late, missing) if tally}
        has_new_blocks = tip is None or stretch[-1] > tip.number
        # With no logs up to the anchor, nothing is at stake: the next poll checks it as the tip.
        if new or (has_new_blocks and stretch[-1] != anchor.number):
            numbers |= {stretch[-1], anchor.number}
        if self.full_headers:  # these would be asked for next anyway
            numbers |= {log.block_number for log in next(_slices(new))}
        # A load balancer may show the old tip once more after a reorg; `missing` then catches it.
        is_first = stretch.start == next(part.start for part in self.plan.ranges if part)
        check_tip = tip if tip and is_first and anchor.parent_hash != tip.hash else None
        if check_tip:
            numbers.add(check_tip.number)

        headers = {anchor.number: anchor} | await self._headers(numbers)
        for applied in (check_tip, missing):
            if applied and headers[applied.number].hash != applied.hash:
                raise Reorged(applied)
        if late:
            _require_hash(headers[late.number], late.hash)
            raise LateLog(late.number)
        for log in witnesses:
            _require_hash(headers[log.block_number], log.block_hash)
        return headers

    async def _headers(self, numbers: Collection[int]) -> dict[int, Block]:
        headers, anchor = await read_headers(self.rpc, numbers), self.plan.anchor
        if anchor.number in headers:
            if headers[anchor.number].hash != anchor.hash:
                raise Waiting(f"a node that keeps to one branch at block {anchor.number:,}")
            self._anchor_seen_at = trio.current_time()
        return headers


async def read_headers(rpc: Rpc, numbers: Collection[int]) -> dict[int, Block]:
    """The canonical blocks with these numbers, asked for oldest first."""
    if not numbers:
        return {}
    batch = rpc.batch()
    answers = {number: batch.header(number) for number in sorted(numbers)}
    await batch.send()
    return {number: answer.value for number, answer in answers.items()}


def _require_hash(header: Block, logged_hash: bytes) -> None:
    if header.hash != logged_hash:
        raise Waiting(f"logs of block {header.number:,} that have its header's hash")


def _stamped_blocks(logs: Sequence[Log]) -> dict[int, Block]:
    return {
        log.block_number: Block(log.block_number, log.block_hash, b"", log.timestamp, 0)
        for log in logs
        if log.timestamp
    }


def _slices(logs: Sequence[Log]) -> Iterator[list[Log]]:
    """Whole blocks, a few hundred logs at a time, so that no step is long. At least one."""
    sliced_logs: list[Log] = []
    weight = 0
    for log in logs:
        if weight >= _LOGS_PER_PIECE and log.block_number != sliced_logs[-1].block_number:
            yield sliced_logs
            sliced_logs, weight = [], 0
        sliced_logs.append(log)
        weight += weigh([log])
    yield sliced_logs
