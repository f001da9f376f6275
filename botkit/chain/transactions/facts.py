"""What can happen to a `Sender`: the inputs of its state machine."""

from collections.abc import Mapping
from math import inf

from attrs import field, frozen

from botkit.abi import Call
from botkit.chain.transactions.records import NonceRecord
from botkit.chain.transactions.signing import Transaction
from botkit.chain.transactions.state import Failure, Reading, Verdict
from botkit.chain.values import Block, Receipt


@frozen
class SendRequested:
    """A `Send` has come. `asker` is the number by which its reply is known."""

    asker: int
    call: Call[object]
    urgent: bool
    gas: int | None
    tip_wei: int | None = None
    deadline_seconds: float = inf
    simulate: bool = False


@frozen
class SettleRequested:
    """A `Settle` has come."""

    asker: int


@frozen
class AskerLeft:
    """An asker no longer waits."""

    asker: int


@frozen
class GasEstimated:
    """The gas that a call needs or, if it reverts or no node could say, the failure."""

    asker: int
    result: int | Failure


@frozen
class HeadSeen:
    """One node's head, and how many of the account's transactions are mined in it."""

    began_at: float
    head: Block
    mined_count: int
    source: int = 0  # the endpoint's place among the URLs


@frozen
class ReadingTaken:
    """An advisory read has ended. `value` is None if it failed."""

    began_at: float
    reading: Reading
    value: int | None


@frozen
class SignatureMade:
    """The signer has returned a transaction's raw bytes."""

    transaction: Transaction
    raw: bytes = field(repr=False)


@frozen
class Journalled:
    """A record is on disk, so its transaction may be broadcast."""

    record: NonceRecord


@frozen
class NotSigned:
    """The signer failed or, for a transaction that needs it, the journal did."""

    transaction: Transaction
    failure: Failure


@frozen
class BroadcastAnswered:
    """One node's answer to a broadcast. `details` are those of its error."""

    nonce: int
    hash: bytes
    verdict: Verdict
    why: str = ""
    details: Mapping[str, object] = field(factory=dict)


@frozen
class ReceiptSought:
    """A node at `head` has a spent nonce's receipt in a canonical block, or has none."""

    nonce: int
    receipt: Receipt | None
    head: Block


@frozen
class BlockChecked:
    """The hash of the canonical block with this number."""

    number: int
    hash: bytes


@frozen
class TimePassed:
    """Time has passed."""


Fact = (
    SendRequested
    | SettleRequested
    | AskerLeft
    | GasEstimated
    | HeadSeen
    | ReadingTaken
    | SignatureMade
    | Journalled
    | NotSigned
    | BroadcastAnswered
    | ReceiptSought
    | BlockChecked
    | TimePassed
)
