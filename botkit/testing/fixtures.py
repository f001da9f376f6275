"""Pytest fixtures. Name this module in `pytest_plugins`, or pass `-p botkit.testing.fixtures`."""

from collections.abc import Iterator
from pathlib import Path

import pytest

from botkit.chain import Journal, LocalSigner, Rpc
from botkit.reads import HttpClient
from botkit.secrets import Secret
from botkit.testing import Anvil, Node, Provider, RpcServer, network
from botkit.testing.simulation import EPOCH

__all__ = ["anvil", "journal", "node", "provider", "rpc", "signer"]


@pytest.fixture
def node() -> Node:
    """An embedded node for a `@simulated` test. `node.deploy(creation_code)` adds a contract."""
    return Node(31337, genesis_time=EPOCH - 600)


@pytest.fixture
def anvil() -> Iterator[Anvil]:
    """A real node at `anvil.url`, for a test in real time. It needs Foundry's anvil on the PATH."""
    with Anvil.running() as running:
        yield running


@pytest.fixture
def provider(node: Node) -> Provider:
    """What stands between `rpc` and `node`, and fails when told to."""
    return Provider(RpcServer(node))


@pytest.fixture
def rpc(node: Node, provider: Provider) -> Rpc:
    """A client of `node`."""
    with network(provider):
        return Rpc(HttpClient("rpc", Secret("http://node.invalid")), node.chain_id)


@pytest.fixture
def signer(node: Node) -> LocalSigner:
    """An account with one ether on `node`."""
    account = LocalSigner(Secret("0x" + "11" * 32))
    node.edit(account.address, balance=10**18)
    return account


@pytest.fixture
def journal(tmp_path: Path) -> Iterator[Journal]:
    """An empty journal."""
    with Journal(tmp_path / "journal.db") as opened:
        yield opened
