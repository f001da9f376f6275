"""A small contract that a real compiler made, with events and a payable function."""

import vyper

from botkit.abi import Abi

ALICE, BOB, CAROL = (bytes([byte] * 20) for byte in (0xA1, 0xB0, 0xCA))
SOURCE = """
event Paid:
    amount: uint256
    payer: indexed(address)
    memo: String[20]
    onBehalf: indexed(address)
    tag: indexed(String[20])

event Refunded:
    payer: indexed(address)

owner: public(address)

@deploy
def __init__(firstOwner: address):
    self.owner = firstOwner

@external
def pay(amount: uint256, onBehalf: address, tag: String[20]):
    log Paid(amount=amount, payer=msg.sender, memo="thanks", onBehalf=onBehalf, tag=tag)
    log Refunded(payer=msg.sender)

@external
@payable
def tip() -> uint256:
    assert msg.sender == self.owner, "not the owner"
    return msg.value
"""
VYPER = vyper.compile_code(SOURCE, output_formats=["abi", "bytecode"])
ENTRIES, CODE = VYPER["abi"], VYPER["bytecode"]
ABI = Abi.load(VYPER)
