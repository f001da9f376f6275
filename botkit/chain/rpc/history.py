"""Ranges of logs from one endpoint, whose `[]` may also mean that it lacks those blocks."""

from collections.abc import Sequence
from contextlib import suppress
from math import inf

import trio

from botkit.chain.filters import LogFilter
from botkit.chain.rpc.budget import PRIORITIES, Priority
from botkit.chain.rpc.canaries import Canary, canary_in, first_sample
from botkit.chain.rpc.endpoint import LAG_PATIENCE_SECONDS, LAG_PAUSE_SECONDS, RpcEndpoint, TooLarge
from botkit.chain.rpc.queries import Query, header_query, logs_query
from botkit.chain.values import Log
from botkit.reads.errors import ProviderError

_SEARCH_AGAIN_SECONDS = 600
_BACKEND_TRIES = 5  # behind a load balancer, the next request may reach a backend with the logs
_REPLACEMENT_BLOCKS = 32
_MOST_CANARIES = 16
_NEVER_ABOUT_WIDTH = ("lagging", "pruned", "wrong_chain", "unsupported")
_RESULT_CAPS = (1000, 10_000)  # some providers cut a list at these, and say nothing


class History:
    """Reads ranges of logs, and believes an answer only if the node still has a `Canary`."""

    def __init__(self, endpoint: RpcEndpoint) -> None:
        self._endpoint = endpoint
        self._canaries: dict[int, Canary] = {}  # by the first block that each vouches for
        self._none_found_from = inf
        self._searched_at = -inf
        self._searching = {priority: trio.Lock() for priority in PRIORITIES}
        self._widest_served = 1

    async def read(
        self,
        first: int,
        last: int,
        filters: Sequence[LogFilter],
        priority: Priority,
        *,
        check_last: bool,
        recent: bool,
    ) -> tuple[int, list[Log]]:
        """Logs from `first` on, as far towards `last` as one call may go, and where they end.

        Args:
            check_last: Ask for the last header in the same request, which a load balancer gives
                to the same backend.
            recent: The blocks are too new for any node to have pruned, so send no canary.
        """
        tries = 0
        while True:
            try:
                canary = None if recent else await self._canary_for(first, last, priority)
                end, logs = await self._read(
                    first, last, filters, priority, check_last=check_last, canary=canary
                )
            except ProviderError as error:
                tries += 1
                if error.kind != "pruned" or tries == _BACKEND_TRIES:
                    raise
            else:
                # A log that was served is a canary too, and the only kind without bloom filters.
                if logs and not recent:
                    oldest = min(logs, key=lambda log: log.block_number)
                    if canary is None or oldest.block_number < canary.block_number:
                        self._keep(first, Canary.of(oldest))
                return end, logs
            if tries == 1 and (lost := self._known_canary(first)):
                with suppress(ProviderError):  # the next try shows whether that matters
                    if empty_until := await self._replace_canary(lost, first, priority):
                        return min(last, empty_until), []
            await trio.sleep(LAG_PAUSE_SECONDS)

    async def _read(
        self,
        first: int,
        last: int,
        filters: Sequence[LogFilter],
        priority: Priority,
        *,
        check_last: bool,
        canary: Canary | None,
    ) -> tuple[int, list[Log]]:
        """As `read`, narrowing the range until the node serves it."""
        budget = self._endpoint.budget
        blocks = min(last - first + 1, budget.log_blocks)
        while True:
            try:
                asked = range(first, first + blocks)
                lists = await self._ask(
                    asked, filters, priority, check_last=check_last, canary=canary
                )
            except TooLarge as refused:
                rpc_error = refused.failure.rpc_error
                suggested = rpc_error.suggested_blocks if rpc_error else None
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
                await self._ask(range(first, first + 1), filters[:1], priority)
                blocks //= 2
            budget.lower_log_blocks(blocks)

    async def _ask(
        self,
        blocks: range,
        filters: Sequence[LogFilter],
        priority: Priority,
        *,
        check_last: bool = False,
        canary: Canary | None = None,
    ) -> list[list[Log]]:
        """One list of logs for each filter, from a node that has the last of the blocks."""
        endpoint, last = self._endpoint, blocks[-1]
        give_up_at = trio.current_time() + LAG_PATIENCE_SECONDS
        while True:
            queries = [logs_query(wanted.to_json(), blocks) for wanted in filters]
            for query in queries:
                query.divisible = len(blocks) > 1
                query.canary = canary.query() if canary else None
            has_last = Query("eth_getBlockByNumber", [hex(last), False], bool)
            if not check_last and last <= endpoint.highest_block:
                has_last.set(True)
            await endpoint.ask_all([has_last, *queries], priority)
            if has_last.value:
                endpoint.highest_block = max(endpoint.highest_block, last)
                return [query.value for query in queries]
            if trio.current_time() >= give_up_at:
                raise ProviderError(endpoint.name, "lagging")
            await trio.sleep(LAG_PAUSE_SECONDS)

    def _known_canary(self, first: int) -> Canary | None:
        """The newest canary that vouches for the blocks from `first` on."""
        starts = [start for start in self._canaries if start <= first]
        return self._canaries[max(starts)] if starts else None

    def _keep(self, first: int, canary: Canary) -> None:
        self._canaries[first] = canary
        if len(self._canaries) > _MOST_CANARIES:  # the oldest stays, as it vouches for the most
            del self._canaries[sorted(self._canaries)[1]]

    async def _canary_for(self, first: int, last: int, priority: Priority) -> Canary | None:
        """A canary for the blocks from `first` on, or None if no sampled block has logs.

        Raises a `ProviderError` of kind `pruned` if the node has dropped that block's logs.
        """
        async with self._searching[priority]:
            fresh = trio.current_time() < self._searched_at + _SEARCH_AGAIN_SECONDS
            if not (self._known_canary(first) or (fresh and first >= self._none_found_from)):
                reach = max(last, self._endpoint.highest_block) - first
                later = [first + 2**power for power in range(reach.bit_length())]
                sample = await first_sample(self._endpoint, first, later, priority)
                if sample.has_logs:
                    self._keep(first, await canary_in(self._endpoint, sample, priority))
                else:
                    self._none_found_from, self._searched_at = first, trio.current_time()
            return self._known_canary(first)

    async def _replace_canary(self, lost: Canary, first: int, priority: Priority) -> int | None:
        """A canary is gone, though the logs from `first` on may not be. Look for another.

        If the next blocks have no logs to choose one from, this returns the last of those blocks.
        """
        endpoint = self._endpoint
        # The node is now known to prune, so no block may be passed over between `first` and it.
        later = range(first + 1, min(first + _REPLACEMENT_BLOCKS, endpoint.highest_block) + 1)
        sample = await first_sample(endpoint, first, later, priority)
        if sample.has_logs:
            self._keep(first, await canary_in(endpoint, sample, priority))
            return None
        header = await endpoint.ask(header_query(lost.block_number), priority)
        if header.hash != lost.block_hash:  # a reorg took it, and nothing was pruned
            canaries = self._canaries.items()
            self._canaries = {start: canary for start, canary in canaries if canary != lost}
        return sample.block.number if sample.has_logs is False else None
