"""The embedded node: a chain with a pool, history and reorgs, in this process.

Blocks are sealed on the clock, but only when someone looks, and empty ones are not stored: a block
is worked out from the last stored one before it. A quiet simulated day so costs next to nothing.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain
from math import inf
from typing import TypeVar

from attrs import evolve, frozen

from botkit.abi import MULTICALL3, ZERO_ADDRESS, Call, Revert, keccak, words
from botkit.runtime import now
from botkit.testing.node.evm import BLOCK_GAS, Env, Evm, Result, Tx, intrinsic_gas
from botkit.testing.node.multicall import MULTICALL3_CODE
from botkit.testing.node.state import Field, WorldState

T = TypeVar("T")

_SET_UP_GAS = 16_000_000


class Rejected(Exception):
    """The pool will not take a transaction. The message is geth's."""


class Reverted(Exception):
    """A call failed. `data` is what it reverted with, and `revert` is that decoded."""

    def __init__(self, name: str, data: bytes, revert: Revert | None = None) -> None:
        self.revert = revert or Revert(None, (), data)
        super().__init__(f"{name} reverted: {self.revert}")
        self.data = data


@frozen
class Included:
    """A transaction in a block."""

    tx: Tx
    result: Result
    block_number: int
    gas_price_wei: int


@frozen
class SealedBlock:
    """A block of the embedded node.

    `interval_ms` is the time since its parent, and between the empty blocks that follow it.
    `branch` counts the reorgs before it was sealed, and makes its hash differ.
    """

    number: int
    timestamp_ms: int
    interval_ms: int
    base_fee_wei: int
    state: WorldState
    branch: int
    transactions: tuple[Included, ...] = ()

    @property
    def timestamp(self) -> int:
        """In whole seconds, as the EVM sees it. Fast blocks share one."""
        return self.timestamp_ms // 1000

    @property
    def hash(self) -> bytes:
        """A made-up hash that differs between branches, and ends with the block's number."""
        return _block_hash(self.branch, self.number)

    @property
    def env(self) -> Env:
        """What a call in this block can see of it."""
        return Env(self.number, self.timestamp, self.base_fee_wei)


class Node:
    """A chain with a real EVM, in this process. `RpcServer` puts JSON-RPC in front of it.

    Multicall3's `aggregate3` is at its usual address.

    Args:
        block_seconds: The time between blocks. Assigning to it changes that from `head` on.
        age_seconds: How old block 0 is, which leaves room to set a scene in the past.
        genesis_time: The Unix time of block 0, in place of `age_seconds`.

    Attributes:
        base_fee_wei: Assign to it for a fee spike.
        least_tip_wei: Assign to it to make cheaper transactions wait.
        bystander: If true, a stranger has a log in every block.
    """

    def __init__(
        self,
        chain_id: int,
        *,
        block_seconds: float = 2,
        age_seconds: int = 600,
        genesis_time: int | None = None,
    ) -> None:
        self.chain_id = chain_id
        self.block_seconds = block_seconds
        self.base_fee_wei = self.usual_base_fee_wei = 5_000_000
        self.least_tip_wei = 0
        self.bystander = False
        self.evm = Evm(chain_id)
        self.pool: dict[tuple[bytes, int], Tx] = {}
        self.included: dict[bytes, Included] = {}
        self.offered: dict[tuple[bytes, int], list[Tx]] = {}
        """Every transaction that the pool has taken, by sender and nonce."""
        self.reorged_at = -inf
        self._branch = 0
        self._set_up: list[tuple[bytes, Call[object]]] = []
        self._set_up_count = 0
        genesis_ms = 1000 * (genesis_time or int(now()) - age_seconds)
        state = WorldState().changed({(MULTICALL3, "code"): MULTICALL3_CODE})
        self._stored = [SealedBlock(0, genesis_ms, self._interval_ms, self.base_fee_wei, state, 0)]
        self._height = 0
        self._head = self._stored[0]

    @property
    def block_seconds(self) -> float:
        """The time from one block to the next, to the millisecond."""
        return self._interval_ms / 1000

    @block_seconds.setter
    def block_seconds(self, seconds: float) -> None:
        if not seconds >= 0.001:
            raise ValueError("block_seconds: must be at least 0.001")
        self._interval_ms = round(seconds * 1000)

    def blocks_in(self, seconds: float) -> int:
        """How many blocks it now seals in that time, and at least one."""
        return max(1, round(seconds / self.block_seconds))

    @property
    def head(self) -> SealedBlock:
        """The newest block sealed so far. Call `sync` first to seal those that are due."""
        if self._head.number != self._height or self._head.state is not self._stored[-1].state:
            self._head = self.block(self._height)
        return self._head

    def block(self, number: int) -> SealedBlock:
        """A canonical block, or `IndexError`."""
        if not 0 <= number <= self._height:
            raise IndexError(number)
        stored = self._stored[bisect_right(self._stored, number, key=_number) - 1]
        if stored.number == number:
            return stored
        timestamp_ms = stored.timestamp_ms + (number - stored.number) * stored.interval_ms
        inherited = stored.interval_ms, stored.base_fee_wei, stored.state, stored.branch
        return SealedBlock(number, timestamp_ms, *inherited)

    def block_at(self, time: float) -> SealedBlock:
        """The block that was the head at a moment, or block 0 if the chain is younger."""
        time_ms = max(_milliseconds(time), self._stored[0].timestamp_ms)
        if time_ms >= self.head.timestamp_ms:
            return self.head
        index = bisect_right(self._stored, time_ms, key=lambda block: block.timestamp_ms)
        stored = self._stored[index - 1]
        last = self._stored[index].number - 1 if index < len(self._stored) else self._height
        number = stored.number + (time_ms - stored.timestamp_ms) // stored.interval_ms
        return self.block(min(number, last))

    def busy_blocks(self, first: int = 0, last: int | None = None) -> Iterator[SealedBlock]:
        """The canonical blocks in a range that hold transactions."""
        start = bisect_left(self._stored, first, key=_number)
        end = None if last is None else bisect_right(self._stored, last, key=_number)
        return (block for block in self._stored[start:end] if block.transactions)

    def sync(self) -> SealedBlock:
        """Seal every block that is due by the clock, and return the head."""
        due = (_milliseconds(now()) - self.head.timestamp_ms) // self._interval_ms
        if due > 0:
            self.mine(due)
        return self.head

    def mine(self, count: int = 1) -> SealedBlock:
        """Seal blocks now, even ahead of the clock. The first takes what it can from the pool."""
        parent = self.head
        timestamp_ms = parent.timestamp_ms + self._interval_ms
        env = Env(parent.number + 1, timestamp_ms // 1000, self.base_fee_wei)
        state, transactions, gas = parent.state, [], 0
        while gas < BLOCK_GAS and (tx := self._next_transaction(state)):
            free = evolve(env, base_fee_wei=0)  # for set-up calls
            state, result = self.evm.apply(state, env if tx.max_fee_wei else free, tx)
            price = min(tx.max_fee_wei, env.base_fee_wei + tx.tip_wei)
            transactions.append(Included(tx, result, env.number, price))
            self.included[tx.hash] = transactions[-1]
            gas += result.gas_used
        inherited = parent.interval_ms, parent.base_fee_wei, parent.branch
        if transactions or (self._interval_ms, env.base_fee_wei, self._branch) != inherited:
            header = (env.number, timestamp_ms, self._interval_ms, env.base_fee_wei)
            self._stored.append(SealedBlock(*header, state, self._branch, tuple(transactions)))
        self._height += count
        return self.head

    def reorg(self, depth: int, *, requeue: bool = True) -> None:
        """Replace the newest blocks. Their transactions return to the pool, or are lost."""
        depth = min(depth, self._height)
        self._height -= depth
        undone = list(self.busy_blocks(self._height + 1))
        del self._stored[bisect_right(self._stored, self._height, key=_number) :]
        self._branch += 1
        self._head = self.block(self._height)
        self.reorged_at = now()
        pool, self.pool = self.pool, {}
        if depth:
            self.mine(depth)
        for included in chain.from_iterable(block.transactions for block in undone):
            del self.included[included.tx.hash]
            if requeue:
                pool[included.tx.sender, included.tx.nonce] = included.tx
        self.pool = pool

    def submit(self, tx: Tx) -> None:
        """Put a signed transaction in the pool under geth's rules, or raise `Rejected`."""
        nonce, balance = self.nonce(tx.sender), self.balance(tx.sender)
        rival = self.pool.get((tx.sender, tx.nonce))
        if tx.chain_id != self.chain_id:
            raise Rejected("invalid chain id for signer")
        if rival and rival.hash == tx.hash:
            raise Rejected("already known")
        if tx.nonce < nonce:
            raise Rejected(f"nonce too low: next nonce {nonce}, tx nonce {tx.nonce}")
        if tx.gas < intrinsic_gas(tx.data) + (0 if tx.to else 40_000):
            raise Rejected("intrinsic gas too low")
        if not tx.max_fee_wei:
            raise Rejected("transaction underpriced")
        if tx.tip_wei > tx.max_fee_wei:
            raise Rejected("max priority fee per gas higher than max fee per gas")
        if balance < tx.gas * tx.max_fee_wei + tx.value:
            raise Rejected("insufficient funds for gas * price + value")
        if rival and not (
            _outbids(tx.max_fee_wei, rival.max_fee_wei) and _outbids(tx.tip_wei, rival.tip_wei)
        ):
            raise Rejected("replacement transaction underpriced")
        self.pool[tx.sender, tx.nonce] = tx
        self.offered.setdefault((tx.sender, tx.nonce), []).append(tx)

    def pending(self) -> list[object]:
        """What waits for a block: signed transactions, and calls from `queue`."""
        return [*self.pool.values(), *self._set_up]

    def queue(self, sender: bytes, call: Call[object]) -> None:
        """Have any account make a call in the next block, with no key and no ether of its own."""
        self._set_up.append((sender, call))

    def transact(self, sender: bytes, call: Call[object]) -> Included:
        """As `queue`, and seal that block at once. Raises `Reverted` if the call fails."""
        self.queue(sender, call)
        position = len(self._set_up) - 1
        included = self.mine().transactions[position]
        if not included.result.succeeded:
            raise Reverted(call.name, included.result.output, call.revert(included.result.output))
        return included

    def deploy(self, creation_code: bytes, *, at: bytes | None = None) -> bytes:
        """Run creation code, and return the contract's address.

        With `at`, the contract's code is copied to that address, but its storage is not.
        """
        created = self.transact(bytes([1] * 20), Call(b"", creation_code, "deploy", bytes))
        assert created.result.created is not None
        if at:
            self.edit(at, code=self.head.state.get(created.result.created, "code"))
        return at or created.result.created

    def edit(
        self,
        address: bytes,
        *,
        code: bytes | None = None,
        balance: int | None = None,
        storage: dict[int, int] | None = None,
    ) -> None:
        """Change an account in the head block's state."""
        head = self.head
        changes: dict[Field, object] = {"code": code, "balance": balance}
        changes.update((storage or {}).items())
        writes = {(address, name): value for name, value in changes.items() if value is not None}
        state = head.state.changed(writes)
        if self._stored[-1].number == head.number:
            self._stored.pop()
        self._stored.append(evolve(head, state=state))

    def read(self, call: Call[T], *, sender: bytes = ZERO_ADDRESS, block: int | None = None) -> T:
        """A call's result at the head or in an earlier block. Raises `Reverted`."""
        at = self.head if block is None else self.block(block)
        result = self.evm.call(at.state, at.env, sender, call.to, call.data, call.value)
        if not result.succeeded:
            raise Reverted(call.name, result.output, call.revert(result.output))
        return call.parse(result.output)

    def nonce(self, address: bytes) -> int:
        """How many of an account's transactions are mined."""
        return int(self.head.state.get(address, "nonce"))

    def balance(self, address: bytes) -> int:
        """An account's ether, in wei."""
        return int(self.head.state.get(address, "balance"))

    def _next_transaction(self, state: WorldState) -> Tx | None:
        if self._set_up:
            sender, call = self._set_up.pop(0)
            self._set_up_count += 1
            nonce = state.get(sender, "nonce")
            fields = (sender, nonce, call.to, call.data, call.value, _SET_UP_GAS, 0, 0)
            return Tx(keccak(b"set-up", words(self._set_up_count)), *fields, self.chain_id)
        for (sender, nonce), tx in list(self.pool.items()):
            next_nonce = state.get(sender, "nonce")
            balance = state.get(sender, "balance")
            if nonce < next_nonce:
                del self.pool[sender, nonce]
            elif nonce == next_nonce and self._pays(tx, balance):
                return self.pool.pop((sender, nonce))
        return None

    def _pays(self, tx: Tx, balance: int) -> bool:
        if tx.max_fee_wei == 0:  # a set-up call that a reorg put back
            return True
        tip = min(tx.tip_wei, tx.max_fee_wei - self.base_fee_wei)
        return tip >= self.least_tip_wei and balance >= tx.gas * tx.max_fee_wei + tx.value


@lru_cache(maxsize=4096)
def _block_hash(branch: int, number: int) -> bytes:
    return keccak(words(branch, number))[:24] + number.to_bytes(8)


def _number(block: SealedBlock) -> int:
    return block.number


def _milliseconds(time: float) -> int:
    # Rounded to the microsecond first, so that five sleeps of 0.2 s are five blocks.
    return round(time * 1e6) // 1000


def _outbids(new: int, old: int) -> bool:
    return new > old and new >= old * 110 // 100
