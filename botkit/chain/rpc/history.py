"""Ranges of logs from one endpoint. A node says `[]` both for no logs and for blocks it lacks."""

from collections.abc import Sequence
from math import inf
from typing import Any

import trio
from attrs import frozen

from botkit.abi import to_hex
from botkit.chain.rpc.endpoint import (
    LAG_PATIENCE_SECONDS,
    LAG_PAUSE_SECONDS,
    RpcEndpoint,
    TooLarge,
)
from botkit.chain.rpc.queries import Query, header_query, logs_query
from botkit.chain.values import Block, Log, LogFilter
from botkit.reads.errors import ProviderError

_PROOF_SECONDS = 600  # a node that prunes goes on pruning
_NEVER_ABOUT_WIDTH = ("lagging", "pruned", "wrong_chain", "unsupported")
_RESULT_CAPS = (1000, 10_000)  # some providers cut a list at these, and say nothing


@frozen
class _Sample:
    """A header. `has_logs` is what its bloom filter says, or None if it has none."""

    block: Block
    has_logs: bool | None
    transactions: Sequence[str]


class History:
    """Asks an endpoint only for logs that it has proved itself to have."""

    def __init__(self, endpoint: RpcEndpoint) -> None:
        self._endpoint = endpoint
        self._proven_from = inf
        self._proven_at = -inf
        self._proving = trio.Lock()
        self._widest_served = 1

    async def read(
        self, first: int, last: int, filters: Sequence[LogFilter], *, guarded: bool, urgent: bool
    ) -> tuple[int, list[Log]]:
        """Logs from `first` on, as far towards `last` as one call may go, and where they end.

        If `guarded`, the last header is asked for in the same request, which a load balancer
        gives to the same backend.
        """
        await self._prove(first, last, urgent)
        budget = self._endpoint.budget
        blocks = min(last - first + 1, budget.log_blocks)
        while True:
            try:
                lists = await self._ask(range(first, first + blocks), filters, guarded, urgent)
            except TooLarge as refused:
                suggested = refused.failure.refusal and refused.failure.refusal.suggested_blocks
            except ProviderError as error:
                # Whatever it was called, the refusal of a new width may be about the width.
                new_width, self._widest_served = blocks > 1.2 * self._widest_served, 1
                if not new_width or error.kind in _NEVER_ABOUT_WIDTH or error.retry_after:
                    raise
                suggested = None
            else:
                self._widest_served = max(self._widest_served, blocks)
                if blocks == 1 or not any(len(logs) in _RESULT_CAPS for logs in lists):
                    return first + blocks - 1, [log for logs in lists for log in logs]
                blocks //= 2
                continue
            if suggested and 0 < suggested < blocks:
                blocks = suggested
            else:  # if one block is refused too, the width is not to blame, and this raises
                await self._ask(range(first, first + 1), filters[:1], False, urgent)
                blocks //= 2
            budget.lower_log_blocks(blocks)

    async def _ask(
        self, blocks: range, filters: Sequence[LogFilter], guarded: bool, urgent: bool
    ) -> list[list[Log]]:
        endpoint, last = self._endpoint, blocks[-1]
        give_up_at = trio.current_time() + LAG_PATIENCE_SECONDS
        while True:
            queries = [logs_query(wanted.to_json(), blocks) for wanted in filters]
            for query in queries:
                query.divisible = len(blocks) > 1
            has_last = Query("eth_getBlockByNumber", [hex(last), False], bool)
            if not guarded and last <= endpoint.highest_block:
                has_last.set(True)
            await endpoint.ask_all([has_last, *queries], urgent=urgent)
            if has_last.value:
                endpoint.highest_block = max(endpoint.highest_block, last)
                return [query.value for query in queries]
            if trio.current_time() >= give_up_at:
                raise ProviderError(endpoint.name, "lagging")
            await trio.sleep(LAG_PAUSE_SECONDS)

    async def _prove(self, first: int, last: int, urgent: bool) -> None:
        """Raise unless it has the logs of the first block from `first` on that is seen to have any.

        Nodes prune from the oldest block up, and keep the headers, whose bloom filters tell which
        blocks had logs. On a real chain nearly every block has.
        """
        async with self._proving:
            if (
                first >= self._proven_from
                and trio.current_time() < self._proven_at + _PROOF_SECONDS
            ):
                return
            sample = await self._sample_with_logs(first, last, urgent)
            if sample and not await self._has_logs(sample, urgent):
                raise ProviderError(self._endpoint.name, "pruned")
            self._proven_from, self._proven_at = first, trio.current_time()

    async def _sample_with_logs(self, first: int, last: int, urgent: bool) -> _Sample | None:
        sample = await self._endpoint.ask(_sample_query(first), urgent=urgent)
        if sample.has_logs is not False:
            return sample if sample.has_logs else None
        reach = max(last, self._endpoint.highest_block) - first
        queries = [_sample_query(first + 2**power) for power in range(reach.bit_length())]
        await self._endpoint.ask_all(queries, urgent=urgent)
        return next((query.value for query in queries if query.value.has_logs), None)

    async def _has_logs(self, sample: _Sample, urgent: bool) -> bool:
        def any_log(result: Any) -> bool:
            return result != [] and "topics" in result[0]

        where = {"blockHash": to_hex(sample.block.hash)}
        try:
            logs = Query("eth_getLogs", [where], any_log, divisible=True)
            return await self._endpoint.ask(logs, urgent=urgent)
        except TooLarge:
            pass  # some providers want an address; a receipt is kept for as long as its logs are
        if not sample.transactions:
            return False
        receipt = Query("eth_getTransactionReceipt", [sample.transactions[0]], bool)
        return await self._endpoint.ask(receipt, urgent=urgent)


def _sample_query(number: int) -> Query[_Sample]:
    header = header_query(number)

    def parse(result: Any) -> _Sample:
        block, bloom = header.parse(result), result.get("logsBloom")
        has_logs = bool(bloom[2:].strip("0")) if isinstance(bloom, str) else None
        return _Sample(block, has_logs, result.get("transactions") or ())

    return Query(header.method, header.params, parse)
