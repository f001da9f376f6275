"""What a poll of a generator says. Its handler chooses the bytes, so nothing here trusts them."""

from attrs import frozen

from botkit.abi import selector
from bots.indexer.cow.orders import Order
from bots.indexer.cow.params import bytes_at, number_at

_ERRORS = {
    selector(signature): signature
    for signature in (
        "PollTryNextBlock(string)",
        "PollTryAtBlock(uint256,string)",
        "PollTryAtEpoch(uint256,string)",
        "PollNever(string)",
        "OrderNotValid(string)",
        "SingleOrderNotAuthed()",
        "ProofNotAuthed()",
        "SwapGuardRestricted()",
        "InvalidFallbackHandler()",
        "InterfaceNotSupported()",
        "Error(string)",
        "Panic(uint256)",
    )
}


@frozen
class PollRefusal:
    """A poll that reverted: the error's name, and its number and reason if it has them.

    `name` is None if the revert cannot be decoded.
    """

    name: str | None = None
    number: int | None = None
    reason: str | None = None


def read_poll(succeeded: bool, returned: bytes) -> Order | PollRefusal:
    """The order that a poll returned, or else its refusal. No bytes make it raise."""
    try:
        if succeeded:
            return Order.from_abi(returned)
        signature, data = _ERRORS[returned[:4]], returned[4:]
        number = number_at(data, 0) if "uint256" in signature else None
        text = bytes_at(data, 0 if number is None else 32) if "string" in signature else None
        reason = None if text is None else text.decode(errors="replace")
        return PollRefusal(signature.partition("(")[0], number, reason)
    except (ValueError, KeyError):
        return PollRefusal()
