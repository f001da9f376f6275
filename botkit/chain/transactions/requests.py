"""What can be asked of a `Sender`, and how it says no."""

from math import inf

from attrs import field, frozen, validators

from botkit.abi import Call, Revert
from botkit.actors import Outage, Reply
from botkit.chain.transactions.actions import Outcome
from botkit.chain.transactions.state import Cause
from botkit.chain.values import Receipt


class TransactionFailed(Outage):
    """`refused`: never signed. `reverted`: mined, and failed. `replaced`: another of ours took its
    nonce. `unknown`: the nonce is spent, and no receipt of ours could be found.

    `cause` says why, so that a lost race can be told from an empty account. It is "revert", with
    the reason in `revert` if a simulation gave one; "deadline"; "permit"; "funds"; "ceiling";
    "journal"; "signer"; "node", which could not estimate it; or "nonce", which another took.

    Left uncaught it halts the asker's supervisor, whose growing waits keep it from burning gas.
    """

    def __init__(
        self,
        name: str,
        outcome: Outcome,
        why: str,
        *,
        cause: Cause = "nonce",
        revert: Revert | None = None,
    ) -> None:
        super().__init__(f"{name} {why}")
        self.outcome = outcome
        self.cause = cause
        self.revert = revert


@frozen
class Send:
    """Get `call` mined. Answered with its receipt, or with `TransactionFailed`.

    Cancels are `urgent`: they go first, may spend the reserve and, once signed, are seen through
    even if the asker leaves. One may be mined twice after a reorg, so it must be safe to repeat.
    They should give `gas`, which is otherwise estimated.

    `tip_wei` takes the place of the node's suggestion. One that is not mined `deadline_seconds`
    after it was asked for is replaced by an empty transaction. So is one that is to `simulate`, if
    it reverts when it is tried again before a bump. A cancel is never given up, so it has neither.
    """

    reply: Reply[Receipt]
    call: Call[object]
    urgent: bool = False
    gas: int | None = None
    tip_wei: int | None = field(
        default=None,
        kw_only=True,
        validator=validators.optional([validators.instance_of(int), validators.ge(0)]),
    )
    deadline_seconds: float = field(default=inf, kw_only=True, validator=validators.gt(0))
    simulate: bool = field(default=False, kw_only=True)

    def __attrs_post_init__(self) -> None:
        if self.urgent and (self.simulate or self.deadline_seconds < inf):
            raise ValueError(
                "an urgent request is never given up: drop `simulate` and the deadline"
            )


@frozen
class Settle:
    """Answered once no signed transaction can still be mined, with a block by which that held."""

    reply: Reply[int]
