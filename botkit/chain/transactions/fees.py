"""What to bid for a place in a block, under EIP-1559."""

from attrs import frozen

GWEI = 10**9


@frozen
class Fees:
    """A bid, per unit of gas."""

    max_fee_wei: int
    tip_wei: int


@frozen(kw_only=True)
class FeePolicy:
    """The limits on what a `Sender` spends.

    No bid is above `ceiling_wei` per gas, and no ordinary one above half of that, so that a cancel
    can always outbid it. A transaction is bid up once a node has had it for both
    `bump_after_seconds` and `bump_after_blocks`. An ordinary one is refused unless it leaves
    `reserve_wei`, and enough for `reserve_cancels` more of `cancel_gas` each at its own price.
    It is also refused, and not bid up, where it could cost more than `most_cost_wei` in fees.
    """

    ceiling_wei: int = 100 * GWEI
    bump_after_seconds: float = 6
    bump_after_blocks: int = 3
    reserve_wei: int = 0
    reserve_cancels: int = 1
    cancel_gas: int = 100_000
    most_cost_wei: int | None = None

    def ceiling(self, *, urgent: bool) -> int:
        return self.ceiling_wei if urgent else self.ceiling_wei // 2

    def reserve(self, fees: Fees, l1_fee_wei: int) -> int:
        """The wei that an ordinary transaction must leave in the account."""
        per_cancel = self.cancel_gas * fees.max_fee_wei + l1_fee_wei
        return max(self.reserve_wei, self.reserve_cancels * per_cancel)


def bid(base_fee_wei: int, tip_wei: int, ceiling_wei: int, old: Fees | None = None) -> Fees | None:
    """Twice the base fee plus the tip, which survives six full blocks, within the ceiling.

    In place of an `old` bid it is enough more for nodes to accept. None if there is no such bid.
    """
    least = Fees(raised(old.max_fee_wei), raised(old.tip_wei)) if old else Fees(1, 0)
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
    needed = base_fee_wei + tip_wei
    roomy = ceiling_wei * 3 // 4  # leaves three more bids
    cap = max(roomy, raised(old.max_fee_wei) if old else 1, needed if needed <= ceiling_wei else 0)
    fees = bid(base_fee_wei, tip_wei, min(cap, ceiling_wei), old)
    if fees and raised(fees.max_fee_wei) > ceiling_wei:
        return Fees(ceiling_wei, ceiling_wei)
    return fees


def raised(wei: int) -> int:
    """The least fee that replaces this one: nodes want 10% more, and op-geth strictly more."""
    return -(-wei * 11 // 10) + 1
