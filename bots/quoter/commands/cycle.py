"""`ladder` and `bootstrap`: one strategy, for one cycle or until stopped."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

import trio
from attrs import evolve

from botkit import Halt, emit
from botkit.actors import stop_on_signals
from botkit.config import ConfigError
from botkit.ops import CommandFailed, Invocation, start
from bots.quoter.actors import BootstrapPlanner, Cancel, Planner, Publisher, Rehearser
from bots.quoter.config import Config
from bots.quoter.desk import Desk, open_desk
from bots.quoter.policies import Plan, Snapshot
from bots.quoter.policies.decision import MATURED, obstacle
from bots.quoter.policies.settings import Strategy
from bots.quoter.tree import Keepers, build, keepers

_ROUNDS = 5  # strays, a plan that a fill outdates, and then the plan that rests
_CLEANUP_SECONDS = 20


async def run_strategy(strategy: Strategy, call: Invocation[Config]) -> int:
    if not getattr(call.config, strategy):
        raise ConfigError(f"{strategy}: must have an entry for some market")
    if call.args.monitor:
        bot = evolve(call.bot, build=partial(build, strategies=[strategy]))
        return await start(evolve(call, bot=bot))
    with call.folder.lock():
        if reason := call.folder.halt_reason():
            raise CommandFailed(f"the quoter is halted until `resume`: {reason}")
        async with open_desk(call.config, call.folder.path) as desk:
            if call.config.identity.readonly:
                snapshot = await desk.observer.snapshot()
                for plan in _plans(desk, strategy, snapshot):
                    await Rehearser(desk).receive(plan)
            else:
                snapshot = await _publish_once(desk, strategy)
    return _report(call.config, strategy, snapshot)


@asynccontextmanager
async def running_keepers(desk: Desk) -> AsyncIterator[Keepers]:
    """The Sender and the Canceller, for a command that is over when its own work is."""
    kept = await keepers(desk)
    async with trio.open_nursery() as nursery:
        nursery.start_soon(kept.root.run)
        try:
            yield kept
        finally:
            kept.root.stop()


def _plans(desk: Desk, strategy: Strategy, snapshot: Snapshot) -> list[Plan]:
    planner = Planner if strategy == "ladder" else BootstrapPlanner
    return list(planner(desk).plans(snapshot))


async def _publish_once(desk: Desk, strategy: Strategy) -> Snapshot:
    """Its offers stay up until they expire, unless it fails or is interrupted."""
    async with running_keepers(desk) as kept:
        publisher = Publisher(
            desk, kept.signer, kept.sender, kept.canceller, trio.lowlevel.checkpoint
        )
        failure: BaseException = CommandFailed("interrupted, or its plans never settled")
        with trio.CancelScope() as scope, stop_on_signals(scope.cancel):
            try:
                for _ in range(_ROUNDS):
                    snapshot = await desk.observer.snapshot()
                    plans = _plans(desk, strategy, snapshot)
                    if all([await publisher.carry_out(plan) for plan in plans]):
                        return snapshot
                    await trio.sleep(1)
            except (Exception, Halt, BaseExceptionGroup) as error:
                failure = error
        if keys := [each.key for each in desk.ledger.open(strategy)]:
            await kept.canceller.ask(Cancel, keys, "the cycle failed", timeout=_CLEANUP_SECONDS)
    raise failure


def _report(config: Config, strategy: Strategy, snapshot: Snapshot) -> int:
    reasons = (obstacle(snapshot, e.market_id, e.limits) for e in getattr(config, strategy))
    for reason in (problems := [each for each in reasons if each and each != MATURED]):
        emit("market.unquoted", f"a market is not quoted: {reason}", "error", reason=reason)
    emit("cycle.done", f"the {strategy} cycle is done", strategy=strategy)
    return 1 if problems else 0
