"""The actors that turn each snapshot into plans."""

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from typing import Generic, TypeVar

from attrs import define, evolve

from botkit import Actor, Address, Mailbox, emit
from botkit.abi import short
from bots.quoter.ledger import Ledger
from bots.quoter.policies import (
    Book,
    BootstrapSettings,
    Capacities,
    LadderSettings,
    Maker,
    MarketView,
    Plan,
    Quote,
    Snapshot,
    generate,
    plan_bootstrap,
    plan_ladder,
)
from bots.quoter.policies.bootstrap import reached
from bots.quoter.policies.decision import Slot, obstacle, plan_strays
from bots.quoter.policies.state import SlotId

S = TypeVar("S", LadderSettings, BootstrapSettings)

_Policy = Callable[[Snapshot, int], Plan | None]  # of a snapshot and a target rate


@define(kw_only=True)
class _Planner(Actor[Snapshot], Generic[S]):
    """Plans each of its `entries` as if the plans before it were done, so that they share the caps.

    The snapshot goes on to the `following` planner in the same way. `configured` is every strategy
    in every market, this planner's or not; any other tree of the bot's is withdrawn.
    """

    mailbox = Mailbox(1, overflow="drop_oldest")
    message_deadline_seconds = 60  # it waits for no provider

    entries: Sequence[S]
    maker: Maker
    configured: Collection[SlotId]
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
        """The withdrawal of any strays, and then one plan for each entry, even if it is to rest."""
        if withdrawal := plan_strays(snapshot, self.configured):
            yield withdrawal
            snapshot = snapshot.after(withdrawal)
        for settings in self.entries:
            plan = self._plan(settings, snapshot) or Slot(settings, snapshot).rest()
            yield plan
            snapshot = snapshot.after(plan)

    def target_bps(self, settings: S, view: MarketView) -> int:
        """The rate to quote around, before any premium. Override it to lean with inventory.

        It is asked with an empty `view.book`, and again with the real one if that answer calls for
        new offers, so keep it a pure function.
        """
        rate = settings.target_rate.hardcoded_rate_bps or view.reference_rate_bps
        assert rate is not None
        return rate

    def _plan(self, settings: S, snapshot: Snapshot) -> Plan | None:
        market_id = settings.market_id
        if reason := obstacle(snapshot, market_id, settings.limits):
            return Slot(settings, snapshot).withdraw(reason)
        if snapshot.markets[market_id].stale:
            return None
        policy = self._policy(settings, snapshot)

        def revise(book: Book) -> Plan | None:
            view = evolve(snapshot.markets[market_id], book=book)
            with_book = evolve(snapshot, markets={**snapshot.markets, market_id: view})
            return policy(with_book, self.target_bps(settings, view))

        # A book only ever takes offers away. What rests without one needs none read.
        plan = policy(snapshot, self.target_bps(settings, snapshot.markets[market_id]))
        return evolve(plan, revise=revise) if plan and plan.tree else plan

    def _policy(self, settings: S, snapshot: Snapshot) -> _Policy:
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

    def _policy(self, settings: LadderSettings, snapshot: Snapshot) -> _Policy:
        return lambda state, target: plan_ladder(settings, state, self.maker, target, self.design)


@define(kw_only=True)
class BootstrapPlanner(_Planner[BootstrapSettings]):
    """Plans each market's bootstrap offer."""

    ledger: Ledger

    def _policy(self, settings: BootstrapSettings, snapshot: Snapshot) -> _Policy:
        market_id = settings.market_id
        done = self.ledger.has_reached(market_id, settings.credit_target)
        if not done and reached(settings, snapshot.markets[market_id].credit):
            self.ledger.note_reached(market_id, settings.credit_target)
            emit("bootstrap.reached", f"{short(market_id)} has its credit", market=market_id)
        plan = partial(plan_bootstrap, settings, reached_before=done)
        return lambda state, target: plan(state, self.maker, target)
