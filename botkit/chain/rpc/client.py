"""A JSON-RPC client that treats every answer it cannot vouch for as unavailable."""

from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from copy import copy
from functools import partial
from math import inf
from typing import Any, Self, TypeVar

import trio
from attrs import evolve

from botkit.actors import Outage
from botkit.chain.filters import LogFilter
from botkit.chain.rpc.batch import Batch
from botkit.chain.rpc.budget import Priority
from botkit.chain.rpc.contracts import ContractMemory, ContractReader
from botkit.chain.rpc.endpoint import RpcEndpoint
from botkit.chain.rpc.history import History
from botkit.chain.rpc.limits import RpcLimits
from botkit.chain.rpc.queries import Query, header_query
from botkit.chain.rpc.timeline import Timeline
from botkit.chain.values import Block, Log, in_order
from botkit.reads.endpoint import Endpoint
from botkit.reads.errors import ProviderError
from botkit.reads.failover import offer_to_all
from botkit.reads.http import HttpClient
from botkit.runtime import now

T = TypeVar("T")

_CATCH_UP_SECONDS = 8
_CATCH_UP_PAUSE_SECONDS = 0.25
_FROZEN_SECONDS = 30
_CHECKED_BLOCKS = 256  # so near the end of a scan, a backend must show that it has the blocks


class Rpc:
    """A JSON-RPC client of one chain. A read that it cannot vouch for raises `ProviderError`.

    Args:
        http: Its URLs, and the only retry policy that is applied.
        chain_id: A URL that serves another chain is unavailable.
        limits: Where each URL's budget of calls starts. The URL's refusals lower it.

    Give one `Rpc` to everything that uses those URLs. Two would each spend the whole budget.

    Example:
        >>> from botkit.config import Secret
        >>> from botkit.testing import Node, RpcServer, network, simulate
        >>> async def main():
        ...     node, account = Node(chain_id=1), bytes(20)
        ...     node.edit(account, balance=7)
        ...     with network(RpcServer(node)):
        ...         async with HttpClient("rpc", Secret("http://node.invalid")) as http:
        ...             rpc = Rpc(http, chain_id=1)
        ...             batch = rpc.batch(await rpc.head())
        ...             balance = batch.balance(account)
        ...             await batch.send()
        ...     return balance.value
        >>> simulate(main)
        7
    """

    def __init__(self, http: HttpClient, chain_id: int, limits: RpcLimits | None = None) -> None:
        self.name = http.name
        self.chain_id = chain_id
        self._failover = self._preference = http.failover
        self._priority: Priority = "ordinary"
        # Every view of this client shares these two.
        self._contracts = ContractMemory()
        self._timeline = Timeline()
        urls = http.failover.endpoints
        self._nodes = {
            url: RpcEndpoint(url, chain_id, limits or RpcLimits(), alone=len(urls) == 1)
            for url in urls
        }
        self._histories = {node: History(node) for node in self._nodes.values()}

    def endpoints(self) -> list[Self]:
        """A view of each URL alone, the preferred one first."""
        views = []
        for url in self._failover.endpoints:
            views.append(view := copy(self))
            view.name = url.name
            view._failover = evolve(self._failover, name=url.name, endpoints=[url])
        return views

    def urgent(self) -> Self:
        """A view for the cancel path: no read holds it up, and it ignores cooldowns."""
        view = copy(self)
        view._priority, view._failover = "urgent", evolve(self._failover, cooldowns=False)
        return view

    def background(self) -> Self:
        """A view for low-priority reads, such as a report's, which must never slow other reads.

        Under a rate limit it gives way to other reads, and uses at most half of what they may. Its
        failures slow down, cool down and reorder the URLs only for itself. They are reported as
        `read.background`, at debug level. Each call makes a view with cooldowns of its own, so
        keep the view.
        """
        view, urls = copy(self), list(self._failover.endpoints)
        failover = evolve(self._failover, endpoints=urls, background=True, own_cooldowns={})
        view._failover = view._preference = failover
        view._priority = "background"
        return view

    def rotate(self) -> None:
        """Prefer the next URL from now on."""
        self._failover.demote(self._failover.endpoints[0])

    async def race(self, operation: Callable[[Self], Awaitable[T]]) -> T:
        """Run `operation(view)` on every endpoint at once, and return the first result.

        The others are cancelled, so it must be safe to abandon. The quickest node may be a stale
        one.

        Raises:
            Outage: If the operation raises one on every endpoint. It is the first that was raised.
        """
        results, outages = list[T](), list[Outage]()

        async def run(view: Self) -> None:
            try:
                results.append(await operation(view))
            except Outage as outage:
                outages.append(outage)
            else:
                nursery.cancel_scope.cancel()

        async with trio.open_nursery() as nursery:
            for view in self.endpoints():
                nursery.start_soon(run, view)
        if not results:
            raise outages[0]
        return results[0]

    async def check_chain(self) -> None:
        """Raise `ProviderError` unless some URL serves this chain. Every read checks that too."""
        await self._attempt(lambda node: node.check_chain(priority=self._priority))

    def batch(self, block: Block | None = None, *, multicall: bool = False) -> Batch:
        """Start gathering reads, pinned to `block` if one is given.

        With `multicall`, contract reads go through Multicall3, so that a provider counts hundreds
        as one. Contracts then see Multicall3 as their caller, and a call that changes state
        affects those after it. Where there is no Multicall3, they go one by one.
        """
        reader = ContractReader(self._send, self._contracts, block)
        return Batch(self.name, reader, multicall=multicall)

    async def head(self, *, at_least: int = 0, max_age_seconds: float = inf) -> Block:
        """The newest block.

        Args:
            at_least: A node behind this block gets eight seconds to catch up, since the backends of
                one URL often differ by a few blocks.
            max_age_seconds: A head older than this is not taken.

        Raises:
            ProviderError: Of kind `lagging` if no node has such a head, and `implausible` if its
                head fits neither the clock nor the heads before it.
        """
        patient_until = trio.current_time() + _CATCH_UP_SECONDS

        async def attempt(node: RpcEndpoint) -> Block:
            while True:
                head = await self._timeline.plausible_head(
                    node, self._priority, has_peers=len(self._nodes) > 1
                )
                behind = head.number < at_least
                if now() - head.timestamp > _FROZEN_SECONDS:
                    self._preference.demote(node.http)
                if now() - head.timestamp > max_age_seconds or (
                    behind and trio.current_time() >= patient_until
                ):
                    raise ProviderError(node.name, "lagging")
                if not behind:
                    return head
                await trio.sleep(_CATCH_UP_PAUSE_SECONDS)

        return await self._attempt(attempt)

    async def block_seconds(self) -> float:
        """The chain's mean time from one block to the next, measured from its recent headers."""
        return await self._timeline.block_seconds(self.head, self._header)

    async def block_at(self, timestamp: int) -> Block:
        """A block with the latest timestamp that is not after this one, or else block 0.

        Several blocks may share that timestamp, and this is any of them. So to cover every block
        from some second on, start at the block of the second before.
        """
        return await self._timeline.block_at(timestamp, self.head, self._header)

    @property
    def log_blocks(self) -> int:
        """The widest range of logs that the preferred endpoint takes in one call just now."""
        return self._nodes[self._failover.endpoints[0]].budget.log_blocks

    async def logs_between(
        self, first: int, last: int, filters: Sequence[LogFilter], *, recent: bool = False
    ) -> list[Log]:
        """The logs of blocks `first` to `last` that match any filter, in order.

        Behind a load balancer, one backend may lack new blocks that another has shown, and leave
        their logs out. A `Follower` makes up for that by reading them again.

        Args:
            recent: The blocks are minutes old at most, so that no node has pruned them. That saves
                the call in each request that would prove it.

        Raises:
            ProviderError: Of kind `lagging` if no node has the newest of the blocks, and `pruned`
                if none has kept the logs of the oldest.
        """
        found: list[Log] = []
        while first <= last:
            end, logs = await self.first_logs(first, last, filters, recent=recent)
            found, first = found + logs, end + 1
        return found

    async def first_logs(
        self,
        first: int,
        last: int,
        filters: Sequence[LogFilter],
        *,
        check_last: bool = False,
        recent: bool = False,
    ) -> tuple[int, list[Log]]:
        """As `logs_between`, but only as far as one request reaches, which bounds the memory.

        Args:
            check_last: Have the backend that answers show that it has the last of those blocks.

        Returns:
            The last block that was read, and the logs up to it.
        """
        end, logs = await self._attempt(
            lambda node: self._histories[node].read(
                first, last, filters, self._priority, check_last=check_last, recent=recent
            )
        )
        return end, in_order(logs)

    async def logs(
        self, first: int, last: int, wanted: LogFilter, *, blocks: int = 10_000
    ) -> AsyncGenerator[list[Log], None]:
        """Yield the logs of blocks `first` to `last` in order, a list for each request.

        No request spans more than `blocks`. Near the end, each also checks that the backend which
        answers has those blocks. It raises as `logs_between` does. If you may leave the loop early,
        wrap it in `contextlib.aclosing`.
        """
        while first <= last:
            end = min(last, first + blocks - 1)
            near_the_end = last - min(end, first + self.log_blocks) < _CHECKED_BLOCKS
            end, logs = await self.first_logs(first, end, [wanted], check_last=near_the_end)
            yield logs
            first = end + 1

    async def broadcast(self, raw: bytes) -> None:
        """Offer a signed transaction to every URL, and return if any says that it has it.

        Neither that nor a `ProviderError` tells whether it will be mined. A `Sender` finds that
        out.
        """
        await offer_to_all(
            self._failover.endpoints,
            lambda url: self._nodes[url].broadcast(raw, priority=self._priority),
        )

    async def _attempt(self, attempt: Callable[[RpcEndpoint], Awaitable[T]]) -> T:
        async def on(url: Endpoint) -> T:
            return await attempt(self._nodes[url])

        return await self._failover.run(on)

    async def _send(self, queries: Sequence[Query[Any]]) -> None:
        """Get every query answered. Each answer resets the count of attempts for the rest."""
        while queries := [query for query in queries if not query.known]:
            await self._attempt(
                partial(RpcEndpoint.advance, queries=queries, priority=self._priority)
            )

    async def _header(self, number: int) -> Block:
        await self._send([query := header_query(number)])
        return query.value
