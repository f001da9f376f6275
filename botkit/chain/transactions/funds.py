"""What an account can afford to bid, given its balance and its transactions in flight."""

from botkit.chain.transactions.fees import Fees, replacement_fee, serious_tip
from botkit.chain.transactions.state import Failure, Nonce, Rules, State


def objection_to(
    rules: Rules, state: State, number: int, gas: int, fees: Fees, value: int
) -> Failure | None:
    """Why an ordinary transaction may not be signed at nonce `number`, or None if it may."""
    cost = gas * fees.max_fee_wei + state.l1_fee_wei
    if rules.fees.most_cost_wei is not None and cost > rules.fees.most_cost_wei:
        return Failure("ceiling", "could cost more than one transaction is allowed to")
    left = _spendable(state, number) - cost - value
    if left < rules.fees.reserve(fees, state.l1_fee_wei):
        return Failure("funds", "would spend the ether kept for cancelling")
    if fees.max_fee_wei < max(1, state.prices[0]):
        return Failure("ceiling", "would cost more than the fee ceiling")
    return None


def _spendable(state: State, number: int, *, urgent: bool = False) -> int:
    """The balance, less the most that the other nonces in flight may cost.

    A cancel counts only those before it, as it is mined before those after it are.
    """
    others = {nonce.record.nonce: nonce.record.transaction for nonce in state.at_stage("pending")}
    others |= {signing.transaction.nonce: signing.transaction for signing in state.signing.values()}
    return state.readings.get("balance", 0) - sum(
        other.gas * other.fees.max_fee_wei + other.value + state.l1_fee_wei
        for other in others.values()
        if other.nonce < number or (other.nonce > number and not urgent)
    )


def urgent_ceiling(rules: Rules, state: State, number: int, gas: int, value: int) -> int:
    """The highest fee per gas that a cancel at nonce `number` may bid.

    A bid above the balance is refused outright, so the cancels share what there is.
    """
    if "balance" not in state.readings or state.balance_is_stale:
        return rules.fees.ceiling_wei
    later = sum(request.urgent for request in state.unsigned_requests)
    pending = [nonce.record for nonce in state.at_stage("pending")]
    later += sum(record.urgent and record.nonce >= number for record in pending)
    spendable = _spendable(state, number, urgent=True)
    alone = (spendable - state.l1_fee_wei - value) // gas
    shared = (spendable // max(1, later) - state.l1_fee_wei - value) // gas
    # Where there is not enough for all, some cancels are better than none.
    needed = sum(state.prices)
    affordable = min(alone, max(shared, 2 * needed, _room_for_a_serious_tip(state, number)))
    # With too little for any bid that could be mined, the reading may be wrong: let a node say.
    return min(rules.fees.ceiling_wei, affordable if affordable >= needed else 2 * needed + 2)


def _room_for_a_serious_tip(state: State, number: int) -> int:
    """A bid from a fee spike may be above its fair share now, and must not keep a tiny tip."""
    if number not in state.nonces:
        return 0
    old = state.nonces[number].record.transaction.fees
    if old.tip_wei >= serious_tip(old.max_fee_wei) // 2:
        return 0
    return replacement_fee(replacement_fee(old.max_fee_wei))


def is_unaffordable(state: State, nonce: Nonce) -> bool:
    """Whether the nodes refused it and it bids above the balance, so a lower bid can replace it."""
    old = nonce.record.transaction
    return nonce.delivery.verdict == "refused" and costs_too_much(
        state, old.gas, old.fees, old.value
    )


def costs_too_much(state: State, gas: int, fees: Fees, value: int) -> bool:
    """Whether such a transaction is known to need more than the whole balance."""
    cost = gas * fees.max_fee_wei + value + state.l1_fee_wei
    return not state.balance_is_stale and cost > state.readings.get("balance", cost)
