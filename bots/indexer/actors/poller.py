"""Asks the chain what no log tells: removals, start times, and the orders of polled types."""

from collections.abc import Sequence
from functools import partial
from math import inf
from typing import Never

import trio
from attrs import define, evolve

from botkit import Actor, Outage
from botkit.chain import Block, Mark, Rpc
from botkit.reads import ProviderError
from bots.indexer.actors.recorder import Store
from bots.indexer.cow import contracts
from bots.indexer.cow.contracts import Result, multicall
from bots.indexer.cow.orders import Order
from bots.indexer.cow.polls import Refusal, read_poll
from bots.indexer.facts import Checked, Polled
from bots.indexer.policies import Moment, PollVerdict, judge_poll
from bots.indexer.store import work
from bots.indexer.store.rows import trail_of

_SWEEP_SECONDS = 12
_CHECKS_PER_CALL = 125
_POLLS_PER_CALL = 25
_POLLS_PER_ROUND = 200
_ROUND_SECONDS = 20
_CALL_SECONDS = 10
_LONGEST_INPUT_IN_COMPANY = 2048


@define
class Poller(Actor[Never]):
    """Reads at the block that the Follower has reached, so that its facts roll back with that."""

    store: Store
    rpc: Rpc

    async def run(self) -> None:
        await self.store.lead()
        done: Mark | None = None
        swept_at, owed = -inf, False
        while True:
            changed = self.store.next_change
            cursor = await self.store.read(lambda rows: rows.cursor)
            tip = trail_of(cursor).tip
            began = trio.current_time()
            sweep = began - swept_at >= _SWEEP_SECONDS
            if tip and tip.number == cursor["head_block"] and (tip != done or (owed and sweep)):
                try:
                    await self._check(Polled(tip, cursor["rewinds"]), only_new=not sweep)
                    await self._poll(Polled(tip, cursor["rewinds"]))
                except ProviderError as error:
                    if error.kind not in ("lagging", "pruned"):  # else that block is gone, or old
                        raise
                else:
                    done, owed = tip, not sweep
                    swept_at = began if sweep else swept_at
            with trio.move_on_after(_SWEEP_SECONDS):
                await changed.wait()

    async def _check(self, blank: Polled, *, only_new: bool) -> None:
        at, after = blank.at, ""
        while some := await self.store.read(
            partial(
                work.watched, block=at.number, after=after, most=_CHECKS_PER_CALL, only_new=only_new
            )
        ):
            after = some[-1].generator_id
            by_cabinet = [each for each in some if each.start is not None]
            flags = [contracts.is_authorised(each.owner, each.hash) for each in some]
            starts = [contracts.cabinet(each.owner, each.hash) for each in by_cabinet]
            batch = self.rpc.batch(_block(at))
            answer = batch.call(multicall([*flags, *starts]))
            await batch.send()
            # An address with no code succeeds with no data, which is not `false`.
            if any(not each.succeeded or len(each.data) != 32 for each in answer.value):
                raise Outage("ComposableCoW does not answer on this chain")
            words = [int.from_bytes(each.data) for each in answer.value]
            cabinets = dict(zip(by_cabinet, words[len(some) :], strict=True))
            checks = [
                Checked(each.creation_id, bool(flag), cabinets.get(each))
                for each, flag in zip(some, words, strict=False)
                if not (flag and each.verified and cabinets.get(each) == each.start)
            ]
            if checks:
                await self.store.record(evolve(blank, checks=checks))
            if len(some) < _CHECKS_PER_CALL:
                return

    async def _poll(self, blank: Polled) -> None:
        at, until = blank.at, trio.current_time() + _ROUND_SECONDS
        moment = Moment(at.number, at.timestamp)
        due = await self.store.read(partial(work.pollable, at=moment, most=_POLLS_PER_ROUND))
        alone = [
            e for e in due if e.suspect or len(e.params.static_input) > _LONGEST_INPUT_IN_COMPANY
        ]
        together = [each for each in due if each not in alone]
        groups = [
            together[n : n + _POLLS_PER_CALL] for n in range(0, len(together), _POLLS_PER_CALL)
        ]
        groups += [[each] for each in alone]
        for group in groups:  # it grows, by single members of groups that gave no verdict
            verdicts, chain = {}, self.store.config.chain
            for each, outcome in zip(group, await self._outcomes(group, at), strict=True):
                # One handler can burn the gas of all that come after it, so each gets another try.
                if len(group) > 1 and outcome in (None, Refusal()):
                    groups.append([each])
                    verdicts[each.creation_id] = PollVerdict(
                        result="unavailable", misses=each.misses
                    )
                else:
                    verdicts[each.creation_id] = judge_poll(
                        outcome, each.misses, moment, chain, each.ends_at
                    )
            await self.store.record(evolve(blank, verdicts=verdicts))
            if trio.current_time() > until:  # removals must not wait on slow handlers
                return

    async def _outcomes(
        self, group: Sequence[work.Pollable], at: Mark
    ) -> list[Order | Refusal | None]:
        batch = self.rpc.batch(_block(at))
        answer = batch.try_call(
            multicall([contracts.poll(each.owner, each.params) for each in group])
        )
        # A handler can make a node hang, fail or answer at any length. The Follower will notice if
        # the node itself is down.
        try:
            with trio.move_on_after(_CALL_SECONDS):
                await batch.send()
                return [
                    read_poll(each) for each in answer.value or [Result(False, b"")] * len(group)
                ]
        except ProviderError as error:
            if error.status == 429 or error.kind in ("lagging", "pruned", "rate_limit", "cooldown"):
                raise
        return [None] * len(group)


def _block(mark: Mark) -> Block:
    return Block(mark.number, mark.hash, b"", mark.timestamp, 0)
