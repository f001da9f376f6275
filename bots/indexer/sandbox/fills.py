"""The fills that the chain's `Trade` logs show."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from attrs import frozen

from botkit.abi import decode
from botkit.testing import Node, SealedBlock
from bots.indexer.cow.contracts import TRADE
from bots.indexer.cow.orders import SELL, SETTLEMENT, Order

_TRADE_LAYOUT = "address,address,uint256,uint256,uint256,bytes"


@frozen
class Fill:
    block: SealedBlock
    sold: int
    bought: int


@frozen
class Executed:
    """The sum of some fills. Their `fee` is part of the price, and only the orderbook knows it."""

    sold: int = 0
    bought: int = 0

    @classmethod
    def of(cls, fills: Iterable[Fill]) -> "Executed":
        fills = list(fills)
        return cls(sum(fill.sold for fill in fills), sum(fill.bought for fill in fills))

    @property
    def fee(self) -> int:
        return self.sold // 100

    def left_of(self, order: Order) -> int:
        """What it has yet to sell or, if it is an order to buy, to buy."""
        if order.kind == SELL:
            return order.sell_amount - self.sold
        return order.buy_amount - self.bought


class Fills:
    """Each order's fills on the canonical chain. It reads a block once, unless it is reorged."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._by_uid = defaultdict[bytes, list[Fill]](list)
        self._in_order: list[tuple[bytes, Fill]] = []
        self._read_to = -1
        self._read_at_hash = b""

    def of(self, uid: bytes) -> Sequence[Fill]:
        """An order's fills on the chain as it is now, oldest first."""
        if self._node.head.hash != self._read_at_hash:
            self._catch_up()
        return self._by_uid.get(uid, ())

    def _catch_up(self) -> None:
        node = self._node
        if self._read_to >= 0 and node.block(self._read_to).hash != self._read_at_hash:
            while self._in_order and not stands(node, self._in_order[-1][1].block):
                uid, _ = self._in_order.pop()
                self._by_uid[uid].pop()
            self._read_to = self._in_order[-1][1].block.number if self._in_order else -1
        for block in node.busy_blocks(self._read_to + 1):
            for included in block.transactions:
                for address, topics, data in included.result.logs:
                    if (address, topics[0]) == (SETTLEMENT, TRADE):
                        *_, sold, bought, _, uid = decode(_TRADE_LAYOUT, data)
                        self._by_uid[uid].append(fill := Fill(block, sold, bought))
                        self._in_order.append((uid, fill))
        self._read_to, self._read_at_hash = node.head.number, node.head.hash


def stands(node: Node, block: SealedBlock) -> bool:
    """Whether a block is still on the chain."""
    return block.number <= node.head.number and node.block(block.number).hash == block.hash
