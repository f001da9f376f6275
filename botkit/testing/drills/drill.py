"""The function that runs a drill."""

import gc
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pkgutil import resolve_name
from random import Random
from typing import Any

from botkit.events import muted
from botkit.ops import Bot
from botkit.testing.drills import shrinking
from botkit.testing.drills.faults import KINDS
from botkit.testing.drills.report import Report
from botkit.testing.drills.run import Run
from botkit.testing.drills.schedule import TRADE, WAIT, Scenario, Trouble, draw_schedule, draw_solos
from botkit.testing.sandbox import Sandbox
from botkit.testing.simulation import simulate

_ALLOCATIONS_PER_COLLECTION = 50_000


def drill(
    bot: Bot[Any],
    seed: int = 0,
    scenario: str | Scenario = "mixed",
    *,
    sandbox: type[Sandbox] | None = None,
    script: Sequence[Trouble] | None = None,
    shrink: bool = False,
) -> Report:
    """Run a whole bot through seeded faults in virtual time, and report what its checkers found.

    Whatever the sandbox checks, the bot must also never exit or crash by itself, spin, leave a gap
    in its nonces, or show a secret. It must be working again soon after the last fault, and stop
    cleanly. A failure is not raised: assert that the report has no `violation`.

    Args:
        seed: Fixes the world, the faults, the trades and the order in which tasks run.
        scenario: A `Scenario`, or the name of one of the sandbox's.
        sandbox: Takes the place of the bot's own.
        script: Takes the place of the seed's faults and trades, in the seed's world.
        shrink: If true, a failure is reduced to the fewest faults and trades that still fail.

    Raises:
        ValueError: If a script has a kind of trouble that the scenario lacks.
    """
    sandbox_class: type[Sandbox] = sandbox or resolve_name(bot.sandbox or "")
    name = scenario if isinstance(scenario, str) else "mixed"
    plan = sandbox_class.scenarios[scenario] if isinstance(scenario, str) else scenario
    kinds = KINDS if plan.kinds is None else plan.kinds
    for trouble in script or plan.script or ():
        if trouble.kind not in (known := [*kinds, TRADE, WAIT]):
            raise ValueError(f"{trouble.kind!r} is no kind of trouble. Use: {', '.join(known)}")
    rng = Random(seed)
    world_seed = rng.getrandbits(64)

    def play(
        schedule: Sequence[Trouble], solos: Sequence[Trouble] = (), seconds: float = 0
    ) -> Report:
        async def main() -> Report:
            run = Run(bot, sandbox_class(Random(world_seed), name), kinds, schedule, solos, seconds)
            return await run.play(seed)

        with _collecting_seldom():
            return simulate(main, seed=seed)

    if script is None:
        schedule = draw_schedule(plan, list(kinds), rng)
        report = play(schedule, draw_solos(plan, list(kinds), seed, rng), plan.seconds)
    else:
        report = play(sorted(script, key=lambda trouble: trouble.at))
    if not (shrink and report.violation):
        return report
    with muted(lambda: True):
        return shrinking.shrink(report, play)


@contextmanager
def _collecting_seldom() -> Iterator[None]:
    """A drill makes millions of short-lived objects, which Python's default keeps looking over."""
    usual = gc.get_threshold()
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION, *usual[1:])
    try:
        yield
    finally:
        gc.set_threshold(*usual)
