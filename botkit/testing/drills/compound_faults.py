"""Faults that come together at the worst moment, which chance alone would seldom arrange."""

from collections.abc import Awaitable, Callable
from functools import partial

import trio
from attrs import evolve

from botkit.testing.drills import chain_faults, process_faults, provider_faults
from botkit.testing.drills.stage import Stage

_LONG_SECONDS = 200  # past any deadline that a cancel could fairly be given
_CYCLE_SECONDS = 70  # time for a slow loop to come round


async def halt_in_trouble(stage: Stage) -> None:
    """The operator halts the bot while another fault stands in the way of its clean-up."""
    kind, obstacle, lead_seconds = stage.rng.choice(_OBSTACLES)
    async with trio.open_nursery() as nursery:
        nursery.start_soon(stage.inflict, kind, obstacle, lead_seconds + _LONG_SECONDS)
        await trio.sleep(lead_seconds)
        await stage.inflict("operator's halt", process_faults.lasting_halt, _LONG_SECONDS)


async def restart_in_a_halt(stage: Stage) -> None:
    """The bot is stopped or killed while it is halted, perhaps before its clean-up is done."""
    async with trio.open_nursery() as nursery:
        nursery.start_soon(stage.inflict, "operator's halt", process_faults.lasting_halt, 60)
        await trio.sleep(stage.rng.choice([0.05, 0.5, 10]))
        kind = stage.rng.choice(["stop", "death"])
        await stage.inflict(kind, getattr(process_faults, kind), 5)


async def _crash_in_the_clean_up(stage: Stage) -> None:
    """Its cancel is kept waiting, and meanwhile an actor that outlives halts crashes."""
    async with trio.open_nursery() as nursery:
        nursery.start_soon(
            stage.inflict, "dropped transactions", chain_faults.dropped_transactions, 9
        )
        await trio.sleep(4)
        await stage.inflict("crash", process_faults.crash, 0)


async def _spike_that_leaves_tips_high(stage: Stage) -> None:
    """The base fee briefly nears the default ceiling, and tips stay high after it falls."""
    node = stage.sandbox.node
    async with trio.open_nursery() as nursery:
        nursery.start_soon(stage.hold, node, "least_tip_wei", 2 * 10**6, 0)
        spike_wei = stage.rng.choice([50, 70]) * 10**9
        briefly = evolve(stage, seconds=15)
        await briefly.hold(node, "base_fee_wei", spike_wei, node.usual_base_fee_wei)


# A fault's kind, the fault, and how many seconds before the halt it begins.
_OBSTACLES: list[tuple[str, Callable[[Stage], Awaitable[None]], float]] = [
    ("failing method", provider_faults.failing_reads, 1),
    ("full disk", process_faults.full_disk, 0.01),
    ("stuck actor", partial(process_faults.stuck_actors, shielded=True), _CYCLE_SECONDS),
    ("dropped transactions", chain_faults.dropped_transactions, 1),
    ("fee spike", _spike_that_leaves_tips_high, 3),
    ("stuck transactions", _crash_in_the_clean_up, 1),
    ("fee spike", chain_faults.fee_spike, 3),
]
