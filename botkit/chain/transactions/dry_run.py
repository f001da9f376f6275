"""Running a bot with no key, to see what it would send."""

from collections.abc import Sequence

from attrs import frozen

from botkit.abi import short
from botkit.actors import Halt
from botkit.chain.rpc.client import Rpc
from botkit.chain.transactions.reads import Account
from botkit.chain.transactions.requests import Send, TransactionFailed
from botkit.chain.transactions.signing import Permit, Transaction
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
        raise Halt("a dry run has no key to sign with")

    async def sign_transaction(self, transaction: Transaction) -> bytes:
        raise Halt("a dry run has no key to sign with")


async def rehearse(rpc: Rpc, address: bytes, permits: Sequence[Permit], send: Send) -> Receipt:
    """Raises as a real send would before it was signed, but needs no ether."""
    call = send.call
    if not any(permit.covers(call) for permit in permits):
        raise TransactionFailed(call.name, "refused", "has no permit", cause="permit")
    gas = await Account(address).estimate(rpc, call)
    if not isinstance(gas, int):
        why = f"would revert: {gas}"
        raise TransactionFailed(call.name, "refused", why, cause="revert", revert=gas)
    head = await rpc.head()
    message = f"{call.name} would be sent to {short(call.to)}, with {send.gas or gas:,} gas"
    emit("tx.dry_run", message, call=call.name, to=call.to, data=call.data, gas=send.gas or gas)
    return Receipt(bytes(32), head.number, head.hash, True, 0, 0, ())
