"""Time, chance, threads and the network, in one place so that a simulation can replace them."""

import random
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar, TypeVarTuple

import trio
from attrs import Factory, evolve, frozen

T = TypeVar("T")
Args = TypeVarTuple("Args")


@frozen
class Runtime:
    """The parts of the machine that a simulation replaces. `transport` is an httpx transport."""

    clock: Callable[[], float] = time.time
    rng: random.Random = Factory(random.Random)
    threads: bool = True
    transport: Any = None


_REAL = Runtime()
current: ContextVar[Runtime] = ContextVar("botkit.runtime", default=_REAL)


@contextmanager
def replaced(**parts: Any) -> Iterator[None]:
    """Change parts of the runtime for this task and for those it starts in the block."""
    token = current.set(evolve(current.get(), **parts))
    try:
        yield
    finally:
        current.reset(token)


def now() -> float:
    """Unix time in seconds; simulated time inside `botkit.testing.simulate`."""
    return current.get().clock()


def draw() -> float:
    """A number in [0, 1) for jitter; seeded inside `botkit.testing.simulate`."""
    return current.get().rng.random()


async def in_thread(work: Callable[[*Args], T], *args: *Args, abandon: bool = False) -> T:
    """Run blocking work without holding up other actors; inline inside a simulation.

    A cancellation waits for the work to end, unless it is safe to `abandon`.
    """
    if current.get().threads:
        return await trio.to_thread.run_sync(work, *args, abandon_on_cancel=abandon)
    await trio.lowlevel.checkpoint()
    return work(*args)
