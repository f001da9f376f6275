"""The actor that reads every log of interest, in order, through reorgs and lagging nodes."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from datetime import timedelta
from functools import partial

import trio
from attrs import define, evolve, field, frozen

from botkit.actors import Actor, Health, Mailbox, Outage
from botkit.chain.filters import LogFilter
from botkit.chain.journal import Journal, JournalError
from botkit.chain.logs.cursor import DEFAULT_NAME, Cursor
from botkit.chain.logs.overlap import Overlap, Tally, count_logs
from botkit.chain.logs.plans import FIRST_STRETCH_BLOCKS, ReadPlan, plan_backfill, plan_poll
from botkit.chain.logs.reading import LateLog, Piece, PlanReader, Reorged, Waiting, read_headers
from botkit.chain.logs.stalls import Stalled, StallTimer
from botkit.chain.logs.trail import Mark, Trail
from botkit.chain.rpc.client import Rpc
from botkit.chain.values import Block, Log
from botkit.events import emit
from botkit.reads import ProviderError, Refresh
from botkit.runtime import now


@frozen
class Advance:
    """A step of a `Follower` along the chain: the logs of some more blocks.

    Attributes:
        trail: Where the Follower is once this step is applied. Its tip is the last of the blocks.
        logs: In the chain's order. There may be none.
        blocks: By number, the header of each block that has any of those logs, and of the last.
        head: The newest block of the chain, which in a backfill is far ahead.
    """

    trail: Trail
    logs: Sequence[Log]
    blocks: Mapping[int, Block]
    head: Block


@frozen
class Rewind:
    """A step back: undo all that came from blocks after the tip of `trail`.

    If the trail has no tip, undo everything. Either a reorg took those blocks, or one of them has a
    log that a lagging node had left out. They come again in later steps.
    """

    trail: Trail


@define(kw_only=True)
class Follower(Actor[Refresh]):
    """An actor that reads logs in order, through reorgs. Subclasses write `apply`.

    `apply` is given each `Advance` along the chain, and a `Rewind` when blocks must be undone. A
    `Refresh` has it poll at once.

    Args:
        filters: The logs to read. If they have changed since the cursor was saved, or
            `start_block` is earlier than it was, the first step is a `Rewind` to the start.
        journal: Where its cursor is saved, after `apply` returns, so a crash may repeat a step.
            To have each exactly once, store `step.trail` in one transaction with the step's
            effects, and override `load`. Followers may share a journal.
        name: What events call it, and part of its cursor's key.
        poll_seconds: The wait between polls, unless `pause` is overridden.
        stale_after_seconds: It is not ready once its newest block is this old.
        most_blocks: The widest range that it asks for.
        overlap_seconds: A backend that lacks the newest blocks answers a range with "no logs". So
            this much of the chain is read again, and a log that turns up late causes a `Rewind`.
        blocks_by_hash: The fewest blocks that are read again.
        full_headers: If false, a block in `Advance.blocks` may have only its number, hash and
            timestamp, taken from its logs. That saves a call for each block, where the node gives
            timestamps with logs.

    Example:
        >>> import trio
        >>> from botkit import Supervisor
        >>> from botkit.config import Secret
        >>> from botkit.reads import HttpClient
        >>> from botkit.testing import Node, RpcServer, network, simulate, supervised
        >>> blocks = []
        >>> class BlocksWithLogs(Follower):
        ...     async def apply(self, step):
        ...         if isinstance(step, Advance):
        ...             blocks.extend(log.block_number for log in step.logs)
        ...         else:
        ...             last = step.trail.tip.number if step.trail.tip else -1
        ...             blocks[:] = [number for number in blocks if number <= last]
        >>> async def main():
        ...     node, root = Node(chain_id=1, age_seconds=6), Supervisor("root")
        ...     node.bystander = True  # a stranger has a log in every block
        ...     with network(RpcServer(node)):
        ...         async with HttpClient("rpc", Secret("http://node.invalid")) as http:
        ...             every_log = LogFilter(addresses=[])
        ...             root.add(BlocksWithLogs, rpc=Rpc(http, 1), filters=[every_log])
        ...             async with supervised(root):
        ...                 await trio.sleep(1)
        >>> simulate(main)
        >>> blocks
        [1, 2, 3]
    """

    mailbox = Mailbox(1, overflow="drop_oldest")
    _async_hooks = (*Actor._async_hooks, "apply", "load")

    rpc: Rpc
    filters: Sequence[LogFilter]
    start_block: int = 0
    journal: Journal | None = None
    name: str = DEFAULT_NAME
    poll_seconds: float = 2
    stale_after_seconds: float = 300
    most_blocks: int = 10_000
    blocks_by_hash: int = 16
    overlap_seconds: float = 60
    full_headers: bool = True
    _trail: Trail = field(factory=Trail, init=False)
    _stretch_blocks: int = field(default=FIRST_STRETCH_BLOCKS, init=False)
    _stall_timer: StallTimer = field(init=False)
    _began: tuple[float, int] = field(init=False)
    _refresh: trio.Event = field(factory=trio.Event, init=False)
    _caught_up: bool = field(default=False, init=False)

    async def apply(self, step: Advance | Rewind) -> None:
        """Act on one step. If this raises, the step will come again."""
        raise NotImplementedError(f"{type(self).__name__} needs `async def apply(self, step)`")

    async def load(self) -> Trail:
        """Return the trail of the last step that was applied. Override it if you store trails."""
        return self._cursor(self.journal).load() if self.journal else Trail()

    async def receive(self, message: Refresh) -> None:
        """Poll now."""
        self._refresh.set()

    def pause(self, moved: bool) -> float:
        """Seconds to wait after a poll, which either `moved` the tip or found nothing new."""
        return self.poll_seconds

    async def probe(self) -> None:
        """Raise an `Outage` unless reading could go on. See `probe_from` if you write `load`."""
        if type(self).load is Follower.load:
            await self.probe_from(await self.load())
        else:  # another `load` may ask an actor, and those are halted
            await self.rpc.head()

    async def probe_from(self, trail: Trail) -> None:
        """Raise an `Outage` unless the step after `trail` can be read. Nothing is applied.

        A subclass with its own `load` calls this from `probe`, and so stays halted for as long as
        the fault lasts.
        """
        self._trail = trail
        try:
            with self._raising_stalls(), suppress(Reorged, LateLog):  # `run` deals with those
                if plan := await self._plan(await self.rpc.head()):
                    await self._reader_of(plan).try_first()
        except Stalled:
            self.rpc.rotate()
            raise

    def health(self) -> Health:
        """Not ready until it has reached the head, nor while its newest block is stale."""
        if not (tip := self._trail.tip) or not self._caught_up:
            return Health("has yet to reach the head of the chain")
        age = now() - tip.timestamp
        stale = age > self.stale_after_seconds
        return Health(f"has no block newer than {age:.0f} s" if stale else None, tip.timestamp)

    async def run(self) -> None:
        """Poll for ever. A node that lags is waited for, for two minutes or more.

        Raises:
            Outage: If no node can give the next step, so that the supervisor halts and probes.
        """
        with self._cursor(self.journal).claimed() if self.journal else nullcontext():
            await self._follow()

    async def _follow(self) -> None:
        self._trail, self._stall_timer = await self.load(), StallTimer(self.rpc, self.name)
        if self.journal and not self._trail.tip and self._cursor(self.journal).is_for_other_logs:
            await self._rewind(Trail(), "sync.restarted", "a change of filters or start block")
        self._began = trio.current_time(), self._next_block
        while True:
            before, self._refresh = self._trail.tip, trio.Event()
            try:
                with self._raising_stalls():
                    await self._catch_up()
            except Stalled as stall:
                if stall.fields.get("kind") == "pruned":  # waiting will not bring pruned logs back
                    raise
                self._stall_timer.note(stall)
            else:
                self._stall_timer.reset()
            with trio.move_on_after(self.pause(self._trail.tip != before)):
                await self._refresh.wait()

    def _cursor(self, journal: Journal) -> Cursor:
        return Cursor(journal, self.name, self.rpc.chain_id, self.filters, self.start_block)

    @property
    def _next_block(self) -> int:
        return self._trail.tip.number + 1 if self._trail.tip else self.start_block

    @property
    def _overlap(self) -> Overlap:
        return self._trail.overlap or Overlap(self._next_block)

    @contextmanager
    def _raising_stalls(self) -> Iterator[None]:
        try:
            yield
        except Waiting as waiting:
            raise Stalled(self.name, str(waiting), {}) from None
        except ProviderError as error:
            if error.kind not in ("lagging", "pruned"):
                raise
            awaited = f"a node that has the blocks and logs from {self._overlap.first:,} on"
            raise Stalled(self.name, f"{awaited}: {error}", error.fields) from None

    async def _catch_up(self) -> None:
        while True:
            head = await self.rpc.head()
            try:
                if plan := await self._plan(head):
                    reader = self._reader_of(plan)
                    await reader.hand_to(partial(self._advance, plan, head))
                    self._stretch_blocks = reader.stretch_blocks
            except Reorged as reorg:
                trail = await self._still_standing(reorg.applied)
                await self._rewind(trail, "chain.reorg", "a reorg")
            except LateLog as late:
                await self._rewind(self._trail.through(late.block - 1), "log.late", "a late log")
            else:
                if self._next_block > head.number:
                    break
        if not self._caught_up and self._trail.tip:
            self._caught_up = True
            message = f"{self.name} has reached block {self._next_block - 1:,}"
            emit("sync.done", message, name=self.name, block=self._next_block - 1)

    async def _plan(self, head: Block) -> ReadPlan | None:
        """The blocks to read next, or None if there is nothing new."""
        tip = self._trail.tip
        for mark in self._trail.marks:
            if mark.number == head.number and mark.hash != head.hash:
                raise Reorged(mark)
        if tip and head.number < tip.number:
            raise Waiting(f"a node that has block {tip.number:,}, not only {head.number:,}")
        if head.number < self._next_block:
            return None
        far_seconds = 2 * (self.overlap_seconds + self.poll_seconds)
        if tip is None or head.timestamp - tip.timestamp > far_seconds:
            # A backfill ends where the overlap begins, which leaves a mark there to rewind to.
            anchor = await self.rpc.block_at(int(head.timestamp - self.overlap_seconds))
            ripe = min(anchor.number, head.number - self.blocks_by_hash)
            if ripe >= self._next_block:
                if ripe != anchor.number:
                    anchor = (await read_headers(self.rpc, [ripe]))[ripe]
                return plan_backfill(self._overlap.first, anchor, head)
        return plan_poll(
            self._trail,
            self._overlap,
            head,
            overlap_seconds=self.overlap_seconds,
            overlap_blocks=self.blocks_by_hash,
            call_blocks=min(self.most_blocks, self.rpc.log_blocks),
        )

    def _reader_of(self, plan: ReadPlan) -> PlanReader:
        return PlanReader(
            rpc=self.rpc,
            filters=self.filters,
            plan=plan,
            tip=self._trail.tip,
            overlap=self._overlap,
            full_headers=self.full_headers,
            most_blocks=self.most_blocks,
            stretch_blocks=self._stretch_blocks,
        )

    async def _advance(self, plan: ReadPlan, head: Block, piece: Piece) -> None:
        unsettled = [log for log in piece.logs if log.block_number > plan.ripe]
        tallies = count_logs(unsettled, self.filters)
        overlap = self._overlap.after_read(piece.numbers, tallies, plan.ripe)
        trail = evolve(self._trail, overlap=overlap)
        if piece.end is None:
            self._trail = trail  # it is stored with the next step
            return
        await self._step(Advance(trail.extended(piece.end), piece.logs, piece.blocks, head))
        self._stall_timer.reset()
        if not self._caught_up and plan.anchor != head:
            self._report_progress(head)

    async def _still_standing(self, lost: Mark | Tally) -> Trail:
        """The trail up to its newest mark before `lost` that is still on the chain."""
        # One answer undoes nothing: it may be from a backend that is stuck on a losing branch.
        if await self._stands(lost):
            raise Waiting(f"a node that keeps to one branch at block {lost.number:,}")
        standing, unknown = Trail(), self._trail.through(lost.number - 1).marks
        while unknown:
            if standing.tip:
                mark = unknown[len(unknown) // 2]
            else:  # twice as deep each time, and no deeper, as a node may have pruned old headers
                reach = 2 * (lost.number - unknown[-1].number)
                mark = next(mark for mark in unknown if lost.number - mark.number <= reach)
            place = unknown.index(mark)
            if await self._stands(mark):
                standing, unknown = self._trail.through(mark.number), unknown[place + 1 :]
            else:
                unknown = unknown[:place]
        return standing

    async def _stands(self, block: Mark | Tally) -> bool:
        return (await read_headers(self.rpc, [block.number]))[block.number].hash == block.hash

    async def _rewind(self, trail: Trail, event: str, cause: str) -> None:
        undone_from = self._next_block
        await self._step(Rewind(trail))
        where = f"block {trail.tip.number:,}" if trail.tip else "the start"
        message = f"{cause} on {self.name}: back to {where}"
        emit(event, message, "warning", name=self.name, depth=undone_from - self._next_block)

    async def _step(self, step: Advance | Rewind) -> None:
        try:
            await self.apply(step)
        except JournalError as error:  # a full disk is an outage: a restart would not mend it
            raise Outage(str(error)) from None
        if self.journal:
            self._cursor(self.journal).save(step.trail)
        self._trail = step.trail

    def _report_progress(self, head: Block) -> None:
        began_at, began_block = self._began
        done, left = self._next_block - self.start_block, head.number + 1 - self._next_block
        seconds = round(
            (trio.current_time() - began_at) * left / max(1, self._next_block - began_block)
        )
        share = done / (done + left)
        message = f"{self.name} {share:.1%}, block {self._next_block - 1:,} of {head.number:,}"
        message += f", {timedelta(seconds=seconds)} left"
        fields = {
            "progress": round(share, 4),
            "block": self._next_block - 1,
            "seconds_left": seconds,
        }
        emit("sync.progress", message, "info", name=self.name, **fields)
