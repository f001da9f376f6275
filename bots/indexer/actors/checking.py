"""Checks creations against the contract: for removals, which have no log, and for start times."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from math import inf

import trio
from attrs import define, evolve, field, frozen

from botkit import Outage
from botkit.abi import from_hex
from botkit.chain import Block, Mark, Rpc
from bots.indexer.actors.store import Store
from bots.indexer.clients import authorisations
from bots.indexer.facts import Check, Checked
from bots.indexer.policies import Moment
from bots.indexer.store import work
from bots.indexer.store.work import CheckTarget

_SWEEP_SECONDS = 24  # with the second look and the Follower's pause, a removal takes under a minute
_SWEEPS_PER_CABINET_READ = 10  # only a creation with no log changes a cabinet unseen
_CHECKS_PER_BATCH = 1500  # what one multicall holds
_SECOND_LOOK_SECONDS = 15
_OTHER_ENDPOINT_SECONDS = 3
_MOST_LOOKS = 4


@frozen
class _Surprise:
    """An answer that awaits another look. `looks` counts those in a row that have all differed."""

    target: CheckTarget
    check: Check
    looks: int


@define
class CreationChecker:
    """Asks the contract about new creations at once, and sweeps all active ones every 24 s.

    An answer that differs from what is stored is a surprise, and is believed only if a second look
    gives the same. That is at a later block, unless the chain has paused, and on another endpoint
    if one answers. A checker is made for one branch of the chain, and must not outlive a rollback.
    """

    store: Store
    rpc: Rpc
    rewinds: int
    _surprises: dict[str, _Surprise] = field(factory=dict, init=False)
    _surprised_at: float = field(default=-inf, init=False)
    _swept: Mark | None = field(default=None, init=False)
    _swept_by_clock: float = field(default=-inf, init=False)
    _sweeps: int = field(default=0, init=False)
    _unreported_sweep: int | None = field(default=None, init=False)

    async def round(self, at: Mark) -> bool:
        """Do what is due at this block. Returns whether that was a sweep."""
        await self._look_again(at)
        await self._report_sweep()
        if is_sweep := self._is_sweep_due(at):
            await self._sweep(at)
            await self._report_sweep()
        if self.store.agenda.checks_at is not None:
            await self._check_new(at)
        return is_sweep

    async def _report_sweep(self) -> None:
        """Record the last sweep as done, once each of its surprises has had a second look."""
        time, surprises = self._unreported_sweep, self._surprises.values()
        if time is not None and all(surprise.check.at.time > time for surprise in surprises):
            await self.store.record(Checked(self.rewinds, [], swept_at=time))
            self._unreported_sweep = None

    def _is_sweep_due(self, at: Mark) -> bool:
        last, caught_up_at = self._swept, self.store.cursor.caught_up_at or 0
        if last is None or last.timestamp < caught_up_at <= at.timestamp:
            return True
        # By either clock: blocks are seen a little early or late, and a chain can pause.
        seconds = max(at.timestamp - last.timestamp, trio.current_time() - self._swept_by_clock)
        return at.number > last.number and seconds >= _SWEEP_SECONDS

    async def _sweep(self, at: Mark) -> None:
        began, after = trio.current_time(), ""
        with_cabinets = self._sweeps % _SWEEPS_PER_CABINET_READ == 0
        page = partial(work.active, block=at.number, most=_CHECKS_PER_BATCH)
        while targets := await self.store.read(partial(page, after=after)):
            await self._check(targets, at, with_cabinets=with_cabinets)
            if len(targets) < _CHECKS_PER_BATCH:
                break
            after = targets[-1].generator_id
        self._swept, self._swept_by_clock, self._sweeps = at, began, self._sweeps + 1
        self._unreported_sweep = at.timestamp

    async def _check_new(self, at: Mark) -> None:
        """Check the creations that await it. Surprises come back in each page, so pages grow."""
        while True:
            most = _CHECKS_PER_BATCH + len(self._surprises)
            targets = await self.store.read(
                partial(work.awaiting_check, block=at.number, most=most)
            )
            if not await self._check(targets, at, with_cabinets=True) or len(targets) < most:
                return
            if self.store.cursor.rewinds != self.rewinds:
                return

    async def _check(
        self, targets: Sequence[CheckTarget], at: Mark, *, with_cabinets: bool
    ) -> bool:
        """Take a first look at those that have had none. False if there are no such."""
        targets = [target for target in targets if target.creation_id not in self._surprises]
        checks = await _read(self.rpc, targets, at, with_cabinets=with_cabinets)
        confirmed = []
        for target, check in zip(targets, checks, strict=True):
            if _is_surprising(target, check):
                self._note(_Surprise(target, check, looks=1))
            elif target.awaits_check:
                confirmed.append(check)
        if confirmed:
            await self.store.record(Checked(self.rewinds, confirmed))
        return bool(targets)

    async def _look_again(self, at: Mark) -> None:
        has_paused = trio.current_time() - self._surprised_at >= _SECOND_LOOK_SECONDS
        newest_block = at.number if has_paused else at.number - 1
        ripe = [found for found in self._surprises.values() if found.check.at.block <= newest_block]
        for start in range(0, len(ripe), _CHECKS_PER_BATCH):
            surprises, believed = ripe[start : start + _CHECKS_PER_BATCH], []
            second_looks = await self._read_elsewhere([found.target for found in surprises], at)
            for surprise, second in zip(surprises, second_looks, strict=True):
                target, first = surprise.target, surprise.check
                del self._surprises[target.creation_id]
                if evolve(second, at=first.at) == first:
                    believed.append(first)
                elif surprise.looks + 1 >= _MOST_LOOKS:
                    # Its owner changes it in every block. What is stored stands until a later
                    # sweep, or anyone could keep the indexer unready.
                    believed.append(evolve(second, authorised=target.is_open, cabinet=None))
                elif _is_surprising(target, second):
                    self._note(_Surprise(target, second, surprise.looks + 1))
            if believed:
                await self.store.record(Checked(self.rewinds, believed))

    def _note(self, surprise: _Surprise) -> None:
        self._surprises[surprise.target.creation_id] = surprise
        self._surprised_at = trio.current_time()

    async def _read_elsewhere(self, targets: Sequence[CheckTarget], at: Mark) -> list[Check]:
        for other in self.rpc.endpoints()[1:2]:
            with suppress(Outage), trio.move_on_after(_OTHER_ENDPOINT_SECONDS):
                return await _read(other, targets, at, with_cabinets=True)
        return await _read(self.rpc, targets, at, with_cabinets=True)


def block_of(mark: Mark) -> Block:
    """A `Block` with only the fields that a read at it needs."""
    return Block(mark.number, mark.hash, b"", mark.timestamp, 0)


async def _read(
    rpc: Rpc, targets: Sequence[CheckTarget], at: Mark, *, with_cabinets: bool
) -> list[Check]:
    questions = [
        authorisations.Question(
            from_hex(target.owner),
            None if target.is_under_root else from_hex(target.hash),
            with_cabinet=target.by_cabinet and (with_cabinets or target.awaits_check),
        )
        for target in targets
    ]
    answers, moment = (
        await authorisations.ask(rpc, block_of(at), questions),
        Moment(at.number, at.timestamp),
    )
    return [
        Check(target.creation_id, moment, *answer)
        for target, answer in zip(targets, answers, strict=True)
    ]


def _is_surprising(target: CheckTarget, check: Check) -> bool:
    return check.authorised != target.is_open or check.cabinet not in (None, target.start)
