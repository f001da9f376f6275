"""What the chain's transactions amount to: generators, their orders, proxies and flash loans."""

from functools import lru_cache

from attrs import define, field, frozen

from botkit.abi import decode, selector
from botkit.testing import Included, Node, SealedBlock
from bots.indexer.cow import adapters, contracts
from bots.indexer.cow.handlers import HANDLERS
from bots.indexer.cow.orders import SETTLEMENT, Order, owner_of
from bots.indexer.cow.params import Params
from bots.indexer.sandbox import yields

_REMOVE = selector("remove(bytes32)")
_TYPES = {handler: name for name, handler in HANDLERS.items()}


@define(eq=False)
class Span:
    """From a creation until a removal, or until another creation gives a TWAP a new start."""

    created_at: int
    start: int
    ended_at: int | None = None


@define(eq=False)
class Life:
    """One generator. `origin` is the transaction, block and time of its first creation."""

    owner: bytes
    params: Params
    origin: tuple[bytes, int, int]
    spans: list[Span] = field(factory=list)

    @property
    def order_type(self) -> str:
        return _TYPES.get(self.params.handler, "Unknown")

    @property
    def removed(self) -> bool:
        return self.spans[-1].ended_at is not None


@frozen
class Yielded:
    """An order, and the spans in which it could trade. Only a TWAP's parts have `opens_at`."""

    life: Life
    order: Order
    spans: list[Span]
    opens_at: int | None = None


@frozen
class Loan:
    time: int
    trade: contracts.Trade


class Truth:
    """The chain as it is now. Generators are by owner and hash, and orders by UID."""

    def __init__(self, node: Node) -> None:
        self.lives: dict[tuple[bytes, bytes], Life] = {}
        self.parts: dict[bytes, Yielded] = {}
        self.proxies: dict[bytes, tuple[bytes, str]] = {}
        self.loans: dict[bytes, Loan] = {}
        self._node = node
        self._read_to = -1
        self._reorged_at = node.reorged_at

    def refreshed(self) -> "Truth":
        """Itself with the newest blocks read or, after a reorg, a new one."""
        truth = self if self._reorged_at == self._node.reorged_at else Truth(self._node)
        for block in self._node.busy_blocks(truth._read_to + 1):
            for included in block.transactions:
                truth._read(block, included)
        truth._read_to = self._node.head.number
        return truth

    def user_behind(self, address: bytes) -> bytes:
        while address in self.proxies:
            address, _ = self.proxies[address]
        return address

    def _read(self, block: SealedBlock, included: Included) -> None:
        tx = included.tx
        if tx.to == contracts.COMPOSABLE_COW and tx.data.startswith(_REMOVE):
            life = self.lives.get((tx.sender, tx.data[4:]))
            if life and not life.removed:
                life.spans[-1].ended_at = block.timestamp
        for address, topics, data in included.result.logs:
            if (address, topics[0]) == (contracts.COMPOSABLE_COW, contracts.ORDER_CREATED):
                self._create(tx.sender, Params.at(data), (tx.hash, block.number, block.timestamp))
            elif address in contracts.SHED_FACTORIES and topics[0] == contracts.SHED_BUILT:
                user, shed = decode("address,address", data)
                self.proxies.setdefault(shed, (user, "cowshed_proxy"))
            elif (address, topics[0]) == (SETTLEMENT, contracts.TRADE):
                self._settle(block, tx.sender, contracts.Trade.from_log(data))

    def _create(self, owner: bytes, params: Params, origin: tuple[bytes, int, int]) -> None:
        life, time = (
            self.lives.setdefault((owner, params.hash), Life(owner, params, origin)),
            origin[2],
        )
        start = yields.twap_start(params, time) if life.order_type == "TWAP" else 0
        if life.spans and not life.removed:
            if life.spans[-1].start == start:
                return
            life.spans[-1].ended_at = time
        life.spans.append(span := Span(time, start))
        if life.order_type == "TWAP":
            for opens_at, order in yields.twap_parts(params, start):
                uid = uid_of(order, self._node.chain_id, owner)
                self.parts.setdefault(uid, Yielded(life, order, [], opens_at)).spans.append(span)

    def _settle(self, block: SealedBlock, solver: bytes, trade: contracts.Trade) -> None:
        owner = owner_of(trade.uid)
        is_adapter = adapters.implementation_of(block.state.get(owner, "code"))
        if solver == contracts.FLASH_LOAN_ROUTER and is_adapter:
            user = block.state.get(owner, 0).to_bytes(20)
            self.proxies.setdefault(owner, (user, "flash_loan_helper"))
            self.loans.setdefault(trade.uid, Loan(block.timestamp, trade))


uid_of = lru_cache(maxsize=4096)(Order.uid)
