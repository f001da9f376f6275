"""One node's URL, asked within its budget and judged by what it does.

A refusal is routine if asking for less, or a little later, gets an answer. Only when that does not
help is it a `ProviderError`, for the retry policy to deal with.

    the rate is too high    slow down, and ask for the rest
    the batch is too large  split it
    it lacks the block      wait a moment, as the backends of one URL often differ by a few
    nobody knows why        ask for one call alone; if that is served, the request was too much
"""

from collections.abc import Sequence
from contextlib import suppress
from math import inf
from typing import Any, TypeVar

import trio

from botkit.abi import MULTICALL3, from_hex, to_hex
from botkit.chain.rpc import aggregate
from botkit.chain.rpc.budget import (
    MINUTE_SECONDS,
    PRIORITIES,
    WINDOW_SECONDS,
    Budget,
    Priority,
    Spend,
)
from botkit.chain.rpc.exchange import Exchange
from botkit.chain.rpc.limits import RpcLimits
from botkit.chain.rpc.queries import Query, QueryFailure
from botkit.chain.values import quantity
from botkit.reads.endpoint import Endpoint
from botkit.reads.errors import ProviderError

T = TypeVar("T")

LAG_PATIENCE_SECONDS = 2
LAG_PAUSE_SECONDS = 0.4
_RATE_PATIENCE_SECONDS = 15
_ROUTINE_RETRY_AFTER_SECONDS = 2
# After so many calls in so many seconds, a refusal may come from a meter with that long a window.
_BUSY_WINDOWS = ((10, 30), (MINUTE_SECONDS, 90))
_SPARE_SECONDS = 10  # by which a Retry-After may outlast a minute, and still be waited for
_BUSY_SECOND_CALLS = 5
_CHAIN_CHECK_SECONDS = 600
_LAG_BLOCKS = 1024  # no backend is further behind, so a header missing below that is pruned


class TooLarge(Exception):
    """A divisible query was refused, and a smaller one may not be."""

    def __init__(self, query: Query[Any], failure: QueryFailure) -> None:
        self.query = query
        self.failure = failure


class RpcEndpoint:
    """One node's URL, which adapts to the node's limits as the module's table says.

    Args:
        alone: It is the only URL, and so is waited for longer.

    Attributes:
        highest_block: The newest block that it has shown itself to have.
    """

    def __init__(self, http: Endpoint, chain_id: int, limits: RpcLimits, *, alone: bool) -> None:
        self.name = http.name
        self.budget = Budget(http.name, limits)
        self.highest_block = -1
        self.http = http
        self._alone = alone
        self._checking_chain = {priority: trio.Lock() for priority in PRIORITIES}
        self._chain_id = chain_id
        self._chain_checked_at = -inf
        self._exchange = Exchange(http, self.budget)

    async def check_chain(self, priority: Priority) -> None:
        """Raise `ProviderError` unless it serves our chain. It is asked every ten minutes."""
        check_due_at = self._chain_checked_at + _CHAIN_CHECK_SECONDS
        if self._chain_checked_at == -inf:
            async with self._checking_chain[priority]:  # so that many first reads ask once
                if self._chain_checked_at == -inf:
                    self._judge_chain(await self._ask_chain(priority))
        elif priority != "urgent" and trio.current_time() >= check_due_at:
            self._chain_checked_at, chain_id = trio.current_time(), self._chain_id
            with suppress(ProviderError):  # the last verdict stands
                chain_id = await self._ask_chain(priority)
            self._judge_chain(chain_id)

    async def _ask_chain(self, priority: Priority) -> int:
        await self._advance([query := Query("eth_chainId", [], quantity)], priority)
        return query.value

    def _judge_chain(self, chain_id: int) -> None:
        self._chain_checked_at = trio.current_time() if chain_id == self._chain_id else -inf
        if chain_id != self._chain_id:
            raise ProviderError(self.name, "wrong_chain")

    async def advance(self, queries: Sequence[Query[Any]], priority: Priority) -> None:
        """Get an answer to at least one of those that have none, or raise `ProviderError`.

        Raises `TooLarge` for a divisible query that may be too large.
        """
        await self.check_chain(priority)
        if missing := [query for query in queries if not query.known]:
            await self._advance(missing, priority)

    async def ask_all(self, queries: Sequence[Query[Any]], priority: Priority) -> None:
        """As `advance`, until every one has its answer."""
        while not all(query.known for query in queries):
            await self.advance(queries, priority)

    async def ask(self, query: Query[T], priority: Priority) -> T:
        await self.ask_all([query], priority)
        return query.value

    async def broadcast(self, raw: bytes, priority: Priority) -> None:
        """Offer a transaction, and raise `ProviderError` unless the node says that it has it.

        The node's chain is not checked first, since the signature is valid on one chain only.
        """
        query = Query("eth_sendRawTransaction", [to_hex(raw)], lambda result: from_hex(result, 32))
        give_up_at = trio.current_time() + _RATE_PATIENCE_SECONDS
        while True:
            spend, failures = await self._exchange.send([query], priority)
            failure = failures.get(query)
            if not failure or (failure.rpc_error and failure.rpc_error.already_known):
                return
            in_time = trio.current_time() < give_up_at
            if not (in_time and _is_rate(failure.error) and await self._slow_down(spend, failure)):
                raise failure.error

    async def _advance(self, queries: list[Query[Any]], priority: Priority) -> None:
        began = trio.current_time()
        while True:
            spend, failures = await self._exchange.send(queries, priority)
            if not failures:
                return None
            query, failure = next(iter(failures.items()))
            error, waited = failure.error, trio.current_time() - began
            some_answered = any(asked.known for asked in queries)
            if _is_rate(error):
                if self._suggests_long_window(spend) or not (
                    waited < _RATE_PATIENCE_SECONDS and await self._slow_down(spend, failure)
                ):
                    return await self._wait_out_the_window(query, error, priority)
            elif error.kind == "too_large" and query.divisible and query.canary:
                raise TooLarge(query, failure)  # a smaller batch would part it from its canary
            elif _is_size(error) and spend.calls > 1:
                self.budget.lower_batch(spend.served or spend.calls // 2)
            elif error.kind == "lagging" and self._is_old_header(query):
                raise ProviderError(self.name, "pruned")
            elif error.kind == "lagging" and waited < LAG_PATIENCE_SECONDS:
                await trio.sleep(LAG_PAUSE_SECONDS)
            elif await self._explain(query, failure, spend):
                return None
            elif query.divisible and _may_be_too_large(error):
                raise TooLarge(query, failure)
            elif not some_answered:
                if error.status == 503 and self.budget.recent_calls >= _BUSY_SECOND_CALLS:
                    # That is how nginx refuses a rate.
                    self.budget.lower_rate(self.budget.estimate_rate(spend), priority)
                raise error
            if some_answered:
                return None

    def _busy_window(self, priority: Priority) -> tuple[float, list[Spend]]:
        """The shortest of `_BUSY_WINDOWS` that was busy, and the requests that were served in it.

        There is none if the client has another URL to turn to, or if the request is not ordinary.
        """
        if self._alone and priority == "ordinary":
            for seconds, busy_calls in _BUSY_WINDOWS:
                spends = self.budget.served_within(seconds)
                if sum(spend.served for spend in spends) >= busy_calls:
                    return seconds, spends
        return 0, []

    def _suggests_long_window(self, refused: Spend) -> bool:
        """Whether a meter that counts single seconds would have had room for this request."""
        return (
            not self.budget.served_within(WINDOW_SECONDS)
            and refused.calls <= self._exchange.largest_batch
            and bool(self._busy_window(refused.priority)[1])
        )

    async def _wait_out_the_window(
        self, query: Query[Any], error: ProviderError, priority: Priority
    ) -> None:
        """Wait until a meter with a long window lets the query through, and learn its limit.

        Raises `error` if too little was sent for such a meter to explain the refusal.
        """
        began, pause = trio.current_time(), error.retry_after or WINDOW_SECONDS
        seconds, spends = self._busy_window(priority)
        while spends and pause <= MINUTE_SECONDS + _SPARE_SECONDS:
            await trio.sleep(pause)
            if await self._served_alone(query, priority):
                # What the meter held at its last refusal is what it allows, over that long.
                served = sum(spend.served for spend in spends)
                span = min(seconds, trio.current_time() - spends[-1].at)
                return self.budget.lower_sustained_rate(served, span)
            pause = max(WINDOW_SECONDS, (trio.current_time() - began) / 10)
            seconds, spends = self._busy_window(priority)
        raise error

    async def _slow_down(self, spend: Spend, failure: QueryFailure) -> bool:
        """Lower the rate after a refusal, and return whether to ask again.

        That is False if we sent only one call, or if the provider asks for a long wait.
        """
        retry_after = failure.error.retry_after or 0
        if max(self.budget.recent_calls, spend.calls) <= 1:
            return False
        is_paced = self.budget.lower_rate(self.budget.estimate_rate(spend), spend.priority)
        if retry_after > _ROUTINE_RETRY_AFTER_SECONDS:
            return False
        # A meter with a long window does not pace the cancel path, which would then ask flat out.
        await trio.sleep(retry_after if is_paced else max(retry_after, WINDOW_SECONDS))
        return True

    async def _explain(self, query: Query[Any], failure: QueryFailure, spend: Spend) -> bool:
        """Ask again alone for a query that was refused in unknown words. True if it is answered.

        A limit is learned only then, so that an outage teaches nothing.
        """
        exchange, error, priority = self._exchange, failure.error, spend.priority
        if error.kind == "empty":
            return await self._is_contracts_doing(query, priority)
        if not spend.served and spend.calls > exchange.largest_batch:
            await exchange.send([query], priority, unbatched=True)
            if query.known:
                self.budget.lower_batch(max(exchange.largest_batch, spend.calls // 2))
                return True
        if not self._is_unexplained(query, error):
            return False
        if max(self.budget.recent_calls, spend.calls) > 1:
            rate = self.budget.estimate_rate(spend)
            await trio.sleep(WINDOW_SECONDS)
            if await self._served_alone(query, priority):
                self.budget.lower_rate(rate, priority)
                exchange.largest_batch = max(1, min(exchange.largest_batch, spend.calls - 1))
                return True
        if not _is_vague(error):  # it meant what it said, and is believed at once from now on
            exchange.served_methods.discard(query.method)
        return error.kind == "rpc" and await self._is_contracts_doing(query, priority)

    async def _is_contracts_doing(self, query: Query[Any], priority: Priority) -> bool:
        """Have Multicall3 say if a call fails or is empty in the EVM. If so, that answers it."""
        if query.method != "eth_call" or query.reverted is None or query.divisible:
            return False
        call, block = query.params
        data = aggregate.pack([(from_hex(call["to"]), from_hex(call["data"]))])

        def parse(result: str) -> list[aggregate.CallOutcome]:
            return [] if result == "0x" else aggregate.unpack(from_hex(result), 1)

        witness = Query(
            "eth_call", [{"to": to_hex(MULTICALL3), "data": to_hex(data)}, block], parse
        )
        if not await self._served_alone(witness, priority):
            return False
        match witness.value:
            case [outcome] if not (outcome.succeeded and outcome.data):
                query.set(outcome)
            case []:  # there is no Multicall3, but the node does run calls at this block
                _, failures = await self._exchange.send([query], priority)
                if failures and failures[query].error.kind == "rpc":
                    query.set(query.reverted(b""))
        return query.known

    async def _served_alone(self, query: Query[Any], priority: Priority) -> bool:
        await self._exchange.send([query], priority)
        return query.known

    def _is_unexplained(self, query: Query[Any], error: ProviderError) -> bool:
        """Whether the error may be a rate limit in other words.

        Some meters speak of a quota, or say that they lack a method which they have just served.
        """
        sounds_final = error.kind in ("quota", "unsupported")
        return _is_vague(error) or (sounds_final and query.method in self._exchange.served_methods)

    def _is_old_header(self, query: Query[Any]) -> bool:
        if query.method != "eth_getBlockByNumber" or not query.params[0].startswith("0x"):
            return False
        return int(query.params[0], 16) < self.highest_block - _LAG_BLOCKS


def _is_rate(error: ProviderError) -> bool:
    return error.kind == "rate_limit" or (error.kind, error.status) == ("status", 429)


def _is_size(error: ProviderError) -> bool:
    return error.kind in ("batch_size", "too_large") or error.status == 413


def _is_vague(error: ProviderError) -> bool:
    if error.kind == "status":
        return error.status in (400, 402, 403, 420, 422)  # all seen in place of 413 or 429
    return error.kind in ("rpc", "rejected", "internal")


def _may_be_too_large(error: ProviderError) -> bool:
    slow = error.kind == "timeout" or error.status == 504
    return slow or error.kind == "log_range" or _is_size(error) or _is_vague(error)
