"""Chooses the block at which the Poller reads, for nodes whose calls lag behind their logs."""

from math import inf

import trio
from attrs import define, field

from botkit import Outage, emit
from botkit.actors.policies import doubled
from botkit.chain import Mark, Rpc
from botkit.reads import ProviderError
from bots.indexer.clients import LATEST_CALLS_SECONDS
from bots.indexer.store.cursor import Cursor

_FIRST_BACK_SECONDS = 12
_TURN_SECONDS = 30
_PATIENCE_SECONDS = 120


@define
class CallBlockChooser:
    """Picks the newest indexed block or, while the node lacks its state, a slightly older one."""

    rpc: Rpc
    chain_name: str
    _back_seconds: float = field(default=0, init=False)
    _relapses: int = field(default=0, init=False)
    _try_newest_at: float = field(default=-inf, init=False)
    _chose_newest: bool = field(default=True, init=False)
    _failing_since: float = field(default=inf, init=False)
    _turn_began: float = field(default=inf, init=False)

    def choose(self, cursor: Cursor) -> Mark:
        """The block to read at now. `cursor` must have a block."""
        self._chose_newest = trio.current_time() >= self._try_newest_at
        if self._chose_newest:
            return cursor.tip
        marks, time = cursor.to_trail().marks, cursor.tip.timestamp - self._back_seconds
        return next((mark for mark in reversed(marks) if mark.timestamp <= time), marks[0])

    def served(self) -> None:
        """Note that the node has answered at the block that was last chosen."""
        self._failing_since = self._turn_began = inf
        if self._chose_newest:
            self._back_seconds, self._relapses = 0, 0

    def refused(self, error: ProviderError, at: Mark) -> bool:
        """Note that the node lacks the state of `at`, and return whether to try another at once.

        Raises an `Outage` once that has gone on for two minutes.
        """
        time = trio.current_time()
        self._failing_since = min(self._failing_since, time)
        self._turn_began = min(self._turn_began, time)
        if time - self._turn_began >= _TURN_SECONDS:
            self._turn_began = time
            self.rpc.rotate()
        if time - self._failing_since >= _PATIENCE_SECONDS:
            awaited = f"a node that has the state of block {at.number:,}"
            raise Outage(f"{self.chain_name} is waiting for {awaited}: {error}")
        could_go_further = self._chose_newest or self._back_seconds < LATEST_CALLS_SECONDS
        if error.kind == "pruned" or not could_go_further:
            self._back_seconds, self._try_newest_at = 0, -inf
            return False
        if self._chose_newest and self._back_seconds:
            self._relapses += 1
        else:
            self._back_seconds = max(_FIRST_BACK_SECONDS, 2 * self._back_seconds)
            message = f"{self.chain_name}'s node lacks the state of block {at.number:,}"
            message += f"; reading {self._back_seconds:.0f} s further back"
            fields = {"chain": self.chain_name, "seconds": self._back_seconds}
            emit("calls.lagging", message, "warning", **fields)
        self._try_newest_at = time + doubled(_TURN_SECONDS, self._relapses, _PATIENCE_SECONDS)
        return True
