"""A JSON-RPC client that treats every answer it cannot vouch for as unavailable."""

from collections.abc import AsyncGenerator, Sequence
from math import inf
from typing import Any

import trio

from botkit.abi import to_hex
from botkit.chain.batch import Answer, Batch
from botkit.chain.refusals import classify
from botkit.chain.values import Block, Log, LogFilter, quantity
from botkit.reads.errors import ProviderError
from botkit.reads.http import HttpClient, Refusal
from botkit.runtime import now

_LARGEST_BATCH = 500
_CATCH_UP_SECONDS = 8
_FROZEN_SECONDS = 30
_MANY_LOGS = 2000
# A provider may refuse a range in words that nobody listed, or just take too long over it.
_MAYBE_TOO_BIG = ("too_large", "timeout", "rpc", "rejected")


class Span:
    """How many blocks to ask for: it halves on a refusal, and doubles after a run of successes."""

    def __init__(self, most: int) -> None:
        self.blocks = self._most = most
        self._successes = 0

    def refused(self, blocks: int) -> None:
        self.blocks, self._successes = blocks // 2, 0

    def served(self, blocks: int, logs: int) -> None:
        if logs > _MANY_LOGS:  # a provider may allow far more than is good for memory
            self.refused(max(2, blocks))
        self._successes += blocks == self.blocks
        if self._successes == 4:
            self.blocks, self._successes = min(2 * self.blocks, self._most), 0


class Rpc:
    """Reads one chain through `http`, whose retry policy is the only one applied."""

    def __init__(self, http: HttpClient, chain_id: int) -> None:
        self.chain_id = chain_id
        self._http = http
        self._batch_size = _LARGEST_BATCH

    def batch(self, block: Block | None = None) -> Batch:
        """Start gathering reads, pinned to `block` if one is given."""
        batch = Batch(self._send, block)
        batch.request("eth_chainId", [], self._check_chain)  # any URL may be the one that answers
        return batch

    async def head(self, *, at_least: int = 0, max_age_seconds: float = inf) -> Block:
        """The newest block.

        A node behind block `at_least` gets eight seconds to catch up, since the backends of one URL
        often differ by a block. It is then `lagging`, as is one whose newest block is too old.
        """
        patient_until = trio.current_time() + _CATCH_UP_SECONDS

        def parse(result: Any) -> Block:
            block = Block.from_json(result)
            behind = block.number < at_least and trio.current_time() >= patient_until
            if behind or now() - block.timestamp > max_age_seconds:
                raise Refusal("lagging")
            return block

        while True:
            batch = self.batch()
            head = batch.request("eth_getBlockByNumber", ["latest", False], parse)
            await batch.send()
            if now() - head.value.timestamp > _FROZEN_SECONDS:
                self._http.rotate()
            if head.value.number >= at_least:
                return head.value
            await trio.sleep(0.5)

    async def logs(
        self, first: int, last: int, wanted: LogFilter, *, blocks: int = 10_000
    ) -> AsyncGenerator[list[Log], None]:
        """The logs of blocks `first` to `last` in order, at most `blocks` at a time."""
        span = Span(blocks)
        while first <= last:
            end, logs = await self.log_range(first, last, [wanted], span)
            yield logs
            first = end.number + 1

    async def log_range(
        self, first: int, last: int, filters: Sequence[LogFilter], span: Span
    ) -> tuple[Block, list[Log]]:
        """Logs from `first` on, as far towards `last` as the node allows, and that last block."""
        while True:
            end = min(last, first + span.blocks - 1)
            batch = self.batch()
            header = batch.header(end)  # a node that lacks these blocks would answer "no logs"
            answers = [batch.logs(wanted, range(first, end + 1)) for wanted in filters]
            try:
                await batch.send()
            except ProviderError as error:
                maybe = error.kind in _MAYBE_TOO_BIG or error.status == 400
                if end == first or not (error.asks_for_less or maybe):
                    raise
                span.refused(end - first + 1)
            else:
                logs = [log for answer in answers for log in answer.value]
                span.served(end - first + 1, len(logs))
                return header.value, sorted(logs, key=lambda log: (log.block_number, log.index))

    async def broadcast(self, raw: bytes) -> None:
        """Offer a signed transaction, once. Neither success nor failure says if it will mine."""
        answer = Answer("eth_sendRawTransaction", [to_hex(raw)], str)
        exchange = _Exchange([answer])
        await self._http.write("", exchange.parse, body=exchange.body, explain=exchange.explain)

    def _check_chain(self, result: str) -> None:
        if quantity(result) != self.chain_id:
            raise Refusal("wrong_chain")

    async def _send(self, answers: Sequence[Answer[Any]]) -> None:
        done, size = 0, self._batch_size
        while chunk := answers[done : done + size]:
            exchange = _Exchange(chunk)
            try:
                await self._http.read(
                    "", exchange.parse, body=exchange.body, explain=exchange.explain
                )
            except ProviderError as error:
                if len(chunk) == 1 or not (error.kind == "batch_size" or error.status == 413):
                    raise
                size = len(chunk) // 2
                if error.kind == "batch_size":  # a 413 may be one large request's doing
                    self._batch_size = size
            else:
                done += len(chunk)


class _Exchange:
    """One HTTP request's worth of reads. Replies are matched by id, never by position."""

    def __init__(self, answers: Sequence[Answer[Any]]) -> None:
        self._answers = answers
        requests = [
            {"jsonrpc": "2.0", "id": index, "method": answer.method, "params": answer.params}
            for index, answer in enumerate(answers, 1)
        ]
        self.body = requests if len(requests) > 1 else requests[0]

    def parse(self, json: Any) -> None:
        if refusal := self.explain(json):
            raise refusal
        replies = {reply["id"]: reply for reply in _as_list(json)}
        for index, answer in enumerate(self._answers, 1):
            reply = replies[index]
            reverted = reply.get("error") is not None
            answer.found = [None if reverted else answer.parse(reply["result"])]

    def explain(self, json: Any) -> Refusal | None:
        by_id = dict(enumerate(self._answers, 1))
        for reply in _as_list(json):
            if (error := reply.get("error")) is not None:
                answer = by_id.get(reply.get("id"))
                refusal = classify(error, (answer or self._answers[-1]).method)
                if not (refusal.kind == "reverted" and answer and answer.may_revert):
                    return refusal
        return None


def _as_list(json: Any) -> list[Any]:
    return json if isinstance(json, list) else [json]
