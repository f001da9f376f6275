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
    can always outbid it. A transaction that has waited `bump_after_blocks` is bid up. An ordinary
    one is refused unless it leaves `reserve_wei`, and enough for `reserve_cancels` more of
    `cancel_gas` each at its own price.
    """

    ceiling_wei: int = 100 * GWEI
    bump_after_blocks: int = 3
    reserve_wei: int = 0
    reserve_cancels: int = 1
    cancel_gas: int = 100_000

    def ceiling(self, *, urgent: bool) -> int:
        return self.ceiling_wei if urgent else self.ceiling_wei // 2

    def reserve(self, fees: Fees, l1_fee_wei: int) -> int:
        """The wei that an ordinary transaction must leave in the account."""
        per_cancel = self.cancel_gas * fees.max_fee_wei + l1_fee_wei
        return max(self.reserve_wei, self.reserve_cancels * per_cancel)


def bid(base_fee_wei: int, tip_wei: int, ceiling_wei: int) -> Fees:
    """Twice the base fee plus the tip, which survives six full blocks, within the ceiling."""
    max_fee = min(2 * base_fee_wei + tip_wei, ceiling_wei)
    return Fees(max_fee, min(tip_wei, max_fee))


def outbid(old: Fees, base_fee_wei: int, tip_wei: int, ceiling_wei: int) -> Fees | None:
    """A bid that nodes accept in place of `old`, or None if the ceiling leaves no room for one."""
    least = Fees(_raised(old.max_fee_wei), _raised(old.tip_wei))
    if least.max_fee_wei > ceiling_wei:
        return None
    fresh = bid(base_fee_wei, max(tip_wei, least.tip_wei), ceiling_wei)
    return Fees(max(fresh.max_fee_wei, least.max_fee_wei), fresh.tip_wei)


def _raised(wei: int) -> int:
    # Nodes want 10% more on both fees, and op-geth each strictly higher.
    return -(-wei * 11 // 10) + 1
