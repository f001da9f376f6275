"""What can be asked of a `Sender`, and how it says no."""

from math import inf

from attrs import field, frozen, validators

from botkit.abi import Call, Revert
from botkit.actors import Outage, Reply
from botkit.chain.transactions.actions import Outcome
from botkit.chain.transactions.state import Cause
from botkit.chain.values import Receipt

_WHOLE_NUMBER = validators.optional([validators.instance_of(int), validators.ge(0)])


class TransactionFailed(Outage):
    """A `Sender`'s answer to a `Send` whose call did not succeed on the chain.

    Left uncaught it halts the asker's supervisor, whose growing waits keep it from burning gas.

    Attributes:
        outcome: "refused" if it was never broadcast; "reverted" if it was mined, and failed;
            "replaced" if another of ours took its nonce; "unknown" if the nonce is spent, and no
            receipt of ours could be found. After "unknown" the call may have taken effect, so read
            the chain before you send it again.
        cause: Why, so that a lost race can be told from an empty account: "revert", "deadline",
            "permit", "funds", "ceiling", "journal", "signer", "node" if none could estimate it, or
            "nonce" if another transaction took that.
        revert: The contract's reason, if a simulation gave one.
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
    """Asks a `Sender` to get a call mined: `await sender.ask(Send, call, timeout=inf)`.

    The answer is its `Receipt`, or `TransactionFailed`. An `ask` gives up after 30 s by default,
    and that does not prove that the call will not be mined.

    Args:
        reply: Filled in by `ask`.
        call: What to send. One of the Sender's permits must cover it.
        urgent: It is a cancel. It goes first, may spend the reserve and, once signed, is seen
            through even if the asker leaves. It may be mined twice after a reorg, so it must be
            safe to repeat.
        gas: Its gas limit, which is otherwise estimated. A cancel should give it, so as to need no
            estimate.
        tip_wei: Takes the place of the node's suggestion.
        deadline_seconds: If it is not mined this long after it was asked for, it is replaced by an
            empty transaction.
        simulate: Try it before it is signed and before each higher bid. If it then reverts, it is
            refused, or replaced by an empty transaction.

    Raises:
        TypeError: If `gas`, `tip_wei` or the call's value is not an int.
        ValueError: If `gas` or `tip_wei` is negative. Also if it is `urgent` and has a deadline or
            `simulate`, since a cancel is never given up.
    """

    reply: Reply[Receipt]
    call: Call[object]
    urgent: bool = False
    gas: int | None = field(default=None, validator=_WHOLE_NUMBER)
    tip_wei: int | None = field(default=None, kw_only=True, validator=_WHOLE_NUMBER)
    deadline_seconds: float = field(default=inf, kw_only=True, validator=validators.gt(0))
    simulate: bool = field(default=False, kw_only=True)

    def __attrs_post_init__(self) -> None:
        if not isinstance(self.call.value, int):
            raise TypeError("a call's value must be an int, in wei")
        if self.urgent and (self.simulate or self.deadline_seconds < inf):
            raise ValueError(
                "an urgent request is never given up: drop `simulate` and the deadline"
            )


@frozen
class Settle:
    """Asks a `Sender` to answer once none of its signed transactions can still be mined.

    The answer is the number of a block by which that held. A clean-up asks this after it has sent
    its cancels, and then reads the chain at that block or later, so that no transaction can land
    after it has looked.
    """

    reply: Reply[int]
