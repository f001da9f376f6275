"""The one place where reads are retried, and fail over from one URL to the next."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from math import inf
from typing import TypeVar

import trio
from attrs import define, field

from botkit import runtime
from botkit.events import Event, ReadRetry, ReadUnavailable, report
from botkit.reads.endpoint import Endpoint
from botkit.reads.errors import ProviderError
from botkit.reads.policy import RetryPolicy

T = TypeVar("T")


@define
class Failover:
    """Stays with the first of `endpoints` until it fails, and tries each other before it waits.

    One that is silent is the exception. Asking it may cost a whole timeout, so it is tried only
    once those that answer have had all their attempts.

    With `cooldowns`, what remains of a `Retry-After` when a read gives up is a time in which that
    endpoint is not asked. A `background` one obeys everyone's cooldowns, but those that it starts
    bind only itself. It reports its failures only as `read.background`, at debug level.
    """

    name: str
    endpoints: list[Endpoint]
    policy: RetryPolicy
    cooldowns: bool
    background: bool = False
    own_cooldowns: dict[Endpoint, float] = field(factory=dict)  # when each ends, if `background`

    def demote(self, endpoint: Endpoint) -> None:
        """Make an endpoint the last to be tried."""
        self.endpoints.remove(endpoint)
        self.endpoints.append(endpoint)

    async def run(
        self, attempt: Callable[[Endpoint], Awaitable[T]], *, label: str | None = None
    ) -> T:
        """What `attempt` returns or, once the policy gives up, its last `ProviderError`.

        An earlier one of kind `lagging` is raised instead, since a caller can wait for a node that
        is behind, and a blip must not turn that into an outage.
        """
        began, attempts = trio.current_time(), 0
        lagging: ProviderError | None = None
        failures: dict[Endpoint, tuple[ProviderError, float]] = {}
        endpoint, *untried = await self._usable_or_raise()
        while True:
            try:
                return await attempt(endpoint)
            except ProviderError as failure:
                error, attempts = failure, attempts + 1
            lagging = error if error.kind == "lagging" else lagging
            self.demote(failed := endpoint)
            for endpoints in (self.endpoints, untried):
                endpoints.sort(key=lambda other: other.is_silent)
            failures[endpoint] = error, trio.current_time()
            may_recover = [other for other in self._usable() if _is_transient(failures.get(other))]
            wait: float | None = None
            if may_recover and (not untried or _is_better(may_recover[0], than=untried[0])):
                endpoint, elapsed = may_recover[0], trio.current_time() - began
                retry_after = failures[endpoint][0].retry_after
                wait = self.policy.wait(attempts, elapsed, retry_after, runtime.draw())
            if untried and wait is None:
                endpoint, wait = untried.pop(0), 0
                if endpoint.is_silent:  # it is now the best hope, of other reads too
                    self.demote(failed)
            fields = {"attempt": attempts, **({"endpoint": label} if label else {}), **error.fields}
            if wait is None:
                self._start_cooldowns(failures)
                message = f"{error}; giving up after attempt {attempts}"
                name = self.policy.unavailable_event
                self._report(ReadUnavailable(runtime.now(), "error", name, message, fields))
                raise lagging or error
            message = f"{error}; retrying in {wait:.2f} s"
            name, fields = self.policy.retry_event, {"wait_seconds": round(wait, 3), **fields}
            self._report(ReadRetry(runtime.now(), "warning", name, message, fields))
            await trio.sleep(wait)

    def _report(self, event: Event) -> None:
        if self.background:
            event = Event(event.time, "debug", "read.background", event.message, event.fields)
        report(event)

    def _usable(self) -> Sequence[Endpoint]:
        if not self.cooldowns:
            return self.endpoints
        time = trio.current_time()
        return [endpoint for endpoint in self.endpoints if self._cool_until(endpoint) <= time]

    async def _usable_or_raise(self) -> Sequence[Endpoint]:
        if usable := self._usable():
            return usable
        left = min(map(self._cool_until, self.endpoints)) - trio.current_time()
        await trio.lowlevel.checkpoint()
        raise ProviderError(self.name, "cooldown", retry_after=left)

    def _start_cooldowns(self, failures: Mapping[Endpoint, tuple[ProviderError, float]]) -> None:
        for endpoint, (error, failed_at) in failures.items():
            if not (self.cooldowns and error.retry_after):
                continue
            until = max(self._cool_until(endpoint), failed_at + error.retry_after)
            if self.background:
                self.own_cooldowns[endpoint] = until
            else:
                endpoint.cool_until = until

    def _cool_until(self, endpoint: Endpoint) -> float:
        return max(endpoint.cool_until, self.own_cooldowns.get(endpoint, -inf))


def _is_better(endpoint: Endpoint, *, than: Endpoint) -> bool:
    return than.is_silent and not endpoint.is_silent


def _is_transient(failure: tuple[ProviderError, float] | None) -> bool:
    return failure is not None and failure[0].transient


async def offer_to_all(
    endpoints: Sequence[Endpoint], attempt: Callable[[Endpoint], Awaitable[T]]
) -> T:
    """Make one attempt on every endpoint at once, since any one may accept a write and lose it.

    The others get a second more once one has succeeded.
    """
    results, errors = list[T](), list[ProviderError]()

    async def offer(endpoint: Endpoint) -> None:
        try:
            results.append(await attempt(endpoint))
        except ProviderError as error:
            errors.append(error)
        else:
            scope = nursery.cancel_scope
            scope.deadline = min(scope.deadline, trio.current_time() + 1)

    async with trio.open_nursery() as nursery:
        for endpoint in endpoints:
            nursery.start_soon(offer, endpoint)
    if not results:
        raise max(errors, key=lambda error: error.code is not None)  # a node's own answer says most
    return results[0]
