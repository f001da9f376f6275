"""Reducing a failing drill to the fewest faults and trades that still fail it."""

import re
from collections.abc import Callable, Iterator, Sequence

from attrs import evolve

from botkit.testing.drills.report import Report
from botkit.testing.drills.schedule import Trouble

_MOST_SIMULATED_SECONDS = 60 * 3600  # the budget is not in real time, so that it is repeatable
_LEAD_SECONDS = 30

Script = Sequence[Trouble]


def shrink(report: Report, replay: Callable[[Script], Report]) -> Report:
    """The smallest run found that fails in the same way, which may be `report` itself."""
    best, begun, spent, tried = report, report.script, 0, set[Script]()
    improved = True
    while improved:
        improved = False
        for script in map(tuple, _smaller(begun)):
            if spent > _MOST_SIMULATED_SECONDS:
                return best
            if script in tried:
                continue
            tried.add(script)
            spent += (attempt := replay(script)).seconds
            if _kind(attempt.violation) == _kind(report.violation):
                best = evolve(attempt, script=script, is_shrunk=True)
                begun, improved = attempt.script, True
                break
    return best


def _kind(violation: str | None) -> str | None:
    """A violation without its hashes and figures."""
    return violation and re.sub(r"0x\w+|[\d,.]+", "", violation)


def _smaller(script: Script) -> Iterator[Script]:
    """Smaller scripts to try, with the largest cuts first.

    A cause is usually among the last faults, and short runs are cheap.
    """
    yield ()
    size = 1
    while size < len(script):
        yield _moved_up(script[-size:])
        size *= 2
    yield _moved_up(script)
    yield script
    size = len(script) // 2
    while size:
        for start in range(0, len(script), size):
            yield [*script[:start], *script[start + size :]]
        size //= 2
    for index, trouble in enumerate(script):
        before, after = script[:index], script[index + 1 :]
        if trouble.cue:
            yield [*before, evolve(trouble, cue=None), *after]
        if trouble.seconds >= 10:
            yield [*before, evolve(trouble, seconds=trouble.seconds // 2), *after]


def _moved_up(script: Script) -> Script:
    """The same faults, starting as soon as the bot is at work."""
    shift = max(0, script[0].at - _LEAD_SECONDS) if script else 0
    return [evolve(trouble, at=round(trouble.at - shift, 1)) for trouble in script]
