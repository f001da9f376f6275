"""The anvil that this project's tests are pinned to, which is fetched through npm."""

import pytest

from botkit.abi import ZERO_ADDRESS, from_hex, to_hex
from botkit.testing import Anvil
from tests.support.npm import npm_install


class FundingAnvil(Anvil):
    """For the bots' own tests. Each account that sets the scene gets ether, as a bot may use it."""

    def transact(self, sender, call):
        self.edit(sender, balance=10**19)
        return super().transact(sender, call)

    def read(self, call, sender=ZERO_ADDRESS):
        """A revert raises `RuntimeError`, with the JSON-RPC error as its argument."""
        fields = {"from": to_hex(sender), "to": to_hex(call.to), "data": to_hex(call.data)}
        return call.parse(from_hex(self("eth_call", fields, "latest")))


def anvil_program():
    modules = npm_install("@foundry-rs/anvil@1.7.1") / "node_modules"
    return next(modules.glob("@foundry-rs/anvil-*/bin/anvil"))


def running_anvil(chain_id, *options, hardfork="prague"):
    program = anvil_program()
    return FundingAnvil.running(*options, chain_id=chain_id, hardfork=hardfork, program=program)


@pytest.fixture
def anvil():
    """Takes the place of botkit's own fixture, which looks on the PATH."""
    with Anvil.running(program=anvil_program()) as node:
        yield node


@pytest.fixture(params=["node", pytest.param("anvil", marks=pytest.mark.anvil)])
def either_chain(request):
    """Runs a test on the embedded node, and again on anvil."""
    return request.getfixturevalue(request.param)
