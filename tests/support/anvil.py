"""anvil, and other makers' bytecode, fetched through npm into a cache outside the repository."""

import fcntl
import os
import shutil
import subprocess
import tarfile
import time
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest

from botkit.abi import from_hex, to_hex
from tests.support import missing

_ENVIRON = dict(os.environ)  # npm needs the user's registry settings, which tests do not see
CACHE = Path(_ENVIRON.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "botkit-tests"


@contextmanager
def _cached(name):
    """Yields a folder, and a way to run npm there if it has yet to be filled."""
    folder = CACHE / name.replace("/", "+")
    folder.mkdir(parents=True, exist_ok=True)

    def npm(*arguments):
        if not shutil.which("npm"):
            missing(f"npm is not installed, so {name} cannot be fetched")
        options = {"cwd": folder, "env": _ENVIRON, "capture_output": True, "text": True}
        if (done := subprocess.run(["npm", *arguments], timeout=300, **options)).returncode:
            missing(f"npm could not fetch {name}: {done.stderr[-300:]}")

    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield folder, None if (folder / "done").exists() else npm
        (folder / "done").touch()


def npm_install(*packages):
    with _cached(packages[0]) as (folder, npm):
        if npm:
            npm("install", "--ignore-scripts", "--prefix", folder, *packages)
    return folder


def npm_file(package, path):
    """The text of one file of a package, without installing what that depends on."""
    with _cached(package) as (folder, npm):
        if npm:
            npm("pack", package)
    with tarfile.open(next(folder.glob("*.tgz"))) as archive:
        return archive.extractfile(f"package/{path}").read().decode()


class Anvil:
    def __init__(self, url):
        self.url = url
        self._http = httpx.Client(timeout=120)

    def __call__(self, method, *params):
        body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        reply = self._http.post(self.url, json=body).json()
        if "error" in reply:
            raise RuntimeError(reply["error"])
        return reply["result"]

    def read(self, call, sender=bytes(20)):
        fields = {"from": to_hex(sender), "to": to_hex(call.to), "data": to_hex(call.data)}
        return call.parse(from_hex(self("eth_call", fields, "latest")))

    def send(self, sender, to, data):
        fields = {"from": to_hex(sender), "data": to_hex(data), "gas": hex(16_000_000)}
        return self("eth_sendTransaction", {**fields, **({"to": to_hex(to)} if to else {})})

    def transact(self, sender, call):
        """As any account. Returns the receipt, which must be a success."""
        self("anvil_setBalance", to_hex(sender), hex(10**19))
        sent = self.send(sender, call.to, call.data)
        while not (receipt := self("eth_getTransactionReceipt", sent)):
            time.sleep(0.01)
        assert receipt["status"] == "0x1", f"{call.name} reverted"
        return receipt


@contextmanager
def running_anvil(chain_id, *options, hardfork="prague"):
    # Started directly: under npx it would outlive a SIGTERM.
    modules = npm_install("@foundry-rs/anvil@1.7.1") / "node_modules"
    binary = next(modules.glob("@foundry-rs/anvil-*/bin/anvil"))
    command = [binary, "--host", "127.0.0.1", "--port", "0", "--chain-id", str(chain_id)]
    command += ["--hardfork", hardfork, "--auto-impersonate", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            address = next(line for line in process.stdout if "Listening on" in line).split()[-1]
            with subprocess.Popen(["cat"], stdin=process.stdout, stdout=subprocess.DEVNULL):
                try:
                    yield Anvil(f"http://{address}")
                finally:
                    process.kill()
        finally:
            process.kill()


@pytest.fixture
def anvil():
    with running_anvil(31337) as node:
        yield node
