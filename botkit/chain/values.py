"""What a node says about blocks, receipts and logs."""

from collections.abc import Iterable
from operator import attrgetter
from typing import Any, Self

from attrs import field, frozen

from botkit.abi import from_hex


def quantity(text: str) -> int:
    """A JSON-RPC number."""
    if not text.startswith("0x") or len(text) > 66 or not text.isalnum():
        raise ValueError("not a quantity")
    return int(text, 16)


def _quantity_or_zero(value: object) -> int:
    """A number that is not essential. If it is missing or odd it is zero, and the answer stands."""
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
            _quantity_or_zero(json.get("baseFeePerGas")),
        )


@frozen
class Log:
    """One event that a contract emitted, and where on the chain it is.

    `ContractEvent.decode` reads its fields.

    Attributes:
        address: The contract that emitted it.
        index: Its place in the block. Some nodes give several logs the same one.
        timestamp: Its block's timestamp, if the node gives it.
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
            _quantity_or_zero(json.get("transactionIndex")),
            quantity(json["logIndex"]),
            _quantity_or_zero(json.get("blockTimestamp")) or None,
        )


def in_order(logs: Iterable[Log]) -> list[Log]:
    """In the chain's order. Only equal logs are merged, as some nodes give several one index."""
    return sorted(dict.fromkeys(logs), key=attrgetter("block_number", "transaction_index", "index"))


@frozen
class Receipt:
    """The outcome of a mined transaction.

    Attributes:
        hash: The transaction's hash.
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
        gas_used = _quantity_or_zero(json.get("gasUsed"))
        gas_price_wei = _quantity_or_zero(json.get("effectiveGasPrice"))
        return cls(
            from_hex(json["transactionHash"], 32),
            quantity(json["blockNumber"]),
            from_hex(json["blockHash"], 32),
            quantity(json["status"]) == 1,
            gas_used,
            gas_used * gas_price_wei + _quantity_or_zero(json.get("l1Fee")),
            tuple(Log.from_json(log) for log in json.get("logs") or ()),
        )
