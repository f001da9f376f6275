"""What a supervisor does while its actors are down: clean up, keep looking, and probe."""

from collections.abc import Awaitable, Callable
from itertools import count

import trio
from attrs import define, field

from botkit.actors.errors import Halt, Outage, leaves
from botkit.actors.policies import Recovery, ResumePolicy, doubled
from botkit.events import describe, emit
from botkit.runtime import now
from botkit.secrets import scrub

_LONGEST_PROBE_SECONDS = 600


@define(kw_only=True)
class Caretaker:
    """Calls a supervisor's `cleanup`, `still_clean` and probes, and lets no failure of them out.

    A `Halt` that one raises goes to `halt`. `clean_at` is the Unix time at which things were last
    seen to be clean.
    """

    name: str
    cleanup: Callable[[], Awaitable[object]] | None
    still_clean: Callable[[], Awaitable[bool]] | None
    recheck_seconds: float
    probe: Callable[[], Awaitable[None]]
    policy: ResumePolicy
    halt: Callable[[str], None]
    clean_at: float | None = field(default=None, init=False)
    _recovery: Recovery | None = field(default=None, init=False)

    async def clean_up(self) -> None:
        """Call `cleanup` until it succeeds. There is no limit, as offers may be live until then."""
        if self.cleanup:
            await self._until_it_returns(self.cleanup)
            emit("cleanup.confirmed", f"{self.name} is cleaned up", supervisor=self.name)
        self.clean_at = now()

    async def look_once_more(self) -> bool:
        """Whether the clean-up still holds. `still_clean` is tried until it gives an answer."""
        return self.still_clean is None or bool(await self._until_it_returns(self.still_clean))

    async def until_undone(self) -> None:
        """Return when `still_clean` returns False. If it raises, it is only asked again later."""
        while self.still_clean:
            await trio.sleep(self.recheck_seconds)
            began = now()
            clean, error = await self._attempt(self.still_clean)
            if clean:
                self.clean_at = began
            elif not error:
                return
        await trio.sleep_forever()

    async def until_recovered(self) -> None:
        """Return after enough good probes in a row."""
        self._recovery = self.policy.begin(self._recovery, trio.current_time())
        while not self.policy.recovered(self._recovery):
            await trio.sleep_until(self._recovery.probe_at)
            _, error = await self._attempt(self._probe_in_time)
            if error:
                fields = error.fields if isinstance(error, Outage) else {}
                why = scrub(str(error)) if isinstance(error, Outage) else describe(error)
                message = f"{self.name} stays halted: {why}"
                emit("probe.failed", message, "warning", supervisor=self.name, **fields)
            self._recovery = self.policy.probed(self._recovery, not error, trio.current_time())

    async def _probe_in_time(self) -> None:
        with trio.fail_after(_LONGEST_PROBE_SECONDS):
            await self.probe()

    async def _until_it_returns(self, action: Callable[[], Awaitable[object]]) -> object:
        for failures in count():
            result, error = await self._attempt(action)
            if not error:
                break
            message = f"clean-up of {self.name} is not confirmed yet: {describe(error)}"
            emit("cleanup.retry", message, "error", supervisor=self.name)
            await trio.sleep(doubled(0.5, failures, 10))
        return result

    async def _attempt(
        self, action: Callable[[], Awaitable[object]]
    ) -> tuple[object, BaseException | None]:
        """Call `action`, and return its result and its first exception, if it raised any."""
        result, failures = None, list[BaseException]()
        try:
            result = await action()
        except* (Exception, Halt) as group:
            failures = list(leaves(group))
        for failure in failures:
            if isinstance(failure, Halt):
                self.halt(str(failure))
        return result, failures[0] if failures else None
