"""One endpoint's budget of calls: what has been spent of it, and who goes next."""

from collections import deque
from itertools import takewhile
from math import ceil, inf
from typing import Literal, get_args

import trio
from attrs import define, evolve

from botkit.chain.rpc.limits import Limit, RpcLimits
from botkit.events import emit

Priority = Literal["urgent", "ordinary", "background"]
PRIORITIES: tuple[Priority, ...] = get_args(Priority)  # the highest first

WINDOW_SECONDS = 1.1  # the provider's second is not quite ours
MINUTE_SECONDS = 60
_ORDINARY_SHARE = 0.8  # of a limit; the rest is always free for the cancel path
_BACKGROUND_SHARE = 0.5  # of what ordinary reads may use
_LONGEST_GIVING_WAY_SECONDS = 30  # after which a background request queues as an ordinary one
_REQUESTS_PER_WINDOW = 3  # so that a refusal of a whole request still shows how much was served
_FRESH_LIMIT_SECONDS = 5
_STARVED_SECONDS = 5
_MOST_BLAMED_GROWTH = 4  # a limit that has been outgrown by more is taken to have been lifted


@define(eq=False)
class Spend:
    """One request's calls, and how many of them are known to have been refused."""

    at: float
    calls: int
    priority: Priority
    refused: int = 0

    @property
    def served(self) -> int:
        return self.calls - self.refused


class Budget:
    """Paces calls to the limits that were stated or learned, in order of priority.

    A background request that is refused for its rate slows down only other background requests.
    """

    def __init__(self, name: str, stated: RpcLimits) -> None:
        self._name = name
        self._rate = Limit(stated.calls_per_second)
        self._background_rate = Limit(inf)
        self._sustained_rate = Limit(inf)  # calls a minute, for meters with a long window
        self._batch = Limit(stated.batch_calls)
        self._log_blocks = Limit(stated.log_blocks)
        self._spends: deque[Spend] = deque()
        self._queues = {priority: trio.Lock() for priority in PRIORITIES}

    @property
    def log_blocks(self) -> int:
        """The widest range of logs to ask for now."""
        return int(self._log_blocks.at(trio.current_time()))

    @property
    def recent_calls(self) -> int:
        """The calls sent in about the last second."""
        return sum(spend.calls for spend in self._spent_within(WINDOW_SECONDS))

    def served_within(self, seconds: float) -> list[Spend]:
        """The requests of the last `seconds`, a minute at most, that were not wholly refused."""
        return [spend for spend in self._spent_within(seconds) if spend.served]

    async def take(self, wanted: int, priority: Priority, *, together: int = 1) -> Spend:
        """Wait until a request may go. It may hold fewer calls than `wanted`.

        It holds at least `together` calls, unless the endpoint cannot serve so many at once.
        """
        wanted = min(wanted, int(self._batch.at(trio.current_time())))
        if self._allowance(priority) == inf:
            return self._spend(wanted, priority)
        place = priority
        if priority == "background":
            with trio.move_on_after(_LONGEST_GIVING_WAY_SECONDS):
                return self._spend(await self._wait_for_room(wanted, place, together), priority)
            wanted, place = min(wanted, together), "ordinary"
        return self._spend(await self._wait_for_room(wanted, place, together), priority)

    def estimate_rate(self, refused: Spend) -> float:
        """The calls a second that the endpoint seems to allow, given a request it just refused."""
        served = sum(spend.served for spend in self._spent_within(WINDOW_SECONDS))
        # If all of it was refused, there may have been room for any part of it.
        estimate = served if refused.served else served + refused.calls // 2
        limit = self._background_rate if refused.priority == "background" else self._rate
        if refused.at > limit.learned_at:  # it kept to the limit, which is thus too high
            return min(estimate, 0.8 * limit.at(refused.at))
        return estimate

    def lower_rate(self, calls: float, priority: Priority) -> bool:
        """Keep to so many calls a second, after the refusal of a request of this priority.

        If a meter with a long window is known, and is more likely to blame, keep to that instead.
        Returns whether the next request of this priority is thereby held back.
        """
        now, sustained = trio.current_time(), self._sustained_rate
        if priority == "background":
            unit = "calls a second in the background"
            self._background_rate = self._lowered(self._background_rate, calls, unit)
        elif sustained.learned < sustained.at(now) <= _MOST_BLAMED_GROWTH * sustained.learned:
            self._sustained_rate = self._lowered(sustained, sustained.at(now) / 2, "calls a minute")
        elif now >= sustained.learned_at + sustained.step_seconds:  # else that meter is still full
            self._rate = self._lowered(self._rate, calls, "calls a second")
        return priority != "urgent" or self._rate.learned_at == now

    def lower_sustained_rate(self, calls: int, seconds: float) -> None:
        """Spread calls out for a meter that allows so many `calls` in so many `seconds`.

        That meter explains the refusals which lowered the rate a second, so those are forgotten.
        """
        self._rate = Limit(self._rate.most)
        limit = evolve(self._sustained_rate, step_seconds=min(2 * seconds, MINUTE_SECONDS))
        per_minute = calls * MINUTE_SECONDS / seconds
        self._sustained_rate = self._lowered(limit, per_minute, "calls a minute")

    def lower_batch(self, calls: int) -> None:
        self._batch = self._lowered(self._batch, calls, "calls a batch")

    def lower_log_blocks(self, blocks: int) -> None:
        self._log_blocks = self._lowered(self._log_blocks, blocks, "blocks of logs a call")

    async def _wait_for_room(self, wanted: int, priority: Priority, together: int) -> int:
        """Wait for this priority's turn, and return how many calls may go."""
        higher = [self._queues[other] for other in PRIORITIES[: PRIORITIES.index(priority)]]
        asked_at = trio.current_time()
        async with self._queues[priority]:
            while (allowance := self._allowance(priority)) < inf:
                fewest = together if self._rate.at(trio.current_time()) >= together else 1
                calls = min(wanted, max(fewest, ceil(allowance / _REQUESTS_PER_WINDOW)))
                window = self._spent_within(WINDOW_SECONDS)
                if priority == "ordinary" and self._is_starved(asked_at):
                    return min(wanted, fewest)
                if any(queue.locked() for queue in higher):
                    await trio.sleep(WINDOW_SECONDS / 10)
                elif window and sum(spend.calls for spend in window) + calls > allowance:
                    await trio.sleep_until(window[-1].at + WINDOW_SECONDS)
                else:
                    return calls
        return wanted

    def _is_starved(self, asked_at: float) -> bool:
        """Whether an ordinary read has waited long, while no such read was served.

        The cancel path's polls and retries can fill a small budget for as long as a transaction is
        stuck. A read must go all the same, or its bot would never learn what is wrong.
        """
        if trio.current_time() - asked_at < _STARVED_SECONDS:
            return False
        return not any(
            spend.priority == "ordinary" for spend in self.served_within(_STARVED_SECONDS)
        )

    def _lowered(self, limit: Limit, to: float, unit: str) -> Limit:
        now = trio.current_time()
        lowered = limit.lowered(to, now)
        message = f"{self._name} refused a request; keeping to {lowered.learned:,.0f} {unit}"
        fields = {"provider": self._name, "limit": int(lowered.learned), "unit": unit}
        emit("rpc.limit", message, "debug", **fields)
        return lowered

    def _allowance(self, priority: Priority) -> float:
        """How many calls, of any priority, a window may hold before this priority must wait."""
        now = trio.current_time()
        if priority == "urgent":
            # An old limit may have been learned from a blip, and that must not slow a cancel down.
            fresh = now - self._rate.learned_at < _FRESH_LIMIT_SECONDS
            return self._rate.at(now) if fresh else self._rate.most
        spread_out = self._sustained_rate.at(now) * WINDOW_SECONDS / MINUTE_SECONDS
        rate = min(self._rate.at(now), spread_out)
        if priority == "background":
            rate = _BACKGROUND_SHARE * min(rate, self._background_rate.at(now))
        return _ORDINARY_SHARE * rate

    def _spent_within(self, seconds: float) -> list[Spend]:
        """The requests of the last `seconds`, newest first."""
        now = trio.current_time()
        newest_first = reversed(self._spends)
        return list(takewhile(lambda spend: now < spend.at + seconds, newest_first))

    def _spend(self, calls: int, priority: Priority) -> Spend:
        self._spends.append(spend := Spend(trio.current_time(), calls, priority))
        while self._spends[0].at < spend.at - MINUTE_SECONDS:
            self._spends.popleft()
        return spend
