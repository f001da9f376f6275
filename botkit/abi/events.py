"""A contract's events: the topics that select their logs, and the fields that those logs hold."""

from collections.abc import Callable, Mapping, Sequence, Set
from typing import Any, Generic, Protocol, TypeVar

from botkit.abi.entries import bad_argument, name_of
from botkit.abi.parsing import Json, struct_of
from botkit.abi.primitives import keccak
from botkit.abi.records import position_of
from botkit.abi.results import filler
from botkit.abi.types import AbiType, BadValue, Bytes, Container, FixedBytes, Struct

T_co = TypeVar("T_co", covariant=True)

_HASH = FixedBytes("bytes32", 32, pads=False)


class _Log(Protocol):
    @property
    def address(self) -> bytes: ...

    @property
    def topics(self) -> Sequence[bytes]: ...

    @property
    def data(self) -> bytes: ...


class ContractEvent(Generic[T_co]):
    """One kind of event, from `Contract.event` or, for any address, from `Abi.event`.

    `LogFilter.of(event)` selects its logs, and `event.decode(log)` reads them.

    Attributes:
        name: As in the ABI.
        signature: Its name and canonical types, as in `Transfer(address,address,uint256)`.
        address: The contract whose logs it decodes, or None for any.
    """

    def __init__(
        self, entry: Json, address: bytes | None = None, into: Callable[..., T_co] | None = None
    ) -> None:
        parameters = entry.get("inputs") or ()
        self.name = name_of(entry)
        self.address = address
        self._inputs = inputs = struct_of(parameters)
        self.signature = self.name + inputs.name
        self.topic = None if entry.get("anonymous") else keccak(self.signature.encode())
        """The first topic of its logs. An anonymous event has none."""
        self._indexed = [at for at, parameter in enumerate(parameters) if parameter.get("indexed")]
        others = [at for at in range(len(parameters)) if at not in self._indexed]
        logged = [
            _HASH if at in self._indexed and _is_hashed(kind) else kind
            for at, kind in enumerate(inputs.members)
        ]
        self._in_topics = Struct([logged[at] for at in self._indexed], (), None)
        self._in_data = Struct([logged[at] for at in others], (), None)
        self._order = [(self._indexed + others).index(at) for at in range(len(parameters))]
        fields = Struct(logged, inputs.names, self.name)
        self._make = filler(self.name, fields, into) if into else fields.make

    def __repr__(self) -> str:
        return f"<ContractEvent {self.signature}>"

    def decode(self, log: _Log) -> T_co | None:
        """The log's fields, or None if it is not this event.

        A log is not this event if it has another address, topic or layout. For example, ERC-721's
        `Transfer` has ERC-20's topic and another layout. For an indexed string, bytes, array or
        struct, the field holds only its hash.
        """
        topics = log.topics
        if self.topic:
            if not topics or topics[0] != self.topic:
                return None
            topics = topics[1:]
        if len(topics) != len(self._indexed) or self.address not in (None, log.address):
            return None
        if not self._in_data.is_dynamic and len(log.data) != self._in_data.size:
            return None
        try:
            found = self._in_topics.decode_all(b"".join(topics))
            found += self._in_data.decode_all(log.data)
        except ValueError:
            return None
        fields: T_co = self._make([found[position] for position in self._order])
        return fields

    def topics(self, wanted: Mapping[str, Any]) -> list[tuple[bytes, ...]]:
        """What each topic may be in a log with these indexed arguments. Empty means anything."""
        names = [self._inputs.names[at] for at in self._indexed]
        choices: list[tuple[bytes, ...]] = [() for _ in names]
        for name, value in wanted.items():
            if (position := position_of(name, names)) is None:
                known = ", ".join(names) or "none"
                raise TypeError(f"{self.name} has no indexed argument {name}; it has {known}")
            try:
                choices[position] = _choices(self._inputs.members[self._indexed[position]], value)
            except BadValue as bad:
                raise bad_argument(self.name, name + bad.path, bad) from None
        return [(self.topic,), *choices] if self.topic else choices


def _is_hashed(kind: AbiType) -> bool:
    return isinstance(kind, Bytes | Container)


def _choices(kind: AbiType, wanted: Any) -> tuple[bytes, ...]:
    is_several = isinstance(wanted, Set) or (
        isinstance(wanted, list | tuple) and not isinstance(kind, Container)
    )
    if is_several and not wanted:
        raise BadValue("has no values, which a node would take for any value")
    return tuple(sorted({_topic(kind, value) for value in (wanted if is_several else [wanted])}))


def _topic(kind: AbiType, value: Any) -> bytes:
    if isinstance(kind, Bytes):
        return keccak(kind.content(value))
    return keccak(_in_place(kind, value)) if isinstance(kind, Container) else kind.encode(value)


def _in_place(kind: AbiType, value: Any) -> bytes:
    """The encoding that is hashed for an indexed array or struct: no offsets and no lengths."""
    if isinstance(kind, Container):
        return b"".join(_in_place(*part) for part in kind.parts(value))
    return kind.encode(value)[32:] if isinstance(kind, Bytes) else kind.encode(value)
