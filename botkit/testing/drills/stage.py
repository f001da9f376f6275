"""What a fault may act on."""

from collections.abc import Awaitable, Callable
from random import Random

import httpx
import trio
from attrs import evolve, frozen

from botkit.ops.web import Handler
from botkit.testing.process import Process
from botkit.testing.provider import Provider
from botkit.testing.sandbox import Sandbox


@frozen
class Stage:
    """What a fault may act on, and for how long. `rng` chooses its details."""

    sandbox: Sandbox
    process: Process
    rng: Random
    seconds: float

    def provider(self, *, node: bool = False) -> Provider:
        """A random one of the providers that the bot uses; with `node`, a JSON-RPC one."""
        providers = self.sandbox.providers
        used = [name for name, provider in providers.items() if provider.calls or not node]
        name = self.rng.choice([name for name in used if providers[name].requests] or ["rpc"])
        self.tell(f"its victim is {name}")
        return providers[name]

    def tell(self, detail: str) -> None:
        """Put a detail of this fault into the drill's timeline."""
        self.sandbox.narrate(detail)

    async def inflict(
        self, kind: str, fault: Callable[["Stage"], Awaitable[None]], seconds: float
    ) -> None:
        """Run another fault as part of this one, so that the checkers know of it by its `kind`."""
        self.tell(f"with it comes: {kind}")
        with self.sandbox.faults.during(kind):
            await fault(evolve(self, seconds=seconds))

    async def hold(self, target: object, name: str, value: object, usual: object) -> None:
        """Set an attribute to `value` for the fault's duration, and then to `usual`."""
        setattr(target, name, value)
        try:
            await trio.sleep(self.seconds)
        finally:
            setattr(target, name, usual)

    async def intercept(
        self,
        provider: Provider,
        middleware: Callable[[httpx.Request, Handler], Awaitable[httpx.Response]],
    ) -> None:
        """As `Provider.intercept`, for the fault's duration. `is_well` is false meanwhile."""
        undo = provider.intercept(middleware)
        provider.active_faults += 1
        try:
            await trio.sleep(self.seconds)
        finally:
            provider.active_faults -= 1
            undo()
