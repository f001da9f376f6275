"""What a `Sender`'s state machine has its actor do."""

from collections.abc import Mapping
from typing import Any, Literal

from attrs import field, frozen

from botkit.abi import Call
from botkit.chain.transactions.records import LastKnown, NonceRecord
from botkit.chain.transactions.signing import Transaction
from botkit.chain.transactions.state import Failure, Reading
from botkit.chain.values import Receipt

Outcome = Literal["refused", "reverted", "replaced", "unknown"]


@frozen
class PollNow:
    """Read the chain now, without waiting out a pause."""


@frozen
class TakeReadings:
    """Read prices and the balance. The L1 fee is wanted for `data_bytes` of calldata."""

    readings: tuple[Reading, ...]
    data_bytes: int


@frozen
class Estimate:
    """Ask a node how much gas a call needs, which also shows whether it reverts."""

    asker: int
    call: Call[object]


@frozen
class Sign:
    """Hand a transaction to the signer."""

    transaction: Transaction


@frozen
class Commit:
    """Put a record on disk, and say whether that worked. Nothing is broadcast until then."""

    record: NonceRecord


@frozen
class Note:
    """Keep a record, on disk if possible."""

    record: NonceRecord | LastKnown


@frozen
class Forget:
    """Drop a final nonce's record from the journal."""

    nonce: int


@frozen
class Broadcast:
    """Offer a record's newest transaction to the nodes."""

    record: NonceRecord


@frozen
class Succeed:
    """Answer an asker: with a receipt or, for `Settle`, a block's number."""

    asker: int
    value: Receipt | int


@frozen
class Fail:
    """Answer an asker with `TransactionFailed`. `name` is that of its call."""

    asker: int
    name: str
    outcome: Outcome
    failure: Failure


@frozen
class EmitEvent:
    """Emit an event."""

    name: str
    message: str
    level: Literal["info", "warning", "error"]
    fields: Mapping[str, Any] = field(factory=dict)


Action = (
    PollNow
    | TakeReadings
    | Estimate
    | Sign
    | Commit
    | Note
    | Forget
    | Broadcast
    | Succeed
    | Fail
    | EmitEvent
)
