"""Asks the chain what no log tells: removals, start times, and the orders of polled types."""

from collections.abc import Sequence
from functools import partial
from math import inf
from typing import Never

import trio
from attrs import define, evolve, field

from botkit import Actor, Outage
from botkit.abi import ZERO_ADDRESS
from botkit.chain import Block, CallOutcome, Mark, Rpc
from botkit.reads import ProviderError
from bots.indexer.actors.recorder import Store
from bots.indexer.actors.strangers import ask_strangers
from bots.indexer.cow import contracts
from bots.indexer.cow.orders import Order
from bots.indexer.cow.polls import Refusal, read_poll
from bots.indexer.facts import Checked, Polled
from bots.indexer.policies import Moment, PollVerdict, judge_poll
from bots.indexer.store import work
from bots.indexer.store.rows import tip_of

_SWEEP_SECONDS = 12
_CHECKS_PER_BATCH = 750  # with their cabinets, what one multicall holds
_POLLS_PER_CALL = 25
_POLLS_PER_ROUND = 200
_ROUND_SECONDS = 20
_TURN_SECONDS = 30
_PATIENCE_SECONDS = 120
_LONGEST_INPUT_IN_COMPANY = 2048
_NO_ANSWER = "ComposableCoW does not answer on this chain"


@define
class Poller(Actor[Never]):
    """Reads at the block that the Follower has reached, so that its facts roll back with that."""

    store: Store
    rpc: Rpc
    _failing_since: float = field(default=inf, init=False)
    _turn_began: float = field(default=inf, init=False)

    async def run(self) -> None:
        """A sweep of every generator is made each 12 s. Between sweeps, only new ones are read."""
        await self.store.lead()
        done: Mark | None = None
        swept_at, swept_time, owed = -inf, 0, False
        while True:
            moved = self.store.next_move
            cursor = await self.store.read(lambda rows: rows.cursor)
            tip, began = tip_of(cursor), trio.current_time()
            if tip and tip.number == cursor["head_block"]:
                # By either clock: blocks are seen a little early or late, and a chain can pause.
                sweep = max(tip.timestamp - swept_time, began - swept_at) >= _SWEEP_SECONDS
                due = tip != done or (owed and sweep)
                if due and await self._round(Polled(tip, cursor["rewinds"]), only_new=not sweep):
                    done, owed = tip, not sweep
                    if sweep:
                        swept_at, swept_time = began, tip.timestamp
            with trio.move_on_after(_SWEEP_SECONDS):
                await moved.wait()

    async def probe(self) -> None:
        """At the head, since the cursor stands still in a halt, and its state may be gone."""
        batch = self.rpc.batch(await self.rpc.head(), multicall=True)
        flag = batch.try_call(contracts.is_authorised(ZERO_ADDRESS, bytes(32)))
        await batch.send()
        if flag.value is None:
            raise Outage(_NO_ANSWER)

    async def _round(self, blank: Polled, *, only_new: bool) -> bool:
        """False if the node lacks the block's state: a reorg took it, or it is too new or old."""
        try:
            await self._check(blank, only_new=only_new)
            if not only_new:
                self._failing_since = self._turn_began = inf
            await self._poll(blank, only_new=only_new)
        except ProviderError as error:
            if error.kind not in ("lagging", "pruned"):
                raise
            self._bear(error, blank.at)
            return False
        return True

    def _bear(self, error: ProviderError, at: Mark) -> None:
        time = trio.current_time()
        self._failing_since = min(self._failing_since, time)
        self._turn_began = min(self._turn_began, time)
        if time - self._turn_began >= _TURN_SECONDS:
            self._turn_began = time
            self.rpc.rotate()
        if time - self._failing_since >= _PATIENCE_SECONDS:
            name = self.store.config.chain.name
            awaited = f"a node that has the state of block {at.number:,}"
            raise Outage(f"{name} is waiting for {awaited}: {error}")

    async def _check(self, blank: Polled, *, only_new: bool) -> None:
        at, after = blank.at, ""
        while some := await self.store.read(
            partial(
                work.watched,
                block=at.number,
                after=after,
                most=_CHECKS_PER_BATCH,
                only_new=only_new,
            )
        ):
            after = some[-1].generator_id
            batch = self.rpc.batch(_block(at), multicall=True)
            flags = [
                batch.try_call(contracts.is_authorised(watched.owner, watched.hash))
                for watched in some
            ]
            starts = {
                watched: batch.try_call(contracts.cabinet(watched.owner, watched.hash))
                for watched in some
                if watched.start is not None
            }
            await batch.send()
            # An address with no code succeeds with no data, which is not `false`.
            if None in [flag.value for flag in flags] + [start.value for start in starts.values()]:
                raise Outage(_NO_ANSWER)
            checks = []
            for watched, flag in zip(some, flags, strict=True):
                start = starts[watched].value if watched in starts else None
                if not (flag.value and watched.verified and start == watched.start):
                    checks.append(Checked(watched.creation_id, bool(flag.value), start))
            if checks:
                await self.store.record(evolve(blank, checks=checks))
            if len(some) < _CHECKS_PER_BATCH:
                return

    async def _poll(self, blank: Polled, *, only_new: bool) -> None:
        at, until = blank.at, trio.current_time() + _ROUND_SECONDS
        moment = Moment(at.number, at.timestamp)
        due = await self.store.read(
            partial(work.pollable, at=moment, most=_POLLS_PER_ROUND, only_new=only_new)
        )
        if not due:
            return
        chain = evolve(self.store.config.chain, block_seconds=await self.rpc.block_seconds())
        alone = [
            e for e in due if e.suspect or len(e.params.static_input) > _LONGEST_INPUT_IN_COMPANY
        ]
        together = [each for each in due if each not in alone]
        groups = [
            together[n : n + _POLLS_PER_CALL] for n in range(0, len(together), _POLLS_PER_CALL)
        ]
        groups += [[each] for each in alone]
        for group in groups:  # it grows, by single members of groups that gave no verdict
            verdicts = {}
            for each, outcome in zip(group, await self._outcomes(group, at), strict=True):
                # One handler can spoil the answer for its whole group, so each gets another try.
                if len(group) > 1 and outcome is None:
                    groups.append([each])
                    verdicts[each.creation_id] = PollVerdict(
                        result="unavailable", misses=each.misses, next_time=at.timestamp
                    )
                else:
                    verdicts[each.creation_id] = judge_poll(
                        outcome, each.misses, moment, chain, each.ends_at
                    )
            await self.store.record(
                evolve(blank, verdicts=verdicts, block_seconds=chain.block_seconds)
            )
            if trio.current_time() > until:  # removals must not wait on slow handlers
                return

    async def _outcomes(
        self, group: Sequence[work.Pollable], at: Mark
    ) -> list[Order | Refusal | None]:
        def is_final(outcome: CallOutcome) -> bool:
            """A call that ran out of gas, perhaps a neighbour's doing, gives no reason."""
            return len(group) == 1 or read_poll(outcome.succeeded, outcome.data) != Refusal()

        calls = [contracts.poll(generator.owner, generator.params) for generator in group]
        outcomes = await ask_strangers(self.rpc, _block(at), calls, is_final=is_final)
        return [
            read_poll(outcome.succeeded, outcome.data) if outcome else None for outcome in outcomes
        ]


def _block(mark: Mark) -> Block:
    return Block(mark.number, mark.hash, b"", mark.timestamp, 0)
