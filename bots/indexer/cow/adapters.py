"""Aave's flash-loan adapters, and how to tell one from a forgery.

An adapter is a clone that a factory deploys for one order of one user's. Nothing that a contract
says of itself proves that: anyone can deploy the same code, with any storage. Its address does,
since no one but the factory can deploy to an address that the factory derives. So:

1. `implementation_of` its code must be a known implementation, or one that a factory `lists`.
   No stranger's code is run after this step.
2. Read its `terms`.
3. It is genuine, and `Terms.user` is its user, if a factory's `address_for` them is its address.

A call that reverts, or whose answer cannot be parsed, means "no": a factory may have no code on a
chain. Adapters never change, so any block since the trade will do.
"""

from attrs import astuple, evolve, frozen

from botkit.abi import ZERO_ADDRESS, Call, Contract

TERMS_ABI = (
    "address,address,address,address,uint256,uint256,bytes32,"
    "uint256,uint256,uint256,uint256,uint256"
)
_CLONE_START = bytes.fromhex("363d3d373d3d3d363d73")
_CLONE_END = bytes.fromhex("5af43d82803e903d91602b57fd5bf3")


@frozen
class Terms:
    """What an adapter was made for, which Aave calls its `HookOrderData`."""

    user: bytes
    receiver: bytes
    sell_token: bytes
    buy_token: bytes
    sell_amount: int
    buy_amount: int
    kind: bytes
    valid_to: int
    loan_amount: int
    loan_fee_amount: int
    hook_sell_amount: int
    hook_buy_amount: int


def clone_code(implementation: bytes) -> bytes:
    """The code of an EIP-1167 clone."""
    return _CLONE_START + implementation + _CLONE_END


def implementation_of(code: bytes) -> bytes | None:
    """The contract to which `code` forwards every call, if it is a clone's."""
    implementation = code[len(_CLONE_START) :][:20]
    return implementation if code.startswith(clone_code(implementation)) else None


def lists(factory: bytes, implementation: bytes) -> Call[bool]:
    """Asks whether a factory makes clones of an implementation."""
    signature = "isAdapterImplementation(address)"
    return Contract(factory).call(signature, implementation, returns="bool", into=bool)


def terms(adapter: bytes) -> Call[Terms]:
    """Asks a contract what it claims to have been made for."""
    return Contract(adapter).call("getHookData()", returns=TERMS_ABI, into=Terms)


def address_for(factory: bytes, implementation: bytes, claimed: Terms) -> Call[bytes]:
    """Asks a factory where it deploys the adapter that has these terms."""
    # An adapter's receiver is itself, so its address is derived before there is one.
    unplaced = astuple(evolve(claimed, receiver=ZERO_ADDRESS))
    signature = f"getInstanceDeterministicAddress(address,({TERMS_ABI}))"
    return Contract(factory).call(
        signature, implementation, unplaced, returns="address", into=bytes
    )
