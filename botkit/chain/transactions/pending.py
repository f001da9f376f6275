"""What a `Sender` does for a nonce that is signed and not mined: broadcast, bid up or void it.

To void a nonce is to spend it on an empty transfer, so that nothing else signed with it is mined.
"""

from math import inf

from botkit.abi import Call
from botkit.chain.transactions.actions import Broadcast, EmitEvent
from botkit.chain.transactions.draft import (
    SIMULATION_SECONDS,
    Draft,
    ask_for_estimate,
    ask_for_signature,
)
from botkit.chain.transactions.fees import bid, urgent_bid
from botkit.chain.transactions.funds import (
    costs_too_much,
    is_unaffordable,
    objection_to,
    urgent_ceiling,
)
from botkit.chain.transactions.state import Nonce, Rules

_REBROADCAST_SECONDS = 4
_QUEUED_REBROADCAST_SECONDS = 30
_BLIND_BUMP_SECONDS = 30
_REFUSED_BUMP_SECONDS = 60  # a node may call a bid too low in words that nobody listed
_VOID_GAS = 60_000  # a plain transfer, with room for an account that has EIP-7702 code


def fill_gap(rules: Rules, draft: Draft) -> None:
    """Void a nonce that no record holds, below one that waits.

    A reorg undid a use of it that we never saw, or its asker left while it was being signed.
    """
    state, number = draft.state, draft.state.mined_count
    if number is None or number in state.nonces or number in state.signing:
        return
    waited = draft.now >= state.count_changed_at + rules.fees.bump_after_seconds
    if waited and state.at_stage("pending") and state.confirmed_at > -inf:
        ceiling = urgent_ceiling(rules, state, number, _VOID_GAS, 0)
        if fees := urgent_bid(*state.prices, ceiling):
            ask_for_signature(rules, draft, rules.void, number, _VOID_GAS, fees, None, urgent=False)


def bump_or_broadcast(rules: Rules, draft: Draft, nonce: Nonce, *, queued: bool) -> None:
    """Replace a pending transaction if it is time to, or else broadcast it if it is time to.

    `queued` says that every lower nonce is in a node's pool, so that a higher bid could help.
    """
    record, delivery, state = nonce.record, nonce.delivery, draft.state
    signing = state.signing.get(record.nonce)
    if signing and signing.request:
        return  # a cancel is taking its nonce
    request = state.request_for(record.nonce)
    awaited = request is not None and not request.given_up
    wanted = rules.is_void(record.call) or (
        rules.allows(record.call) and (record.urgent or record.promised or awaited)
    )
    if signing:
        pass  # its replacement is on the way, and until then it must stay in the pool
    elif wanted:
        if queued and _is_overdue(rules, draft, nonce) and _is_worth_a_bump(draft, nonce):
            if record.perishable and not awaited:  # as after a reorg
                _replace(rules, draft, nonce, rules.void, _VOID_GAS)
            else:
                _replace(rules, draft, nonce, record.call, record.transaction.gas)
    elif state.confirmed_at >= delivery.since and (
        request
        or state.settling
        or any(other.urgent for other in state.requests)
        or draft.now >= delivery.since + rules.fees.bump_after_seconds
    ):
        _replace(rules, draft, nonce, rules.void, _VOID_GAS)
    lowest = record.nonce == state.mined_count
    # Those that are queued behind the lowest are offered again less often, to spare the budget.
    behind = not lowest and delivery.verdict == "accepted"
    extra_seconds = _QUEUED_REBROADCAST_SECONDS - _REBROADCAST_SECONDS if behind else 0
    due_at = delivery.due_at + extra_seconds
    if wanted and draft.now >= due_at:
        draft.change_delivery(record.nonce, due_at=draft.now + _REBROADCAST_SECONDS)
        draft.do(Broadcast(record))


def _is_overdue(rules: Rules, draft: Draft, nonce: Nonce) -> bool:
    """Whether it has waited long enough for a higher bid.

    Waiting counts from when a node answered: an outage or a slow signer is no reason to pay.
    """
    state, delivery, policy = draft.state, nonce.delivery, rules.fees
    waited = draft.now - delivery.since
    if waited < policy.bump_after_seconds:
        return False
    match delivery.verdict:
        case "accepted" if state.confirmed_at < draft.now - _BLIND_BUMP_SECONDS:
            return nonce.record.urgent and waited >= _BLIND_BUMP_SECONDS  # no head can be read
        case "accepted":
            since_block = (
                state.head.number if delivery.since_block is None else delivery.since_block
            )
            return state.head.number - since_block >= policy.bump_after_blocks
        case "underpriced":
            return True
        case "refused" if nonce.record.nonce == state.mined_count:
            too_low = nonce.record.transaction.fees.max_fee_wei < state.prices[0]
            seen_unspent = state.confirmed_at > delivery.since
            overdue = seen_unspent and nonce.record.urgent and waited >= _REFUSED_BUMP_SECONDS
            return too_low or overdue or is_unaffordable(state, nonce)
    return False


def _is_worth_a_bump(draft: Draft, nonce: Nonce) -> bool:
    """A request that is to be simulated is bid up only just after it has succeeded again."""
    request = draft.state.request_for(nonce.record.nonce)
    if not request or not request.simulate or request.intent != nonce.record.newest.intent:
        return True
    if draft.now < request.estimated_at + SIMULATION_SECONDS:
        return True
    ask_for_estimate(draft, request)
    return False


def _replace(rules: Rules, draft: Draft, nonce: Nonce, call: Call[object], gas: int) -> None:
    """Sign `call` at a pending nonce with a bid that nodes will take, or report it as stuck."""
    record, state = nonce.record, draft.state
    number, base_fee = record.nonce, state.prices[0]
    unaffordable = is_unaffordable(state, nonce)
    old = None if unaffordable else record.transaction.fees
    if record.urgent or record.promised or rules.is_void(call):
        ceiling = urgent_ceiling(rules, state, number, gas, call.value)
        # While the base fee is above the ceiling no bid can be mined, and room is worth keeping.
        fees = urgent_bid(*state.prices, ceiling, old) if base_fee < ceiling else None
    else:
        fees = bid(*state.prices, rules.fees.ceiling(urgent=False), old)
        if fees and objection_to(rules, state, number, gas, fees, call.value):
            fees = None
    if fees and not (unaffordable and costs_too_much(state, gas, fees, call.value)):
        ask_for_signature(rules, draft, call, number, gas, fees, None, urgent=record.urgent)
    elif not nonce.delivery.reported_stuck:
        draft.change_delivery(number, reported_stuck=True)
        message = f"{call.name} is stuck: the fee ceiling or balance allows no higher bid"
        draft.do(EmitEvent("tx.stuck", message, "error", {"nonce": number}))
