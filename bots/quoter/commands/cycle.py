"""`ladder` and `bootstrap`: one strategy, for one cycle or until stopped."""

from collections.abc import Sequence
from functools import partial

import trio
from attrs import define, evolve, field

from botkit import Halt, emit
from botkit.actors import stop_on_signals
from botkit.config import ConfigError
from botkit.ops import CommandFailed, Invocation, start
from botkit.reads import Refresh
from bots.quoter.actors import (
    BootstrapPlanner,
    Cancel,
    DryRunPublisher,
    Planner,
    Publisher,
    Suspend,
)
from bots.quoter.actors.inspector import SetupFailed
from bots.quoter.actors.publisher import LONGEST_WAIT_SECONDS
from bots.quoter.actors.snapshots import SnapshotSource
from bots.quoter.clients.chain import ChainReader
from bots.quoter.clients.connections import Clients, open_clients
from bots.quoter.config import Config
from bots.quoter.ledger import Ledger, open_ledger
from bots.quoter.policies import Plan
from bots.quoter.policies.decision import MATURED, obstacle
from bots.quoter.policies.settings import Strategy
from bots.quoter.policies.state import SlotId
from bots.quoter.tree import build, running_keepers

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
        with open_ledger(call.config, call.folder.path) as ledger:
            async with open_clients(call.config) as clients:
                source = SnapshotSource.of(call.config, clients, ledger)
                cycle = _OneCycle(call.config, strategy, clients, ledger, source)
                await (cycle.dry_run() if call.config.identity.readonly else cycle.publish())
    return _report(strategy, cycle.problems)


@define
class _OneCycle:
    """Does by turns what the reader, a planner and the Publisher do side by side."""

    config: Config
    strategy: Strategy
    clients: Clients
    ledger: Ledger
    source: SnapshotSource
    problems: list[str] = field(factory=list, init=False)
    """Why markets are left unquoted."""

    async def dry_run(self) -> None:
        publisher = DryRunPublisher(
            api=self.clients.api, ledger=self.ledger, tell_reader=self._hear
        )
        for plan in await self._plans():
            await publisher.receive(plan)

    async def publish(self) -> None:
        """Its offers stay up until they expire, unless it fails or is interrupted."""
        config, ledger = self.config, self.ledger
        async with running_keepers(config, self.clients.rpc, ledger) as kept:
            publisher = Publisher(
                chain=ChainReader(config, self.clients.rpc, ledger),
                api=self.clients.api,
                ledger=ledger,
                signer=kept.signer,
                sender=kept.sender,
                canceller=kept.canceller,
                tell_reader=self._hear,
                patience_seconds=config.setup.receipt_timeout_seconds,
            )
            failure: BaseException = CommandFailed("interrupted")
            with trio.CancelScope() as scope, stop_on_signals(scope.cancel):
                try:
                    return await self._settle(publisher)
                except (Exception, Halt, BaseExceptionGroup) as error:
                    failure = error
            if keys := [tree.key for tree in ledger.open(self.strategy)]:
                await kept.canceller.ask(Cancel, keys, "the cycle failed", timeout=_CLEANUP_SECONDS)
        raise failure

    async def _settle(self, publisher: Publisher) -> None:
        # Plans age while others are published, so each slot's turn may need a new reading.
        setbacks, finished = 0, set[SlotId]()
        while setbacks < _ROUNDS:
            plans = [plan for plan in await self._plans() if plan.slot not in finished]
            fresh_until, settled = trio.current_time() + LONGEST_WAIT_SECONDS, True
            while plans and trio.current_time() < fresh_until:
                if await publisher.carry_out(plan := plans.pop(0)):
                    finished.add(plan.slot)
                else:
                    settled = False
            if settled and not plans:
                return
            setbacks += not settled
            await trio.sleep(1)
        raise CommandFailed("its plans never settled")

    async def _plans(self) -> list[Plan]:
        config = self.config
        try:
            snapshot = await self.source.read()
        except SetupFailed as failure:
            raise CommandFailed(str(failure)) from None
        entries = getattr(config, self.strategy)
        reasons = (obstacle(snapshot, entry.market_id, entry.limits) for entry in entries)
        self.problems = [reason for reason in reasons if reason and reason != MATURED]
        kind = (
            Planner if self.strategy == "ladder" else partial(BootstrapPlanner, ledger=self.ledger)
        )
        planner = kind(entries=entries, maker=config.maker, configured=config.slots)
        return [plan for plan in planner.plans(snapshot) if not plan.rests]

    async def _hear(self, message: Refresh) -> None:
        if isinstance(message, Suspend):
            self.source.suspensions.add((message.strategy, message.market_id), message.reason)
            self.problems.append(message.reason)


def _report(strategy: Strategy, problems: Sequence[str]) -> int:
    for reason in problems:
        emit("market.unquoted", f"a market is not quoted: {reason}", "error", reason=reason)
    emit("cycle.done", f"the {strategy} cycle is done", strategy=strategy)
    return 1 if problems else 0
