"""Owners, the watch-tower and solvers. The tower learns of orders from the contracts alone."""

from collections.abc import Iterator

from attrs import define, field

from botkit import now
from botkit.abi import ZERO_ADDRESS, words
from botkit.testing import Node, Reverted, SealedBlock
from bots.indexer.cow import contracts
from bots.indexer.cow.orders import Order
from bots.indexer.cow.params import Params, bytes_at
from bots.indexer.sandbox import venue
from bots.indexer.sandbox.orderbook import Fill, Orderbook, Posted


@define(eq=False)
class Generator:
    owner: bytes
    params: Params
    poll_at: int = 0
    changes_at: int = 0
    seen_in: dict[bytes, SealedBlock] = field(factory=dict)
    """Each order that it has yielded, and the block at which the tower last saw it."""

    @property
    def uids(self) -> list[bytes]:
        return list(self.seen_in)


@define
class Market:
    node: Node
    orderbook: Orderbook
    generators: dict[tuple[bytes, bytes], Generator] = field(factory=dict)
    withdrawn_at: dict[bytes, int] = field(factory=dict)
    """By owner, when it first removed an order or created one again."""
    created_again: set[bytes] = field(factory=set)
    """The owners that have done that."""
    _watched_at: float = 0
    _watched_block: int = -1

    def create(self, owner: bytes, params: Params, *, with_context: bool = True) -> Generator:
        """In the next block."""
        if (owner, params.hash) in self.generators:
            self.withdrawn_at.setdefault(owner, self.node.head.timestamp)
            self.created_again.add(owner)
        self.node.queue(owner, venue.create(params, with_context=with_context))
        generator = self.generators.setdefault((owner, params.hash), Generator(owner, params))
        generator.poll_at = generator.changes_at = self.node.head.timestamp + 1
        return generator

    def remove(self, generator: Generator) -> None:
        """In the next block."""
        self.withdrawn_at.setdefault(generator.owner, self.node.head.timestamp)
        self.node.queue(generator.owner, venue.remove(generator.params))

    def watch(self) -> None:
        """Post the order that each generator yields at the head."""
        head, reorged = self.node.head, self.node.reorged_at > self._watched_at
        if reorged or head.number != self._watched_block:
            self._watched_at, self._watched_block = self.node.reorged_at, head.number
            for generator in self.generators.values():
                if reorged:  # what it undid may be mined again in the next block
                    generator.poll_at, generator.changes_at = 0, head.timestamp + 1
                if generator.poll_at <= head.timestamp:
                    self._poll(generator, head)
                    if head.timestamp < generator.changes_at:
                        generator.poll_at = 0

    def fill(self, generator: Generator, percent: int = 100, *, delay: float = 0) -> bytes | None:
        """Fill its current order in the head block, if the contracts would allow that."""
        head = self.node.head
        if not (uid := self._poll(generator, head)):
            return None
        posted = self.orderbook.posted[uid]
        left = posted.order.sell_amount - self.orderbook.sold(uid, by=float("inf"))
        posted.fills.append(
            Fill(head.number, head.hash, left * percent // 100, min(now(), head.timestamp) + delay)
        )
        return uid

    def flash_loan(self, user: bytes, adapter: bytes) -> bytes:
        """A new Aave adapter's order, settled in the next block."""
        self.deploy_adapter(user, adapter)
        return self.settle(adapter)

    def deploy_adapter(self, user: bytes, adapter: bytes) -> None:
        self.node.edit(adapter, code=venue.ADAPTER_CODE, storage={0: int.from_bytes(user)})

    def settle(self, owner: bytes, solver: bytes = contracts.FLASH_LOAN_ROUTER) -> bytes:
        """An order that no generator yields, settled in the next block."""
        head = self.node.head
        order = Order(
            venue.SELL_TOKEN,
            venue.BUY_TOKEN,
            ZERO_ADDRESS,
            5000,
            2500,
            head.timestamp + 600,
            words(0),
        )
        uid = order.uid(self.node.chain_id, owner)
        self.node.queue(solver, venue.settle(order, uid))
        fill = Fill(0, self.node.block(0).hash, order.sell_amount, 0)
        self.orderbook.posted[uid] = Posted(order, b"", head.timestamp, [fill])
        return uid

    def created(self) -> Iterator[tuple[SealedBlock, bytes, Params]]:
        """Each creation that the chain has now, with its owner."""
        for block in self.node.busy_blocks():
            for _, topics, data in (log for each in block.transactions for log in each.result.logs):
                if topics[0] == contracts.ORDER_CREATED:
                    yield block, topics[1][12:], Params.at(data)

    def _poll(self, generator: Generator, head: SealedBlock) -> bytes | None:
        try:
            data = self.node.read(contracts.poll(generator.owner, generator.params))
        except Reverted as refusal:
            waits = b"before twap start" in refusal.data or b"span" in refusal.data
            generator.poll_at = 0 if waits else 2**63
            return None
        order = Order.from_abi(data)
        uid, generator.poll_at = order.uid(self.node.chain_id, generator.owner), order.valid_to + 1
        self.orderbook.posted.setdefault(
            uid, Posted(order, bytes_at(data, 12 * 32), head.timestamp)
        )
        generator.seen_in[uid] = head
        return uid
