"""A real EVM, at Prague rules. This is the only module that knows py-evm."""

import os
from collections.abc import Mapping
from typing import Any

os.environ.setdefault("ETH_HASH_BACKEND", "pysha3")  # six times faster; read at the first hash

import rlp
from attrs import field, frozen
from eth.vm.execution_context import ExecutionContext
from eth.vm.forks.prague import PragueVM
from eth.vm.forks.prague.state import PragueState
from eth.vm.message import Message
from eth.vm.spoof import SpoofTransaction
from eth_keys.exceptions import BadSignature
from eth_utils.exceptions import ValidationError

from botkit.abi import ZERO_ADDRESS, keccak
from botkit.chain.signing import limit_recursion
from botkit.testing.state import Accounts, Cell, State

limit_recursion()

BLOCK_GAS = 150_000_000
CALL_GAS = 50_000_000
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


@frozen
class Result:
    """`output` is the return or revert data; a log is (address, topics, data)."""

    succeeded: bool
    output: bytes
    gas_used: int = 0
    logs: tuple[tuple[bytes, tuple[bytes, ...], bytes], ...] = ()
    created: bytes | None = None


def decode_transaction(raw: bytes) -> Tx:
    """Recover a signed transaction's sender, or raise `ValueError`."""
    try:
        tx = _BUILDER.decode(raw)
        tx.check_signature_validity()
        fields = (tx.sender, tx.nonce, tx.to, tx.data, tx.value, tx.gas)
        return Tx(
            keccak(raw), *fields, tx.max_fee_per_gas, tx.max_priority_fee_per_gas, tx.chain_id
        )
    except (rlp.RLPException, ValidationError, BadSignature, IndexError) as error:
        raise ValueError("invalid transaction") from error


def intrinsic_gas(data: bytes) -> int:
    """The least gas that a transaction with this calldata uses, under EIP-7623."""
    return 21_000 + 10 * (4 * len(data) - 3 * data.count(0))


class _Context(ExecutionContext):
    """Notices whether code looked at its block."""

    looked = False

    @property
    def timestamp(self) -> int:
        self.looked = True
        return super().timestamp

    @property
    def block_number(self) -> Any:
        self.looked = True
        return super().block_number

    @property
    def base_fee_per_gas(self) -> Any:
        self.looked = True
        return super().base_fee_per_gas


class _State(PragueState):
    account_db_class: Any = Accounts

    def set_system_contracts(self) -> None:
        """No block here calls them."""


class Evm:
    """Runs code on a `State`."""

    def __init__(self, chain_id: int) -> None:
        self._chain_id = chain_id
        self._recent: dict[object, tuple[Result, Env | None, Mapping[Cell, Any]]] = {}

    def call(
        self, base: State, env: Env, sender: bytes, to: bytes, data: bytes, value: int
    ) -> Result:
        """Run code for free and keep no change, as `eth_call` does.

        Bots ask the same things again and again, so a result lasts until what it read changes.
        """
        key = (sender, to, data, value)
        if recent := self._recent.get(key):
            result, when, reads = recent
            if when in (None, env) and all(base.get(*cell) == was for cell, was in reads.items()):
                return result
        state = self._state(base, env)
        if value:
            state.delta_balance(sender, value)
        message = Message(CALL_GAS, to, sender, value, data, state.get_code(to))  # type: ignore[arg-type]
        context = state.get_transaction_context_class()(gas_price=0, origin=sender)
        computation = state.computation_class.apply_message(state, message, context)
        result = Result(computation.is_success, computation.output, computation.get_gas_used())
        if len(self._recent) > 2000:
            self._recent.clear()
        when = env if state.execution_context.looked else None
        self._recent[key] = result, when, state._account_db.reads
        return result

    def apply(self, base: State, env: Env, tx: Tx) -> tuple[State, Result]:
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
            (bytes(address), tuple(topic.to_bytes(32) for topic in topics), bytes(data))
            for address, topics, data in computation.get_log_entries()
        )
        gas_used = PragueVM.finalize_gas_used(spoofed, computation)
        created = None if tx.to else bytes(computation.msg.storage_address)
        result = Result(computation.is_success, bytes(computation.output), gas_used, logs, created)
        return base.changed(state._account_db.writes), result

    def _state(self, base: State, env: Env) -> Any:
        arguments: Any = (ZERO_ADDRESS, env.timestamp, env.number, 0, bytes(32), BLOCK_GAS, ())
        context = _Context(*arguments, self._chain_id, env.base_fee_wei, 0)  # type: ignore[call-arg]
        return _State(base, context, b"")  # type: ignore[arg-type]
