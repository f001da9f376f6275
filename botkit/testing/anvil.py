"""Foundry's anvil: a real node, which a test sets up with the embedded node's methods."""

import os
import re
import shutil
import signal
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self, TypeVar

import httpx

from botkit.abi import MULTICALL3, ZERO_ADDRESS, Call, from_hex, to_hex, words
from botkit.chain.rpc.refusals import classify
from botkit.testing.node.chain import Reverted
from botkit.testing.node.multicall import MULTICALL3_CODE

T = TypeVar("T")

_DEPLOYER = bytes([1] * 20)  # as on the embedded node, so that contracts get the same addresses
_SET_UP_GAS = 16_000_000
_PATIENCE_SECONDS = 120
_NOT_INSTALLED = (
    "anvil is not on the PATH. Install Foundry (https://getfoundry.sh), or run "
    "`npm install --global @foundry-rs/anvil`. The `node` fixture needs neither."
)


class Anvil:
    """A running anvil, at `url`. Call it for any JSON-RPC method: `anvil("evm_increaseTime", 60)`.

    Its methods are `Node`'s, but they block until anvil answers, and its clock is the real one.
    A request that it refuses raises `RuntimeError`, with the JSON-RPC error as its argument.
    """

    def __init__(self, url: str, chain_id: int, http: httpx.Client) -> None:
        self.url = url
        self.chain_id = chain_id
        self._http = http

    @classmethod
    @contextmanager
    def running(
        cls,
        *options: str,
        chain_id: int = 31337,
        hardfork: str = "prague",
        program: str | Path = "anvil",
    ) -> Iterator[Self]:
        """Start one on a free port of this machine. `options` are its own, as `"--no-mining"`."""
        if not (found := shutil.which(program)):
            raise FileNotFoundError(_NOT_INSTALLED)
        command = [found, "--host", "127.0.0.1", "--port", "0", "--chain-id", str(chain_id)]
        command += ["--hardfork", hardfork, "--auto-impersonate", *options]
        with (
            _serving(command) as url,
            httpx.Client(timeout=_PATIENCE_SECONDS, trust_env=False) as http,
        ):
            anvil = cls(url, chain_id, http)
            if anvil("eth_getCode", to_hex(MULTICALL3), "latest") == "0x":  # a fork has its own
                anvil.edit(MULTICALL3, code=MULTICALL3_CODE)
            yield anvil

    def __call__(self, method: str, *params: Any) -> Any:
        """Make one JSON-RPC call, and return its result."""
        reply = self._reply(method, params)
        if "error" in reply:
            raise RuntimeError(reply["error"])
        return reply["result"]

    def deploy(self, creation_code: bytes, *, at: bytes | None = None) -> bytes:
        """Run creation code, and return the contract's address.

        With `at`, the contract's code is copied to that address, but its storage is not.
        """
        created = self.transact(_DEPLOYER, Call(b"", creation_code, "deploy", bytes))
        address = created["contractAddress"]
        if at:
            self.edit(at, code=from_hex(self("eth_getCode", address, "latest")))
        return at or from_hex(address)

    def transact(self, sender: bytes, call: Call[object]) -> dict[str, Any]:
        """Have any account make a call, with no key and no ether for gas, and mine it at once.

        Returns the receipt's JSON. Raises `Reverted` if the call fails.
        """
        max_fee_wei = 2 * int(self("eth_gasPrice"), 16)
        loan_wei = _SET_UP_GAS * max_fee_wei
        # It has no tip, which would raise the fees that anvil suggests from then on.
        fees = {"maxFeePerGas": hex(max_fee_wei), "maxPriorityFeePerGas": "0x0"}
        fields = _fields(sender, call) | fees | {"gas": hex(_SET_UP_GAS)}
        self.edit(sender, balance=self.balance(sender) + loan_wei)
        try:
            receipt = self._mined(self("eth_sendTransaction", fields))
            loan_wei -= int(receipt["gasUsed"], 16) * int(receipt["effectiveGasPrice"], 16)
        finally:
            self.edit(sender, balance=self.balance(sender) - loan_wei)
        if receipt["status"] != "0x1":
            tracer = {"tracer": "callTracer"}
            trace = self("debug_traceTransaction", receipt["transactionHash"], tracer)
            data = from_hex(trace.get("output") or "0x")
            raise Reverted(call.name, data, call.revert(data))
        return receipt

    def read(self, call: Call[T], *, sender: bytes = ZERO_ADDRESS, block: int | None = None) -> T:
        """A call's result at the head or in an earlier block. Raises `Reverted`."""
        at = "latest" if block is None else hex(block)
        reply = self._reply("eth_call", [_fields(sender, call), at])
        if "error" not in reply:
            return call.parse(from_hex(reply["result"]))
        if (refusal := classify(reply["error"], "eth_call")).kind != "reverted":
            raise RuntimeError(reply["error"])
        raise Reverted(call.name, refusal.revert_data, call.revert(refusal.revert_data))

    def edit(
        self,
        address: bytes,
        *,
        code: bytes | None = None,
        balance: int | None = None,
        storage: dict[int, int] | None = None,
    ) -> None:
        """Change an account in the head block's state."""
        if code is not None:
            self("anvil_setCode", to_hex(address), to_hex(code))
        if balance is not None:
            self("anvil_setBalance", to_hex(address), hex(balance))
        for slot, value in (storage or {}).items():
            self("anvil_setStorageAt", to_hex(address), hex(slot), to_hex(words(value)))

    def mine(self, count: int = 1) -> None:
        """Seal blocks now."""
        self("anvil_mine", hex(count))

    def balance(self, address: bytes) -> int:
        """An account's ether, in wei."""
        return int(self("eth_getBalance", to_hex(address), "latest"), 16)

    def _reply(self, method: str, params: Any) -> Any:
        body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        return self._http.post(self.url, json=body).json()

    def _mined(self, transaction_hash: str) -> dict[str, Any]:
        if not self("anvil_getAutomine"):
            self.mine()
        for _ in _attempts():  # even with automine, the receipt may be a moment late
            if receipt := self("eth_getTransactionReceipt", transaction_hash):
                return dict(receipt)
        raise TimeoutError("anvil did not mine the transaction")


def _fields(sender: bytes, call: Call[object]) -> dict[str, str]:
    fields = {"from": to_hex(sender), "data": to_hex(call.data), "value": hex(call.value)}
    return fields | ({"to": to_hex(call.to)} if call.to else {})


@contextmanager
def _serving(command: list[str]) -> Iterator[str]:
    """Runs anvil, and yields its URL. It prints to a file, since a full pipe would stop it."""
    with TemporaryDirectory() as folder, (path := Path(folder, "output")).open("w") as output:
        # The whole group is killed, as the `anvil` that npm installs only launches the real one.
        process = subprocess.Popen(command, stdout=output, stderr=output, process_group=0)
        try:
            yield _url_when_listening(process, path)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def _url_when_listening(process: subprocess.Popen[bytes], output: Path) -> str:
    for _ in _attempts():
        if listening := re.search(r"Listening on (\S+)\n", output.read_text(errors="replace")):
            return f"http://{listening[1]}"
        if process.poll() is not None:
            break
    raise RuntimeError(f"anvil did not start: {output.read_text(errors='replace')[-500:]}")


def _attempts() -> Iterator[None]:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while time.monotonic() < deadline:
        yield
        time.sleep(0.005)
