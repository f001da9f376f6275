"""Everything outside a bot: its chain, its providers, its market, and what must hold there."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from random import Random
from typing import Any, ClassVar

import httpx
import trio

from botkit.config import ConfigError
from botkit.events import Event, emit
from botkit.ops import CommandFailed
from botkit.ops.web import Handler
from botkit.testing.drills.deadlines import Deadline
from botkit.testing.drills.history import FaultHistory
from botkit.testing.drills.paths import SUPERVISION_PATHS, TRANSACTION_PATHS, Paths
from botkit.testing.drills.schedule import Scenario
from botkit.testing.node.chain import Node
from botkit.testing.node.rpc_server import RpcServer
from botkit.testing.process import Process
from botkit.testing.provider import Fault, Provider, rate_limited


class Sandbox:
    """The world outside a bot, as an HTTP handler. It gives the bot `demo`, `sandbox` and `drill`.

    In a subclass, set the scene in `__init__`, write `settings`, and judge the bot in `violations`,
    `deadlines` and `shortfall`. Those must read the chain, the faults or what the bot has stored,
    and never take the bot's word.

    Args:
        rng: The only source of chance. With any other, a seed would not replay.
        scenario: The name of the drill, or None outside one.
        node: The chain. By default it is an empty one, with the id 31337.
    """

    settings_file: ClassVar[str] = "settings.yaml"
    """The file that `--config` names."""
    scenarios: ClassVar[Mapping[str, Scenario]] = {"mixed": Scenario()}
    recovery_seconds: float = 1200
    """How soon after the last fault a drill expects no `shortfall`. Resuming may take 15 min."""
    rare_paths: ClassVar[Paths] = {**SUPERVISION_PATHS, **TRANSACTION_PATHS}
    """What a drill's coverage counts: for each name, an event's name or a test of an event."""

    def __init__(self, rng: Random, scenario: str | None = None, node: Node | None = None) -> None:
        self.rng = rng
        self.scenario = scenario
        self.node = node or Node(chain_id=31337)
        self.node.bystander = True
        self.rpc = RpcServer(self.node)
        self.providers = {"rpc": Provider(self.rpc)}
        self.url_key = rng.randbytes(12).hex()
        self.secrets = [self.url_key]
        """Text that must never appear in the bot's events."""
        self.accounts: list[bytes] = []
        """The addresses that the bot sends from. Their nonces must have no gap."""
        self.faults = FaultHistory()
        self._prefixes: dict[str, str] = {}

    @classmethod
    def configured(cls, path: Path, environ: Mapping[str, str]) -> type["Sandbox"]:
        """A subclass whose bot goes by the strategy in an operator's file, for `drill --config`.

        It must use none of the file's URLs or keys, and need none of its variables. Raises
        `ConfigError` if the strategy is at fault, or, by default, to refuse the option.
        """
        raise ConfigError(
            f"--config: {cls.__name__} drills only its own settings, as it has no `configured`"
        )

    def add_provider(self, name: str, prefix: str, handler: Handler) -> Provider:
        """Send requests whose path starts with `prefix` to `handler`. The rest go to the node."""
        self._prefixes[prefix] = name
        self.providers[name] = Provider(handler)
        return self.providers[name]

    def rpc_url(self, origin: str) -> str:
        """The node's URL. Like a real provider's, it has a secret key in its path."""
        return f"{origin}/rpc/{self.url_key}"

    def settings(self, origin: str) -> str:
        """The text of `settings_file`, for a sandbox that is served at `origin`."""
        raise NotImplementedError(f"{type(self).__name__} needs `def settings(self, origin)`")

    def trade(self) -> None:
        """Have others in the market do one thing, chosen by `rng`."""

    def violations(self, process: Process, event: Event | None) -> Iterable[str]:
        """A message for each rule that the bot has broken.

        A drill calls it after each of the bot's events, and between them with an `event` of None.
        """
        return ()

    def deadlines(self, process: Process) -> Iterable[Deadline]:
        """What must become true in time. A drill calls it once, and then times each deadline."""
        return ()

    def chain_is_reachable(self) -> bool:
        """Whether a transaction sent to the first node would be mined, and be seen to be."""
        node, server = self.node, self.rpc
        mining = not node.least_tip_wei and node.base_fee_wei == node.usual_base_fee_wei
        behind = server.lag_blocks or server.frozen_at is not None
        sending = not (server.drop_sends or server.send_error)
        return mining and sending and not behind and self.providers["rpc"].is_well

    def excuses_unclean_stop(self, process: Process) -> bool:
        """Whether the bot is right to end a drill unclean, as when it names another's offers."""
        return False

    def shortfall(self, process: Process) -> str | None:
        """How the bot is failing to do its job just now, if it is."""
        return None

    def state(self) -> Any:
        """What `GET /sandbox/state` answers."""
        return {"block": self.node.sync().number}

    async def demo(self, process: Process) -> None:
        """The story that `demo` tells of a running bot. It is stopped afterwards."""
        rpc = self.providers["rpc"]
        await trio.sleep(30)
        if halts := process.events.named("bot.halted"):
            raise CommandFailed(f"the demo has caused no fault yet, but {halts[0].message}")
        self.narrate("the node answers one request with a 503")
        rpc.fail_next(503)
        await process.events.next("read.retry")
        await trio.sleep(30)
        self.narrate("the node goes down")
        rpc.fail(503)
        await process.events.next("bot.halted")
        await trio.sleep(3)
        self.narrate("the node comes back")
        rpc.recover()
        await process.events.next("bot.resumed")
        await trio.sleep(30)

    def narrate(self, message: str) -> None:
        """Put what the sandbox does into the demo's timeline."""
        emit("sandbox", message)

    async def __call__(self, request: httpx.Request) -> httpx.Response:
        """Pass a request to its provider, or to the controls under `/sandbox/`."""
        path = request.url.path
        if path.startswith("/sandbox/"):
            return self._control(request.method, path.removeprefix("/sandbox/"), request.url.params)
        names = (name for prefix, name in self._prefixes.items() if path.startswith(prefix))
        return await self.providers[next(names, "rpc")](request)

    def _control(self, method: str, action: str, params: Mapping[str, str]) -> httpx.Response:
        self.node.sync()
        try:
            match method, action:
                case "GET", "state":
                    return httpx.Response(200, json=self.state())
                case "POST", "trade":
                    self.trade()
                case "POST", "fail" if "count" in params:
                    count = min(int(params["count"]), 10_000)
                    self.providers[params["provider"]].fail_next(*[_fault(params)] * count)
                case "POST", "fail":
                    seconds = float(params.get("seconds", "inf"))
                    self.providers[params["provider"]].fail(_fault(params), seconds=seconds)
                case "POST", "recover":
                    for provider in self.providers.values():
                        provider.recover()
                case _:
                    raise LookupError(action)
        except (ValueError, LookupError):
            usage = (
                "GET /sandbox/state\nPOST /sandbox/trade\nPOST /sandbox/recover\n"
                f"POST /sandbox/fail?provider={'|'.join(self.providers)}"
                "[&status=503][&retry_after=N][&count=N|&seconds=N]\n"
            )
            return httpx.Response(400, text=usage)
        return httpx.Response(200, json={"done": action})


def _fault(params: Mapping[str, str]) -> Fault:
    if "retry_after" in params:
        return rate_limited(int(params["retry_after"]))
    if not 400 <= (status := int(params.get("status", 503))) < 600:
        raise ValueError(status)
    return status
