"""A drill: the production bot, seeded faults, and checkers that stand outside it."""

import json
from collections import Counter
from contextlib import suppress
from pkgutil import resolve_name
from random import Random
from typing import Any

import trio
from attrs import define, field, frozen

from botkit.events import Event, emit, listen
from botkit.ops import Bot
from botkit.ops.output import jsonable
from botkit.runtime import now
from botkit.testing.process import PlantedCrash, Process, running
from botkit.testing.provider import FAILURE_BODY
from botkit.testing.sandbox import Sandbox
from botkit.testing.simulation import simulate
from botkit.testing.troubles import Scenario, Stage, Trouble

_CUE_SECONDS = 300
_TIMELINE_EVENTS = 60
_LEAST_WATCH_SECONDS = 2  # each of the bot's events is checked as well


@frozen(kw_only=True)
class Report:
    """What one drill measured. `timeline` leads up to the `violation`, if there was one."""

    seed: int
    violation: str | None
    faults: dict[str, int]
    retries: int
    halts: int
    seconds: int
    seconds_not_working: int
    worst_cleanup_seconds: float
    transactions: int
    gas: int
    timeline: tuple[Event, ...] = field(repr=False)


def drill(
    bot: Bot[Any],
    seed: int = 0,
    scenario: str | Scenario = "mixed",
    *,
    sandbox: type[Sandbox] | None = None,
) -> Report:
    """Run one drill in virtual time, on the bot's own sandbox unless another is given.

    Whatever the sandbox checks, the bot must also never exit or crash by itself, leave a gap in
    its nonces, or show a secret; it must be working again soon after the last fault, and stop
    cleanly.
    """
    kind: type[Sandbox] = sandbox or resolve_name(bot.sandbox or "")
    name = scenario if isinstance(scenario, str) else "mixed"
    plan = kind.scenarios[scenario] if isinstance(scenario, str) else scenario

    async def main() -> Report:
        rng = Random(seed)
        return await _Drill(bot, kind(Random(rng.getrandbits(64)), name), plan, rng).run(seed)

    return simulate(main, seed=seed)


@define
class _Drill:
    bot: Bot[Any]
    sandbox: Sandbox
    scenario: Scenario
    rng: Random
    _process: Process | None = None
    _scope: trio.CancelScope = field(factory=trio.CancelScope)
    _violation: str | None = None
    _timeline: list[Event] = field(factory=list)
    _counts: Counter[str] = field(factory=Counter)
    _faults: Counter[str] = field(factory=Counter)
    _halted_at: dict[str, float] = field(factory=dict)
    _worst_cleanup: float = 0

    async def run(self, seed: int) -> Report:
        began, first_block = now(), self.sandbox.node.sync().number
        with listen(self._on_event):
            async with running(self.bot, self.sandbox) as self._process:
                self._process.events.keep = _TIMELINE_EVENTS
                with self._scope:
                    await self._play(self._process)
        mined = [
            each.result.gas_used
            for block in self.sandbox.node.busy_blocks(first_block + 1)
            for each in block.transactions
            if each.tx.sender in self.sandbox.accounts
        ]
        return Report(
            seed=seed,
            violation=self._violation,
            faults=dict(sorted(self._faults.items())),
            retries=self._counts["retries"],
            halts=self._counts["halts"],
            seconds=round(now() - began),
            seconds_not_working=self._counts["not working"],
            worst_cleanup_seconds=round(self._worst_cleanup, 1),
            transactions=len(mined),
            gas=sum(mined),
            timeline=tuple(self._timeline[-_TIMELINE_EVENTS:]) if self._violation else (),
        )

    async def _play(self, process: Process) -> None:
        async with trio.open_nursery() as watching:
            watching.start_soon(self._watch, process)
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._trade)
                for trouble in self.scenario.troubles(self.rng):
                    nursery.start_soon(self._inflict, trouble, process)
            for provider in self.sandbox.providers.values():
                provider.recover()
            emit("drill.calm", "the faults are over")
            await self._await_recovery(process)
            watching.cancel_scope.cancel()
        if not await process.stop():
            self._fail("it could not stop cleanly, though nothing was wrong")
        if any(sender in self.sandbox.accounts for sender, _ in self.sandbox.node.pool):
            self._fail("it stopped with a transaction pending, behind a gap in its nonces or not")

    async def _await_recovery(self, process: Process) -> None:
        steady, shortfall = 0, None
        with trio.move_on_after(self.sandbox.recovery_seconds):
            while steady < 45:  # one good moment may be luck, with a halt on its way
                statistics = process.root.statistics() if process.root else []
                halts = [
                    f"{each.name} is halted: {each.reason}" for each in statistics if each.reason
                ]
                problem = halts[0] if halts else self.sandbox.shortfall(process)
                steady, shortfall = (0, problem) if problem else (steady + 1, shortfall)
                await trio.sleep(2)
            return
        self._fail(f"{self.sandbox.recovery_seconds:.0f} s after the last fault, {shortfall}")

    async def _trade(self) -> None:
        with trio.move_on_after(self.scenario.seconds):
            while mean := self.scenario.seconds_between_trades:
                await trio.sleep(self.sandbox.rng.expovariate(1 / mean))
                self.sandbox.node.sync()
                self.sandbox.trade()
            await trio.sleep_forever()

    async def _inflict(self, trouble: Trouble, process: Process) -> None:
        await trio.sleep(trouble.at)
        if trouble.cue:
            with suppress(TimeoutError):
                await process.events.next(trouble.cue, within=_CUE_SECONDS)
        self._faults[trouble.kind] += 1
        emit("drill.fault", trouble.kind, "warning")
        stage = Stage(self.sandbox, process, Random(trouble.seed), trouble.seconds)
        began = now()
        await self.scenario.kinds[trouble.kind](stage)
        if (lasted := now() - began) >= 1:
            emit("drill.fault_over", f"{trouble.kind}, after {lasted:.0f} s")

    async def _watch(self, process: Process) -> None:
        step = max(_LEAST_WATCH_SECONDS, round(self.sandbox.node.block_seconds))
        while True:
            self._check(None)
            if process.exited_by_itself:
                self._fail("it exited by itself")
            self._counts["not working"] += step if self.sandbox.shortfall(process) else 0
            for each in process.root.statistics() if process.root else ():
                if each.latched and PlantedCrash.__name__ in (each.reason or "") and process.root:
                    process.root.resume()  # as its operator would
            await trio.sleep(step)

    def _on_event(self, event: Event) -> None:
        if self._violation:
            return
        name, fields = event.name, event.fields
        if event.level != "debug":
            self._timeline = [*self._timeline[-_TIMELINE_EVENTS:], event]
        self._counts["retries"] += "wait_seconds" in fields
        if name == "bot.started":
            self._halted_at.clear()
        elif name == "bot.halted":
            self._counts["halts"] += 1
            self._halted_at[fields["supervisor"]] = event.time
        elif name == "cleanup.confirmed" and fields["supervisor"] in self._halted_at:
            took = event.time - self._halted_at.pop(fields["supervisor"])
            self._worst_cleanup = max(self._worst_cleanup, took)
        elif name == "actor.crashed" and fields["error"] != PlantedCrash.__name__:
            self._fail(f"{event.message} ({'; '.join(fields['where'])})")
        text = (event.message + json.dumps(jsonable(dict(fields)), default=str)).lower()
        if any(secret.lower() in text for secret in [*self.sandbox.secrets, FAILURE_BODY]):
            self._fail(f"{name} shows a secret or a response body")
        self._check(event)

    def _check(self, event: Event | None) -> None:
        if self._process:
            self.sandbox.node.sync()
            try:
                for violation in self.sandbox.violations(self._process, event):
                    self._fail(violation)
            except Exception as error:  # inside a listener it would be swallowed
                self._fail(f"the checker itself failed: {error!r}")

    def _fail(self, violation: str) -> None:
        self._violation = self._violation or violation
        self._scope.cancel()
