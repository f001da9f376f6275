"""A solver, which settles orders on chain, with and without flash loans."""

from collections import Counter
from itertools import count

from attrs import astuple, define, field

from botkit import now
from botkit.abi import ZERO_ADDRESS, Call, Contract, keccak, words
from botkit.testing import Node
from bots.indexer.cow import adapters
from bots.indexer.cow.contracts import ADAPTER_FACTORIES, ADAPTER_TYPES, FLASH_LOAN_ROUTER
from bots.indexer.cow.orders import SELL, SETTLEMENT, Order
from bots.indexer.sandbox.fills import Executed
from bots.indexer.sandbox.orderbook import Orderbook, Posted
from bots.indexer.sandbox.stand_ins import BUY_TOKEN, SELL_TOKEN

SOLVER = bytes([0x50] * 20)
_SETTLE = "settle((address,address,uint256,uint256,bytes,uint256,uint256)[],address,bytes,bytes32)"
_NO_CALL = Call(ZERO_ADDRESS, b"", "nothing", bytes)
_Fill = tuple[bytes, bytes, int, int, bytes, int, int]


@define
class Solver:
    """Settles orders in the next block. A settlement fails there if its order is not valid."""

    node: Node
    orderbook: Orderbook
    offered: Counter[bytes] = field(factory=Counter)
    """By UID, all that it has tried to sell, whether or not that is on the chain now."""
    first_offered_at: dict[bytes, float] = field(factory=dict)
    forgeries: list[bytes] = field(factory=list)
    """The UIDs of the orders of adapters that no true factory made."""
    _serials: "count[int]" = field(factory=lambda: count(2**128), init=False)

    def fill(self, uid: bytes, poll: Call[bytes], percent: int, delay: float) -> None:
        """Fill so much of what is left of a posted order, which `poll` must still yield.

        The orderbook shows it `delay` seconds late. Every other time, a stranger trades first.
        """
        posted, earlier = self.orderbook.posted[uid], self.orderbook.fills.of(uid)
        if not (amount := Executed.of(earlier).left_of(posted.order) * percent // 100):
            return
        if delay:
            posted.delays[len(earlier)] = delay
        serial = next(self._serials)
        others = [self._whole(self._post(keccak(words(serial))[:20]))] if uid[0] % 2 else []
        fills = [*others, self._part(uid, amount)]
        self._settle(SOLVER, fills, poll, keccak(posted.order.encoded))

    def swap(self, owner: bytes, *, solver: bytes = SOLVER) -> bytes:
        """Settle an ordinary order, which no generator yields. Returns its UID."""
        self._settle(solver, [self._whole(uid := self._post(owner))])
        return uid

    def flash_loan(
        self,
        user: bytes,
        *,
        factory: bytes = ADAPTER_FACTORIES[0],
        implementation: bytes = ADAPTER_TYPES["CollateralSwap"][0],
        solver: bytes = FLASH_LOAN_ROUTER,
    ) -> bytes:
        """Have `factory` deploy an adapter, and settle its order. Returns the order's UID."""
        order = self._new_order()
        amounts = order.sell_amount, order.buy_amount
        loan = order.sell_amount, 5, next(self._serials), order.buy_amount
        terms = adapters.Terms(
            user, ZERO_ADDRESS, SELL_TOKEN, BUY_TOKEN, *amounts, SELL, order.valid_to, *loan
        )
        adapter = self.node.read(adapters.address_for(factory, implementation, terms))
        signature = f"deploy(address,({adapters.TERMS_ABI}))"
        deploy = Contract(factory).call(signature, implementation, astuple(terms))
        self._settle(solver, [self._whole(uid := self._post(adapter))], deploy)
        if factory not in ADAPTER_FACTORIES:
            self.forgeries.append(uid)
        return uid

    def _new_order(self) -> Order:
        valid_to, app_data = self.node.head.timestamp + 600, words(next(self._serials))
        return Order(SELL_TOKEN, BUY_TOKEN, ZERO_ADDRESS, 5000, 2500, valid_to, app_data)

    def _post(self, owner: bytes) -> bytes:
        order = self._new_order()
        uid = order.uid(self.node.chain_id, owner)
        self.orderbook.posted[uid] = Posted(order, b"", self.node.head.timestamp)
        return uid

    def _whole(self, uid: bytes) -> _Fill:
        return self._part(uid, self.orderbook.posted[uid].order.sell_amount)

    def _part(self, uid: bytes, amount: int) -> _Fill:
        """A fill of part of an order, at a better price than its limit, so it cannot be guessed."""
        order = self.orderbook.posted[uid].order
        if order.kind == SELL:
            limit, sold = order.sell_amount, amount
            bought = order.buy_amount * amount // limit + 3
        else:
            limit, bought = order.buy_amount, amount
            sold = order.sell_amount * amount // limit * 99 // 100
        self.offered[uid] += sold
        self.first_offered_at.setdefault(uid, now())
        return order.sell_token, order.buy_token, sold, bought, uid, amount, limit

    def _settle(
        self,
        solver: bytes,
        fills: list[_Fill],
        first: Call[object] = _NO_CALL,
        order_hash: bytes = bytes(32),
    ) -> None:
        call = Contract(SETTLEMENT).call(_SETTLE, fills, first.to, first.data, order_hash)
        self.node.queue(solver, call)
