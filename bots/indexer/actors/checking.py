"""Holds creations against the contract: for removals, which have no log, and for start times."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from math import inf

import trio
from attrs import define, evolve, field

from botkit import Outage
from botkit.abi import from_hex
from botkit.chain import Block, Mark, Rpc
from bots.indexer.actors.recorder import Store
from bots.indexer.clients import authorisations
from bots.indexer.facts import Check, Checked
from bots.indexer.policies import Moment
from bots.indexer.store import work
from bots.indexer.store.work import Watched

_SWEEP_SECONDS = 24  # with the second look and the Follower's pause, a removal takes under a minute
_SWEEPS_PER_CABINET_READ = 10  # only a creation with no log changes a cabinet unseen
_CHECKS_PER_BATCH = 1500  # what one multicall holds
_SECOND_LOOK_SECONDS = 15
_OTHER_ENDPOINT_SECONDS = 3


@define
class Checking:
    """A surprising answer is believed only if a second look gives the same.

    That is at a later block, unless the chain has paused, and on another endpoint if one answers.
    It is made for one branch of the chain, and must not outlive a rollback.
    """

    store: Store
    rpc: Rpc
    rewinds: int
    _surprises: dict[str, tuple[Watched, Check]] = field(factory=dict, init=False)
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
        """It counts once all that surprised it has had its second look."""
        time = self._unreported_sweep
        if time is not None and all(first.at.time > time for _, first in self._surprises.values()):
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
        while some := await self.store.read(partial(page, after=after)):
            await self._check(some, at, with_cabinets=with_cabinets)
            if len(some) < _CHECKS_PER_BATCH:
                break
            after = some[-1].generator_id
        self._swept, self._swept_by_clock, self._sweeps = at, began, self._sweeps + 1
        self._unreported_sweep = at.timestamp

    async def _check_new(self, at: Mark) -> None:
        """Those that await a second look await a check too, and so come back in each page."""
        while True:
            most = _CHECKS_PER_BATCH + len(self._surprises)
            some = await self.store.read(partial(work.awaiting_check, block=at.number, most=most))
            if not await self._check(some, at, with_cabinets=True) or len(some) < most:
                return
            if self.store.cursor.rewinds != self.rewinds:
                return

    async def _check(self, some: Sequence[Watched], at: Mark, *, with_cabinets: bool) -> bool:
        """Take a first look at those that have had none. False if there are no such."""
        some = [watched for watched in some if watched.creation_id not in self._surprises]
        checks = await _read(self.rpc, some, at, with_cabinets=with_cabinets)
        confirmed = []
        for watched, check in zip(some, checks, strict=True):
            if _is_surprising(watched, check):
                self._note_surprise(watched, check)
            elif watched.awaits_check:
                confirmed.append(check)
        if confirmed:
            await self.store.record(Checked(self.rewinds, confirmed))
        return bool(some)

    async def _look_again(self, at: Mark) -> None:
        has_paused = trio.current_time() - self._surprised_at >= _SECOND_LOOK_SECONDS
        ripe = [
            (watched, first)
            for watched, first in self._surprises.values()
            if at.number > first.at.block or (has_paused and at.number == first.at.block)
        ]
        for start in range(0, len(ripe), _CHECKS_PER_BATCH):
            some, believed = ripe[start : start + _CHECKS_PER_BATCH], []
            seconds = await self._read_elsewhere([watched for watched, _ in some], at)
            for (watched, first), second in zip(some, seconds, strict=True):
                del self._surprises[watched.creation_id]
                if evolve(second, at=first.at) == first:
                    believed.append(first)
                elif _is_surprising(watched, second):
                    self._note_surprise(watched, second)
            if believed:
                await self.store.record(Checked(self.rewinds, believed))

    def _note_surprise(self, watched: Watched, check: Check) -> None:
        self._surprises[watched.creation_id] = watched, check
        self._surprised_at = trio.current_time()

    async def _read_elsewhere(self, some: Sequence[Watched], at: Mark) -> list[Check]:
        for other in self.rpc.endpoints()[1:2]:
            with suppress(Outage), trio.move_on_after(_OTHER_ENDPOINT_SECONDS):
                return await _read(other, some, at, with_cabinets=True)
        return await _read(self.rpc, some, at, with_cabinets=True)


def block_of(mark: Mark) -> Block:
    """As much of it as a read needs."""
    return Block(mark.number, mark.hash, b"", mark.timestamp, 0)


async def _read(rpc: Rpc, some: Sequence[Watched], at: Mark, *, with_cabinets: bool) -> list[Check]:
    questions = [
        authorisations.Question(
            from_hex(watched.owner),
            None if watched.is_under_root else from_hex(watched.hash),
            with_cabinet=watched.by_cabinet and (with_cabinets or watched.awaits_check),
        )
        for watched in some
    ]
    answers, moment = (
        await authorisations.ask(rpc, block_of(at), questions),
        Moment(at.number, at.timestamp),
    )
    return [
        Check(watched.creation_id, moment, *answer)
        for watched, answer in zip(some, answers, strict=True)
    ]


def _is_surprising(watched: Watched, check: Check) -> bool:
    return check.authorised != watched.is_open or check.cabinet not in (None, watched.start)
