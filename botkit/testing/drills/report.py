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
    led up to it. `drill(bot, seed, script=report.script)` runs those again. If it
    `is_shrunk`, that very script has been seen to fail.
    """

    seed: int
    violation: str | None
    faults: dict[str, int] = field(factory=dict)
    paths: dict[str, int] = field(factory=dict)
    retries: int = 0
    halts: int = 0
    seconds: int = 0
    seconds_not_working: int = 0
    worst_cleanup_seconds: float = 0
    transactions: int = 0
    gas: int = 0
    script: tuple[Trouble, ...] = field(default=(), repr=False)
    is_shrunk: bool = False
    timeline: tuple[Event, ...] = field(default=(), repr=False)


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
