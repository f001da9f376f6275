"""The plans that wait for the Publisher."""

import trio
from attrs import define, field

from bots.quoter.clients.api import MorphoApi
from bots.quoter.policies import Plan
from bots.quoter.policies.settings import SlotId

MOST_TREES_AT_ONCE = 16  # as many transactions as geth's pool promises to keep for one account
_REQUESTS_PER_TREE = 5  # its validation, and both sides of the book before and after the cancel


def trees_at_once(api: MorphoApi) -> int:
    """How many trees to work on side by side.

    It is no more than the API's pace can serve now. Any more would leave their markets empty after
    the cancel while they waited for a request, and would all grow old together.
    """
    return max(1, int(min(MOST_TREES_AT_ONCE, api.http.spare_requests / _REQUESTS_PER_TREE)))


@define
class PlanQueue:
    """Keeps the newest plan of each strategy and market, in the order that they began to wait.

    The Publisher works on one plan for each slot at a time, and on a limited number of new trees.
    A plan that only withdraws or shrinks offers does not wait for that limit.
    """

    api: MorphoApi
    _waiting: dict[SlotId, tuple[Plan, float]] = field(factory=dict, init=False)
    _in_progress: dict[SlotId, Plan] = field(factory=dict, init=False)
    _overtaken: set[SlotId] = field(factory=set, init=False)
    _changed: trio.Event = field(factory=trio.Event, init=False)

    def put(self, plan: Plan) -> None:
        if plan.rests:
            self.drop(plan.slot)
            if plan.slot in self._in_progress:
                self._overtaken.add(plan.slot)
        else:
            self._waiting[plan.slot] = plan, trio.current_time()
            self._changed.set()

    def drop(self, slot: SlotId) -> None:
        self._waiting.pop(slot, None)

    async def take(self) -> tuple[Plan, float]:
        """The next plan whose turn has come, and the seconds that it waited. Call `done` after."""
        while not (plan := self._next_due()):
            self._changed = trio.Event()
            await self._changed.wait()
        self._in_progress[plan.slot], received_at = self._waiting.pop(plan.slot)
        return plan, trio.current_time() - received_at

    def is_overtaken(self, plan: Plan) -> bool:
        """Whether a later reading, made while this plan was under way, called for nothing new."""
        return plan.slot in self._overtaken

    def done(self, plan: Plan) -> None:
        del self._in_progress[plan.slot]
        self._overtaken.discard(plan.slot)
        self._changed.set()

    def slots(self) -> set[SlotId]:
        """Those that have a plan waiting or under way."""
        return {*self._waiting, *self._in_progress}

    def _next_due(self) -> Plan | None:
        trees_in_progress = sum(plan.tree is not None for plan in self._in_progress.values())
        has_room = trees_in_progress < trees_at_once(self.api)
        free = (plan for plan, _ in self._waiting.values() if plan.slot not in self._in_progress)
        return next((plan for plan in free if has_room or plan.shrinks or not plan.tree), None)
