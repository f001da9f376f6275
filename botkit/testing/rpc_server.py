"""JSON-RPC in front of the embedded node, worded as geth words it."""

import json
from collections.abc import Callable, Iterator
from typing import Any

import httpx

from botkit.abi import ZERO_ADDRESS, from_hex, to_hex
from botkit.testing.evm import BLOCK_GAS, Result, decode_transaction, intrinsic_gas
from botkit.testing.node import Included, Node, Rejected, SealedBlock


class _RpcError(Exception):
    def __init__(self, code: int, message: str, **more: str) -> None:
        self.json = {"code": code, "message": message, **more}


class RpcServer:
    """An HTTP handler. Set `lag_blocks` for a node that is behind, `frozen_at` for one that has
    stopped at a block, and `max_log_blocks` or `max_batch` for a provider's limits.

    With `drop_sends` it acknowledges transactions and loses them. With `send_error` it takes them,
    and answers with that error.
    """

    def __init__(self, node: Node) -> None:
        self.node = node
        self.lag_blocks = 0
        self.frozen_at: int | None = None
        self.max_log_blocks: int | None = None
        self.max_batch = 1000
        self.drop_sends = False
        self.send_error: str | None = None
        self._height = 0
        self._pinned: dict[str, SealedBlock | None] = {}  # for the length of one request
        self._methods: dict[str, Callable[..., Any]] = {
            "eth_chainId": lambda: hex(node.chain_id),
            "net_version": lambda: str(node.chain_id),
            "eth_blockNumber": lambda: hex(self._height),
            "eth_gasPrice": lambda: hex(node.base_fee_wei + 1_000_000),
            "eth_maxPriorityFeePerGas": lambda: hex(1_000_000),
            "eth_getBlockByNumber": self._get_block,
            "eth_getBlockByHash": lambda at, full: self._get_block({"blockHash": at}, full),
            "eth_getBalance": self._get_balance,
            "eth_getTransactionCount": self._get_nonce,
            "eth_getCode": self._get_code,
            "eth_getStorageAt": self._get_storage,
            "eth_call": lambda call, at="latest": to_hex(self._execute(call, at).output),
            "eth_estimateGas": self._estimate_gas,
            "eth_sendRawTransaction": self._send,
            "eth_getTransactionByHash": self._get_transaction,
            "eth_getTransactionReceipt": self._get_receipt,
            "eth_getLogs": self._get_logs,
        }

    async def __call__(self, request: httpx.Request) -> httpx.Response:
        try:
            body = json.loads(request.content)
        except (ValueError, RecursionError):
            return httpx.Response(200, json=_failure(None, _RpcError(-32700, "parse error")))
        head, self._pinned = self.node.sync().number, {}
        frozen_at = head if self.frozen_at is None else self.frozen_at
        self._height = max(0, min(head - self.lag_blocks, frozen_at))
        if not isinstance(body, list):
            return httpx.Response(200, json=self._answer(body))
        if len(body) > self.max_batch:
            return httpx.Response(200, json=[_failure(None, _RpcError(-32600, "batch too large"))])
        return httpx.Response(200, json=[self._answer(each) for each in body])

    def _answer(self, request: Any) -> dict[str, Any]:
        if not isinstance(request, dict):
            return _failure(None, _RpcError(-32600, "invalid request"))
        try:
            if (method := self._methods.get(str(request.get("method")))) is None:
                raise _RpcError(-32601, "the method does not exist/is not available")
            result = method(*request.get("params") or [])
        except _RpcError as error:
            return _failure(request.get("id"), error)
        except (ValueError, TypeError, LookupError, AttributeError):
            return _failure(request.get("id"), _RpcError(-32602, "invalid argument"))
        return {"jsonrpc": "2.0", "id": request.get("id"), "result": result}

    def _find(self, at: Any) -> SealedBlock | None:
        if isinstance(at, dict) and "blockHash" in at:
            if at["blockHash"] not in self._pinned:
                wanted = from_hex(at["blockHash"], 32)
                block = self._find(hex(int.from_bytes(wanted[24:])))
                self._pinned[at["blockHash"]] = block if block and block.hash == wanted else None
            return self._pinned[at["blockHash"]]
        at = at["blockNumber"] if isinstance(at, dict) else at
        depths = {"latest": 0, "pending": 0, "safe": 32, "finalized": 64, "earliest": self._height}
        number = max(0, self._height - depths[at]) if at in depths else int(at, 16)
        return self.node.block(number) if number <= self._height else None

    def _block(self, at: Any) -> SealedBlock:
        if block := self._find(at):
            return block
        raise _RpcError(-32000, "header not found")

    def _get_block(self, at: Any, full: bool) -> dict[str, Any] | None:
        if (block := self._find(at)) is None:
            return None
        hashes = [to_hex(each.tx.hash) for each in block.transactions]
        parent = self.node.block(block.number - 1).hash if block.number else bytes(32)
        return {
            "number": hex(block.number),
            "hash": to_hex(block.hash),
            "parentHash": to_hex(parent),
            "timestamp": hex(block.timestamp),
            "baseFeePerGas": hex(block.base_fee_wei),
            "gasLimit": hex(BLOCK_GAS),
            "gasUsed": hex(sum(each.result.gas_used for each in block.transactions)),
            "transactions": [self._get_transaction(each) for each in hashes] if full else hashes,
        }

    def _get_balance(self, address: str, at: Any = "latest") -> str:
        return hex(self._block(at).state.get(from_hex(address, 20), "balance"))

    def _get_nonce(self, address: str, at: Any = "latest") -> str:
        sender = from_hex(address, 20)
        if at != "pending":
            return hex(self._block(at).state.get(sender, "nonce"))
        nonce = self.node.nonce(sender)  # to a node that lags, the newest are still pending
        while (sender, nonce) in self.node.pool:
            nonce += 1
        return hex(nonce)

    def _get_code(self, address: str, at: Any = "latest") -> str:
        return to_hex(self._block(at).state.get(from_hex(address, 20), "code"))

    def _get_storage(self, address: str, slot: str, at: Any = "latest") -> str:
        value = self._block(at).state.get(from_hex(address, 20), int(slot, 16))
        return to_hex(value.to_bytes(32))

    def _execute(self, call: Any, at: Any) -> Result:
        block = self._block(at)
        sender = from_hex(call["from"], 20) if call.get("from") else ZERO_ADDRESS
        to, value = from_hex(call["to"], 20), int(call.get("value") or "0x0", 16)
        result = self.node.evm.call(block.state, block.env, sender, to, _calldata(call), value)
        if not result.succeeded:
            raise _RpcError(3, "execution reverted", data=to_hex(result.output))
        return result

    def _estimate_gas(self, call: Any, at: Any = "latest") -> str:
        # Generous, as each nested call keeps back a 64th; a real node searches for the least.
        return hex(intrinsic_gas(_calldata(call)) + self._execute(call, at).gas_used * 9 // 8)

    def _send(self, raw: str) -> str:
        tx = decode_transaction(from_hex(raw))
        try:
            if not self.drop_sends:
                self.node.submit(tx)
        except Rejected as error:
            raise _RpcError(-32000, str(error)) from None
        if self.send_error:
            raise _RpcError(-32099, self.send_error)
        return to_hex(tx.hash)

    def _included(self, transaction_hash: str) -> Included | None:
        included = self.node.included.get(from_hex(transaction_hash, 32))
        return included if included and included.block_number <= self._height else None

    def _get_transaction(self, transaction_hash: str) -> dict[str, Any] | None:
        included = self._included(transaction_hash)
        pooled = (tx for tx in self.node.pool.values() if tx.hash == from_hex(transaction_hash))
        if (tx := included.tx if included else next(pooled, None)) is None:
            return None
        return {
            **(self._place(included) if included else {"blockNumber": None, "blockHash": None}),
            "hash": to_hex(tx.hash),
            "type": "0x2",
            "from": to_hex(tx.sender),
            "to": to_hex(tx.to) if tx.to else None,
            "nonce": hex(tx.nonce),
            "input": to_hex(tx.data),
            "value": hex(tx.value),
            "gas": hex(tx.gas),
            "maxFeePerGas": hex(tx.max_fee_wei),
            "maxPriorityFeePerGas": hex(tx.tip_wei),
        }

    def _get_receipt(self, transaction_hash: str) -> dict[str, Any] | None:
        if (included := self._included(transaction_hash)) is None:
            return None
        tx, result = included.tx, included.result
        logs = self._logs(self.node.block(included.block_number))
        return {
            **self._place(included),
            "type": "0x2",
            "from": to_hex(tx.sender),
            "to": to_hex(tx.to) if tx.to else None,
            "contractAddress": to_hex(result.created) if result.created else None,
            "status": hex(result.succeeded),
            "gasUsed": hex(result.gas_used),
            "effectiveGasPrice": hex(included.gas_price_wei),
            "logs": [log for log in logs if log["transactionHash"] == to_hex(tx.hash)],
        }

    def _get_logs(self, where: Any) -> list[dict[str, Any]]:
        if "blockHash" in where:
            first = last = self._block(where).number
        else:
            ends = (where.get(end, "latest") for end in ("fromBlock", "toBlock"))
            # Like geth, it says nothing about blocks that it lacks.
            first, last = (int(e, 16) if e[:2] == "0x" else self._block(e).number for e in ends)
        if self.max_log_blocks and last - first >= self.max_log_blocks:
            raise _RpcError(-32602, f"query exceeds max block range {self.max_log_blocks}")
        topics = where.get("topics") or []
        return [
            log
            for block in self.node.busy_blocks(first, min(last, self._height))
            for log in self._logs(block)
            if _matches(log["address"], where.get("address"))
            and len(log["topics"]) >= len(topics)
            and all(map(_matches, log["topics"], topics))
        ]

    def _logs(self, block: SealedBlock) -> Iterator[dict[str, Any]]:
        logs = ((each, log) for each in block.transactions for log in each.result.logs)
        for index, (included, (address, topics, data)) in enumerate(logs):
            yield {
                **self._place(included),
                "address": to_hex(address),
                "topics": [to_hex(topic) for topic in topics],
                "data": to_hex(data),
                "logIndex": hex(index),
                "removed": False,
            }

    def _place(self, included: Included) -> dict[str, str]:
        block = self.node.block(included.block_number)
        index = next(i for i, each in enumerate(block.transactions) if each is included)
        return {
            "blockNumber": hex(block.number),
            "blockHash": to_hex(block.hash),
            "transactionHash": to_hex(included.tx.hash),
            "transactionIndex": hex(index),
        }


def _calldata(call: Any) -> bytes:
    return from_hex(call.get("input") or call.get("data") or "0x")


def _matches(value: str, wanted: str | list[str] | None) -> bool:
    options = [wanted] if isinstance(wanted, str) else wanted
    return not options or value in [option.lower() for option in options]


def _failure(request_id: object, error: _RpcError) -> dict[str, Any]:
    return {"jsonrpc": "2.0", "id": request_id, "error": error.json}
