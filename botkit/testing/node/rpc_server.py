"""JSON-RPC in front of the embedded node, worded as geth words it."""

from collections.abc import Callable
from contextlib import suppress
from itertools import islice
from typing import Any

import httpx

from botkit.abi import MULTICALL3, ZERO_ADDRESS, decode, from_hex, selector, to_hex
from botkit.testing.jsonrpc import JsonResponse, parse_body
from botkit.testing.node.bystander import all_transactions
from botkit.testing.node.chain import Included, Node, Rejected, SealedBlock
from botkit.testing.node.evm import (
    BLOCK_GAS,
    CALL_GAS,
    OUT_OF_GAS,
    Result,
    decode_transaction,
    intrinsic_gas,
)
from botkit.testing.node.logs import logs_bloom, logs_of, matching_logs, place
from botkit.testing.node.multicall import aggregate_views

_MOST_LOGS = 10_000
_ERROR_STRING = selector("Error(string)")


class _RpcError(Exception):
    def __init__(self, code: int, message: str, **more: str) -> None:
        self.json = {"code": code, "message": message, **more}


class RpcServer:
    """An HTTP handler that serves a `Node` by JSON-RPC. Assign to its attributes to make it worse.

    Attributes:
        lag_blocks: How far it is behind the chain.
        frozen_at: The block at which it has stopped, if it has.
        max_log_blocks: The widest range of logs that it serves.
        max_batch: The most calls that it takes in one request.
        drop_sends: If true, it acknowledges transactions and loses them.
        send_error: If given, it takes transactions, and answers with this error.
        log_timestamps: If false, its logs lack `blockTimestamp`.
    """

    def __init__(self, node: Node) -> None:
        self.node = node
        self.lag_blocks = 0
        self.frozen_at: int | None = None
        self.max_log_blocks: int | None = None
        self.max_batch = 1000
        self.log_timestamps = True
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
            "eth_call": self._call,
            "eth_estimateGas": self._estimate_gas,
            "eth_sendRawTransaction": self._send,
            "eth_getTransactionByHash": self._get_transaction,
            "eth_getTransactionReceipt": self._get_receipt,
            "eth_getLogs": self._get_logs,
        }

    async def __call__(self, request: httpx.Request) -> httpx.Response:
        """Answer a JSON-RPC call, or a batch of them."""
        try:
            body = parse_body(request.content)
        except (ValueError, RecursionError):
            return JsonResponse(_failure(None, _RpcError(-32700, "parse error")))
        head, self._pinned = self.node.sync().number, {}
        frozen_at = head if self.frozen_at is None else self.frozen_at
        self._height = max(0, min(head - self.lag_blocks, frozen_at))
        if not isinstance(body, list):
            return JsonResponse(self._answer(body))
        if len(body) > self.max_batch:
            return JsonResponse([_failure(None, _RpcError(-32600, "batch too large"))])
        return JsonResponse([self._answer(call) for call in body])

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
        safe = 32 * self.node.blocks_in(2)  # a minute or more, however fast the blocks
        depths = {"latest": 0, "pending": 0, "safe": safe, "finalized": 2 * safe}
        at = "0x0" if at == "earliest" else at
        number = max(0, self._height - depths[at]) if at in depths else int(at, 16)
        return self.node.block(number) if number <= self._height else None

    def _block(self, at: Any) -> SealedBlock:
        if block := self._find(at):
            return block
        raise _RpcError(-32000, "header not found")

    def _get_block(self, at: Any, full: bool) -> dict[str, Any] | None:
        if (block := self._find(at)) is None:
            return None
        transactions = all_transactions(self.node, block)
        hashes = [to_hex(included.tx.hash) for included in transactions]
        parent = self.node.block(block.number - 1).hash if block.number else bytes(32)
        return {
            "number": hex(block.number),
            "hash": to_hex(block.hash),
            "parentHash": to_hex(parent),
            "timestamp": hex(block.timestamp),
            "timestampMs": hex(block.timestamp_ms),
            "logsBloom": logs_bloom(transactions),
            "baseFeePerGas": hex(block.base_fee_wei),
            "gasLimit": hex(BLOCK_GAS),
            "gasUsed": hex(sum(included.result.gas_used for included in transactions)),
            "transactions": list(map(self._get_transaction, hashes)) if full else hashes,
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
        data, gas = _calldata(call), _gas(call)
        if gas < (least := intrinsic_gas(data)):
            raise _RpcError(-32000, f"intrinsic gas too low: have {gas}, want {least}")
        return self.node.evm.call(block.state, block.env, sender, to, data, value, gas)

    def _call(self, call: Any, at: Any = "latest") -> str:
        if from_hex(call["to"], 20) == MULTICALL3 and not call.get("value"):
            block, evm = self._block(at), self.node.evm
            if output := aggregate_views(evm, block.state, block.env, _calldata(call), _gas(call)):
                return to_hex(output)
        if not (result := self._execute(call, at)).succeeded:
            raise _evm_error(result)
        return to_hex(result.output)

    def _estimate_gas(self, call: Any, at: Any = "latest") -> str:
        result = self._execute(call, at)
        if result.failure == OUT_OF_GAS:
            raise _RpcError(-32000, f"gas required exceeds allowance ({_gas(call)})")
        if not result.succeeded:
            raise _evm_error(result)
        # Generous, as each nested call keeps back a 64th; a real node searches for the least.
        return hex(min(intrinsic_gas(_calldata(call)) + result.gas_used * 9 // 8, _gas(call)))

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
        wanted = from_hex(transaction_hash, 32)
        if included := self.node.included.get(wanted):
            return included if included.block_number <= self._height else None
        block = self._find(hex(int.from_bytes(wanted[24:])))  # it may be the bystander's
        transactions = all_transactions(self.node, block) if block else ()
        return next((included for included in transactions if included.tx.hash == wanted), None)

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
        block = self.node.block(included.block_number)
        logs = logs_of(block, all_transactions(self.node, block))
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
            ends = (where.get(key, "latest") for key in ("fromBlock", "toBlock"))
            # Like geth, it says nothing about blocks that it lacks.
            first, last = (
                int(end, 16) if end[:2] == "0x" else self._block(end).number for end in ends
            )
        if self.max_log_blocks and last - first >= self.max_log_blocks:
            raise _RpcError(-32602, f"query exceeds max block range {self.max_log_blocks}")
        logs = matching_logs(self.node, first, min(last, self._height), where)
        if len(found := list(islice(logs, _MOST_LOGS + 1))) > _MOST_LOGS:
            raise _RpcError(-32005, f"query returned more than {_MOST_LOGS} results")
        if not self.log_timestamps:
            for log in found:
                del log["blockTimestamp"]
        return found

    def _place(self, included: Included) -> dict[str, str]:
        block = self.node.block(included.block_number)
        hashes = [neighbour.tx.hash for neighbour in all_transactions(self.node, block)]
        return place(block, hashes.index(included.tx.hash), included)


def _evm_error(result: Result) -> _RpcError:
    """Only a revert with data has code 3."""
    message = str(result.failure)
    if not result.output:
        return _RpcError(-32000, message)
    if result.output.startswith(_ERROR_STRING):
        with suppress(ValueError):
            message += f": {decode('string', result.output[4:])[0]}"
    return _RpcError(3, message, data=to_hex(result.output))


def _gas(call: Any) -> int:
    return min(int(call.get("gas") or "0x0", 16) or CALL_GAS, CALL_GAS)


def _calldata(call: Any) -> bytes:
    return from_hex(call.get("input") or call.get("data") or "0x")


def _failure(request_id: object, error: _RpcError) -> dict[str, Any]:
    return {"jsonrpc": "2.0", "id": request_id, "error": error.json}
