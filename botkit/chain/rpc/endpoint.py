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
from botkit.chain.rpc.budget import WINDOW_SECONDS, Budget, Spend
from botkit.chain.rpc.limits import RpcLimits
from botkit.chain.rpc.queries import Failure, Query, fill, request_for
from botkit.chain.values import quantity
from botkit.reads.endpoint import Endpoint
from botkit.reads.errors import ProviderError

T = TypeVar("T")

LAG_PATIENCE_SECONDS = 2
LAG_PAUSE_SECONDS = 0.4
_RATE_PATIENCE_SECONDS = 15
_ROUTINE_RETRY_AFTER_SECONDS = 2
_BUSY_MINUTE_CALLS = 90  # after so many, a refusal may come from a meter that counts minutes
_BUSY_SECOND_CALLS = 5
_MINUTE_PATIENCE_SECONDS = 70
_MINUTE_PAUSE_SECONDS = 5
_CHAIN_CHECK_SECONDS = 600
_LAG_BLOCKS = 1024  # no backend is further behind, so a header missing below that is pruned


class TooLarge(Exception):
    """A divisible query was refused, and a smaller one may not be."""

    def __init__(self, query: Query[Any], failure: Failure) -> None:
        self.query = query
        self.failure = failure


class RpcEndpoint:
    """`highest_block` is the newest that it has shown itself to have.

    One that is `alone` is waited for longer, as there is no other to turn to.
    """

    def __init__(self, http: Endpoint, chain_id: int, limits: RpcLimits, *, alone: bool) -> None:
        self.name = http.name
        self.budget = Budget(http.name, limits)
        self.highest_block = -1
        self.http = http
        self._alone = alone
        self._checking_chain = {urgent: trio.Lock() for urgent in (False, True)}
        self._chain_id = chain_id
        self._chain_checked_at = -inf
        self._largest_batch = 1

    async def check_chain(self, *, urgent: bool) -> None:
        """Raise `ProviderError` unless it serves our chain. It is asked every ten minutes."""
        if self._chain_checked_at == -inf:
            async with self._checking_chain[urgent]:  # so that many first reads ask once
                if self._chain_checked_at == -inf:
                    self._judge_chain(await self._ask_chain(urgent))
        elif not urgent and trio.current_time() >= self._chain_checked_at + _CHAIN_CHECK_SECONDS:
            self._chain_checked_at, chain_id = trio.current_time(), self._chain_id
            with suppress(ProviderError):  # the last verdict stands
                chain_id = await self._ask_chain(urgent)
            self._judge_chain(chain_id)

    async def _ask_chain(self, urgent: bool) -> int:
        await self._advance([query := Query("eth_chainId", [], quantity)], urgent)
        return query.value

    def _judge_chain(self, chain_id: int) -> None:
        self._chain_checked_at = trio.current_time() if chain_id == self._chain_id else -inf
        if chain_id != self._chain_id:
            raise ProviderError(self.name, "wrong_chain")

    async def advance(self, queries: Sequence[Query[Any]], *, urgent: bool) -> None:
        """Get an answer to at least one of those that have none, or raise `ProviderError`.

        Raises `TooLarge` for a divisible query that may be too large.
        """
        await self.check_chain(urgent=urgent)
        if missing := [query for query in queries if not query.known]:
            await self._advance(missing, urgent)

    async def ask_all(self, queries: Sequence[Query[Any]], *, urgent: bool) -> None:
        """As `advance`, until every one has its answer."""
        while not all(query.known for query in queries):
            await self.advance(queries, urgent=urgent)

    async def ask(self, query: Query[T], *, urgent: bool) -> T:
        await self.ask_all([query], urgent=urgent)
        return query.value

    async def broadcast(self, raw: bytes, *, urgent: bool) -> None:
        """Return if it says that it has the transaction. A signature names its own chain."""
        query = Query("eth_sendRawTransaction", [to_hex(raw)], lambda result: from_hex(result, 32))
        give_up_at = trio.current_time() + _RATE_PATIENCE_SECONDS
        while True:
            spend, failures = await self._exchange([query], urgent)
            failure = failures.get(query)
            if not failure or (failure.refusal and failure.refusal.already_known):
                return
            in_time = trio.current_time() < give_up_at
            if not (in_time and _is_rate(failure.error) and await self._slow_down(spend, failure)):
                raise failure.error

    async def _advance(self, queries: list[Query[Any]], urgent: bool) -> None:
        began = trio.current_time()
        while True:
            spend, failures = await self._exchange(queries, urgent)
            if not failures:
                return None
            query, failure = next(iter(failures.items()))
            error, waited = failure.error, trio.current_time() - began
            if _is_rate(error):
                if not (waited < _RATE_PATIENCE_SECONDS and await self._slow_down(spend, failure)):
                    return await self._wait_out_the_minute(query, error, urgent)
            elif _is_size(error) and spend.calls > 1:
                self.budget.lower_batch(spend.served or spend.calls // 2)
            elif error.kind == "lagging" and self._is_old_header(query):
                raise ProviderError(self.name, "pruned")
            elif error.kind == "lagging" and waited < LAG_PATIENCE_SECONDS:
                await trio.sleep(LAG_PAUSE_SECONDS)
            elif await self._explain(query, failure, spend, urgent):
                return None
            elif query.divisible and _may_be_too_large(error):
                raise TooLarge(query, failure)
            elif not spend.served:
                if error.status == 503 and self.budget.recent_calls >= _BUSY_SECOND_CALLS:
                    self.budget.lower_rate(self.budget.estimate_rate(spend))  # as nginx's meter
                raise error
            if spend.served:
                return None

    async def _wait_out_the_minute(
        self, query: Query[Any], error: ProviderError, urgent: bool
    ) -> None:
        """Raise `error`, unless a meter with a long window explains it, and lets the query by."""
        served = self.budget.served_last_minute
        give_up_at = trio.current_time() + _MINUTE_PATIENCE_SECONDS
        pause = error.retry_after or _MINUTE_PAUSE_SECONDS
        if self._alone and not urgent and served >= _BUSY_MINUTE_CALLS:
            while trio.current_time() + pause <= give_up_at:
                await trio.sleep(pause)
                if await self._served_alone(query, urgent):
                    return self.budget.lower_minute_rate(served)
                pause = _MINUTE_PAUSE_SECONDS
        raise error

    async def _slow_down(self, spend: Spend, failure: Failure) -> bool:
        """False if our own pace cannot be what it refused, or if it asks for a long wait."""
        retry_after = failure.error.retry_after or 0
        if max(self.budget.recent_calls, spend.calls) <= 1:
            return False
        self.budget.lower_rate(self.budget.estimate_rate(spend))
        if retry_after > _ROUTINE_RETRY_AFTER_SECONDS:
            return False
        await trio.sleep(retry_after)
        return True

    async def _explain(
        self, query: Query[Any], failure: Failure, spend: Spend, urgent: bool
    ) -> bool:
        """Ask again alone for a query that was refused in unknown words. True if it is answered.

        A limit is learned only then, so that an outage teaches nothing.
        """
        if failure.error.kind == "empty":
            return await self._is_contracts_doing(query, urgent)
        new_size = not spend.served and spend.calls > self._largest_batch
        if not (new_size or _is_unexplained(failure.error)):
            return False
        if new_size and await self._served_alone(query, urgent):
            self.budget.lower_batch(max(self._largest_batch, spend.calls // 2))
            return True
        if not _is_unexplained(failure.error):
            return False
        if max(self.budget.recent_calls, spend.calls) > 1:
            rate = self.budget.estimate_rate(spend)
            await trio.sleep(WINDOW_SECONDS)
            if await self._served_alone(query, urgent):
                self.budget.lower_rate(rate)
                self._largest_batch = max(1, min(self._largest_batch, spend.calls - 1))
                return True
        return failure.error.kind == "rpc" and await self._is_contracts_doing(query, urgent)

    async def _is_contracts_doing(self, query: Query[Any], urgent: bool) -> bool:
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
        if not await self._served_alone(witness, urgent):
            return False
        match witness.value:
            case [outcome] if not (outcome.succeeded and outcome.data):
                query.set(outcome)
            case []:  # there is no Multicall3, but the node does run calls at this block
                _, failures = await self._exchange([query], urgent)
                if failures and failures[query].error.kind == "rpc":
                    query.set(query.reverted(b""))
        return query.known

    async def _served_alone(self, query: Query[Any], urgent: bool) -> bool:
        await self._exchange([query], urgent)
        return query.known

    async def _exchange(
        self, queries: Sequence[Query[Any]], urgent: bool
    ) -> tuple[Spend, dict[Query[Any], Failure]]:
        """One request, with as many of the queries as the budget allows."""
        spend = await self.budget.take(len(queries), urgent=urgent)
        asked = queries[: spend.calls]
        try:
            failures = fill(asked, await self.http.fetch(request_for(asked), urgent=urgent))
        except ProviderError as error:
            failures = dict.fromkeys(asked, Failure(error))
        spend.refused = len(failures)
        self._largest_batch = max(self._largest_batch, spend.served)
        return spend, failures

    def _is_old_header(self, query: Query[Any]) -> bool:
        if query.method != "eth_getBlockByNumber" or not query.params[0].startswith("0x"):
            return False
        return int(query.params[0], 16) < self.highest_block - _LAG_BLOCKS


def _is_rate(error: ProviderError) -> bool:
    return error.kind == "rate_limit" or (error.kind, error.status) == ("status", 429)


def _is_size(error: ProviderError) -> bool:
    return error.kind in ("batch_size", "too_large") or error.status == 413


def _is_unexplained(error: ProviderError) -> bool:
    if error.kind == "status":
        return error.status in (400, 402, 403, 420, 422)  # all seen in place of 413 or 429
    return error.kind in ("rpc", "rejected", "internal")


def _may_be_too_large(error: ProviderError) -> bool:
    slow = error.kind == "timeout" or error.status == 504
    return slow or error.kind == "log_range" or _is_size(error) or _is_unexplained(error)
