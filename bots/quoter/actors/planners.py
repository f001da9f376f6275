"""The actors that turn each snapshot into plans."""

from collections.abc import Iterator, Sequence
from typing import Generic, TypeVar

from attrs import define, frozen

from botkit import Actor, Address, Mailbox, emit
from botkit.abi import short, to_hex
from bots.quoter.config import Config
from bots.quoter.desk import Desk
from bots.quoter.policies import (
    BootstrapSettings,
    Capacities,
    LadderSettings,
    MarketView,
    Plan,
    Quote,
    Snapshot,
    generate,
    plan_bootstrap,
    plan_ladder,
)
from bots.quoter.policies.bootstrap import reached
from bots.quoter.policies.decision import Slot, obstacle

S = TypeVar("S", LadderSettings, BootstrapSettings)


@define
class _Planner(Actor[Snapshot], Generic[S]):
    """Each market is planned as if the plans before it were done, so that they share the caps.

    The snapshot goes on to the `following` planner in the same way.
    """

    mailbox = Mailbox(1, overflow="drop_oldest")

    desk: Desk
    publisher: Address[Plan] | None = None
    following: Address[Snapshot] | None = None

    async def receive(self, snapshot: Snapshot) -> None:
        assert self.publisher
        for plan in self.plans(snapshot):
            await self.publisher.send(plan)
            snapshot = snapshot.after(plan)
        if self.following:
            await self.following.send(snapshot)

    def plans(self, snapshot: Snapshot) -> Iterator[Plan]:
        """Each assumes that those before it are carried out. Strays go first."""
        if strays := _strays(self.desk.config, snapshot):
            yield (withdrawal := Plan("stray", b"", "no setting accounts for them", (), strays))
            snapshot = snapshot.after(withdrawal)
        for settings in self._entries():
            view = snapshot.markets[settings.market_id]
            if reason := obstacle(snapshot, settings.market_id, settings.limits):
                plan = Slot(settings, snapshot).withdraw(reason)
            elif view.book:
                plan = self._plan(settings, snapshot, self.target_bps(settings, view))
            else:
                continue
            if plan:
                yield plan
                snapshot = snapshot.after(plan)

    def target_bps(self, settings: S, view: MarketView) -> int:
        """The rate to quote around, before any premium. Override it to lean with inventory."""
        rate = settings.target_rate.hardcoded_rate_bps or view.reference_rate_bps
        assert rate is not None
        return rate

    def _entries(self) -> Sequence[S]:
        raise NotImplementedError

    def _plan(self, settings: S, snapshot: Snapshot, target_bps: int) -> Plan | None:
        raise NotImplementedError


class Planner(_Planner[LadderSettings]):
    """Plans each market's ladder. Whatever a subclass asks for, the Publisher keeps the limits."""

    def design(
        self,
        settings: LadderSettings,
        centre_bps: int,
        capacities: Capacities,
        bootstrap_rate_bps: int | None,
    ) -> Quote:
        """The rungs around a centre. Override it for another shape; keep it a pure function."""
        return generate(settings, centre_bps, capacities, bootstrap_rate_bps)

    def _entries(self) -> Sequence[LadderSettings]:
        return self.desk.config.ladder

    def _plan(self, settings: LadderSettings, snapshot: Snapshot, target_bps: int) -> Plan | None:
        return plan_ladder(settings, snapshot, self.desk.config.maker, target_bps, self.design)


@frozen
class Reached:
    """The journal's note that a market once held this much credit."""

    credit_target: int


@define
class BootstrapPlanner(_Planner[BootstrapSettings]):
    """Plans each market's bootstrap offer."""

    def _entries(self) -> Sequence[BootstrapSettings]:
        return self.desk.config.bootstrap

    def _plan(
        self, settings: BootstrapSettings, snapshot: Snapshot, target_bps: int
    ) -> Plan | None:
        notes, market_id = self.desk.journal.section("bootstrapped", Reached), settings.market_id
        done = notes.get(to_hex(market_id)) == Reached(settings.credit_target)
        if not done and reached(settings, snapshot.markets[market_id].credit):
            notes.note(to_hex(market_id), Reached(settings.credit_target))
            emit("bootstrap.reached", f"{short(market_id)} has its credit", market=market_id)
        maker = self.desk.config.maker
        return plan_bootstrap(settings, snapshot, maker, target_bps, reached_before=done)


def _strays(config: Config, snapshot: Snapshot) -> tuple[bytes, ...]:
    """Adopted groups, and trees of markets that have left the settings."""
    slots = {("ladder", (entry.market_id,)) for entry in config.ladder}
    slots |= {("bootstrap", (entry.market_id,)) for entry in config.bootstrap}
    owned = (each.publication for each in snapshot.standings if each.publication.kind != "unknown")
    return tuple(each.key for each in owned if (each.kind, each.markets) not in slots)
