"""`ladder` and `bootstrap`: one strategy, for one cycle or until stopped."""

from collections.abc import Sequence
from functools import partial
from math import inf

import trio
from attrs import define, evolve, field

from botkit import Address, NoReply, Supervisor, emit
from botkit.config import ConfigError
from botkit.ops import CommandFailed, Invocation, start, supervise
from bots.quoter.actors import BootstrapPlanner, CarryOut, Planner, Suspend
from bots.quoter.actors.plan_queue import trees_at_once
from bots.quoter.actors.setup_checker import SetupFailed
from bots.quoter.actors.snapshots import SnapshotSource
from bots.quoter.clients.connections import open_clients
from bots.quoter.clients.discovery import Discovery
from bots.quoter.config import Config
from bots.quoter.ledger import Ledger, open_ledger
from bots.quoter.policies import Plan
from bots.quoter.policies.safety import is_intended, why_unquotable
from bots.quoter.policies.settings import SlotId, Strategy
from bots.quoter.tree import build
from bots.quoter.tree.quoting import place_publisher
from bots.quoter.tree.supervisors import build_supervisors

_MOST_SETBACKS = 5  # strays, a plan that a fill outdates, and then the plan that rests


async def run_strategy(strategy: Strategy, call: Invocation[Config]) -> int:
    """Run one cycle of a strategy or, with `--monitor`, run it until it is stopped.

    A single cycle leaves its offers up until they expire, unless it fails, is halted or is
    interrupted.
    """
    config = call.config
    if not getattr(config, strategy):
        raise ConfigError(f"{strategy}: must have an entry for some market")
    if call.args.monitor:
        bot = evolve(call.bot, build=partial(build, strategies=[strategy]))
        return await start(evolve(call, bot=bot))
    with call.folder.lock(), open_ledger(config, call.folder.path) as ledger:
        async with open_clients(config) as clients:
            supervisors = await build_supervisors(config, clients.rpc, ledger)
            discovery = Discovery(config, clients.rpc, ledger)
            source = SnapshotSource.of(config, clients, ledger, discovery)
            publisher = place_publisher(supervisors.quoting.add, supervisors, source, reader=None)
            cycle = _OneCycle(config, strategy, ledger, source, publisher)
            await supervise(call, supervisors.root, partial(cycle.run, supervisors.root))
    return _report(strategy, cycle.problems)


@define
class _OneCycle:
    """Reads and plans by turns, and has the Publisher carry out the plans before it reads again."""

    config: Config
    strategy: Strategy
    ledger: Ledger
    source: SnapshotSource
    publisher: Address[CarryOut]
    problems: list[str] = field(factory=list, init=False)
    """Why markets are left unquoted."""

    async def run(self, root: Supervisor) -> None:
        if self.config.identity.readonly:
            await self._carry_out(await self._plans())
        else:
            await self._publish()
        root.stop(clean_up=False)

    async def _publish(self) -> None:
        # Plans age while others are published, so each batch is made from a new reading.
        setbacks, finished = 0, set[SlotId]()
        while setbacks < _MOST_SETBACKS:
            plans = [plan for plan in await self._plans() if plan.slot not in finished]
            batch = plans[: trees_at_once(self.source.api)]
            finished |= await self._carry_out(batch)
            if all(plan.slot in finished for plan in plans):
                return
            if any(plan.slot not in finished for plan in batch):
                setbacks += 1
                await trio.sleep(1)
        raise CommandFailed("its plans never settled")

    async def _carry_out(self, plans: Sequence[Plan]) -> set[SlotId]:
        """Have the Publisher carry out plans. Returns the slots that need no new plan."""
        try:
            # The Publisher has a deadline of its own.
            setbacks = await self.publisher.ask(CarryOut, plans, timeout=inf)
        except NoReply as error:
            raise CommandFailed(str(error)) from None
        for plan, setback in zip(plans, setbacks, strict=True):
            if isinstance(setback, Suspend):
                self.source.suspensions.add(plan.slot, setback.reason)
                self.problems.append(setback.reason)
        return {plan.slot for plan, setback in zip(plans, setbacks, strict=True) if not setback}

    async def _plans(self) -> list[Plan]:
        config = self.config
        try:
            snapshot = await self.source.read()
        except SetupFailed as failure:
            raise CommandFailed(str(failure)) from None
        entries = getattr(config, self.strategy)
        reasons = (why_unquotable(snapshot, entry.market_id, entry.limits) for entry in entries)
        self.problems = [reason for reason in reasons if reason and not is_intended(reason)]
        kind = (
            Planner if self.strategy == "ladder" else partial(BootstrapPlanner, ledger=self.ledger)
        )
        planner = kind(entries=entries, maker=config.maker, configured=config.slots)
        plans = [plan for plan in planner.plans(snapshot) if not plan.rests]
        self.problems += filter(None, (outlook.problem for outlook in planner.outlooks.values()))
        return plans


def _report(strategy: Strategy, problems: Sequence[str]) -> int:
    for reason in problems:
        emit("market.unquoted", f"a market is not quoted: {reason}", "error", reason=reason)
    message = f"the {strategy} cycle is done; any offers stay up until they expire"
    emit("cycle.done", message, strategy=strategy)
    return 1 if problems else 0
