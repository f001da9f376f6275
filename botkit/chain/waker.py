"""The actor that hears of new blocks and logs by websocket, and wakes those who read them."""

import json
from collections.abc import Sequence
from typing import Never

import trio
from attrs import define, field

from botkit import runtime
from botkit.actors import Actor, Address
from botkit.actors.policies import doubled
from botkit.chain.filters import LogFilter
from botkit.config import ConfigError
from botkit.events import emit
from botkit.reads import Refresh
from botkit.reads.websockets import OPEN_SECONDS, TunnelRefused, open_websocket
from botkit.secrets import Secret

_FIRST_WAIT_SECONDS = 0.5
_LONGEST_WAIT_SECONDS = 60


class _SubscriptionRefused(Exception):
    """The node did not take a subscription."""


@define
class Waker(Actor[Never]):
    """An actor that listens on a websocket, and has a `Reader` or a `Follower` read at once.

    It gives only a hint: nothing that the socket says is passed on, and its subscribers go on
    polling at their own intervals. So a socket that is closed or silent costs time, never a halt.
    It honours the proxy and certificate variables as `HttpClient` does, but takes no SOCKS proxy:
    with one, it says so in `websocket.lost` and connects to nothing.

    Args:
        url: Begins with ws:// or wss://. With None, this does nothing.
        subscribers: Each is sent `Refresh` at every new block.
        logs: If there are any, only these logs wake the subscribers.
        silent_seconds: A socket that says nothing for this long is opened again.
    """

    url: Secret | None
    subscribers: Sequence[Address[Refresh]]
    logs: Sequence[LogFilter] = ()
    silent_seconds: float = 60
    _failures: int = field(default=0, init=False)

    async def run(self) -> None:
        """Listen, and open the socket again whenever it fails.

        Raises:
            ValueError: If the URL is not a websocket's.
        """
        if self.url is None or runtime.current.get().transport:  # a simulation reaches no socket
            return
        if not self.url.reveal().lower().startswith(("ws://", "wss://")):
            raise ValueError("a Waker's URL must begin with ws:// or wss://")
        while True:
            opened_at, why = trio.current_time(), "fell silent"
            try:
                await self._listen(self.url)
            except* _SubscriptionRefused:
                why = "refused the subscription"
            except* TunnelRefused as refusals:
                why = f"was refused by the proxy ({refusals.exceptions[0]})"
            except* ConfigError as problems:
                why = f"cannot be opened ({problems.exceptions[0]})"
            except* Exception:  # the library lets its parsers' errors out, and no hint may halt
                why = "is closed"
            if trio.current_time() > opened_at + _LONGEST_WAIT_SECONDS:
                self._failures = 0
            if self._failures == 0:
                emit("websocket.lost", f"the websocket {why}; polling goes on", "warning")
            await trio.sleep(doubled(_FIRST_WAIT_SECONDS, self._failures, _LONGEST_WAIT_SECONDS))
            self._failures += 1

    async def _listen(self, url: Secret) -> None:
        """Return once the socket has been silent for too long."""
        wanted = [["logs", logs.to_json()] for logs in self.logs] or [["newHeads"]]
        async with open_websocket(url) as socket:
            for number, params in enumerate(wanted):
                call = {"jsonrpc": "2.0", "id": number, "method": "eth_subscribe", "params": params}
                await socket.send_message(json.dumps(call))
            while True:
                with trio.move_on_after(self.silent_seconds) as silence:
                    await self._hear(await socket.get_message())
                if silence.cancelled_caught:
                    if not self.logs:
                        return
                    # Logs may be rare, so silence says nothing until a ping goes unanswered.
                    with trio.move_on_after(OPEN_SECONDS) as unanswered:
                        await socket.ping()
                    if unanswered.cancelled_caught:
                        return

    async def _hear(self, text: str | bytes) -> None:
        try:
            message = json.loads(text)
        except (ValueError, RecursionError):
            raise _SubscriptionRefused from None
        if not isinstance(message, dict) or "error" in message:
            raise _SubscriptionRefused
        # The answer to a subscription wakes them too, for whatever came while it was closed.
        for subscriber in self.subscribers:
            await subscriber.send(Refresh())
