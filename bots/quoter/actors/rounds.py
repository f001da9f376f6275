"""Lets the plans of many markets share one cancel, and the reading of the chain that follows it."""

import trio
from attrs import define, evolve, field

from botkit import Address, NoReply, Outage
from bots.quoter.actors.canceller import Cancel
from bots.quoter.clients.chain import ChainReader
from bots.quoter.ledger import Ledger
from bots.quoter.policies import Plan, Snapshot, Standing

_GATHER_SECONDS = 0.25  # how long a round waits for plans that the API is still validating


@define
class Round:
    """Plans whose old trees are cancelled together, and whose new trees are checked together."""

    ledger: Ledger
    plans: list[Plan] = field(factory=list, init=False)
    cancelled: trio.Event = field(factory=trio.Event, init=False)
    _read: trio.Event = field(factory=trio.Event, init=False)
    _snapshot: Snapshot = field(init=False)
    _known_before: set[bytes] = field(init=False)

    async def read_again(self, chain: ChainReader) -> None:
        self._known_before = {publication.key for publication in self.ledger.all()}
        self._snapshot = await chain.snapshot()
        self._read.set()

    async def state_after_the_cancel(self) -> Snapshot:
        """The chain as it was read after the cancel, plus each tree journalled since, untouched.

        The caller must check its tree and journal it without awaiting in between. Then two trees
        can never both count on the same room under a cap.
        """
        await self._read.wait()
        counted = {standing.publication.key for standing in self._snapshot.standings}
        newer = (
            Standing.untouched(publication)
            for publication in self.ledger.all()
            if publication.key not in self._known_before and publication.key not in counted
        )
        return evolve(self._snapshot, standings=(*self._snapshot.standings, *newer))


@define(kw_only=True)
class Rounds:
    """Runs one round after another. A cancel or a reading that fails raises an `Outage` in `run`.

    A plan calls `expect` before it is validated, and then either `join` or `stop_expecting`.
    """

    chain: ChainReader
    ledger: Ledger
    canceller: Address[Cancel]
    patience_seconds: float
    _next: Round = field(init=False)
    _expected: int = field(default=0, init=False)
    _changed: trio.Event = field(factory=trio.Event, init=False)

    def __attrs_post_init__(self) -> None:
        self._next = Round(self.ledger)

    def expect(self) -> None:
        """Have the next round wait a moment for one more plan."""
        self._expected += 1

    def stop_expecting(self) -> None:
        """Stop waiting for a plan that was expected."""
        self._expected -= 1
        self._changed.set()

    def join(self, plan: Plan) -> Round:
        """Add an expected plan to the next round, and return that round."""
        self._next.plans.append(plan)
        self.stop_expecting()
        return self._next

    async def run(self) -> None:
        async with trio.open_nursery() as nursery:
            while True:
                round_ = await self._gather()
                await self._cancel(round_.plans)
                round_.cancelled.set()
                if any(plan.tree for plan in round_.plans):
                    # In its own task, so that a slow reading holds up no later cancel.
                    nursery.start_soon(round_.read_again, self.chain)

    async def _gather(self) -> Round:
        while not self._next.plans:
            await self._next_change()
        with trio.move_on_after(_GATHER_SECONDS):
            while self._expected:
                await self._next_change()
        gathered, self._next = self._next, Round(self.ledger)
        return gathered

    async def _next_change(self) -> None:
        self._changed = trio.Event()
        await self._changed.wait()

    async def _cancel(self, plans: list[Plan]) -> None:
        if reasons := {key: plan.reason for plan in plans for key in plan.replaces}:
            try:
                await self.canceller.ask(
                    Cancel, list(reasons), reasons, timeout=self.patience_seconds
                )
            except NoReply as error:  # the halt's clean-up will find out what became of it
                raise Outage(f"a transaction's outcome is unknown: {error}") from None
