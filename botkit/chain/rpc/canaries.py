"""Canaries: old logs that are known to exist, and that a node is asked for to see if it has them.

A node answers `[]` both for a range with no logs and for one that it has pruned. Nodes prune from
the oldest block up, so one that still has a canary has every later block too. They keep the
headers, whose bloom filters tell which blocks had logs. On a real chain nearly every block has.
"""

from collections.abc import Iterable, Sequence
from typing import Any

from attrs import frozen

from botkit.abi import to_hex
from botkit.chain.filters import LogFilter
from botkit.chain.rpc.budget import Priority
from botkit.chain.rpc.endpoint import RpcEndpoint, TooLarge
from botkit.chain.rpc.queries import Query, header_query
from botkit.chain.rpc.refusals import NonAnswer
from botkit.chain.values import Block, Log


@frozen
class Canary:
    """A call about one block, whose answer is empty only if the node has pruned that block."""

    block_number: int
    block_hash: bytes
    method: str
    params: Sequence[Any]

    @classmethod
    def of(cls, log: Log) -> "Canary":
        """A canary for this log. It asks only for logs like it, as a block's may be megabytes."""
        number = hex(log.block_number)
        like_it = LogFilter([log.address], log.topics[:1], later_topics=[*zip(log.topics[1:])])
        conditions = like_it.to_json() | {"fromBlock": number, "toBlock": number}
        return cls(log.block_number, log.block_hash, "eth_getLogs", [conditions])

    def query(self) -> Query[None]:
        """A query that fails as `pruned` if its answer is empty."""
        return Query(self.method, self.params, _require_something)


@frozen
class Sample:
    """A header. `has_logs` is what its bloom filter says, or None if it has none."""

    block: Block
    has_logs: bool | None
    transactions: Sequence[str]


async def first_sample(
    endpoint: RpcEndpoint, first: int, later: Iterable[int], priority: Priority
) -> Sample:
    """The first of these blocks that may have logs or, if their blooms are all empty, the last."""
    sample = await endpoint.ask(_sample_query(first), priority)
    if sample.has_logs is False:
        queries = [_sample_query(number) for number in later]
        await endpoint.ask_all(queries, priority)
        for query in queries:
            if (sample := query.value).has_logs is not False:
                break
    return sample


async def canary_in(endpoint: RpcEndpoint, sample: Sample, priority: Priority) -> Canary:
    """A canary in a block that has logs. Raises a `ProviderError`, `pruned`, if they are gone."""

    def first_log(result: Any) -> Log:
        _require_something(result)
        return Log.from_json(result[0])

    block = sample.block
    logs = Query("eth_getLogs", [{"blockHash": to_hex(block.hash)}], first_log, divisible=True)
    try:
        return Canary.of(await endpoint.ask(logs, priority))
    except TooLarge as refused:
        # Some providers want an address. A receipt is kept for as long as its logs are.
        if not sample.transactions:
            raise refused.failure.error from None
    receipt = Canary(block.number, block.hash, "eth_getTransactionReceipt", sample.transactions[:1])
    await endpoint.ask(receipt.query(), priority)
    return receipt


def _require_something(result: Any) -> None:
    if not isinstance(result, list | dict | None):
        raise TypeError("neither logs nor a receipt")
    if not result:
        raise NonAnswer("pruned")


def _sample_query(number: int) -> Query[Sample]:
    header = header_query(number)

    def parse(result: Any) -> Sample:
        block, bloom = header.parse(result), result.get("logsBloom")
        has_logs = bool(bloom[2:].strip("0")) if isinstance(bloom, str) else None
        return Sample(block, has_logs, result.get("transactions") or ())

    return Query(header.method, header.params, parse)
