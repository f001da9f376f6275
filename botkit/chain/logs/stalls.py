"""Limits how long a Follower waits for a node that lags or contradicts itself."""

from collections.abc import Mapping
from typing import Any

import trio
from attrs import define, field

from botkit.actors import Outage
from botkit.chain.rpc.client import Rpc
from botkit.events import emit

_TURN_SECONDS = 30
_FEWEST_TURNS = 4


class Stalled(Outage):
    """A Follower cannot go on until a node gives it what is `awaited`."""

    def __init__(self, name: str, awaited: str, fields: Mapping[str, Any]) -> None:
        super().__init__(f"{name} is waiting for {awaited}")
        self._fields = fields

    @property
    def fields(self) -> Mapping[str, Any]:
        return self._fields


@define
class StallTimer:
    """Times a stall. Each endpoint gets a turn of 30 s, and all together two minutes at least."""

    rpc: Rpc
    name: str
    _turn_began: float | None = field(default=None, init=False)
    _turns: int = field(default=0, init=False)

    def reset(self) -> None:
        """Note that the Follower has made progress."""
        self._turn_began, self._turns = None, 0

    def note(self, stall: Stalled) -> None:
        """Note one more failed attempt. Raises `stall` when the last turn is over."""
        now = trio.current_time()
        if self._turn_began is None:
            self._turn_began = now
        if now - self._turn_began < _TURN_SECONDS:
            return
        self._turn_began, self._turns = now, self._turns + 1
        self.rpc.rotate()
        if self._turns >= max(_FEWEST_TURNS, len(self.rpc.endpoints())):
            raise stall
        emit("sync.stalled", str(stall), "warning", name=self.name, **stall.fields)
