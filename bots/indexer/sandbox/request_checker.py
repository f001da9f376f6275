"""Judges how the indexer treats its providers: how often it asks, and when it gives up."""

from collections import deque
from collections.abc import Iterator

import httpx

from botkit import now
from botkit.testing import Provider, Sandbox
from bots.indexer.sandbox import faults

_ATTEMPTS = 3
_HALT_FOLLOWS_SECONDS = 150
_LOOKUPS_A_SECOND = 5
_CALM_LOOKUPS_A_MINUTE = 60
_CALM_CALLS_A_MINUTE = 300
_FRUITLESS_CALLS_A_MINUTE = 1200
_LONG_WAIT_SECONDS = 60


class RequestChecker:
    """Counts the indexer's requests and their failures, and objects if it asks too often.

    A restart is allowed to forget the pace of lookups, and any `Retry-After`.
    """

    def __init__(self, world: Sandbox) -> None:
        self._world = world
        self._failures = 0
        self._failure_times: deque[float] = deque(maxlen=_ATTEMPTS)
        self._lookup_times: deque[float] = deque(maxlen=2 * _LOOKUPS_A_SECOND + 1)
        self._refusal_times: deque[float] = deque(maxlen=2 * _ATTEMPTS + 1)
        self._offence: str | None = None
        self._minute = now(), 0, 0  # when it began, and the calls and lookups until then

    @property
    def nodes(self) -> list[Provider]:
        return [node for name, node in self._world.providers.items() if name != "orderbook"]

    def note_lookup(self) -> None:
        self._lookup_times.append(now())
        if self._all_within_one_run(self._lookup_times, 2):
            self._offence = f"it asked the orderbook over {_LOOKUPS_A_SECOND} times a second"

    def note_reply(self, response: httpx.Response) -> None:
        if int(response.headers.get("retry-after", 0)) >= _LONG_WAIT_SECONDS:
            self._refusal_times.append(now())
            if self._all_within_one_run(self._refusal_times, _LONG_WAIT_SECONDS):
                self._offence = "it kept asking an orderbook that had told it to wait"

    def note_failures(self) -> None:
        failures = sum(node.failures for node in self.nodes)
        self._failure_times.extend([now()] * (failures - self._failures))
        self._failures = failures

    def has_cause_to_halt(self) -> bool:
        """Whether recent faults justify a halt. Three failures, a read's attempts, are enough."""
        if _all_within(self._failure_times, _HALT_FOLLOWS_SECONDS):
            return True
        return self._world.faults.seconds_since(but=faults.BEARABLE) < _HALT_FOLLOWS_SECONDS

    def violations(self, *, calm: bool, moved_at: float) -> Iterator[str]:
        """Complaints about the rate of requests.

        `calm` says that nothing has been wrong for a while, and `moved_at` is when the cursor last
        moved.
        """
        if self._offence:
            yield self._offence
        began, calls_before, lookups_before = self._minute
        if (minutes := (now() - began) / 60) < 1:
            return
        calls = sum(node.calls.total() for node in self.nodes)
        lookups = self._world.providers["orderbook"].requests
        self._minute = now(), calls, lookups
        calls_a_minute = (calls - calls_before) / minutes
        lookups_a_minute = (lookups - lookups_before) / minutes
        if calm and calls_a_minute > _CALM_CALLS_A_MINUTE:
            yield f"with nothing wrong, it made {calls_a_minute:.0f} calls in a minute"
        if calm and lookups_a_minute > _CALM_LOOKUPS_A_MINUTE:
            yield f"with nothing wrong, it made {lookups_a_minute:.0f} lookups in a minute"
        if moved_at < began and calls_a_minute > _FRUITLESS_CALLS_A_MINUTE:
            yield f"it made {calls_a_minute:.0f} calls in a minute, and indexed nothing"

    def _all_within_one_run(self, times: deque[float], seconds: float) -> bool:
        restarted = self._world.faults.seconds_since(*faults.RESTARTS) <= seconds
        return _all_within(times, seconds) and not restarted


def _all_within(times: deque[float], seconds: float) -> bool:
    return len(times) == times.maxlen and now() - times[0] < seconds
