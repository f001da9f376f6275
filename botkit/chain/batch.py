"""JSON-RPC reads, gathered so that they travel together and see one block."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any, Generic, TypeVar

from attrs import define, field

from botkit.abi import Call, from_hex, to_hex
from botkit.chain.values import Block, Log, LogFilter, Receipt, quantity
from botkit.reads.http import Refusal

T = TypeVar("T")


@define(eq=False, repr=False)
class Answer(Generic[T]):
    """One read in a `Batch`. It has a `value` once the batch is sent."""

    method: str
    params: Sequence[Any]
    parse: Callable[[Any], T]
    may_revert: bool = False
    found: list[T] = field(factory=list)

    @property
    def value(self) -> T:
        if not self.found:
            raise RuntimeError("this answer has no value yet: `await batch.send()` first")
        return self.found[0]


class Batch:
    """Reads that all succeed or all fail. Those of state are pinned to one block, by its hash."""

    def __init__(
        self, send: Callable[[Sequence[Answer[Any]]], Awaitable[None]], block: Block | None
    ) -> None:
        self._send = send
        self._at = {"blockHash": to_hex(block.hash)} if block else "latest"
        self._answers: list[Answer[Any]] = []

    async def send(self) -> None:
        """Give every answer its value, or raise `ProviderError`."""
        await self._send(self._answers)

    def request(self, method: str, params: Sequence[Any], parse: Callable[[Any], T]) -> Answer[T]:
        """Any idempotent request. A result that `parse` trips over counts as malformed."""
        self._answers.append(answer := Answer(method, params, parse))
        return answer

    def call(self, call: Call[T]) -> Answer[T]:
        """A contract read that must succeed."""
        params = [{"to": to_hex(call.to), "data": to_hex(call.data)}, self._at]
        return self.request("eth_call", params, lambda data: call.parse(from_hex(data)))

    def try_call(self, call: Call[T]) -> Answer[T | None]:
        """A contract read whose value is None if it reverts or there is no contract."""
        answer: Answer[Any] = self.call(call)
        parse, answer.may_revert = answer.parse, True
        answer.parse = lambda data: None if data == "0x" else parse(data)
        return answer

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

        def parse(json: Any) -> Block:
            if json is None:
                raise Refusal("lagging")
            if (block := Block.from_json(json)).number != number:
                raise ValueError("another block")
            return block

        return self.request("eth_getBlockByNumber", [hex(number), False], parse)

    def receipt(self, transaction_hash: bytes) -> Answer[Receipt | None]:
        """A receipt, or None. None proves nothing, as nodes index transactions late."""

        def parse(json: Any) -> Receipt | None:
            return Receipt.from_json(json) if json and json["blockHash"] else None

        return self.request("eth_getTransactionReceipt", [to_hex(transaction_hash)], parse)

    def logs(self, wanted: LogFilter, blocks: range | Block) -> Answer[list[Log]]:
        """Logs of one block, by its hash, or of a range, of which a node may lack the end."""
        if isinstance(blocks, Block):
            numbers = range(blocks.number, blocks.number + 1)
            where = {"blockHash": to_hex(blocks.hash)}
        else:
            numbers, where = blocks, {"fromBlock": hex(blocks[0]), "toBlock": hex(blocks[-1])}

        def parse(json: Any) -> list[Log]:
            if not isinstance(json, list):
                raise TypeError("not a list")
            logs = [Log.from_json(log) for log in json if not log.get("removed")]
            if any(log.block_number not in numbers for log in logs):
                raise ValueError("another block's")
            return logs

        return self.request("eth_getLogs", [wanted.to_json() | where], parse)
