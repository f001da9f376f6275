"""What owners do on chain, and a stand-in for CoW's watch-tower, which posts their orders.

The watch-tower learns of orders only by polling the contracts.
"""

from collections.abc import Sequence

from attrs import Factory, define, field

from botkit.abi import ZERO_ADDRESS, Call, keccak, selector, words
from botkit.testing import Node, SealedBlock
from bots.indexer.cow import merkle
from bots.indexer.cow.handlers import HANDLERS
from bots.indexer.cow.merkle import Leaf
from bots.indexer.cow.orders import Order
from bots.indexer.cow.params import Params, bytes_at, number_at
from bots.indexer.sandbox import stand_ins
from bots.indexer.sandbox.fills import stands
from bots.indexer.sandbox.orderbook import Orderbook, Posted
from bots.indexer.sandbox.solver import Solver

_NEVER = 2**63
_TRY_AT_EPOCH = selector("PollTryAtEpoch(uint256,string)")


@define(eq=False)
class Generator:
    """A single order or, with a `proof`, one under a Merkle root."""

    owner: bytes
    params: Params
    proof: tuple[bytes, ...] = ()
    poll_at: int = 0
    changes_at: int = 0
    polled_in: SealedBlock | None = None
    seen_in: dict[bytes, SealedBlock] = field(factory=dict)
    """Each order that it has yielded, and the block at which that was last seen."""

    @property
    def uids(self) -> list[bytes]:
        return list(self.seen_in)


@define
class Market:
    """The owners' generators, and the acts on them. Each act is mined in the next block."""

    node: Node
    orderbook: Orderbook
    solver: Solver = Factory(lambda self: Solver(self.node, self.orderbook), takes_self=True)
    generators: dict[tuple[bytes, bytes, bool], Generator] = field(factory=dict)
    """By owner, hash, and whether it is under a root."""
    trees: dict[bytes, Sequence[Params]] = field(factory=dict)
    """What is under each root that was ever set."""
    withdrawn_at: dict[bytes, int] = field(factory=dict)
    """By owner, when it first removed an order, created one again or replaced its root."""
    created_again: set[bytes] = field(factory=set)
    """The owners that have created an order again, or replaced their root."""
    _with_roots: set[bytes] = field(factory=set, init=False)
    _watched: SealedBlock | None = field(default=None, init=False)

    def create(self, owner: bytes, params: Params, *, with_context: bool = True) -> Generator:
        key = owner, params.hash, False
        if key in self.generators:
            self._note_renewal(owner)
        self.node.queue(owner, stand_ins.create(params, with_context=with_context))
        self._expect_change(self.generators.setdefault(key, Generator(owner, params)))
        return self.generators[key]

    def remove(self, generator: Generator) -> None:
        """Remove a single order. This has no effect on a generator that is under a root."""
        if not generator.proof:
            self.note_withdrawal(generator.owner, self.node.head.timestamp)
        self.node.queue(generator.owner, stand_ins.remove(generator.params))

    def set_root(
        self,
        owner: bytes,
        tree: Sequence[Params],
        location: str = "emitted",
        *,
        with_context: bool = True,
    ) -> list[Generator]:
        """Replace the owner's root with that of `tree`. With none, withdraw it.

        The tower knows of the generators wherever their proofs are.
        """
        if owner in self._with_roots:
            self._note_renewal(owner)
        self._with_roots.add(owner)
        root, leaves = _merkle_tree(tree)
        self.trees[root] = tree
        self.node.queue(
            owner, stand_ins.set_root(root, leaves, location, with_context=with_context)
        )
        generators = []
        for leaf in leaves:
            key = owner, leaf.params.hash, True
            generator = self.generators.setdefault(key, Generator(owner, leaf.params))
            generator.proof = leaf.proof
            self._expect_change(generator)
            generators.append(generator)
        return generators

    def hold(self, owner: bytes, balance: int) -> None:
        """Change what an owner holds, and so what its polled generators yield."""
        self.node.queue(owner, stand_ins.hold(balance))
        for generator in self.generators.values():
            if generator.owner == owner:
                self._expect_change(generator)

    def fill(
        self, generator: Generator, percent: int = 100, *, delay: float = 0, price: int = 450
    ) -> bytes | None:
        """Post the order that it yields now, if any, and fill so much of what is left of it.

        The orderbook shows the fill `delay` seconds late. The keeper of a GoodAfterTime names the
        `price`, and each price is another order.
        """
        has_keeper = generator.params.handler == HANDLERS["GoodAfterTime"]
        poll = self._poll_of(generator, words(price) if has_keeper else b"")
        if uid := self._post(generator, self._answer(poll)):
            self.solver.fill(uid, poll, percent, delay)
        return uid

    def fill_in_passing(self, generator: Generator, balance: int) -> bytes | None:
        """Fill an order that no poll can show. Returns its UID, if there is one.

        Within one block, the owner gets `balance`, the order sells it, and the owner's old balance
        is put back.
        """
        owner, poll = generator.owner, self._poll_of(generator)
        cell = stand_ins.SELL_TOKEN, int.from_bytes(keccak(words(0, owner)))
        before = self.node.head.state.get(*cell) ^ stand_ins.BALANCE
        if uid := self._post(generator, self._answer(poll, {cell: balance ^ stand_ins.BALANCE})):
            self.node.queue(owner, stand_ins.hold(balance))
            self.solver.fill(uid, poll, 100, 0)
            self.node.queue(owner, stand_ins.hold(before))
        return uid

    def watch(self) -> None:
        """Post the order that each generator yields at the head."""
        head, watched = self.node.head, self._watched
        if watched and watched.hash == head.hash:
            return
        self._watched, reorged = head, watched and not stands(self.node, watched)
        for generator in self.generators.values():
            if reorged and generator.polled_in and not stands(self.node, generator.polled_in):
                self._expect_change(generator)  # what was undone may be mined again
                generator.poll_at = 0
            if generator.poll_at <= head.timestamp:
                succeeded, data = answer = self._answer(self._poll_of(generator))
                self._post(generator, answer)
                generator.polled_in = head
                generator.poll_at = _next_poll(generator.params, succeeded, data)
                if head.timestamp < generator.changes_at:
                    generator.poll_at = generator.changes_at

    def note_withdrawal(self, owner: bytes, time: int) -> None:
        """Note that an owner withdrew an order at `time`, on this branch or on another."""
        self.withdrawn_at[owner] = min(time, self.withdrawn_at.get(owner, time))

    def _note_renewal(self, owner: bytes) -> None:
        self.note_withdrawal(owner, self.node.head.timestamp)
        self.created_again.add(owner)

    def _expect_change(self, generator: Generator) -> None:
        generator.poll_at = generator.changes_at = self.node.head.timestamp + 1

    def _poll_of(self, generator: Generator, offchain_input: bytes = b"") -> Call[bytes]:
        return stand_ins.poll(generator.owner, generator.params, offchain_input, generator.proof)

    def _answer(
        self, poll: Call[bytes], supposing: dict[tuple[bytes, int], int] | None = None
    ) -> tuple[bool, bytes]:
        head = self.node.head
        state = head.state.changed(dict(supposing.items())) if supposing else head.state
        result = self.node.evm.call(state, head.env, ZERO_ADDRESS, poll.to, poll.data, 0)
        return result.succeeded, result.output

    def _post(self, generator: Generator, answer: tuple[bool, bytes]) -> bytes | None:
        succeeded, data = answer
        if not succeeded:
            return None
        order, head = Order.from_abi(data), self.node.head
        if order.valid_to < head.timestamp:  # the orderbook refuses it
            return None
        uid = order.uid(self.node.chain_id, generator.owner)
        signature = bytes_at(data, 12 * 32)
        self.orderbook.posted.setdefault(uid, Posted(order, signature, head.timestamp))
        generator.seen_in[uid] = head
        return uid


def _next_poll(params: Params, succeeded: bool, answer: bytes) -> int:
    """The first time at which the answer may differ, unless the owner does something."""
    if succeeded:
        return Order.from_abi(answer).valid_to + 1
    if answer.startswith(_TRY_AT_EPOCH):
        return number_at(answer, 4)
    return number_at(params.static_input, 5 * 32) if b"before twap start" in answer else _NEVER


def _merkle_tree(tree: Sequence[Params]) -> tuple[bytes, list[Leaf]]:
    """The root, and each generator with its proof. A lone one gets a sibling, as it needs one."""
    if not tree:
        return merkle.NO_ROOT, []
    hashes = [merkle.leaf_hash(params) for params in tree]
    hashes += [bytes(32)] * (max(2, 1 << (len(tree) - 1).bit_length()) - len(tree))
    levels = [hashes]
    while len(level := levels[-1]) > 1:
        levels.append(list(map(merkle.parent_hash, level[::2], level[1::2])))
    *below, (root,) = levels
    return root, [
        Leaf(params, tuple(level[place >> depth ^ 1] for depth, level in enumerate(below)))
        for place, params in enumerate(tree)
    ]
