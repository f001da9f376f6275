"""What can be asked of a `Sender`, and how it says no."""

from attrs import frozen

from botkit.abi import Call
from botkit.actors import Outage, Reply
from botkit.chain.transactions.actions import Outcome
from botkit.chain.values import Receipt


class TransactionFailed(Outage):
    """`refused`: never signed. `reverted`: mined, and failed. `replaced`: another of ours took its
    nonce. `unknown`: the nonce is spent, and no receipt of ours could be found.

    Left uncaught it halts the asker's supervisor, whose growing waits keep it from burning gas.
    """

    def __init__(self, name: str, outcome: Outcome, why: str) -> None:
        super().__init__(f"{name} {why}")
        self.outcome = outcome


@frozen
class Send:
    """Get `call` mined. Answered with its receipt, or with `TransactionFailed`.

    Cancels are `urgent`: they go first, may spend the reserve and, once signed, are seen through
    even if the asker leaves. One may be mined twice after a reorg, so it must be safe to repeat.
    They should give `gas`, which is otherwise estimated.
    """

    reply: Reply[Receipt]
    call: Call[object]
    urgent: bool = False
    gas: int | None = None


@frozen
class Settle:
    """Answered once no signed transaction can still be mined, with a block by which that held."""

    reply: Reply[int]
