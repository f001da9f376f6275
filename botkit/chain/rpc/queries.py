"""Single JSON-RPC calls, and how a request's worth of them goes on the wire and comes back."""

import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, Generic, TypeVar

from attrs import define, field, frozen

from botkit.abi import to_hex
from botkit.chain.rpc.refusals import NonAnswer, RpcError, classify
from botkit.chain.values import Block, Log
from botkit.reads.endpoint import EndpointRequest, Response
from botkit.reads.errors import WRONG_SHAPE, ProviderError

T = TypeVar("T")

_WHOLE_BLOCK_SIZE_FACTOR = 16  # by default 256 MiB, which is what a billion gas can log


@define(eq=False, repr=False)
class Answer(Generic[T]):
    """One read in a `Batch`. It has a `value` once the batch is sent.

    If sending raises, the answers that did come are `known`, and keep their values.
    """

    _found: tuple[T, ...] = field(default=(), init=False)

    @property
    def known(self) -> bool:
        """Whether it has its value."""
        return bool(self._found)

    @property
    def value(self) -> T:
        """What was read. Raises `RuntimeError` if it is not `known`."""
        if not self._found:
            raise RuntimeError("this answer has no value yet: `await batch.send()` first")
        return self._found[0]

    def set(self, value: T) -> None:
        """Give it its value. The batch does this."""
        self._found = (value,)

    def clear(self) -> None:
        """Forget its value, so that the next `send` asks again."""
        self._found = ()


@define(eq=False, repr=False)
class Query(Answer[T]):
    """One call to a node.

    Attributes:
        parse: Makes the answer from the call's result.
        reverted: Makes an answer of a contract's failure, from its revert data.
        divisible: The caller can split it, so a refusal that may be about its size raises
            `TooLarge` and is not retried.
        plainly_reverted: Replaces `reverted` for a call that Multicall3 cannot repeat to explain a
            vague error, so that only a node's plain word counts as a revert.
        canary: A query that is sent along with this one. If it fails, this answer is not believed.
    """

    method: str
    params: Sequence[Any]
    parse: Callable[[Any], T]
    reverted: Callable[[bytes], T] | None = None
    divisible: bool = False
    plainly_reverted: Callable[[bytes], T] | None = None
    canary: "Query[None] | None" = None


@frozen
class QueryFailure:
    """Why a query has no answer. `rpc_error` is None if the node gave no JSON-RPC error."""

    error: ProviderError
    rpc_error: RpcError | None = None


def request_for(queries: Sequence[Query[Any]]) -> EndpointRequest:
    """One HTTP request for these queries, whose ids count from 1."""
    calls = [
        {"jsonrpc": "2.0", "id": number, "method": query.method, "params": query.params}
        for number, query in enumerate(queries, 1)
    ]
    # Anyone can fill a block with logs, and there is no asking for less than one block.
    has_logs = any(query.method == "eth_getLogs" for query in queries)
    can_shrink = any(query.divisible for query in queries)
    size_factor = _WHOLE_BLOCK_SIZE_FACTOR if has_logs and not can_shrink else 1
    return EndpointRequest(body=calls if len(calls) > 1 else calls[0], size_factor=size_factor)


def fill(queries: Sequence[Query[Any]], response: Response) -> dict[Query[Any], QueryFailure]:
    """Give each query its answer, matched by id, and return why the others have none.

    The body is read at any status, since providers put JSON-RPC errors under many.
    """
    replies: list[dict[str, Any]] = []
    with suppress(*WRONG_SHAPE):
        body = json.loads(response.content)
        listed = body if isinstance(body, list) else [body]
        replies = [reply for reply in listed if isinstance(reply, dict)]
    by_id = {str(reply.get("id")): reply for reply in replies}
    # An error about a whole request comes with no id, or with that of its first call.
    general = replies[0] if len(replies) == 1 and replies[0].get("error") is not None else {}
    failures = {}
    for number, query in enumerate(queries, 1):
        reply = by_id.get(str(number), general)
        is_own_reply = str(number) in by_id or len(queries) == 1
        if failure := _fill_one(query, reply, response, is_own_reply=is_own_reply):
            failures[query] = failure
    return failures


def _fill_one(
    query: Query[Any], reply: dict[str, Any], response: Response, *, is_own_reply: bool
) -> QueryFailure | None:
    if reply.get("error") is None:
        try:
            query.set(query.parse(reply["result"]))
        except NonAnswer as refused:
            return QueryFailure(response.error(refused.kind))
        except WRONG_SHAPE:
            return QueryFailure(response.error())
        return None
    rpc_error = classify(reply["error"], query.method if is_own_reply else "")
    if rpc_error.kind == "reverted" and not is_own_reply:
        return QueryFailure(response.error())
    if rpc_error.kind == "reverted" and (reverted := query.reverted or query.plainly_reverted):
        query.set(reverted(rpc_error.revert_data))
        return None
    # A failed status already says whether to retry; a vague error in its body must not undo that.
    vague = rpc_error.kind in ("rpc", "rejected", "internal") and not response.succeeded
    vague = vague or (rpc_error.kind, response.status) == ("unsupported", 429)
    return QueryFailure(
        response.error("status" if vague else rpc_error.kind, rpc_error.code), rpc_error
    )


def header_query(number: int) -> Query[Block]:
    """The canonical block with this number, which the node must have."""

    def parse(result: Any) -> Block:
        if result is None:
            raise NonAnswer("lagging")
        if (block := Block.from_json(result)).number != number:
            raise ValueError("another block")
        return block

    return Query("eth_getBlockByNumber", [hex(number), False], parse)


def logs_query(conditions: dict[str, Any], blocks: range | Block) -> Query[list[Log]]:
    """Logs of one block, by its hash, or of a range, of which a node may silently lack the end."""
    if isinstance(blocks, Block):
        numbers = range(blocks.number, blocks.number + 1)
        where = {"blockHash": to_hex(blocks.hash)}
    else:
        numbers, where = blocks, {"fromBlock": hex(blocks[0]), "toBlock": hex(blocks[-1])}

    def parse(result: Any) -> list[Log]:
        if not isinstance(result, list):
            raise TypeError("not a list")
        logs = [Log.from_json(log) for log in result if not log.get("removed")]
        if any(log.block_number not in numbers for log in logs):
            raise ValueError("another block's")
        return logs

    return Query("eth_getLogs", [conditions | where], parse)
