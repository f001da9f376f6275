"""What a node says about blocks, receipts and logs."""

from collections.abc import Iterable, Sequence
from operator import attrgetter
from typing import Any, Self

from attrs import field, frozen

from botkit.abi import from_hex, to_hex, words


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
    """A block's header. `base_fee_wei` is zero where the node gives none."""

    number: int
    hash: bytes
    parent_hash: bytes
    timestamp: int
    base_fee_wei: int

    @classmethod
    def from_json(cls, json: Any) -> Self:
        return cls(
            quantity(json["number"]),
            from_hex(json["hash"], 32),
            from_hex(json["parentHash"], 32),
            quantity(json["timestamp"]),
            _bookkeeping(json.get("baseFeePerGas")),
        )


@frozen
class Log:
    """One event, and where on the chain it is. `timestamp` is its block's, if the node gives it."""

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
    """Logs from any of `addresses` with any of `events` as their first topic.

    With `first_argument`, only those whose first indexed argument is that address or word.
    """

    addresses: Sequence[bytes]
    events: Sequence[bytes] = ()
    first_argument: bytes | None = None

    def to_json(self) -> dict[str, Any]:
        topics: list[Any] = [[to_hex(event) for event in self.events]] if self.events else []
        if self.first_argument:
            topics = [topics[0] if topics else None, to_hex(words(self.first_argument))]
        return {"address": [to_hex(address) for address in self.addresses], "topics": topics}


@frozen
class Receipt:
    """The outcome of a mined transaction.

    `fee_wei` includes a rollup's L1 fee. Any cost that the node leaves out counts as zero.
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
