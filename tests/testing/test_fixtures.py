"""The pytest fixtures, as a bot's author uses them."""

import vyper

from botkit import Supervisor
from botkit.abi import Contract, from_hex, selector
from botkit.chain import Permit, Send, Sender
from botkit.testing import simulated, supervised

COUNTER = """
count: public(uint256)

@deploy
def __init__():
    self.count = 41

@external
def bump():
    self.count += 1
"""
CREATION_CODE = from_hex(vyper.compile_code(COUNTER)["bytecode"])


def count(address):
    return Contract(address).call("count()", returns="uint256", into=int)


@simulated
async def test_a_sender_calls_a_contract_that_the_test_deployed(node, rpc, signer, journal):
    address = node.deploy(CREATION_CODE)
    root = Supervisor("test", permanent=True)
    sender = root.add(Sender, rpc, signer, journal, [Permit(address, selector("bump()"))])
    async with supervised(root):
        await sender.ask(Send, Contract(address).call("bump()"))
    assert node.read(count(address)) == 42


@simulated
async def test_a_contract_placed_at_an_address_has_its_code_and_no_storage(node):
    wanted = bytes([7] * 20)
    assert node.deploy(CREATION_CODE, at=wanted) == wanted
    assert node.read(count(wanted)) == 0
