"""A real EVM, at Prague rules. This is the only module that knows py-evm."""

import re
import sys
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from functools import lru_cache
from typing import Any, ClassVar, NamedTuple

from attrs import define, field, frozen

from botkit.abi import ZERO_ADDRESS, keccak
from botkit.abi.primitives import CURVE_ORDER
from botkit.testing.node.state import AccountDb, Cell, WorldState

# Importing py-evm sets the recursion limit to 100,000, under which deeply nested JSON segfaults
# Python 3.11. So it is put back, and an `Evm` sets what it needs.
with ExitStack() as _undo:
    _undo.callback(sys.setrecursionlimit, sys.getrecursionlimit())
    import rlp
    from eth import exceptions as failures
    from eth.vm import opcode_values
    from eth.vm.execution_context import ExecutionContext
    from eth.vm.forks.prague import PragueVM
    from eth.vm.forks.prague.computation import PragueComputation
    from eth.vm.forks.prague.state import PragueState
    from eth.vm.message import Message
    from eth.vm.spoof import SpoofTransaction
    from eth_keys.exceptions import BadSignature
    from eth_utils.exceptions import ValidationError

_RECURSION_LIMIT = 12 * 1024  # py-evm's frames for the deepest chain of calls
BLOCK_GAS = 150_000_000
CALL_GAS = 50_000_000
REVERTED = "execution reverted"
OUT_OF_GAS = "out of gas"
_BUILDER: Any = PragueVM.get_transaction_builder()


@frozen
class Tx:
    """A transaction whose sender is known. An empty `to` creates a contract."""

    hash: bytes
    sender: bytes
    nonce: int
    to: bytes
    data: bytes = field(repr=False)
    value: int
    gas: int
    max_fee_wei: int
    tip_wei: int
    chain_id: int


@frozen
class Env:
    """The block in which code runs."""

    number: int
    timestamp: int
    base_fee_wei: int


class EmittedLog(NamedTuple):
    """A log as a call left it. A `ContractEvent` can decode it."""

    address: bytes
    topics: tuple[bytes, ...]
    data: bytes


@frozen
class Result:
    """The outcome of a call or a transaction.

    `output` is the return or revert data. `failure` is why a call failed, in geth's words.
    """

    succeeded: bool
    output: bytes
    gas_used: int = 0
    logs: tuple[EmittedLog, ...] = ()
    created: bytes | None = None
    failure: str | None = None


@lru_cache(maxsize=64)  # each is seen by the checkers, by every node, and at each broadcast
def decode_transaction(raw: bytes) -> Tx:
    """Recover a signed transaction's sender, or raise `ValueError`."""
    try:
        tx = _BUILDER.decode(raw)
        if tx.s > CURVE_ORDER // 2:  # as EIP-2 says
            raise BadSignature
        fields = (tx.sender, tx.nonce, tx.to, tx.data, tx.value, tx.gas)
        return Tx(
            keccak(raw), *fields, tx.max_fee_per_gas, tx.max_priority_fee_per_gas, tx.chain_id
        )
    except (rlp.RLPException, ValidationError, BadSignature, IndexError) as error:
        raise ValueError("invalid transaction") from error


def intrinsic_gas(data: bytes) -> int:
    """The least gas that a transaction with this calldata uses, under EIP-7623."""
    return 21_000 + 10 * _tokens(data)


def _tokens(data: bytes) -> int:
    """The size of calldata as EIP-7623 counts it: 1 for a zero byte, and 4 for any other."""
    return 4 * len(data) - 3 * data.count(0)


class _Context(ExecutionContext):
    """Notes which of its block's `Env` fields code has looked at."""

    reads: dict[str, int]

    @property
    def timestamp(self) -> int:
        return self.reads.setdefault("timestamp", super().timestamp)

    @property
    def block_number(self) -> Any:
        return self.reads.setdefault("number", super().block_number)

    @property
    def base_fee_per_gas(self) -> Any:
        return self.reads.setdefault("base_fee_wei", super().base_fee_per_gas or 0)


def _jump_destination(computation: Any) -> None:
    """JUMPDEST, which also ends an endless loop at once: py-evm would need a minute to.

    A frame that comes back to the same place with the same stack and memory, having changed
    nothing else, can only run out of gas. This is Brent's way of finding such a cycle.
    """
    computation.consume_gas(1, reason="JUMPDEST")
    computation.jumps += 1
    if computation.jumps < 64:
        return
    place = computation.code.program_counter, len(computation.children), computation.effects
    machine = place, computation._stack.values, computation._memory._bytes
    if machine == computation.seen:
        raise failures.OutOfGas("an endless loop")
    if computation.jumps.bit_count() == 1:
        computation.seen = place, list(machine[1]), bytes(machine[2])


def _keccak(computation: Any) -> None:
    """KECCAK256, with a library that is six times faster than the one that py-evm would choose."""
    start, size = computation.stack_pop_ints(2)
    computation.extend_memory(start, size)
    computation.consume_gas(30 + 6 * ((size + 31) // 32), reason="KECCAK256")
    computation.stack_push_bytes(keccak(computation.memory_read_bytes(start, size)))


def _with_effect(opcode: int) -> Callable[[Any], None]:
    """Wrap an opcode to count its uses, since it can end a loop whose stack and memory repeat."""
    run: Any = PragueComputation.opcodes[opcode]

    def counted(computation: Any) -> None:
        computation.effects += 1
        run(computation=computation)

    return counted


class _Computation(PragueComputation):
    jumps = 0
    effects = 0
    seen: object = None
    opcodes: ClassVar[Any] = {  # type: ignore[misc]
        **PragueComputation.opcodes,
        opcode_values.JUMPDEST: _jump_destination,
        opcode_values.SHA3: _keccak,
        opcode_values.GAS: _with_effect(opcode_values.GAS),
        opcode_values.SSTORE: _with_effect(opcode_values.SSTORE),
        opcode_values.TSTORE: _with_effect(opcode_values.TSTORE),
    }

    def extend_memory(self, start_position: int, size: int) -> None:
        if start_position + size > len(self._memory):  # py-evm would work out that it costs nothing
            super().extend_memory(start_position, size)


_FAILURES: Mapping[type, str] = {
    failures.Revert: REVERTED,
    failures.OutOfGas: OUT_OF_GAS,
    failures.InvalidJumpDestination: "invalid jump destination",
    failures.FullStack: "stack limit reached 1024 (1023)",
    failures.WriteProtection: "write protection",
    failures.OutOfBoundsRead: "return data out of bounds",
}


def _failure(computation: Any) -> str | None:
    """Why a computation failed, as geth's core/vm/errors.go says it."""
    if computation.is_success:
        return None
    error, code = computation.error, computation.code
    if isinstance(error, failures.InsufficientStack):
        # geth also knows how many the opcode needs, which py-evm does not always say.
        held, wanted = len(computation._stack.values), re.match(r"Wanted (\d+)", str(error))
        return f"stack underflow ({held} <=> {wanted[1] if wanted else held + 1})"
    if isinstance(error, failures.InvalidInstruction):
        if str(error).startswith("Jump"):  # into the data of a PUSH
            return _FAILURES[failures.InvalidJumpDestination]
        opcode = code[code.program_counter - 1]
        name = "INVALID" if opcode == 0xFE else f"opcode {opcode:#x} not defined"
        return f"invalid opcode: {name}"
    return _FAILURES.get(type(error), str(error))


@define
class _CachedCall:
    """A call's result, and all that it depended on."""

    result: Result
    env_reads: Mapping[str, int]
    state_reads: Mapping[Cell, Any]
    wrote: bool
    held_in: WorldState | None = None

    def holds(self, state: WorldState, env: Env) -> bool:
        if self.env_reads and any(
            getattr(env, name) != was for name, was in self.env_reads.items()
        ):
            return False
        if state is not self.held_in:
            if any(state.get(*cell) != was for cell, was in self.state_reads.items()):
                return False
            self.held_in = state
        return True


class _State(PragueState):
    account_db_class: Any = AccountDb
    computation_class = _Computation

    def set_system_contracts(self) -> None:
        """No block here calls them."""


class Evm:
    """Runs code on a `WorldState`. Making one raises Python's recursion limit for py-evm."""

    def __init__(self, chain_id: int) -> None:
        sys.setrecursionlimit(_RECURSION_LIMIT)
        self._chain_id = chain_id
        self._cache: dict[object, _CachedCall] = {}

    def call(
        self,
        base: WorldState,
        env: Env,
        sender: bytes,
        to: bytes,
        data: bytes,
        value: int,
        gas: int = CALL_GAS,
    ) -> Result:
        """Run code for free and keep no change, as `eth_call` does.

        Bots ask the same things again and again, so a result lasts until what it read changes.
        """
        return self._run(base, env, sender, to, data, value, gas).result

    def view(
        self, base: WorldState, env: Env, sender: bytes, to: bytes, data: bytes
    ) -> Result | None:
        """As `call`, or None if the code would change anything."""
        cached = self._run(base, env, sender, to, data, 0, CALL_GAS)
        return None if cached.wrote else cached.result

    def _run(
        self,
        base: WorldState,
        env: Env,
        sender: bytes,
        to: bytes,
        data: bytes,
        value: int,
        gas: int,
    ) -> _CachedCall:
        key = (sender, to, data, value, gas)
        if (cached := self._cache.get(key)) and cached.holds(base, env):
            return cached
        state = self._state(base, env)
        if value:
            state.delta_balance(sender, value)
        gas -= 21_000 + 4 * _tokens(data)
        message = Message(gas, to, sender, value, data, state.get_code(to))  # type: ignore[arg-type]
        context = state.get_transaction_context_class()(gas_price=0, origin=sender)
        computation = state.computation_class.apply_message(state, message, context)
        output, gas_used = bytes(computation.output), computation.get_gas_used()
        result = Result(computation.is_success, output, gas_used, failure=_failure(computation))
        if len(self._cache) > 2000:
            self._cache.clear()
        accounts = state._account_db
        cached = _CachedCall(
            result, state.execution_context.reads, accounts.reads, bool(accounts.writes)
        )
        self._cache[key] = cached
        return cached

    def apply(self, base: WorldState, env: Env, tx: Tx) -> tuple[WorldState, Result]:
        """Execute a transaction that its sender can pay for."""
        unsigned = _BUILDER.new_unsigned_dynamic_fee_transaction(
            self._chain_id,
            tx.nonce,
            tx.tip_wei,
            tx.max_fee_wei,
            tx.gas,
            tx.to,
            tx.value,
            tx.data,
            (),
        )
        spoofed: Any = SpoofTransaction(unsigned, from_=tx.sender)
        state = self._state(base, env)
        computation = state.apply_transaction(spoofed)
        logs = tuple(
            EmittedLog(bytes(address), tuple(topic.to_bytes(32) for topic in topics), bytes(data))
            for address, topics, data in computation.get_log_entries()
        )
        gas_used = PragueVM.finalize_gas_used(spoofed, computation)
        created = None if tx.to else bytes(computation.msg.storage_address)
        result = Result(computation.is_success, bytes(computation.output), gas_used, logs, created)
        return base.changed(state._account_db.writes), result

    def _state(self, base: WorldState, env: Env) -> Any:
        arguments: Any = (ZERO_ADDRESS, env.timestamp, env.number, 0, bytes(32), BLOCK_GAS, ())
        context = _Context(*arguments, self._chain_id, env.base_fee_wei, 0)  # type: ignore[call-arg]
        context.reads = {}
        return _State(base, context, b"")  # type: ignore[arg-type]
