"""What happens in a drill, and when."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from math import ceil
from random import Random
from typing import Any

from attrs import field, frozen

from botkit.ops import Bot

TRADE = "trade"
WAIT = "wait"
# These may also last for a whole drill, as a real provider's limits do.
_STANDING_KINDS = ("metered provider", "batch cap", "range cap", "shuffled replies")
# Losing the state may cost a whole offer lifetime, which would leave little else tested.
_WEIGHTS = {"blip": 3, "halt in trouble": 4, "death without state": 0.25}
_SECONDS_PER_SOLO = 720  # with its recovery, one takes about half of this
_SOLO_SECONDS = 180, 240  # past any deadline that noticing a fault could fairly be given


@frozen
class Trouble:
    """One fault, `at` seconds into a drill. `seed` chooses its details.

    With a `cue` it waits up to five minutes more for an event of that name, since the moments
    that matter most are too short to hit by chance. The kind "trade" is one `Sandbox.trade`, and
    "wait" only keeps a script going until then.
    """

    at: float
    kind: str
    seconds: float = 0
    seed: int = 0
    cue: str | None = None

    def __repr__(self) -> str:
        """As it is written in a script."""
        cue = f", cue={self.cue!r}" if self.cue else ""
        return f"Trouble({self.at:g}, {self.kind!r}, {self.seconds:g}, {self.seed}{cue})"


@frozen(kw_only=True)
class Scenario:
    """A drill's length and faults: by chance from `kinds`, unless it has a `script`.

    Faults hide one another, so a drill opens with solos: one kind at a time, for minutes, on a bot
    that has recovered from the last. Consecutive seeds take turns through all the kinds. The rest
    of its time is a mix, for which each seed draws its own subset of the kinds, and how thick and
    how long they come.

    The times between faults and between trades are means. The drill is run once for each of
    `variants`, each of which may change the bot.
    """

    seconds: float = 7200
    kinds: Mapping[str, Callable[[Any], Awaitable[None]]] | None = None
    """Each is awaited with a `Stage`. None is `KINDS`."""
    seconds_between_faults: float = 180
    seconds_between_trades: float | None = 120
    cues: Sequence[str] = ("tx.sent", "tx.confirmed", "bot.halted", "cleanup.confirmed")
    script: Sequence[Trouble] | None = None
    variants: Mapping[str, Callable[[Bot[Any]], Bot[Any]]] = field(
        factory=lambda: {"": lambda bot: bot}
    )


def draw_schedule(scenario: Scenario, kinds: Sequence[str], rng: Random) -> list[Trouble]:
    """One run's faults and trades, in order."""
    faults = _draw_mix(scenario, kinds, rng) if scenario.script is None else scenario.script
    trades, at = [], 0.0
    while mean := scenario.seconds_between_trades:
        if (at := at + rng.expovariate(1 / mean)) >= scenario.seconds:
            break
        trades.append(Trouble(round(at, 1), TRADE, seed=rng.getrandbits(16)))
    return sorted([*faults, *trades], key=lambda trouble: trouble.at)


def draw_solos(scenario: Scenario, kinds: Sequence[str], seed: int, rng: Random) -> list[Trouble]:
    """The faults that this seed plays alone, in order. The run decides when each begins."""
    if scenario.script is not None or not kinds:
        return []
    rota = [kind for kind in kinds for _ in range(ceil(_WEIGHTS.get(kind, 1)))]
    count, solos = int(scenario.seconds // _SECONDS_PER_SOLO), []
    for turn in range(seed * count, (seed + 1) * count):
        lap, place = divmod(turn, len(rota))
        kind = Random(lap).sample(rota, len(rota))[place]
        solos.append(Trouble(0, kind, rng.randint(*_SOLO_SECONDS), rng.getrandbits(16)))
    return solos


def _draw_mix(scenario: Scenario, kinds: Sequence[str], rng: Random) -> list[Trouble]:
    if not kinds:
        return []
    share = rng.choice([0.2, 0.35, 0.6, 1])
    chosen = rng.sample(kinds, max(min(2, len(kinds)), round(share * len(kinds))))
    weights = [_WEIGHTS.get(kind, 1) * rng.choice([1, 1, 3]) for kind in chosen]
    gap_seconds = scenario.seconds_between_faults * rng.choice([0.5, 1, 2])
    lengths = rng.choice([(5, 20), (5, 20, 60, 180), (20, 60, 180, 400)])
    troubles = [
        Trouble(0, kind, scenario.seconds, rng.getrandbits(16))
        for kind in _STANDING_KINDS
        if kind in kinds and rng.random() < 0.2
    ]
    at = 0.0
    while (at := at + rng.expovariate(1 / gap_seconds)) < scenario.seconds:
        # Faults come in bursts, each of which may land in the bot's response to the one before.
        for follower in range(rng.choice([1, 1, 2, 3])):
            (kind,) = rng.choices(chosen, weights)
            seconds = round(rng.choice(lengths) * rng.uniform(0.5, 1.5))
            cue = rng.choice(scenario.cues) if scenario.cues and rng.random() < 0.5 else None
            begins = round(at + follower * rng.uniform(0, 10), 1)
            troubles.append(Trouble(begins, kind, seconds, rng.getrandbits(16), cue))
    return troubles
