"""What a `Sender`'s state machine has its actor do."""

from collections.abc import Mapping
from typing import Any, Literal

from attrs import evolve, field, frozen

from botkit.abi import Call
from botkit.chain.transactions.records import LastKnown, NonceRecord
from botkit.chain.transactions.signing import Transaction
from botkit.chain.transactions.state import Failure, Nonce, Reading, Request, State
from botkit.chain.values import Receipt

Outcome = Literal["refused", "reverted", "replaced", "unknown"]


@frozen
class Look:
    """Read the chain now, without waiting out a pause."""


@frozen
class TakeReadings:
    """`data_bytes` is the size of transaction that the L1 fee is wanted for."""

    readings: tuple[Reading, ...]
    data_bytes: int


@frozen
class Estimate:
    asker: int
    call: Call[object]


@frozen
class Sign:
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
    nonce: int


@frozen
class Broadcast:
    record: NonceRecord


@frozen
class Succeed:
    """Answer an asker: with a receipt or, for `Settle`, a block's number."""

    asker: int
    value: Receipt | int


@frozen
class Fail:
    asker: int
    name: str
    outcome: Outcome
    failure: Failure


@frozen
class Report:
    name: str
    message: str
    level: Literal["info", "warning", "error"]
    fields: Mapping[str, Any] = field(factory=dict)


Action = (
    Look
    | TakeReadings
    | Estimate
    | Sign
    | Commit
    | Note
    | Forget
    | Broadcast
    | Succeed
    | Fail
    | Report
)


class Draft:
    """The next state and its actions, while one step works them out. It never leaves that step."""

    def __init__(self, state: State, now: float) -> None:
        self.state = state
        self.now = now
        self.actions: list[Action] = []

    def do(self, action: Action) -> None:
        self.actions.append(action)

    def set(self, **changes: Any) -> None:
        self.state = evolve(self.state, **changes)

    def put(self, nonce: Nonce) -> None:
        self.set(nonces={**self.state.nonces, nonce.record.nonce: nonce})

    def deliver(self, number: int, **changes: Any) -> None:
        """Change how a nonce's newest transaction is faring."""
        nonce = self.state.nonces[number]
        self.put(evolve(nonce, delivery=evolve(nonce.delivery, **changes)))

    def stop_signing(self, number: int) -> None:
        self.set(signing={n: signing for n, signing in self.state.signing.items() if n != number})

    def change(self, request: Request, **changes: Any) -> None:
        changed = evolve(request, **changes)
        self.set(requests=tuple(changed if r is request else r for r in self.state.requests))

    def drop(self, request: Request) -> None:
        self.set(requests=tuple(other for other in self.state.requests if other is not request))

    def fail(self, request: Request, outcome: Outcome, failure: Failure) -> None:
        self.drop(request)
        if request.asker is not None:
            self.do(Fail(request.asker, request.call.name, outcome, failure))
