"""One run of a drill."""

import json
from collections import Counter, deque
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from math import ceil
from random import Random
from typing import Any

import trio
from attrs import define, evolve, field

from botkit.events import Event, ReadRetry, emit, listen
from botkit.ops import Bot
from botkit.ops.output import jsonable
from botkit.runtime import now
from botkit.testing.drills.deadlines import Timekeeper
from botkit.testing.drills.paths import paths_of
from botkit.testing.drills.report import Report
from botkit.testing.drills.schedule import TRADE, WAIT, Trouble
from botkit.testing.drills.spinning import SpinDetector
from botkit.testing.drills.stage import Stage
from botkit.testing.drills.stopwatch import Stopwatch
from botkit.testing.process import PlantedCrash, Process, running
from botkit.testing.provider import FAILURE_BODY
from botkit.testing.sandbox import Sandbox

_CUE_SECONDS = 300
_TIMELINE_EVENTS = 200
_WATCH_SECONDS = 4  # each event is checked too, and each block with a transaction in it
_STEADY_SECONDS = 90  # one good moment may be luck, with a halt on its way
_SOLO_STEADY_SECONDS = 30
_SOLO_TRADE_SECONDS = 10  # after a solo begins, since a fault that meets an idle bot shows little
_SOLO_GAP_SECONDS = 200  # a checker may take a fault as an excuse for up to this long
_AFTERMATH_SECONDS = 60


@define
class Run:
    """Plays `schedule` against the bot for `seconds`, lets it recover, and stops it.

    It opens with `solos`, each once the bot has recovered from the one before. While they last, the
    schedule's trades go on and its faults are left out.
    """

    bot: Bot[Any]
    sandbox: Sandbox
    kinds: Mapping[str, Callable[[Stage], Awaitable[None]]]
    schedule: Sequence[Trouble]
    solos: Sequence[Trouble]
    seconds: float
    _in_solos: bool = field(default=False, init=False)
    _process: Process | None = field(default=None, init=False)
    _timekeeper: Timekeeper = field(init=False)
    _stopwatch: Stopwatch = field(factory=Stopwatch, init=False)
    _scope: trio.CancelScope = field(factory=trio.CancelScope, init=False)
    _next_check: trio.CancelScope = field(factory=trio.CancelScope, init=False)
    _last_pending: object = field(default=None, init=False)
    _checking: bool = field(default=False, init=False)
    _stopping: bool = field(default=False, init=False)
    _violation: str | None = field(default=None, init=False)
    _timeline: deque[Event] = field(factory=lambda: deque(maxlen=_TIMELINE_EVENTS), init=False)
    _begun: list[Trouble] = field(factory=list, init=False)
    _counts: Counter[str] = field(factory=Counter, init=False)
    _faults: Counter[str] = field(factory=Counter, init=False)
    _paths: Counter[str] = field(factory=Counter, init=False)
    _halted_at: dict[str, float] = field(factory=dict, init=False)
    _idle_seconds: float = field(default=0, init=False)
    _worst_cleanup: float = field(default=0, init=False)

    async def play(self, seed: int) -> Report:
        began, first_block = now(), self.sandbox.node.sync().number
        trio.lowlevel.add_instrument(SpinDetector(self._fail))
        with listen(self._on_event), self._stopwatch.watching():
            async with running(self.bot, self.sandbox) as process:
                process.events.keep = _TIMELINE_EVENTS
                self._timekeeper = Timekeeper(self.sandbox.deadlines(process))
                self._process = process
                with self._scope:
                    await self._play(process)
                self._process = None
                self._note_how_long_it_lasted(now() - began)
        gas_used = [
            mined.result.gas_used
            for block in self.sandbox.node.busy_blocks(first_block + 1)
            for mined in block.transactions
            if mined.tx.sender in self.sandbox.accounts and mined.tx.max_fee_wei
        ]
        return Report(
            seed=seed,
            violation=self._violation,
            faults=dict(sorted(self._faults.items())),
            paths=dict(sorted(self._paths.items())),
            retries=self._counts["retries"],
            halts=self._counts["halts"],
            seconds=round(now() - began),
            seconds_not_working=round(self._idle_seconds),
            worst_cleanup_seconds=round(self._worst_cleanup, 1),
            transactions=len(gas_used),
            gas=sum(gas_used),
            script=tuple(self._begun) if self._violation else (),
            timeline=tuple(self._timeline) if self._violation else (),
        )

    def _note_how_long_it_lasted(self, seconds: float) -> None:
        """A script ends with its last trouble, so say if a later one had kept this run going."""
        if seconds < max([self.seconds, *(trouble.at for trouble in self.schedule)]):
            self._begun.append(Trouble(ceil(seconds), WAIT))

    async def _play(self, process: Process) -> None:
        async with trio.open_nursery() as watching:
            watching.start_soon(self._watch, process)
            async with trio.open_nursery() as nursery:
                nursery.start_soon(trio.sleep, self.seconds)
                began = trio.current_time()
                if self.solos:
                    nursery.start_soon(self._play_solos, began, process)
                for trouble in self.schedule:
                    await trio.sleep_until(began + trouble.at)
                    if trouble.kind == TRADE or not self._in_solos:
                        self._begun.append(trouble)
                        nursery.start_soon(self._inflict, trouble, process)
            for provider in self.sandbox.providers.values():
                provider.recover()
            emit("drill.calm", "the faults are over")
            await self._await_recovery(process, _STEADY_SECONDS)
            await self._stop(process)
            watching.cancel_scope.cancel()

    async def _play_solos(self, began: float, process: Process) -> None:
        await trio.sleep(_SOLO_STEADY_SECONDS)
        self._in_solos = True
        for solo in self.solos:
            # With the time at which it began, it is like any other fault in a failure's script.
            troubles = [evolve(solo, at=(at := ceil(trio.current_time() - began)))]
            if any(trouble.kind == TRADE for trouble in self.schedule):
                troubles.append(Trouble(at + _SOLO_TRADE_SECONDS, TRADE, seed=solo.seed))
            async with trio.open_nursery() as nursery:
                for trouble in troubles:
                    await trio.sleep_until(began + trouble.at)
                    self._begun.append(trouble)
                    nursery.start_soon(self._inflict, trouble, process)
            calm_at = trio.current_time() + _SOLO_GAP_SECONDS
            await self._await_recovery(process, _SOLO_STEADY_SECONDS)
            await trio.sleep_until(calm_at)
        self._in_solos = False

    async def _inflict(self, trouble: Trouble, process: Process) -> None:
        if trouble.kind == WAIT:
            return
        if trouble.cue:
            with suppress(TimeoutError):
                await process.events.next(trouble.cue, within=_CUE_SECONDS)
        self.sandbox.node.sync()
        if trouble.kind == TRADE:
            self.sandbox.rng.seed(trouble.seed)  # so that it is the same without those before it
            self.sandbox.trade()
            self._check(None)
            return
        self._faults[trouble.kind] += 1
        with self.sandbox.faults.during(trouble.kind):
            emit("drill.fault", trouble.kind, "warning")
            began = now()
            stage = Stage(self.sandbox, process, Random(trouble.seed), trouble.seconds)
            await self.kinds[trouble.kind](stage)
        if (lasted := now() - began) >= 1:
            emit("drill.fault_over", f"{trouble.kind}, after {lasted:.0f} s")
        else:
            self._check(None)

    async def _await_recovery(self, process: Process, steady_seconds: float) -> None:
        """Wait until the bot has worked for `steady_seconds` on end, or fail the drill."""
        steady_since, last_problem = now(), None
        with trio.move_on_after(self.sandbox.recovery_seconds):
            while now() - steady_since < steady_seconds:
                statistics = process.root.statistics() if process.root else []
                halted = next((supervisor for supervisor in statistics if supervisor.reason), None)
                problem = f"{halted.name} is halted: {halted.reason}" if halted else None
                if problem := problem or self._shortfall(process):
                    steady_since, last_problem = now(), problem
                await trio.sleep(_WATCH_SECONDS)
            return
        if self.sandbox.faults.seconds_since():  # a provider's limit may stand through the solos
            seconds = self.sandbox.recovery_seconds
            self._fail(f"{seconds:.0f} s after the last fault, {last_problem}")

    async def _stop(self, process: Process) -> None:
        """Stop the bot, and go on checking for a minute after it has ended."""
        self._stopping = True
        self.sandbox.narrate("the operator sends SIGTERM")
        if not await process.stop() and not self.sandbox.excuses_unclean_stop(process):
            self._fail("it could not stop cleanly, though nothing was wrong")
        if any(sender in self.sandbox.accounts for sender, _ in self.sandbox.node.pool):
            self._fail("it stopped with a transaction pending, behind a gap in its nonces or not")
        await trio.sleep(_AFTERMATH_SECONDS)

    async def _watch(self, process: Process) -> None:
        """Run the checkers between events, and add up the time in which the bot is not working."""
        last = now()
        while True:
            self._next_check = trio.move_on_at(trio.current_time() + _WATCH_SECONDS)
            self._check(None)
            if process.exited_by_itself:
                self._fail("it exited by itself")
            if now() - last >= _WATCH_SECONDS / 2:
                if not self._stopping and self._shortfall(process):
                    self._idle_seconds += now() - last
                last = now()
            process.resume_after_planted_crashes()
            with self._next_check:
                await trio.sleep_forever()

    def _on_event(self, event: Event) -> None:
        if self._violation:
            return
        name, fields = event.name, event.fields
        self._paths.update(paths_of(event, self.sandbox.rare_paths))
        if name == "rpc.limit":  # there may be hundreds at once
            return
        written = json.dumps(jsonable(dict(fields)), default=str)
        if event.level != "debug":
            message, shown = map(self._without_folder, (event.message, written))
            self._timeline.append(evolve(event, message=message, fields=json.loads(shown)))
        self._counts["retries"] += isinstance(event, ReadRetry)
        if name == "bot.started":
            self._halted_at.clear()
        elif name == "bot.halted":
            self._counts["halts"] += 1
            self._halted_at[fields["supervisor"]] = event.time
        elif name == "cleanup.confirmed" and fields["supervisor"] in self._halted_at:
            took = event.time - self._halted_at.pop(fields["supervisor"])
            self._worst_cleanup = max(self._worst_cleanup, took)
        elif name == "actor.crashed" and not self._was_planted(event):
            self._fail(f"{event.message} ({'; '.join(fields['where'])})")
        text = (event.message + written).lower()
        if any(secret.lower() in text for secret in [*self.sandbox.secrets, FAILURE_BODY]):
            self._fail(f"{name} shows a secret or a response body")
        self._check(event)

    def _was_planted(self, crash: Event) -> bool:
        """Whether the drill itself caused this crash."""
        if crash.fields["error"].startswith("Stuck") and self._process:
            return crash.fields["actor"] in self._process.hanging
        if crash.fields["error"].startswith("NoReply"):  # it was asking the one that was crashed
            return self.sandbox.faults.seconds_since("crash") < 1
        return bool(crash.fields["error"] == PlantedCrash.__name__)

    def _check(self, event: Event | None) -> None:
        if not (process := self._process) or self._checking:  # a checker may narrate
            return
        node, self._checking = self.sandbox.node, True
        node.sync()
        try:
            for violation in (
                *self._timed("violations", lambda: self.sandbox.violations(process, event)),
                *self._timed("deadlines", lambda: self._timekeeper.missed(event, now())),
            ):
                self._fail(violation)
        except Exception as error:  # inside a listener it would be swallowed
            self._fail(f"the checker itself failed: {error!r}")
        finally:
            self._checking = False
        if (pending := node.pending()) != self._last_pending:
            self._last_pending = pending
            if pending:
                next_block_at = trio.current_time() + node.block_seconds
                self._next_check.deadline = min(self._next_check.deadline, next_block_at)

    def _timed(self, checker: str, check: Callable[[], Iterable[str]]) -> list[str]:
        name = f"{type(self.sandbox).__name__}.{checker}"
        return self._stopwatch.time(name, lambda: list(check()))

    def _shortfall(self, process: Process) -> str | None:
        name = f"{type(self.sandbox).__name__}.shortfall"
        return self._stopwatch.time(name, lambda: self.sandbox.shortfall(process))

    def _fail(self, violation: str) -> None:
        self._violation = self._violation or self._without_folder(violation)
        self._scope.cancel()

    def _without_folder(self, text: str) -> str:
        """The state folder is temporary, and its name is the one thing that no seed fixes."""
        return text.replace(str(self._process.folder.path), "STATE") if self._process else text
