"""One endpoint's budget of calls: what has been spent of it, and who goes next."""

from collections import deque
from itertools import takewhile
from math import ceil, inf

import trio
from attrs import define

from botkit.chain.rpc.limits import Limit, RpcLimits
from botkit.events import emit

WINDOW_SECONDS = 1.1  # the provider's second is not quite ours
_HISTORY_SECONDS = 60
_ORDINARY_SHARE = 0.8  # the rest is always free for the cancel path
_REQUESTS_PER_WINDOW = 3  # so that a refusal of a whole request still shows how much was served
_FRESH_LESSON_SECONDS = 5


@define(eq=False)
class Spend:
    """One request's calls, and how many of them are known to have been refused."""

    at: float
    calls: int
    refused: int = 0

    @property
    def served(self) -> int:
        return self.calls - self.refused


class Budget:
    """Paces calls to the limits that were stated or learned. Urgent calls go first."""

    def __init__(self, name: str, stated: RpcLimits) -> None:
        self._name = name
        self._rate = Limit(stated.calls_per_second)
        self._minute_rate = Limit(inf, step_seconds=_HISTORY_SECONDS)
        self._batch = Limit(stated.batch_calls)
        self._log_blocks = Limit(stated.log_blocks)
        self._spends: deque[Spend] = deque()
        self._queue, self._urgent_queue = trio.Lock(), trio.Lock()

    @property
    def log_blocks(self) -> int:
        """The widest range of logs to ask for now."""
        return int(self._log_blocks.at(trio.current_time()))

    @property
    def recent_calls(self) -> int:
        """The calls sent in about the last second."""
        return sum(spend.calls for spend in self._window())

    @property
    def served_last_minute(self) -> int:
        since = trio.current_time() - _HISTORY_SECONDS
        return sum(spend.served for spend in self._spends if spend.at > since)

    async def take(self, wanted: int, *, urgent: bool) -> Spend:
        """Wait until a request may go. It may hold fewer calls than `wanted`."""
        wanted = min(wanted, int(self._batch.at(trio.current_time())))
        if self._allowance(urgent) == inf:
            return self._spend(wanted)
        async with self._urgent_queue if urgent else self._queue:
            while (allowance := self._allowance(urgent)) < inf:
                calls = min(wanted, ceil(allowance / _REQUESTS_PER_WINDOW))
                window = self._window()
                if not urgent and self._urgent_queue.locked():
                    await trio.sleep(WINDOW_SECONDS / 10)
                elif window and sum(spend.calls for spend in window) + calls > allowance:
                    await trio.sleep_until(window[-1].at + WINDOW_SECONDS)
                else:
                    return self._spend(calls)
        return self._spend(wanted)

    def estimate_rate(self, refused: Spend) -> float:
        """What the endpoint seems to allow, given a request that it has just refused."""
        served = sum(spend.served for spend in self._window())
        # If all of it was refused, there may have been room for any part of it.
        estimate = served if refused.served else served + refused.calls // 2
        if refused.at > self._rate.learned_at:  # it kept to the limit, which is thus too high
            return min(estimate, 0.8 * self._rate.at(refused.at))
        return estimate

    def lower_rate(self, calls_per_second: float) -> None:
        self._rate = self._lowered(self._rate, calls_per_second, "calls a second")

    def lower_minute_rate(self, calls: int) -> None:
        self._minute_rate = self._lowered(self._minute_rate, calls, "calls a minute")

    def lower_batch(self, calls: int) -> None:
        self._batch = self._lowered(self._batch, calls, "calls a batch")

    def lower_log_blocks(self, blocks: int) -> None:
        self._log_blocks = self._lowered(self._log_blocks, blocks, "blocks of logs a call")

    def _lowered(self, limit: Limit, to: float, unit: str) -> Limit:
        now = trio.current_time()
        lowered = limit.lowered(to, now)
        message = f"{self._name} refused a request; keeping to {lowered.learned:,.0f} {unit}"
        fields = {"provider": self._name, "limit": int(lowered.learned), "unit": unit}
        emit("rpc.limit", message, "debug", **fields)
        return lowered

    def _allowance(self, urgent: bool) -> float:
        now = trio.current_time()
        if not urgent:
            spread_out = self._minute_rate.at(now) * WINDOW_SECONDS / _HISTORY_SECONDS
            return _ORDINARY_SHARE * min(self._rate.at(now), spread_out)
        # An old lesson may have been a blip's, and that must not slow a cancel down.
        fresh = now - self._rate.learned_at < _FRESH_LESSON_SECONDS
        return self._rate.at(now) if fresh else self._rate.most

    def _window(self) -> list[Spend]:
        """Newest first."""
        now = trio.current_time()
        newest_first = reversed(self._spends)
        return list(takewhile(lambda spend: now < spend.at + WINDOW_SECONDS, newest_first))

    def _spend(self, calls: int) -> Spend:
        self._spends.append(spend := Spend(trio.current_time(), calls))
        while self._spends[0].at < spend.at - _HISTORY_SECONDS:
            self._spends.popleft()
        return spend
