"""What a node says about blocks, receipts and logs."""

from collections.abc import Sequence
from typing import Any, Self

from attrs import frozen

from botkit.abi import from_hex, to_hex, words


def quantity(text: str) -> int:
    """A JSON-RPC number."""
    if not text.startswith("0x") or len(text) > 66 or not text.isalnum():
        raise ValueError("not a quantity")
    return int(text, 16)


@frozen
class Block:
    """A block's header."""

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
            quantity(json.get("baseFeePerGas") or "0x0"),
        )


@frozen
class Log:
    """One event, and where on the chain it is."""

    address: bytes
    topics: tuple[bytes, ...]
    data: bytes
    block_number: int
    block_hash: bytes
    transaction_hash: bytes
    transaction_index: int
    index: int

    @classmethod
    def from_json(cls, json: Any) -> Self:
        return cls(
            from_hex(json["address"], 20),
            tuple(from_hex(topic, 32) for topic in json["topics"]),
            from_hex(json["data"]),
            quantity(json["blockNumber"]),
            from_hex(json["blockHash"], 32),
            from_hex(json["transactionHash"], 32),
            quantity(json["transactionIndex"]),
            quantity(json["logIndex"]),
        )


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
    """The outcome of a mined transaction. `fee_wei` includes a rollup's L1 fee."""

    hash: bytes
    block_number: int
    block_hash: bytes
    succeeded: bool
    gas_used: int
    fee_wei: int
    logs: tuple[Log, ...]

    @classmethod
    def from_json(cls, json: Any) -> Self:
        gas_used = quantity(json["gasUsed"])
        return cls(
            from_hex(json["transactionHash"], 32),
            quantity(json["blockNumber"]),
            from_hex(json["blockHash"], 32),
            quantity(json["status"]) == 1,
            gas_used,
            gas_used * quantity(json["effectiveGasPrice"]) + quantity(json.get("l1Fee") or "0x0"),
            tuple(Log.from_json(log) for log in json["logs"]),
        )
