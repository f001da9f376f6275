"""What the chain's transactions amount to: generators, their orders, proxies and flash loans."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from attrs import define, field, frozen

from botkit.abi import decode, selector
from botkit.testing import Included, Node, SealedBlock
from bots.indexer.cow import contracts
from bots.indexer.cow.handlers import HANDLERS
from bots.indexer.cow.merkle import LOCATIONS
from bots.indexer.cow.orders import SETTLEMENT, Order, owner_of
from bots.indexer.cow.params import Params
from bots.indexer.sandbox import stand_ins, yields

_REMOVE = selector("remove(bytes32)")
_ORDER_TYPES = {handler: name for name, handler in HANDLERS.items()}
_ADAPTER_TYPES = {
    address: name for name, addresses in contracts.ADAPTER_TYPES.items() for address in addresses
}

Key = tuple[bytes, bytes, bool]
"""A generator's owner and hash, and whether it is under a Merkle root."""
Origin = tuple[bytes, int, int]
"""A transaction's hash, block and time."""


@define(eq=False)
class Span:
    """A time during which a generator is in force.

    It lasts from a creation until a removal, a new root, or a creation that gives a TWAP a new
    start.
    """

    created_at: int
    start: int
    ended_at: int | None = None


@define(eq=False)
class Life:
    """The whole history of one generator on chain.

    `origin` is its first creation, and `root` is the last root that it was under.
    """

    owner: bytes
    params: Params
    origin: Origin
    root: bytes | None = None
    spans: list[Span] = field(factory=list)

    @property
    def key(self) -> Key:
        return self.owner, self.params.hash, self.root is not None

    @property
    def order_type(self) -> str:
        return _ORDER_TYPES.get(self.params.handler, "Unknown")

    @property
    def is_computed(self) -> bool:
        """Whether its orders follow from its parameters, and need no poll."""
        return self.order_type in ("TWAP", "StopLoss")

    @property
    def ended_at(self) -> int | None:
        return self.spans[-1].ended_at

    def end(self, time: int) -> None:
        if self.spans and self.ended_at is None:
            self.spans[-1].ended_at = time


@frozen
class Yielded:
    """An order, and the spans in which it could trade. Only a TWAP's parts have `opens_at`."""

    life: Life
    order: Order
    spans: list[Span]
    opens_at: int | None = None


@define
class Root:
    """One time that an owner set its Merkle root. `lives` are those whose proofs it emitted."""

    owner: bytes
    root: bytes
    location: str
    origin: Origin
    lives: list[Life]
    replaced_by: Origin | None = None


@frozen
class Proxy:
    user: bytes
    kind: str
    since: int


@frozen
class Loan:
    time: int
    type: str | None
    trade: contracts.Trade


class Truth:
    """What a perfect indexer would know of the chain. `trees` says what is under each root."""

    def __init__(self, node: Node, trees: Mapping[bytes, Sequence[Params]]) -> None:
        self.lives: dict[Key, Life] = {}
        self.computed: dict[bytes, Yielded] = {}
        """The orders of the computed types, by UID."""
        self.roots: list[Root] = []
        self.proxies: dict[bytes, Proxy] = {}
        self.loans: dict[bytes, Loan] = {}
        self.balances = defaultdict[bytes, list[int]](lambda: [stand_ins.BALANCE])
        """Each balance that an owner has had, with the present one last."""
        self._node = node
        self._trees = trees
        self._read_to = -1
        self._reorged_at = node.reorged_at

    def refreshed(self) -> "Truth":
        """Itself with the newest blocks read or, after a reorg, a new one."""
        node = self._node
        truth = self if self._reorged_at == node.reorged_at else Truth(node, self._trees)
        for block in node.busy_blocks(truth._read_to + 1):
            for included in block.transactions:
                truth._read(block, included)
        truth._read_to = node.head.number
        return truth

    def user_behind(self, address: bytes) -> bytes:
        while address in self.proxies:
            address = self.proxies[address].user
        return address

    def _read(self, block: SealedBlock, included: Included) -> None:
        tx, origin = included.tx, (included.tx.hash, block.number, block.timestamp)
        if tx.to == stand_ins.SELL_TOKEN:
            self.balances[tx.sender].append(int.from_bytes(tx.data[4:]))
        is_removal = tx.to == contracts.COMPOSABLE_COW and tx.data.startswith(_REMOVE)
        if is_removal and (life := self.lives.get((tx.sender, tx.data[4:], False))):
            life.end(block.timestamp)
        for address, (topic, *_), data in included.result.logs:
            if (address, topic) == (contracts.COMPOSABLE_COW, contracts.ORDER_CREATED):
                self._create(tx.sender, Params.at(data), origin)
            elif (address, topic) == (contracts.COMPOSABLE_COW, contracts.ROOT_SET):
                root, (location, _) = decode("bytes32,(uint256,bytes)", data)
                self._set_root(Root(tx.sender, root, LOCATIONS[location], origin, []))
            elif address in contracts.SHED_FACTORIES and topic == contracts.SHED_BUILT:
                user, shed = decode("address,address", data)
                self.proxies.setdefault(shed, Proxy(user, "cowshed_proxy", block.timestamp))
            elif (address, topic) == (SETTLEMENT, contracts.TRADE) and _is_flash_loan(included):
                self._record_loan(block, contracts.Trade.from_log(data))

    def _create(
        self, owner: bytes, params: Params, origin: Origin, root: bytes | None = None
    ) -> Life:
        key, time = (owner, params.hash, root is not None), origin[2]
        life = self.lives.setdefault(key, Life(owner, params, origin))
        life.root = root
        start = yields.twap_start(params, time) if life.order_type == "TWAP" else 0
        if life.spans and life.ended_at is None and life.spans[-1].start == start:
            return life
        life.end(time)
        life.spans.append(span := Span(time, start))
        orders: Sequence[tuple[int | None, Order]] = []
        if life.order_type == "TWAP":
            orders = yields.twap_parts(params, start)
        elif life.order_type == "StopLoss":
            orders = [(None, yields.stop_loss_order(params))]
        for opens_at, order in orders:
            uid = yields.uid_of(order, self._node.chain_id, owner)
            self.computed.setdefault(uid, Yielded(life, order, [], opens_at)).spans.append(span)
        return life

    def _set_root(self, new: Root) -> None:
        for old in self.roots:
            if old.owner == new.owner and old.replaced_by is None:
                old.replaced_by = new.origin
                for life in old.lives:
                    life.end(new.origin[2])
        for params in self._trees[new.root] if new.location == "emitted" else ():
            new.lives.append(self._create(new.owner, params, new.origin, new.root))
        self.roots.append(new)

    def _record_loan(self, block: SealedBlock, trade: contracts.Trade) -> None:
        adapter = owner_of(trade.uid)
        user = block.state.get(adapter, 0).to_bytes(20)
        adapter_type = _ADAPTER_TYPES.get(block.state.get(adapter, "code")[10:30])
        self.proxies.setdefault(adapter, Proxy(user, "flash_loan_helper", block.timestamp))
        self.loans.setdefault(trade.uid, Loan(block.timestamp, adapter_type, trade))


def _is_flash_loan(settlement: Included) -> bool:
    """Judged by which factory the settlement called, which is more than an indexer can see."""
    called = settlement.tx.data[4 + 32 : 4 + 64][12:]
    by_router = settlement.tx.sender == contracts.FLASH_LOAN_ROUTER
    return by_router and called in contracts.ADAPTER_FACTORIES
