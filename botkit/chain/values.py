"""What a node says about blocks, receipts and logs."""

from collections.abc import Iterable, Sequence
from operator import attrgetter
from typing import Any, Self

from attrs import field, frozen

from botkit.abi import ContractEvent, from_hex, to_hex, words


def quantity(text: str) -> int:
    """A JSON-RPC number."""
    if not text.startswith("0x") or len(text) > 66 or not text.isalnum():
        raise ValueError("not a quantity")
    return int(text, 16)


def _bookkeeping(value: object) -> int:
    """A number that decides nothing, so that a missing or odd one is zero and voids no answer."""
    if type(value) is int:
        return max(0, value)
    try:
        return quantity(value) if isinstance(value, str) else 0
    except ValueError:
        return 0


@frozen
class Block:
    """A block's header.

    Attributes:
        timestamp: Unix seconds. On a fast chain several blocks share one.
        base_fee_wei: Zero where the node gives none.
    """

    number: int
    hash: bytes
    parent_hash: bytes
    timestamp: int
    base_fee_wei: int

    @classmethod
    def from_json(cls, json: Any) -> Self:
        """From a node's JSON. A wrong shape raises what a `Batch` counts as malformed."""
        return cls(
            quantity(json["number"]),
            from_hex(json["hash"], 32),
            from_hex(json["parentHash"], 32),
            quantity(json["timestamp"]),
            _bookkeeping(json.get("baseFeePerGas")),
        )


@frozen
class Log:
    """One event that a contract emitted, and where on the chain it is.

    `ContractEvent.decode` reads its fields.

    Attributes:
        address: The contract that emitted it.
        index: Its place in the block. Some nodes give several logs the same one.
        timestamp: Its block's, if the node gives it.
    """

    address: bytes
    topics: tuple[bytes, ...]
    data: bytes
    block_number: int
    block_hash: bytes
    transaction_hash: bytes
    transaction_index: int
    index: int
    timestamp: int | None = field(default=None, eq=False)

    @classmethod
    def from_json(cls, json: Any) -> Self:
        """From a node's JSON. A wrong shape raises what a `Batch` counts as malformed."""
        return cls(
            from_hex(json["address"], 20),
            tuple(from_hex(topic, 32) for topic in json["topics"]),
            from_hex(json["data"]),
            quantity(json["blockNumber"]),
            from_hex(json["blockHash"], 32),
            from_hex(json["transactionHash"], 32),
            _bookkeeping(json.get("transactionIndex")),
            quantity(json["logIndex"]),
            _bookkeeping(json.get("blockTimestamp")) or None,
        )


def in_order(logs: Iterable[Log]) -> list[Log]:
    """In the chain's order. Only equal logs are merged, as some nodes give several one index."""
    return sorted(dict.fromkeys(logs), key=attrgetter("block_number", "transaction_index", "index"))


@frozen
class LogFilter:
    """Which logs to read. `LogFilter.of` builds one from an ABI's events.

    Args:
        addresses: The contracts whose logs are wanted. None at all means every contract.
        events: The choices for the first topic. None at all means every event.
        first_argument: The address or word that the first indexed argument must be.
        later_topics: The choices for each topic after the first, where none means any.
    """

    addresses: Sequence[bytes]
    events: Sequence[bytes] = ()
    first_argument: bytes | None = None
    later_topics: Sequence[Sequence[bytes]] = field(default=(), kw_only=True)

    @classmethod
    def of(cls, event: ContractEvent[Any], /, *others: ContractEvent[Any], **indexed: Any) -> Self:
        """The filter for any of these events, whose indexed arguments are as given.

        Args:
            indexed: A value for each argument that matters, or a set or list to match any of.

        Raises:
            ValueError: If one filter cannot select exactly those logs. Give each event its own.
            TypeError: If an event has no indexed argument of such a name.
        """
        events = (event, *others)
        topics = [_trimmed(kind.topics(indexed)) for kind in events]
        if others and any(kind.topic is None for kind in events):
            raise ValueError("an anonymous event needs its own filter")
        if _differ(choices[1:] for choices in topics):
            raise ValueError("the events order their topics differently: give each a filter")
        kinds_at: dict[bytes | None, set[bytes | None]] = {}
        for kind in events:
            kinds_at.setdefault(kind.address, set()).add(kind.topic)
        if _differ(kinds_at.values()) or (None in kinds_at and len(kinds_at) > 1):
            raise ValueError("the contracts differ in their events: give each a filter")
        firsts = dict.fromkeys(first for choices in topics if choices for first in choices[0])
        return cls(tuple(filter(None, kinds_at)), tuple(firsts), later_topics=tuple(topics[0][1:]))

    def matches(self, log: Log) -> bool:
        """Whether a node would answer this filter with this log."""
        topics = self._topics()
        if (self.addresses and log.address not in self.addresses) or len(log.topics) < len(topics):
            return False
        pairs = zip(log.topics, topics, strict=False)
        return all(topic in choices for topic, choices in pairs if choices)

    def to_json(self) -> dict[str, Any]:
        """The `address` and `topics` of an `eth_getLogs` or `eth_subscribe`."""
        topics: list[Any] = [list(map(to_hex, choices)) or None for choices in self._topics()]
        if self.first_argument:
            topics[1] = topics[1][0]
        return {"address": [to_hex(address) for address in self.addresses], "topics": topics}

    def _topics(self) -> Sequence[Sequence[bytes]]:
        topics = [self.events, *self.later_topics]
        if self.first_argument:
            topics[1:2] = [[words(self.first_argument)]]
        return _trimmed(topics)


def _trimmed(topics: Sequence[Sequence[bytes]]) -> Sequence[Sequence[bytes]]:
    """Without the topics at the end that may be anything."""
    while topics and not topics[-1]:
        topics = topics[:-1]
    return topics


def _differ(values: Iterable[object]) -> bool:
    first, *rest = values
    return any(value != first for value in rest)


@frozen
class Receipt:
    """The outcome of a mined transaction.

    Attributes:
        hash: The transaction's.
        succeeded: False if it reverted.
        fee_wei: What it paid, with a rollup's L1 fee. A cost that the node leaves out counts as
            zero.
    """

    hash: bytes
    block_number: int
    block_hash: bytes
    succeeded: bool
    gas_used: int
    fee_wei: int
    logs: tuple[Log, ...]

    @classmethod
    def from_json(cls, json: Any) -> Self:
        """From a node's JSON. A wrong shape raises what a `Batch` counts as malformed."""
        gas_used = _bookkeeping(json.get("gasUsed"))
        gas_price_wei = _bookkeeping(json.get("effectiveGasPrice"))
        return cls(
            from_hex(json["transactionHash"], 32),
            quantity(json["blockNumber"]),
            from_hex(json["blockHash"], 32),
            quantity(json["status"]) == 1,
            gas_used,
            gas_used * gas_price_wei + _bookkeeping(json.get("l1Fee")),
            tuple(Log.from_json(log) for log in json.get("logs") or ()),
        )
