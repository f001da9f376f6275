"""What a drill found."""

from collections.abc import Iterable

from attrs import field, frozen

from botkit.events import Event, ReadRetry
from botkit.testing.drills.schedule import Trouble

_TIMELINE_EVENTS = 8
_ROUTINE = ("drill.calm", "drill.fault_over", "bot.started")


@frozen(kw_only=True)
class Report:
    """What one drill measured.

    `faults` and `paths` count the kinds of fault and the rare paths that it reached. After a
    `violation`, `script` has the faults and trades that had begun, and `timeline` the events that
    led up to it. `drill(bot, seed, script=report.script)` runs those again.
    """

    seed: int
    violation: str | None
    faults: dict[str, int]
    paths: dict[str, int]
    retries: int
    halts: int
    seconds: int
    seconds_not_working: int
    worst_cleanup_seconds: float
    transactions: int
    gas: int
    script: tuple[Trouble, ...] = field(repr=False)
    timeline: tuple[Event, ...] = field(repr=False)


def highlights(timeline: Iterable[Event], most: int = _TIMELINE_EVENTS) -> list[Event]:
    """The last few events that matter, without repeats or retries.

    Up to half of them are the drill's own faults and narration, and the rest are the bot's.
    """
    kept: dict[tuple[str, str], Event] = {}
    for event in timeline:
        if not (event.name in _ROUTINE or isinstance(event, ReadRetry)):
            kept.pop((event.name, event.message), None)  # a repeat takes the later place
            kept[event.name, event.message] = event
    events = list(kept.values())
    acts = [event for event in events if event.name in ("drill.fault", "sandbox")][-most // 2 :]
    others = [event for event in events if event not in acts][len(acts) - most :]
    return [event for event in events if event in acts or event in others]
