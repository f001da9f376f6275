"""The limits that a hosted node puts on JSON-RPC, in real providers' words."""

from collections import deque
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, Literal

import httpx
import trio
from attrs import define, field, frozen

from botkit.ops.web import Handler
from botkit.testing.jsonrpc import (
    Json,
    answer_some,
    calls_in,
    replies_in,
    reply_to,
    respond,
    with_body,
)

Wording = str | Mapping[str, Any] | None
"""A refusal's message, whose code is then the meaningless -32000, or its whole `error` object."""

_BLOCK_PARAMETER = {
    "eth_call": 1,
    "eth_estimateGas": 1,
    "eth_getBalance": 1,
    "eth_getCode": 1,
    "eth_getTransactionCount": 1,
    "eth_getStorageAt": 2,
}
_HEADER_METHODS = ("eth_getBlockByNumber", "eth_getBlockByHash")


def _error(wording: Wording, code: int, message: str) -> Json:
    if wording is None:
        return {"error": {"code": code, "message": message}}
    if isinstance(wording, str):
        return {"error": {"code": -32000, "message": wording}}
    return {"error": dict(wording)}


@define
class Meter:
    """Admits so many calls in any span of `seconds`. A refused call costs nothing."""

    calls: int
    seconds: float
    refuse: Literal["call", "request"]
    wording: Wording
    _admitted_at: deque[float] = field(factory=deque, init=False)

    def admit(self, wanted: int) -> int:
        """How many of a request's calls get through."""
        time = trio.current_time()
        while self._admitted_at and self._admitted_at[0] + self.seconds <= time:
            self._admitted_at.popleft()
        admitted = min(wanted, self.calls - len(self._admitted_at))
        if self.refuse == "request" and admitted < wanted:
            return 0
        self._admitted_at.extend([time] * admitted)
        return admitted

    def refusal(self) -> Json:
        if self.refuse == "request":  # Alchemy's
            message = "Your app has exceeded its compute units per second capacity."
            return _error(self.wording, 429, message)
        rate = self.calls / self.seconds
        return _error(self.wording, -32007, f"{rate:g}/second request limit reached")  # QuickNode's


@frozen
class BatchCap:
    """The most calls that one request may have."""

    calls: int
    wording: Wording

    def refusal(self) -> Json:
        return _error(self.wording, -32600, "batch too large")  # geth's


@frozen
class RangeCap:
    """The most blocks that one `eth_getLogs` may span."""

    blocks: int
    suggest: bool
    wording: Wording

    def refusal(self, first: int, last: int) -> Json | None:
        if (asked := last - first + 1) <= self.blocks:
            return None
        if not self.suggest:  # Infura's
            return _error(self.wording, -32602, f"range {asked} exceeds limit of {self.blocks}")
        wording, last = self.wording, first + self.blocks - 1
        message = (  # Alchemy's
            f"You can make eth_getLogs requests with up to a {self.blocks} block range. Based on "
            f"your parameters, this block range should work: [{first:#x}, {last:#x}]"
        )
        if isinstance(wording, str):
            wording = wording.format(first=first, last=last)
        return _error(wording, -32600, message)


@frozen
class Pruning:
    """The first block whose logs, receipts and state are kept; with `headers`, its header too."""

    before_block: int
    headers: bool

    def forget(self, method: str, result: Any) -> Any:
        """What is left of a result."""
        if not result:
            return result
        if method == "eth_getLogs":
            return [log for log in result if not self._is_old(log["blockNumber"])]
        if method == "eth_getTransactionReceipt" and self._is_old(result["blockNumber"]):
            return None
        if self.headers and method in _HEADER_METHODS and self._is_old(result["number"]):
            return None
        return result

    def _is_old(self, number: str | None) -> bool:
        return number is not None and int(number, 16) < self.before_block


@define
class Limits:
    """One provider's limits. They need nothing of the node behind them but its JSON-RPC."""

    meter: Meter | None = None
    batch_cap: BatchCap | None = None
    range_cap: RangeCap | None = None
    lacking: frozenset[str] = frozenset()
    pruning: Pruning | None = None
    refusals: int = 0

    async def apply(self, request: httpx.Request, node: Handler) -> httpx.Response:
        """Refuse what is over a limit, and have `node` answer the rest."""
        limited = self.meter or self.batch_cap or self.range_cap or self.lacking or self.pruning
        if not limited or not (calls := calls_in(request)):
            return await node(request)
        if self.batch_cap and len(calls) > self.batch_cap.calls:
            return self._refuse_whole(calls, 200, self.batch_cap.refusal())
        admitted, excess = calls, []
        if meter := self.meter:
            admitted = calls[: meter.admit(len(calls))]
            if not admitted and meter.refuse == "request":
                return self._refuse_whole(calls, 429, meter.refusal())
            excess = [meter.refusal()] * (len(calls) - len(admitted))
        blocks = _Blocks(request, node)
        outcomes = [*[await self._refusal(call, blocks) for call in admitted], *excess]
        self.refusals += sum(outcome is not None for outcome in outcomes)
        return await answer_some(request, outcomes, partial(self._ask_pruned, node))

    def _refuse_whole(self, calls: Sequence[Json], status: int, refusal: Json) -> httpx.Response:
        self.refusals += len(calls)
        return httpx.Response(status, json=reply_to(None, refusal))

    async def _refusal(self, call: Json, blocks: "_Blocks") -> Json | None:
        method, params = call["method"], call.get("params") or []
        if method in self.lacking:
            return _error(None, -32601, f"the method {method} does not exist/is not available")
        try:
            if (cap := self.range_cap) and method == "eth_getLogs" and "blockHash" not in params[0]:
                first = await blocks.number(params[0].get("fromBlock", "latest"))
                return cap.refusal(first, await blocks.number(params[0].get("toBlock", "latest")))
            if (pruning := self.pruning) and method in _BLOCK_PARAMETER:
                at = params[_BLOCK_PARAMETER[method]]
                if (
                    at not in ("latest", "pending")
                    and await blocks.number(at) < pruning.before_block
                ):
                    return _error(None, -32000, "missing trie node")
        except (ValueError, TypeError, LookupError, AttributeError):
            pass  # the node has its own words for bad parameters and unknown blocks
        return None

    async def _ask_pruned(self, node: Handler, request: httpx.Request) -> httpx.Response:
        response = await node(request)
        if not self.pruning or not (replies := replies_in(response, calls := calls_in(request))):
            return response
        for call, reply in zip(calls, replies, strict=True):
            if "result" in reply:
                reply["result"] = self.pruning.forget(call["method"], reply["result"])
        return respond(request, replies)


@define
class _Blocks:
    """Finds the numbers of the blocks that one request names by tag or hash."""

    request: httpx.Request
    node: Handler
    _numbers: dict[str, int] = field(factory=dict, init=False)

    async def number(self, at: Any) -> int:
        name = (at.get("blockHash") or at["blockNumber"]) if isinstance(at, dict) else at
        is_hash = len(name) == 66
        if name.startswith("0x") and not is_hash:
            return int(name, 16)
        if name not in self._numbers:
            method = "eth_getBlockByHash" if is_hash else "eth_getBlockByNumber"
            call = {"jsonrpc": "2.0", "id": 0, "method": method, "params": [name, False]}
            response = await self.node(with_body(self.request, call))
            self._numbers[name] = int(response.json()["result"]["number"], 16)
        return self._numbers[name]
