"""Single requests to one node, within its budget. Nothing here asks a second time."""

from collections.abc import Sequence
from copy import copy
from typing import Any

from botkit.chain.rpc.budget import Budget, Priority, Spend
from botkit.chain.rpc.queries import Query, QueryFailure, fill, request_for
from botkit.reads.endpoint import Endpoint
from botkit.reads.errors import ProviderError

Failures = dict[Query[Any], QueryFailure]


class Exchange:
    """Sends requests to one URL, and notes what it has been seen to serve.

    Attributes:
        largest_batch: The most calls that it has served in one request.
        served_methods: The methods that it has answered.
    """

    def __init__(self, http: Endpoint, budget: Budget) -> None:
        self.largest_batch = 1
        self.served_methods: set[str] = set()
        self._http = http
        self._budget = budget

    async def send(
        self, queries: Sequence[Query[Any]], priority: Priority, *, unbatched: bool = False
    ) -> tuple[Spend, Failures]:
        """Ask for as many of the queries as one request may hold.

        Their canary goes last in the same request, which a load balancer gives to one backend. It
        goes straight afterwards instead if `unbatched`, or if the node takes no batches. Should it
        fail, so do the queries that it vouches for.

        Returns:
            What the request spent, and why each query that was asked and has no answer failed.
        """
        shared = next((query.canary for query in queries if query.canary), None)
        if shared is None:
            spend = await self._budget.take(len(queries), priority)
            return spend, await self._request(queries[: spend.calls], spend)
        canary = copy(shared)  # which has no answer yet
        spend = await self._budget.take(1 if unbatched else len(queries) + 1, priority, together=2)
        asked = queries[: max(1, spend.calls - 1)]
        failures = await self._request([*asked, canary][: spend.calls], spend)
        vouched_for = [query for query in asked if query.canary and query.known]
        for query in vouched_for if spend.calls == 1 else ():
            # Were this cancelled during the canary's request, the answer must not be left standing.
            logs = query.value
            query.clear()
            failures |= await self._request([canary], await self._budget.take(1, priority))
            query.set(logs)
        if canary_failure := failures.pop(canary, None):
            for query in vouched_for:
                query.clear()
                failures[query] = canary_failure
        return spend, failures

    async def _request(self, queries: Sequence[Query[Any]], spend: Spend) -> Failures:
        try:
            urgent = spend.priority == "urgent"
            failures = fill(queries, await self._http.fetch(request_for(queries), urgent=urgent))
        except ProviderError as error:
            failures = dict.fromkeys(queries, QueryFailure(error))
        spend.refused = len(failures)
        self.largest_batch = max(self.largest_batch, spend.served)
        self.served_methods.update(query.method for query in queries if query.known)
        return failures
