"""Hashes, hex and contract calls, with no I/O. Addresses and hashes are `bytes`, so that letter
case can never make two of them differ."""

from botkit.abi.codec import decode, encode, selector
from botkit.abi.contracts import Call, Contract
from botkit.abi.events import ContractEvent
from botkit.abi.interface import Abi
from botkit.abi.primitives import CURVE_ORDER as CURVE_ORDER
from botkit.abi.primitives import (
    MULTICALL3,
    ZERO_ADDRESS,
    checksummed,
    from_hex,
    keccak,
    recover,
    short,
    sized,
    to_hex,
    words,
)
from botkit.abi.reverts import Revert

__all__ = [
    "MULTICALL3",
    "ZERO_ADDRESS",
    "Abi",
    "Call",
    "Contract",
    "ContractEvent",
    "Revert",
    "checksummed",
    "decode",
    "encode",
    "from_hex",
    "keccak",
    "recover",
    "selector",
    "short",
    "sized",
    "to_hex",
    "words",
]
