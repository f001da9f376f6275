"""The actors that turn each snapshot into plans."""

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from typing import Generic, TypeVar

from attrs import define, evolve, field

from botkit import Actor, Address, Gauge, Health, Mailbox, emit
from botkit.abi import short, to_hex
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
)
from bots.quoter.policies.bootstrap import decide_bootstrap, reached
from bots.quoter.policies.decision import Decision, Outlook, SlotState, plan_strays
from bots.quoter.policies.ladder_plan import decide_ladder
from bots.quoter.policies.readiness import EmptySide, empty_sides, shortfalls
from bots.quoter.policies.safety import HALTED, why_unquotable
from bots.quoter.policies.settings import SlotId
from bots.quoter.policies.targets import target_bps

S = TypeVar("S", LadderSettings, BootstrapSettings)

_Policy = Callable[[Snapshot, int], Decision]  # of a snapshot and a target rate


@define(kw_only=True)
class _Planner(Actor[Snapshot], Generic[S]):
    """Turns each snapshot into one plan for each of its `entries`, and sends those on.

    Each entry is planned as if the plans before it were done, so that they share the caps. The
    snapshot goes on to the `following` planner in the same way.
    `configured` has every slot in the settings, whether or not this planner plans it. A tree of
    the bot's in any other slot is a *stray*, and is withdrawn.

    It is not ready while one of its entries falls short of its settings.
    """

    mailbox = Mailbox(1, overflow="drop_oldest")
    message_deadline_seconds = 60  # it waits for no provider

    entries: Sequence[S]
    idle_entries: Sequence[S] = ()
    """Entries that this process does not quote. Their offers go only if their market is halted."""
    maker: Maker
    configured: Collection[SlotId]
    publisher: Address[Plan] | None = None
    following: Address[Snapshot] | None = None
    outlooks: dict[SlotId, Outlook] = field(factory=dict, init=False)
    """How each entry stood when it was last planned."""
    _empty_sides: dict[EmptySide, int] = field(factory=dict, init=False)
    _shortfalls: dict[SlotId, str] = field(factory=dict, init=False)
    _reported: dict[SlotId, str] = field(factory=dict, init=False)

    async def receive(self, snapshot: Snapshot) -> None:
        """Plan each entry from this snapshot, and send the plans to the Publisher."""
        assert self.publisher
        plans = list(self.plans(snapshot))
        self._empty_sides = empty_sides(self.outlooks, snapshot, self._empty_sides)
        self._shortfalls = shortfalls(self.outlooks, self._empty_sides, snapshot.time)
        self._report_limits()
        for plan in plans:
            await self.publisher.send(plan)
            snapshot = snapshot.after(plan)
        if self.following:
            await self.following.send(snapshot)

    def health(self) -> Health:
        """Not ready while some entry is quoted less than its settings ask."""
        for (strategy, market_id), reason in self._shortfalls.items():
            return Health(f"cannot quote its {strategy} in {short(market_id)} in full: {reason}")
        return Health()

    def gauges(self) -> Iterator[Gauge]:
        """`quoter_shortfall`, for each entry."""
        for slot in self.outlooks:
            about, where = "1 while it falls short of its settings", _labels(slot)
            yield Gauge("quoter_shortfall", about, int(slot in self._shortfalls), where)

    def plans(self, snapshot: Snapshot) -> Iterator[Plan]:
        """The withdrawal of any strays, and then one plan for each entry, even if it is to rest."""
        if withdrawal := plan_strays(snapshot, self.configured):
            yield withdrawal
            snapshot = snapshot.after(withdrawal)
        for settings in self.entries:
            decision = self._decide(settings, snapshot)
            self.outlooks[settings.slot] = decision.outlook
            plan = decision.plan or SlotState(settings, snapshot).rest()
            yield plan
            snapshot = snapshot.after(plan)
        for settings in self.idle_entries:
            if (reason := snapshot.markets[settings.market_id].halted) is not None:
                withdrawal = SlotState(settings, snapshot).withdraw(f"{HALTED}: {reason}")
                if withdrawal:
                    yield withdrawal

    def target_bps(self, settings: S, view: MarketView) -> int:
        """The rate to quote around, before any premium. Override it to lean with inventory.

        It is asked with an empty `view.book`, and again with the real one if that answer calls for
        new offers, so keep it a pure function.
        """
        rate = target_bps(settings, view)
        assert rate is not None
        return rate

    def _decide(self, settings: S, snapshot: Snapshot) -> Decision:
        market_id = settings.market_id
        if reason := why_unquotable(snapshot, market_id, settings.limits):
            return Decision(SlotState(settings, snapshot).withdraw(reason))
        if snapshot.markets[market_id].stale:
            return Decision(None)
        policy = self._policy(settings, snapshot)

        def revise(book: Book) -> Plan | None:
            view = evolve(snapshot.markets[market_id], book=book)
            with_book = evolve(snapshot, markets={**snapshot.markets, market_id: view})
            return policy(with_book, self.target_bps(settings, view)).plan

        # The book can only remove offers from a plan, so it is read only if there is a new tree.
        decision = policy(snapshot, self.target_bps(settings, snapshot.markets[market_id]))
        if decision.plan and decision.plan.tree:
            return evolve(decision, plan=evolve(decision.plan, revise=revise))
        return decision

    def _report_limits(self) -> None:
        """Says what limits each entry, whenever that changes."""
        for slot, outlook in self.outlooks.items():
            strategy, market_id = slot
            reason = self._shortfalls.get(slot) or outlook.notice or ""
            name = f"the {strategy} in {short(market_id)}"
            if reason and reason != self._reported.get(slot):
                message = f"{name} is limited: {reason}"
                ready = slot not in self._shortfalls
                emit(
                    "quotes.limited",
                    message,
                    "warning",
                    market=market_id,
                    reason=reason,
                    ready=ready,
                )
            elif not reason and self._reported.get(slot) and outlook.sides:
                emit("quotes.restored", f"{name} is no longer limited", market=market_id)
            self._reported[slot] = reason

    def _policy(self, settings: S, snapshot: Snapshot) -> _Policy:
        raise NotImplementedError


def _labels(slot: SlotId) -> dict[str, str]:
    return {"strategy": slot[0], "market": to_hex(slot[1])}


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
        return lambda state, target: decide_ladder(settings, state, self.maker, target, self.design)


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
        decide = partial(decide_bootstrap, settings, reached_before=done)
        return lambda state, target: decide(state, self.maker, target)
