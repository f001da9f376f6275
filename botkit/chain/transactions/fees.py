"""What to bid for a place in a block, under EIP-1559."""

from attrs import frozen

GWEI = 10**9
"""One gwei, in wei."""


@frozen
class Fees:
    """An EIP-1559 bid, per unit of gas.

    Attributes:
        max_fee_wei: The most that is paid, base fee and tip together.
        tip_wei: The most of that which goes to the block's builder.
    """

    max_fee_wei: int
    tip_wei: int


@frozen(kw_only=True)
class FeePolicy:
    """The limits on what a `Sender` spends.

    Args:
        ceiling_wei: No bid is above this, per gas. No ordinary one is above half of it, so that a
            cancel can always outbid it.
        bump_after_seconds: A transaction is bid up once a node has had it for this long, and for
            `bump_after_blocks` too.
        bump_after_blocks: See `bump_after_seconds`.
        reserve_wei: An ordinary transaction is refused unless it leaves this much in the account.
        reserve_cancels: It must also leave enough for this many cancels at its own price.
        cancel_gas: The gas that each of those cancels is taken to need.
        most_cost_wei: An ordinary transaction is refused, and is not bid up, where its fees could
            come to more than this.

    While the base fee is above `ceiling_wei` not even a cancel can be mined, so leave room for
    spikes.
    """

    ceiling_wei: int = 100 * GWEI
    bump_after_seconds: float = 6
    bump_after_blocks: int = 3
    reserve_wei: int = 0
    reserve_cancels: int = 1
    cancel_gas: int = 100_000
    most_cost_wei: int | None = None

    def ceiling(self, *, urgent: bool) -> int:
        """The highest bid per gas for a cancel, or for an ordinary transaction."""
        return self.ceiling_wei if urgent else self.ceiling_wei // 2

    def reserve(self, fees: Fees, l1_fee_wei: int) -> int:
        """The wei that an ordinary transaction must leave in the account."""
        per_cancel = self.cancel_gas * fees.max_fee_wei + l1_fee_wei
        return max(self.reserve_wei, self.reserve_cancels * per_cancel)


def bid(base_fee_wei: int, tip_wei: int, ceiling_wei: int, old: Fees | None = None) -> Fees | None:
    """A bid of twice the base fee plus the tip, within the ceiling. That outlasts six full blocks.

    If it replaces an `old` bid, it is raised enough for nodes to accept it. Returns None if the
    ceiling allows no such bid.
    """
    least = (
        Fees(replacement_fee(old.max_fee_wei), replacement_fee(old.tip_wei)) if old else Fees(1, 0)
    )
    if least.max_fee_wei > ceiling_wei:
        return None
    tip = max(tip_wei, least.tip_wei)
    max_fee = max(least.max_fee_wei, min(2 * base_fee_wei + tip, ceiling_wei))
    return Fees(max_fee, min(tip, max_fee))


def urgent_bid(
    base_fee_wei: int, tip_wei: int, ceiling_wei: int, old: Fees | None = None
) -> Fees | None:
    """As `bid`, but it can always be outbid, or else has all the tip that the ceiling allows.

    A replacement must raise both fees, so a cap at the ceiling with a small tip is stuck for good.
    """
    if old:
        tip_wei = max(tip_wei, serious_tip(old.max_fee_wei))
    needed = base_fee_wei + tip_wei
    roomy = ceiling_wei * 3 // 4  # leaves three more bids
    cap = max(
        roomy,
        replacement_fee(old.max_fee_wei) if old else 1,
        needed if needed <= ceiling_wei else 0,
    )
    fees = bid(base_fee_wei, tip_wei, min(cap, ceiling_wei), old)
    if fees and replacement_fee(fees.max_fee_wei) > ceiling_wei:
        return Fees(ceiling_wei, ceiling_wei)
    return fees


def serious_tip(max_fee_wei: int) -> int:
    """The least tip of a cancel's replacement.

    The balance may end the bidding sooner than the ceiling seemed to. A tip that keeps up with the
    cap is then still one that a block builder wants.
    """
    return max_fee_wei // 16


def replacement_fee(wei: int) -> int:
    """The least fee that replaces this one: nodes want 10% more, and op-geth strictly more."""
    return -(-wei * 11 // 10) + 1
