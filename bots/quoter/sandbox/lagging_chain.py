"""The chain as Morpho's API sees it."""

from collections.abc import Iterator
from typing import TypeVar

from attrs import define, field

from botkit.abi import Call
from botkit.testing import Node, SealedBlock
from bots.quoter.midnight.deployments import DEPLOYMENTS

T = TypeVar("T")


@define
class LaggingChain:
    """The embedded node as it was `lag_seconds` ago, for the API's `Index` to read."""

    node: Node
    lag_seconds: float = 0
    _indexed_state: object = field(default=None, init=False)
    _payloads: list[tuple[int, int, bytes]] = field(factory=list, init=False)

    def time(self) -> int:
        return self._head().timestamp

    def read(self, call: Call[T]) -> T:
        return self.node.read(call, block=self._head().number)

    def published(self) -> Iterator[tuple[int, bytes]]:
        """Each payload that the Mempool has logged, with its block's time."""
        newest = self._head().number
        if self._indexed_state is not self.node.head.state:
            self._indexed_state = self.node.head.state
            mempool = DEPLOYMENTS[self.node.chain_id].mempool
            self._payloads = [
                (block.number, block.timestamp, included.tx.data)
                for block in self.node.busy_blocks()
                for included in block.transactions
                if included.result.succeeded and included.tx.to == mempool
            ]
        return ((time, data) for number, time, data in self._payloads if number <= newest)

    def _head(self) -> SealedBlock:
        return self.node.block_at(self.node.sync().timestamp_ms / 1000 - self.lag_seconds)
