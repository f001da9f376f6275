"""The faults that a drill meets, and when."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from random import Random
from typing import TYPE_CHECKING, Any

import httpx
import trio
from attrs import field, frozen

from botkit.ops import Bot
from botkit.testing.provider import FAILURE_BODY, Fault, Provider, rate_limited

if TYPE_CHECKING:
    from botkit.testing.process import Process
    from botkit.testing.sandbox import Sandbox

FAULTS: tuple[Fault, ...] = (
    400,
    401,
    403,
    404,
    408,
    429,
    500,
    502,
    503,
    504,
    "reset",
    "hang",
    "drip",
    "cut",
    "html",
    "lost_reply",
    "rate_limit",
    rate_limited(2),
    rate_limited(120),
    httpx.Response(200, json=None),
    httpx.Response(200, json={}),
)


@frozen
class Trouble:
    """One fault, `at` seconds into a drill. `seed` chooses its details.

    With a `cue` it waits up to five minutes more for an event of that name, since the moments
    that matter most are too short to hit by chance.
    """

    at: float
    kind: str
    seconds: float = 0
    seed: int = 0
    cue: str | None = None


@frozen
class Stage:
    """What a fault may act on, and for how long."""

    sandbox: "Sandbox"
    process: "Process"
    rng: Random
    seconds: float

    def provider(self) -> Provider:
        """One of the sandbox's, by chance."""
        return self.rng.choice(list(self.sandbox.providers.values()))

    async def hold(self, target: object, name: str, value: object, usual: object) -> None:
        """Set an attribute for the fault's duration."""
        setattr(target, name, value)
        try:
            await trio.sleep(self.seconds)
        finally:
            setattr(target, name, usual)


def _depth_blocks(stage: Stage, most_seconds: int) -> int:
    """A depth by chance, in steps of two seconds, or of one block where blocks are slower."""
    return stage.rng.randint(1, most_seconds // 2) * stage.sandbox.node.blocks_in(2)


async def _blip(stage: Stage) -> None:
    stage.provider().fail_next(*stage.rng.choices(FAULTS, k=stage.rng.randint(1, 2)))


async def _outage(stage: Stage) -> None:
    stage.provider().fail(stage.rng.choice(FAULTS), seconds=stage.seconds)
    await trio.sleep(stage.seconds)


async def _slow_provider(stage: Stage) -> None:
    await stage.hold(stage.provider(), "latency_seconds", stage.rng.uniform(0.5, 4), 0)


async def _limit(stage: Stage, limit: Callable[..., None], most: int, **options: Any) -> None:
    """Set a limit for the fault's duration, half the time in words that no bot could know."""
    limit(most, wording=stage.rng.choice([None, FAILURE_BODY]), **options)
    try:
        await trio.sleep(stage.seconds)
    finally:
        limit(None)


async def _metered_provider(stage: Stage) -> None:
    calls, refuse = stage.rng.choice([5, 15, 25]), stage.rng.choice(["call", "request"])
    await _limit(stage, stage.sandbox.providers["rpc"].meter, calls, refuse=refuse)


async def _batch_cap(stage: Stage) -> None:
    await _limit(stage, stage.sandbox.providers["rpc"].cap_batches, stage.rng.choice([1, 3, 10]))


async def _range_cap(stage: Stage) -> None:
    blocks, suggest = stage.rng.choice([5, 10, 500]), stage.rng.random() < 0.5
    await _limit(stage, stage.sandbox.providers["rpc"].cap_ranges, blocks, suggest=suggest)


async def _lagging_node(stage: Stage) -> None:
    await stage.hold(stage.sandbox.rpc, "lag_blocks", _depth_blocks(stage, 20), 0)


async def _frozen_node(stage: Stage) -> None:
    await stage.hold(stage.sandbox.rpc, "frozen_at", stage.sandbox.node.sync().number, None)


async def _dropped_transactions(stage: Stage) -> None:
    pool = stage.sandbox.node.pool
    for key in [key for key in pool if key[0] in stage.sandbox.accounts]:
        del pool[key]
    await stage.hold(stage.sandbox.rpc, "drop_sends", True, False)


async def _stuck_transactions(stage: Stage) -> None:
    await stage.hold(stage.sandbox.node, "least_tip_wei", stage.rng.choice([2 * 10**6, 10**9]), 0)


async def _lost_send_replies(stage: Stage) -> None:
    await stage.hold(stage.sandbox.rpc, "send_error", "an error that nobody listed", None)


async def _fee_spike(stage: Stage) -> None:
    node = stage.sandbox.node
    spike = node.usual_base_fee_wei * stage.rng.choice([3, 100, 5000])
    await stage.hold(node, "base_fee_wei", spike, node.usual_base_fee_wei)


async def _reorg(stage: Stage) -> None:
    await trio.sleep(stage.rng.uniform(0, 8))
    stage.sandbox.node.sync()
    stage.sandbox.node.reorg(_depth_blocks(stage, 12), requeue=stage.rng.random() < 0.5)


async def _crash(stage: Stage) -> None:
    if actors := stage.process.actors():
        stage.process.crash(stage.rng.choice(actors))


async def _death(stage: Stage, *, lose_folder: bool = False) -> None:
    if stage.process.alive:
        await stage.process.kill(lose_folder=lose_folder)
        await trio.sleep(stage.rng.choice([0.1, stage.seconds]))
        await stage.process.start()


async def _death_without_state(stage: Stage) -> None:
    await _death(stage, lose_folder=True)


Inflict = Callable[[Stage], Awaitable[None]]
KINDS: Mapping[str, Inflict] = {
    inflict.__name__.strip("_").replace("_", " "): inflict
    for inflict in (
        _blip,
        _outage,
        _slow_provider,
        _metered_provider,
        _batch_cap,
        _range_cap,
        _lagging_node,
        _frozen_node,
        _dropped_transactions,
        _stuck_transactions,
        _lost_send_replies,
        _fee_spike,
        _reorg,
        _crash,
        _death,
        _death_without_state,
    )
}


@frozen(kw_only=True)
class Scenario:
    """A drill's length and faults: by chance from `kinds`, unless it has a `script`.

    The drill is run once for each of `variants`, each of which may change the bot.
    """

    seconds: float = 7200
    kinds: Mapping[str, Inflict] = KINDS
    seconds_between_faults: float = 180
    seconds_between_trades: float | None = 120
    cues: Sequence[str] = ("tx.sent", "tx.confirmed", "bot.halted")
    script: Sequence[Trouble] | None = None
    variants: Mapping[str, Callable[[Bot[Any]], Bot[Any]]] = field(
        factory=lambda: {"": lambda bot: bot}
    )

    def troubles(self, rng: Random) -> Sequence[Trouble]:
        """This run's faults, in order."""
        if self.script is not None:
            return self.script
        # Losing the state may cost a whole offer lifetime, which would leave little else tested.
        weights = [{"blip": 12, "death without state": 1}.get(kind, 4) for kind in self.kinds]
        troubles, at = [], 0.0
        while (at := at + rng.expovariate(1 / self.seconds_between_faults)) < self.seconds:
            (kind,) = rng.choices(list(self.kinds), weights)
            seconds = rng.choice([5, 20, 60, 180]) * rng.uniform(0.5, 1.5)
            cue = rng.choice([*self.cues, *[None] * len(self.cues)] or [None])
            troubles.append(Trouble(at, kind, seconds, rng.getrandbits(32), cue))
        return troubles


MIXED = Scenario()
