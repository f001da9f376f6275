"""JSON-RPC reads, gathered so that they travel together and see one block."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from attrs import frozen

from botkit.abi import Call, from_hex, short, to_hex
from botkit.chain.filters import LogFilter
from botkit.chain.rpc.aggregate import CallOutcome
from botkit.chain.rpc.contracts import (
    ContractRead,
    ContractReader,
    block_parameter,
    failure_of,
    transaction_fields,
)
from botkit.chain.rpc.queries import Answer, Query, header_query, logs_query
from botkit.chain.values import Block, Log, Receipt, quantity
from botkit.reads.errors import WRONG_SHAPE, ProviderError

T = TypeVar("T")

_EMPTY = CallOutcome(succeeded=True, data=b"")


class CallFailed(ProviderError):
    """A contract read that had to succeed did not. That is the contract's doing, not the node's.

    `revert` is the contract's reason, or None if it returned bytes that cannot be decoded.
    """

    def __init__(self, provider: str, call: Call[Any], outcome: CallOutcome) -> None:
        super().__init__(provider, "reverted")
        self.revert = outcome.revert
        how = f"reverted: {self.revert}" if self.revert else "gave no answer that can be decoded"
        self._message = f"{call.name} on {short(call.to)} {how}"

    def __str__(self) -> str:
        return self._message


@frozen
class _Decoding:
    """A read whose outcome is to be decoded into `answer`."""

    read: ContractRead
    answer: Answer[Any]
    must_succeed: bool

    def finish(self) -> None:
        if self.read.known and self.read.value.succeeded:
            with suppress(*WRONG_SHAPE):
                if self.must_succeed or self.read.value.data:
                    return self.answer.set(self.read.call.parse(self.read.value.data))
        if self.read.known and not self.must_succeed:
            self.answer.set(None)
        return None


class Batch:
    """Reads that are sent together. Those of state are pinned to one block, by its hash.

    Get one from `Rpc.batch`, add reads, `await batch.send()`, and then use each answer's `value`.
    """

    def __init__(self, provider: str, reader: ContractReader, *, multicall: bool) -> None:
        self._provider = provider
        self._reader = reader
        self._multicall = multicall
        self._at = block_parameter(reader.block)
        self._queries: list[Query[Any]] = []
        self._reads: list[ContractRead] = []
        self._decodings: list[_Decoding] = []

    async def send(self) -> None:
        """Send the reads, and give every answer its value.

        Answers that did come keep their values. Sending again after an error asks only for the
        rest, and after a success, for all of them afresh.

        Raises:
            ProviderError: If no node gives some answer or, with the kind `reverted`, if a read from
                `call` does not succeed.
        """
        answers = [*self._queries, *self._reads, *(item.answer for item in self._decodings)]
        if all(answer.known for answer in answers):
            for answer in answers:
                answer.clear()
        for decoding in self._undecoded():
            decoding.read.clear()
        reads = [read for read in self._reads if not read.known]
        how = self._reader.through_multicall if self._multicall else self._reader.directly
        try:
            await how(reads, self._queries)
            # One empty answer may be the node's fault, even from a contract that is new to us.
            undecoded = [decoding.read for decoding in self._undecoded()]
            await self._reader.directly([read for read in undecoded if read.value == _EMPTY])
        finally:
            failed = self._undecoded()
        if failed:
            raise CallFailed(self._provider, failed[0].read.call, failed[0].read.value)

    def request(self, method: str, params: Sequence[Any], parse: Callable[[Any], T]) -> Answer[T]:
        """Any idempotent request. A result that `parse` trips over counts as malformed."""
        return self._add(Query(method, params, parse))

    def call(self, call: Call[T], *, sender: bytes | None = None) -> Answer[T]:
        """A contract read that must succeed. If it does not, `send` raises, with no retry.

        With a `sender`, it runs as that account's transaction would, and never in a multicall.
        """
        return self._decoded(call, sender, must_succeed=True)

    def try_call(self, call: Call[T], *, sender: bytes | None = None) -> Answer[T | None]:
        """A contract read whose value is None if it fails, finds no code or returns odd bytes."""
        return self._decoded(call, sender, must_succeed=False)

    def outcome(
        self,
        call: Call[Any],
        *,
        sender: bytes | None = None,
        is_final: Callable[[CallOutcome], bool] = lambda outcome: False,
    ) -> Answer[CallOutcome]:
        """A contract read's raw result, or its revert data.

        A read that fails inside a multicall is asked again alone, since a neighbour may have burnt
        its gas. `is_final` can spare that call, for failures that no lack of gas would explain.
        """
        self._reads.append(read := ContractRead(call, is_final, sender))
        return read

    def estimate(self, call: Call[Any], sender: bytes) -> Answer[int | CallOutcome]:
        """The gas that a transaction would need now or, if it would fail, its outcome."""
        params = [transaction_fields(call, sender)]
        reverted = partial(failure_of, call)
        return self._add(Query[int | CallOutcome]("eth_estimateGas", params, quantity, reverted))

    def balance(self, address: bytes) -> Answer[int]:
        """An account's ether, in wei."""
        return self.request("eth_getBalance", [to_hex(address), self._at], quantity)

    def nonce(self, address: bytes, *, pending: bool = False) -> Answer[int]:
        """How many of an account's transactions are mined or, if `pending`, known to the node."""
        at = "pending" if pending else self._at
        return self.request("eth_getTransactionCount", [to_hex(address), at], quantity)

    def code(self, address: bytes) -> Answer[bytes]:
        """A contract's runtime code."""
        return self.request("eth_getCode", [to_hex(address), self._at], from_hex)

    def header(self, number: int) -> Answer[Block]:
        """The canonical block with this number, which the node must have."""
        return self._add(header_query(number))

    def receipt(self, transaction_hash: bytes) -> Answer[Receipt | None]:
        """A receipt, or None. None proves nothing, as nodes index transactions late."""

        def parse(json: Any) -> Receipt | None:
            return Receipt.from_json(json) if json and json["blockHash"] else None

        return self.request("eth_getTransactionReceipt", [to_hex(transaction_hash)], parse)

    def logs(self, wanted: LogFilter, blocks: range | Block) -> Answer[list[Log]]:
        """Logs of one block, by its hash, or of a range. For a range, prefer `Rpc.logs_between`."""
        return self._add(logs_query(wanted.to_json(), blocks))

    def _add(self, query: Query[T]) -> Answer[T]:
        self._queries.append(query)
        return query

    def _decoded(self, call: Call[Any], sender: bytes | None, *, must_succeed: bool) -> Answer[Any]:
        self.outcome(call, sender=sender)
        self._decodings.append(_Decoding(self._reads[-1], answer := Answer[Any](), must_succeed))
        return answer

    def _undecoded(self) -> list[_Decoding]:
        """Decode what has come, and return the rest."""
        for decoding in self._decodings:
            if not decoding.answer.known:
                decoding.finish()
        return [decoding for decoding in self._decodings if not decoding.answer.known]
