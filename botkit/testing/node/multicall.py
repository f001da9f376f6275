"""A stand-in for Multicall3's `aggregate3`, which every embedded node has.

It is in assembly because Vyper bounds every array, and is slow to copy them on py-evm. It
spends gas on purpose, about as much as the real one, so that it runs out when that would.
"""

from functools import lru_cache

from botkit.abi import MULTICALL3, decode, encode, selector, sized, words
from botkit.testing.node.evm import REVERTED, Env, Evm
from botkit.testing.node.state import WorldState

_AGGREGATE3 = selector("aggregate3((address,bool,bytes)[])")
_CALL_FAILED = selector("Error(string)") + encode("string", "Multicall3: call failed")
_LONGEST_SHORTCUT_BYTES = 2**16  # beyond this, the cost of memory starts to count

# The reply is built from address 0. `size` is 32 times the count of calls, `offset` steps through
# it, `calls` is where their offsets start in the calldata, and `end` is the end of the reply.
# A comment in brackets is the stack after its line, with the top last.
_SOURCE = f"""
    0 CALLDATALOAD 224 SHR 0x{_AGGREGATE3.hex()} EQ @aggregate3 JUMPI
    0 0 REVERT

aggregate3:
    4 CALLDATALOAD 4 ADD DUP1 CALLDATALOAD
    32 0 MSTORE DUP1 32 MSTORE                      # the reply's array has the same count
    5 SHL SWAP1 32 ADD DUP2 64 ADD 0                # [size calls end offset]

next:
    DUP4 DUP2 EQ @done JUMPI
    {2**95} 0 EXP POP                               # spend 610 gas on each call
    64 DUP3 SUB DUP2 64 ADD MSTORE                  # this result will start at `end`
    DUP3 DUP2 ADD CALLDATALOAD DUP4 ADD             # [size calls end offset call]
    0 0 DUP3 64 ADD CALLDATALOAD DUP4 ADD           # [... call 0 0 data]
    DUP1 CALLDATALOAD DUP1 SWAP2 32 ADD
    DUP8 CALLDATACOPY                               # [... call 0 0 length], with the data at `end`
    DUP6 0 DUP6 CALLDATALOAD GAS CALL               # [size calls end offset call success]
    DUP1 DUP5 MSTORE
    SWAP1 32 ADD CALLDATALOAD OR ISZERO @fail JUMPI # unless it succeeded, or is allowed to fail
    32 ADD SWAP1                                    # [size calls offset end]
    64 DUP2 32 ADD MSTORE
    RETURNDATASIZE DUP2 64 ADD MSTORE
    96 ADD RETURNDATASIZE 0 DUP3 RETURNDATACOPY
    RETURNDATASIZE ADD 0 DUP2 MSTORE                # the padding may hold some of the call's data
    31 ADD 5 SHR 5 SHL SWAP1 @next JUMP             # [size calls end offset]

done:
    POP DUP1 DUP1 ADD MLOAD POP                     # pay for the reply's memory twice,
    DUP1 5 SHR 100 MUL                              # and 100 gas for each of its words,
    DUP1 GAS LT @exhaust JUMPI
    0 0 0 0 9 DUP6 STATICCALL POP POP               # which a precompile burns on bad input
    0 RETURN

exhaust:
    {2**32} MLOAD

fail:
    {len(_CALL_FAILED)} DUP1 DUP1 CODESIZE SUB 0 CODECOPY 0 REVERT  # the reason ends the code
"""

_OPCODES = {
    "ADD": 0x01,
    "MUL": 0x02,
    "SUB": 0x03,
    "EXP": 0x0A,
    "LT": 0x10,
    "EQ": 0x14,
    "ISZERO": 0x15,
    "OR": 0x17,
    "SHL": 0x1B,
    "SHR": 0x1C,
    "CALLDATALOAD": 0x35,
    "CALLDATACOPY": 0x37,
    "CODESIZE": 0x38,
    "CODECOPY": 0x39,
    "RETURNDATASIZE": 0x3D,
    "RETURNDATACOPY": 0x3E,
    "POP": 0x50,
    "MLOAD": 0x51,
    "MSTORE": 0x52,
    "JUMP": 0x56,
    "JUMPI": 0x57,
    "GAS": 0x5A,
    "JUMPDEST": 0x5B,
    "PUSH0": 0x5F,
    "PUSH1": 0x60,
    **{f"DUP{depth}": 0x7F + depth for depth in range(1, 17)},
    **{f"SWAP{depth}": 0x8F + depth for depth in range(1, 17)},
    "CALL": 0xF1,
    "RETURN": 0xF3,
    "STATICCALL": 0xFA,
    "REVERT": 0xFD,
}


def _assemble(source: str) -> bytes:
    """A number is pushed, `name:` is a jump destination, and `@name` pushes its position."""
    code = bytearray()
    labels: dict[str, int] = {}
    references: dict[int, str] = {}
    for token in (token for line in source.splitlines() for token in line.split("#")[0].split()):
        if token.endswith(":"):
            labels[token[:-1]] = len(code)
            code.append(_OPCODES["JUMPDEST"])
        elif token.startswith("@"):
            code += bytes([_OPCODES["PUSH1"], 0])
            references[len(code) - 1] = token[1:]
        elif token in _OPCODES:
            code.append(_OPCODES[token])
        else:
            value = int(token, 0)
            length = (value.bit_length() + 7) // 8
            code += bytes([_OPCODES["PUSH0"] + length]) + value.to_bytes(length)
    for position, label in references.items():
        code[position] = labels[label]
    return bytes(code)


MULTICALL3_CODE = _assemble(_SOURCE) + _CALL_FAILED


def aggregate_views(evm: Evm, state: WorldState, env: Env, data: bytes, gas: int) -> bytes | None:
    """What the contract would return, or None if only running it can tell.

    Plain reads that are nowhere near the gas limit are run one by one, so that each result lasts
    until what it read changes. The contract would run them all again after any change.
    """
    if state.get(MULTICALL3, "code") != MULTICALL3_CODE or not (calls := _calls(data)):
        return None
    offsets, replies, end, spent = [], [], 32 * len(calls), 16 * len(data)
    for to, may_fail, calldata in calls:
        result = evm.view(state, env, MULTICALL3, to, calldata)
        if not result or not (result.succeeded or (may_fail and result.failure == REVERTED)):
            return None
        offsets.append(end)
        replies.append(words(result.succeeded, 64) + sized(result.output))
        end += len(replies[-1])
        spent += 25_000 + result.gas_used + 10 * len(result.output)
        if spent > gas // 4 or end > _LONGEST_SHORTCUT_BYTES:
            return None
    return words(32, len(calls), *offsets) + b"".join(replies)


@lru_cache(maxsize=16)
def _calls(data: bytes) -> list[tuple[bytes, bool, bytes]]:
    """The calls in `data`, or none unless it is a whole call of `aggregate3`."""
    try:
        (calls,) = decode("(address,bool,bytes)[]", data[4:])
    except ValueError:
        return []
    return list(calls) if data[:4] == _AGGREGATE3 else []
