"""The embedded node's logs as JSON-RPC shows them: their fields, their filters and their bloom."""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache

from botkit.abi import keccak, to_hex
from botkit.testing.jsonrpc import Json
from botkit.testing.node import bystander
from botkit.testing.node.chain import Included, Node, SealedBlock


def matching_logs(node: Node, first: int, last: int, where: Json) -> Iterator[Json]:
    """The logs of a range that pass a filter.

    Empty blocks are skipped, unless the filter lets the bystander's logs through.
    """
    topics = [to_hex(topic) for topic in bystander.TOPICS]
    every_block = node.bystander and _passes(where, to_hex(bystander.CONTRACT), topics)
    blocks = (
        map(node.block, range(first, last + 1)) if every_block else node.busy_blocks(first, last)
    )
    for block in blocks:
        transactions = (
            bystander.all_transactions(node, block) if every_block else block.transactions
        )
        for log in logs_of(block, transactions):
            if _passes(where, log["address"], log["topics"]):
                yield log


def logs_of(block: SealedBlock, transactions: Sequence[Included]) -> Iterator[Json]:
    logs = (
        (position, included, log)
        for position, included in enumerate(transactions)
        for log in included.result.logs
    )
    for index, (position, included, (address, topics, data)) in enumerate(logs):
        yield {
            **place(block, position, included),
            "blockTimestamp": hex(block.timestamp),
            "address": to_hex(address),
            "topics": [to_hex(topic) for topic in topics],
            "data": to_hex(data),
            "logIndex": hex(index),
            "removed": False,
        }


def place(block: SealedBlock, position: int, included: Included) -> Json:
    """The fields that say where a transaction, its receipt and its logs are."""
    return {
        "blockNumber": hex(block.number),
        "blockHash": to_hex(block.hash),
        "transactionHash": to_hex(included.tx.hash),
        "transactionIndex": hex(position),
    }


def logs_bloom(transactions: Iterable[Included]) -> str:
    bloom = 0
    for included in transactions:
        for address, topics, _ in included.result.logs:
            for item in (address, *topics):
                bloom |= _bloom_bits(item)
    return to_hex(bloom.to_bytes(256))


@lru_cache(maxsize=4096)
def _bloom_bits(item: bytes) -> int:
    digest = keccak(item)
    return sum({1 << int.from_bytes(digest[at : at + 2]) % 2048 for at in (0, 2, 4)})


def _passes(where: Json, address: str, topics: Sequence[str]) -> bool:
    wanted = where.get("topics") or []
    return (
        _matches(address, where.get("address"))
        and len(topics) >= len(wanted)
        and all(map(_matches, topics, wanted))
    )


def _matches(value: str, wanted: str | list[str] | None) -> bool:
    options = [wanted] if isinstance(wanted, str) else wanted
    return not options or value in [option.lower() for option in options]
