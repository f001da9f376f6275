"""Asks the chain what no log tells: removals, start times, and the orders of polled types."""

from collections.abc import Sequence
from functools import partial
from math import inf
from typing import Never

import trio
from attrs import define, evolve, field

from botkit import Actor
from botkit.abi import from_hex
from botkit.chain import Mark, Rpc
from botkit.reads import ProviderError
from bots.indexer.actors.call_blocks import CallBlockChooser
from bots.indexer.actors.checking import CreationChecker, block_of
from bots.indexer.actors.store import Store
from bots.indexer.clients import LATEST_CALLS_SECONDS, authorisations, handlers
from bots.indexer.cow import contracts
from bots.indexer.facts import Polled
from bots.indexer.policies import Moment, PollVerdict, judge_poll
from bots.indexer.store import work
from bots.indexer.store.work import Pollable, is_due

_IDLE_SECONDS = 4
_POLL_SECONDS = 12
_POLLS_PER_CALL = 25
_POLLS_PER_ROUND = 200
_ROUND_SECONDS = 8
_LONGEST_GROUPED_INPUT_BYTES = 2048


@define
class Poller(Actor[Never]):
    """Checks generators against the contract, and polls the handlers of polled types.

    It reads only at blocks that the Follower has stored, so that its facts roll back with those.
    """

    store: Store
    rpc: Rpc
    _polled_time: float = field(default=-inf, init=False)

    async def run(self) -> None:
        store, name = self.store, self.store.config.chain.name
        checker = CreationChecker(store, self.rpc, (await store.lead()).rewinds)
        chooser, done = CallBlockChooser(self.rpc, name), None
        while True:
            changed, cursor = store.next_change, store.cursor
            if cursor.rewinds != checker.rewinds:
                checker, self._polled_time = CreationChecker(store, self.rpc, cursor.rewinds), -inf
            if cursor.is_at_head and done != (cursor.block, cursor.rewinds):
                at = chooser.choose(cursor)
                try:
                    if await checker.round(at):
                        chooser.served()
                    await self._poll(at, cursor.rewinds)
                except ProviderError as error:
                    if error.kind not in ("lagging", "pruned"):
                        raise
                    # The node is right to lack a block that a reorg has taken.
                    if store.cursor.rewinds != cursor.rewinds or chooser.refused(error, at):
                        continue
                done = cursor.block, cursor.rewinds
            with trio.move_on_after(_IDLE_SECONDS) as wait:
                await changed.wait()
            if wait.cancelled_caught:  # some things fall due by the clock
                done = None

    async def probe(self) -> None:
        """Near the head, since the cursor stands still in a halt, and its state may be gone."""
        head = await self.rpc.head()
        try:
            await authorisations.probe(self.rpc, head)
        except ProviderError as error:
            if error.kind != "lagging":
                raise
            older = await self.rpc.block_at(head.timestamp - LATEST_CALLS_SECONDS)
            await authorisations.probe(self.rpc, older)

    async def _poll(self, at: Mark, rewinds: int) -> None:
        """One round each 12 s, unless some have never been polled."""
        moment, due_at = Moment(at.number, at.timestamp), self.store.agenda.polls_at
        has_rested = at.timestamp - self._polled_time >= _POLL_SECONDS
        if not (is_due(due_at, at.timestamp) and (has_rested or due_at == 0)):
            return
        until = trio.current_time() + _ROUND_SECONDS
        due = await self.store.read(partial(work.pollable, at=moment, most=_POLLS_PER_ROUND))
        chain = evolve(self.store.config.chain, block_seconds=await self.rpc.block_seconds())
        groups, verdicts = _grouped(due), dict[str, PollVerdict]()
        for group in groups:  # it grows, by single members of groups that gave no verdict
            calls = [
                contracts.poll(from_hex(g.owner), g.params, [from_hex(n) for n in g.proof or ()])
                for g in group
            ]
            outcomes = await handlers.poll(self.rpc, block_of(at), calls)
            for polled, outcome in zip(group, outcomes, strict=True):
                # One handler can spoil the answer for its whole group, so each gets another try.
                if len(group) > 1 and outcome is None:
                    groups.append([polled])
                    verdicts[polled.creation_id] = PollVerdict(
                        result="unavailable", misses=polled.misses, next_time=at.timestamp
                    )
                else:
                    verdicts[polled.creation_id] = judge_poll(
                        outcome, polled.misses, moment, chain, polled.ends_at, polled.last_result
                    )
            if trio.current_time() > until:  # removals must not wait on slow handlers
                break
        if verdicts:
            await self.store.record(Polled(rewinds, moment, verdicts))
        self._polled_time = at.timestamp


def _grouped(due: Sequence[Pollable]) -> list[list[Pollable]]:
    """Split polls into multicalls. One that may burn all the gas, or is huge, goes alone."""
    together, alone = list[Pollable](), list[Pollable]()
    for polled in due:
        is_suspect = polled.last_result in ("undecodable", "unavailable")
        is_huge = len(polled.params.static_input) > _LONGEST_GROUPED_INPUT_BYTES
        (alone if is_suspect or is_huge else together).append(polled)
    starts = range(0, len(together), _POLLS_PER_CALL)
    return [together[start : start + _POLLS_PER_CALL] for start in starts] + [[p] for p in alone]
