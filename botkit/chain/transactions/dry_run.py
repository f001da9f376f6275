"""Running a bot with no key, to see what it would send."""

from attrs import frozen

from botkit.abi import short
from botkit.actors import Halt
from botkit.chain.rpc.client import Rpc
from botkit.chain.transactions.draft import NO_PERMIT
from botkit.chain.transactions.reads import Account
from botkit.chain.transactions.requests import Send, TransactionFailed
from botkit.chain.transactions.signing import Transaction
from botkit.chain.transactions.state import Rules
from botkit.chain.values import Receipt
from botkit.events import emit


@frozen
class WatchOnly:
    """A signer that has an address and no key. A `Sender` that is given one runs dry.

    It checks each permit and simulates each call, and then emits `tx.dry_run` and answers with a
    receipt whose hash is all zeros. It broadcasts nothing, and leaves the journal alone.
    """

    address: bytes

    async def sign_digest(self, digest: bytes) -> bytes:
        """Raise `Halt`, since there is no key."""
        raise Halt("a dry run has no key to sign with")

    async def sign_transaction(self, transaction: Transaction) -> bytes:
        """Raise `Halt`, since there is no key."""
        raise Halt("a dry run has no key to sign with")


async def simulate_send(rpc: Rpc, rules: Rules, send: Send) -> Receipt:
    """Check and simulate a `Send`, and return a stand-in receipt. It needs no ether.

    Raises:
        TransactionFailed: If the call has no permit, or would revert.
    """
    call = send.call
    if not rules.allows(call):
        raise TransactionFailed(call.name, "refused", NO_PERMIT.why, cause=NO_PERMIT.cause)
    gas = await Account(rules.address).estimate(rpc, call)
    if not isinstance(gas, int):
        why = f"would revert: {gas}"
        raise TransactionFailed(call.name, "refused", why, cause="revert", revert=gas)
    head = await rpc.head()
    message = f"{call.name} would be sent to {short(call.to)}, with {send.gas or gas:,} gas"
    emit("tx.dry_run", message, call=call.name, to=call.to, data=call.data, gas=send.gas or gas)
    return Receipt(
        bytes(32), head.number, head.hash, succeeded=True, gas_used=0, fee_wei=0, logs=()
    )
