"""The chain's state as plain dictionaries. A Merkle trie would be slower and prove nothing."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Literal

from attrs import field, frozen

from botkit.abi import keccak

Field = int | Literal["nonce", "balance", "code"]  # a number is a storage slot
Cell = tuple[bytes, Field]


@frozen(eq=False)
class WorldState:
    """Every account at one moment. It never changes; a successor shares what it did not touch."""

    _accounts: Mapping[bytes, Mapping[Field, Any]] = field(factory=dict, repr=False)

    def get(self, address: bytes, name: Field) -> Any:
        account = self._accounts.get(address)
        return (account and account.get(name)) or (b"" if name == "code" else 0)

    def changed(self, writes: Mapping[Cell, Any]) -> "WorldState":
        touched: dict[bytes, dict[Field, Any]] = {}
        for (address, name), value in writes.items():
            if address not in touched:
                touched[address] = dict(self._accounts.get(address, {}))
            touched[address][name] = value
        return WorldState({**self._accounts, **touched})


class AccountDb:
    """A `WorldState` while code runs on it, in the shape of py-evm's `AccountDB`."""

    state_root = b""

    def __init__(self, base: WorldState, _root: object = None) -> None:
        self.reads: dict[Cell, Any] = {}
        self.writes: dict[Cell, Any] = {}
        self._base = base
        self._warm: set[object] = set()
        self._undo: list[Callable[[], object]] = []
        self._checkpoints: list[int] = []  # each is a length of `_undo`

    def record(self) -> int:
        self._checkpoints.append(len(self._undo))
        return -len(self._checkpoints)  # py-evm mixes these with positive ids of its own

    def discard(self, checkpoint: int) -> None:
        while len(self._undo) > self._checkpoints[-checkpoint - 1]:
            self._undo.pop()()

    def commit(self, checkpoint: object) -> None:
        """There is nothing to do: the writes are already in place."""

    def get_storage(self, address: bytes, slot: Field, from_journal: bool = True) -> Any:
        if from_journal and (address, slot) in self.writes:
            return self.writes[address, slot]
        value = self.reads[address, slot] = self._base.get(address, slot)
        return value

    def set_storage(self, address: bytes, slot: Field, value: Any) -> None:
        self._remember((address, slot))
        self.writes[address, slot] = value

    def delete_storage(self, address: bytes) -> None:
        # Since Cancun only an account made in this transaction can be destroyed.
        self._delete([cell for cell in self.writes if cell[0] == address and type(cell[1]) is int])

    def delete_account(self, address: bytes) -> None:
        self._delete([cell for cell in self.writes if cell[0] == address])

    def get_balance(self, address: bytes) -> Any:
        return self.get_storage(address, "balance")

    def set_balance(self, address: bytes, balance: int) -> None:
        self.set_storage(address, "balance", balance)

    def get_nonce(self, address: bytes) -> Any:
        return self.get_storage(address, "nonce")

    def set_nonce(self, address: bytes, nonce: int) -> None:
        self.set_storage(address, "nonce", nonce)

    def increment_nonce(self, address: bytes) -> None:
        self.set_nonce(address, self.get_nonce(address) + 1)

    def get_code(self, address: bytes) -> Any:
        return self.get_storage(address, "code")

    def set_code(self, address: bytes, code: bytes) -> None:
        self.set_storage(address, "code", code)

    def delete_code(self, address: bytes) -> None:
        self.set_code(address, b"")

    def get_code_hash(self, address: bytes) -> bytes:
        return keccak(self.get_code(address))

    def account_has_code_or_nonce(self, address: bytes) -> bool:
        return bool(self.get_nonce(address) or self.get_code(address))

    def account_exists(self, address: bytes) -> bool:
        return self.account_has_code_or_nonce(address) or bool(self.get_balance(address))

    def account_is_empty(self, address: bytes) -> bool:
        return not self.account_exists(address)

    def touch_account(self, address: bytes) -> None:
        """There is nothing to do: an empty account is the same as none."""

    def is_address_warm(self, address: bytes) -> bool:
        return address in self._warm

    def mark_address_warm(self, address: bytes) -> None:
        self._warm_up(address)

    def is_storage_warm(self, address: bytes, slot: int) -> bool:
        return (address, slot) in self._warm

    def mark_storage_warm(self, address: bytes, slot: int) -> None:
        self._warm_up((address, slot))

    def _warm_up(self, key: object) -> None:
        if key not in self._warm:
            self._warm.add(key)
            self._undo.append(partial(self._warm.remove, key))

    def _delete(self, cells: list[Cell]) -> None:
        for cell in cells:
            self._remember(cell)
            del self.writes[cell]

    def _remember(self, cell: Cell) -> None:
        """Note how to put back a cell that is about to change."""
        if cell in self.writes:
            self._undo.append(partial(self.writes.update, {cell: self.writes[cell]}))
        else:
            self._undo.append(partial(self.writes.pop, cell))
