"""What a `Sender` signs and broadcasts next, given all that it knows.

Cancels come first. Each takes the lowest nonce that no other cancel holds, outbidding any ordinary
transaction there, and all go out together. A cancel waits a moment for fresh reads, and then goes
by what was last known: it needs only a nonce, and a node that takes a broadcast.
"""

from itertools import count
from math import inf

from botkit.abi import Call
from botkit.chain.transactions.actions import (
    Broadcast,
    Draft,
    Estimate,
    Report,
    Sign,
    Succeed,
    TakeReadings,
)
from botkit.chain.transactions.fees import Fees, bid, urgent_bid
from botkit.chain.transactions.signing import Transaction
from botkit.chain.transactions.state import Failure, Nonce, Reading, Request, Rules, Signing, State

NO_PERMIT = Failure("permit", "has no permit")
_TOO_LATE = Failure("deadline", "was not mined by its deadline")

READ_PATIENCE_SECONDS = 2
_SIMULATION_SECONDS = 2  # for how long one is fresh, and the least time from one to the next
_ESTIMATE_PATIENCE_SECONDS = 10
_READINGS_SECONDS = 5
_REBROADCAST_SECONDS = 4
_QUEUED_REBROADCAST_SECONDS = 30
_BLIND_BUMP_SECONDS = 30
_REFUSED_BUMP_SECONDS = 60  # a node may call a bid too low in words that nobody listed
_MOST_USED_NONCES = 8  # a node that calls every nonce used is not followed for ever
_VOID_GAS = 60_000  # a plain transfer, with room for an account that has EIP-7702 code
_PRICES: tuple[Reading, ...] = ("tip", "l1_fee", "balance")


def decide(rules: Rules, draft: Draft) -> None:
    """Add to the draft whatever is due."""
    _give_up_the_late(draft)
    _leave_used_nonces(rules, draft)
    cancels = [request for request in _unsigned(draft.state) if request.urgent]
    ordinary = [] if cancels else _ordinary_turns(rules, draft.state)
    _ask_for_readings(draft, cancels, ordinary)
    for request in cancels:
        _admit_cancel(rules, draft, request)
    for request in ordinary:
        _admit_ordinary(rules, draft, request)
    _fill_gap(rules, draft)
    queued = True  # whether every lower nonce is in a pool, so that a higher bid could help
    for nonce in draft.state.at_stage("pending"):
        _push(rules, draft, nonce, queued)
        queued = queued and nonce.delivery.verdict == "accepted"
    _answer_settled(draft)


def unestimated_gas(rules: Rules) -> int:
    """For a cancel that gave no gas, when no node gives an estimate. What is unused is not paid."""
    return 5 * rules.fees.cancel_gas


def _unsigned(state: State) -> list[Request]:
    in_hand = {id(signing.request) for signing in state.signing.values()}
    return [r for r in state.requests if r.nonce is None and id(r) not in in_hand]


def _give_up_the_late(draft: Draft) -> None:
    for request in draft.state.requests:
        if draft.now < request.deadline or request.given_up:
            continue
        if request.nonce is not None:
            draft.change(request, given_up=_TOO_LATE)
            continue
        for number, signing in draft.state.signing.items():
            if signing.request is request:
                draft.stop_signing(number)
        draft.fail(request, "refused", _TOO_LATE)


def _leave_used_nonces(rules: Rules, draft: Draft) -> None:
    """Free a cancel whose nonce a node called used at once, though no count that is read shows it.

    A provider's reads may be far behind the pool that takes its broadcasts.
    """
    used = [n for n in draft.state.at_stage("pending") if n.delivery.verdict == "too late"]
    for nonce in used if len(used) <= _MOST_USED_NONCES else ():
        if draft.now >= nonce.delivery.since + rules.fees.bump_after_seconds:
            for request in draft.state.requests:
                if request.urgent and request.nonce == nonce.record.nonce:
                    draft.change(request, nonce=None)


def _ordinary_turns(rules: Rules, state: State) -> list[Request]:
    """The ordinary requests for which there is room in flight."""
    taken = {nonce.record.nonce for nonce in state.at_stage("pending")} | state.signing.keys()
    return _unsigned(state)[: max(0, rules.in_flight - len(taken))]


def _ask_for_readings(draft: Draft, cancels: list[Request], ordinary: list[Request]) -> None:
    state, pending = draft.state, draft.state.at_stage("pending")
    wanted_since = max(
        [
            *(request.asked_at for request in cancels),
            *(_fresh_since(state, request) for request in ordinary),
            draft.now - _READINGS_SECONDS if cancels or ordinary or pending else -inf,
        ]
    )
    if state.readings_asked_at < wanted_since:
        sizes = [len(request.call.data) for request in (*cancels, *ordinary)]
        sizes += [len(nonce.record.transaction.data) for nonce in pending]
        heads_fail = state.looked_at < draft.now - _READINGS_SECONDS and (cancels or pending)
        draft.set(readings_asked_at=draft.now)
        draft.do(TakeReadings((*_PRICES, "mined_count") if heads_fail else _PRICES, max(sizes)))


def _fresh_since(state: State, request: Request) -> float:
    """An ordinary transaction needs a balance from after the last one was mined."""
    return max(request.asked_at, state.count_changed_at if state.nonces else -inf)


def _has_gas(draft: Draft, request: Request) -> bool:
    """A request that is to be simulated has none until it has been."""
    if request.gas and not (request.simulate and request.estimated_at == -inf):
        return True
    _estimate(draft, request)
    return False


def _estimate(draft: Draft, request: Request) -> None:
    rested = draft.now >= request.estimate_asked_at + _SIMULATION_SECONDS
    if rested and not request.estimating and request.asker is not None:
        draft.change(request, estimating=True, estimate_asked_at=draft.now)
        draft.do(Estimate(request.asker, request.call))


def _admit_cancel(rules: Rules, draft: Draft, request: Request) -> None:
    state, waited = draft.state, draft.now - request.asked_at
    if not _has_gas(draft, request):
        if waited >= _ESTIMATE_PATIENCE_SECONDS and request.estimating:
            draft.change(request, gas=unestimated_gas(rules))
        return
    priced = all(reading in state.read_at for reading in _PRICES)
    informed = priced and state.looked_at >= request.asked_at
    if state.mined_count is None or not (informed or waited >= READ_PATIENCE_SECONDS):
        return
    if _joins_its_twin(draft, request):
        return
    assert request.gas
    pending = {nonce.record.nonce: nonce.record for nonce in state.at_stage("pending")}
    for number in count(state.mined_count):
        record, signing = pending.get(number), state.signing.get(number)
        if (record and (record.urgent or record.promised)) or (signing and signing.urgent):
            continue
        old = record.transaction.fees if record else None
        ceiling = _urgent_ceiling(rules, state, number, request.gas, request.call.value)
        if fees := urgent_bid(*_prices(state, request), ceiling, old):
            _sign(rules, draft, request.call, number, request.gas, fees, request, urgent=True)
        if fees or not record:
            return


def _joins_its_twin(draft: Draft, request: Request) -> bool:
    """A cancel that is asked for again, as after a restart, waits for the one that is out."""
    call, state = request.call, draft.state
    out = [nonce for nonce in state.at_stage("pending") if nonce.delivery.verdict != "too late"]
    for transaction in (
        *(signing.transaction for signing in state.signing.values() if signing.urgent),
        *(nonce.record.transaction for nonce in out if nonce.record.urgent),
    ):
        if (transaction.to, transaction.data, transaction.value) == (
            call.to,
            call.data,
            call.value,
        ):
            if transaction.nonce not in state.signing:
                draft.change(request, nonce=transaction.nonce)
            return True
    return False


def _admit_ordinary(rules: Rules, draft: Draft, request: Request) -> None:
    state, since = draft.state, _fresh_since(draft.state, request)
    if not _has_gas(draft, request) or state.looked_at < request.asked_at:
        return
    if "balance" not in state.readings or state.mined_count is None:
        return
    priced = all(state.read_at.get(reading, -inf) >= since for reading in _PRICES)
    if not priced and draft.now < since + READ_PATIENCE_SECONDS:
        return
    if any(signing.request for signing in state.signing.values()):
        return  # one at a time, so that one which fails leaves no gap
    assert request.gas
    number = next(n for n in count(state.mined_count) if n not in {*state.nonces, *state.signing})
    fees = bid(*_prices(state, request), rules.fees.ceiling(urgent=False)) or Fees(0, 0)
    if objection := _objection(rules, state, number, request.gas, fees, request.call.value):
        draft.fail(request, "refused", objection)
    else:
        _sign(rules, draft, request.call, number, request.gas, fees, request, urgent=False)


def _prices(state: State, request: Request) -> tuple[int, int]:
    base_fee, tip = state.prices
    return base_fee, tip if request.tip_wei is None else request.tip_wei


def _objection(
    rules: Rules, state: State, number: int, gas: int, fees: Fees, value: int
) -> Failure | None:
    """Why an ordinary transaction may not be signed."""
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
    others |= {n: signing.transaction for n, signing in state.signing.items()}
    return state.readings.get("balance", 0) - sum(
        other.gas * other.fees.max_fee_wei + other.value + state.l1_fee_wei
        for n, other in others.items()
        if n < number or (n > number and not urgent)
    )


def _urgent_ceiling(rules: Rules, state: State, number: int, gas: int, value: int) -> int:
    """A bid above the balance is refused outright, so the cancels share what there is."""
    if "balance" not in state.readings or state.balance_is_stale:
        return rules.fees.ceiling_wei
    later = sum(request.urgent for request in _unsigned(state))
    later += sum(n.record.urgent and n.record.nonce >= number for n in state.at_stage("pending"))
    spendable = _spendable(state, number, urgent=True)
    alone = (spendable - state.l1_fee_wei - value) // gas
    shared = (spendable // max(1, later) - state.l1_fee_wei - value) // gas
    # Where there is not enough for all, some cancels are better than none.
    needed = sum(state.prices)
    affordable = min(alone, max(shared, 2 * needed))
    # With too little for any bid that could be mined, the reading may be wrong: let a node say.
    return min(rules.fees.ceiling_wei, affordable if affordable >= needed else 2 * needed + 2)


def _fill_gap(rules: Rules, draft: Draft) -> None:
    """Void a nonce that no record holds, below one that waits.

    A reorg undid a use of it that we never saw, or its asker left while it was being signed.
    """
    state, number = draft.state, draft.state.mined_count
    if number is None or number in state.nonces or number in state.signing:
        return
    waited = draft.now >= state.count_changed_at + rules.fees.bump_after_seconds
    if waited and state.at_stage("pending") and state.confirmed_at > -inf:
        ceiling = _urgent_ceiling(rules, state, number, _VOID_GAS, 0)
        if fees := urgent_bid(*state.prices, ceiling):
            _sign(rules, draft, rules.void, number, _VOID_GAS, fees, None, urgent=False)


def _push(rules: Rules, draft: Draft, nonce: Nonce, queued: bool) -> None:
    """Replace a pending transaction if it is time to, or else broadcast it if it is time to."""
    record, delivery, state = nonce.record, nonce.delivery, draft.state
    signing = state.signing.get(record.nonce)
    if signing and signing.request:
        return  # a cancel is taking its nonce
    request = state.request_for(record.nonce)
    awaited = request is not None and not request.given_up
    wanted = rules.is_void(record.call) or (
        rules.permit(record.call) and (record.urgent or record.promised or awaited)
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
    spare = not lowest and delivery.verdict == "accepted"
    due_at = delivery.due_at + spare * (_QUEUED_REBROADCAST_SECONDS - _REBROADCAST_SECONDS)
    if wanted and draft.now >= due_at:
        draft.deliver(record.nonce, due_at=draft.now + _REBROADCAST_SECONDS)
        draft.do(Broadcast(record))


def _is_overdue(rules: Rules, draft: Draft, nonce: Nonce) -> bool:
    """Waiting counts from when a node answered: an outage or a slow signer is no reason to pay."""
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
            return too_low or overdue or _is_unaffordable(state, nonce)
    return False


def _is_worth_a_bump(draft: Draft, nonce: Nonce) -> bool:
    """A request that is to be simulated is bid up only just after it has succeeded again."""
    request = draft.state.request_for(nonce.record.nonce)
    if not request or not request.simulate or request.intent != nonce.record.newest.intent:
        return True
    if draft.now < request.estimated_at + _SIMULATION_SECONDS:
        return True
    _estimate(draft, request)
    return False


def _is_unaffordable(state: State, nonce: Nonce) -> bool:
    """No node took it, as it bids more than the balance. Then a lower bid can take its place."""
    old = nonce.record.transaction
    return nonce.delivery.verdict == "refused" and _costs_too_much(
        state, old.gas, old.fees, old.value
    )


def _costs_too_much(state: State, gas: int, fees: Fees, value: int) -> bool:
    cost = gas * fees.max_fee_wei + value + state.l1_fee_wei
    return not state.balance_is_stale and cost > state.readings.get("balance", cost)


def _replace(rules: Rules, draft: Draft, nonce: Nonce, call: Call[object], gas: int) -> None:
    record, state = nonce.record, draft.state
    number, base_fee = record.nonce, state.prices[0]
    unaffordable = _is_unaffordable(state, nonce)
    old = None if unaffordable else record.transaction.fees
    if record.urgent or record.promised or rules.is_void(call):
        ceiling = _urgent_ceiling(rules, state, number, gas, call.value)
        # While the base fee is above the ceiling no bid can be mined, and room is worth keeping.
        fees = urgent_bid(*state.prices, ceiling, old) if base_fee < ceiling else None
    else:
        fees = bid(*state.prices, rules.fees.ceiling(urgent=False), old)
        if fees and _objection(rules, state, number, gas, fees, call.value):
            fees = None
    if fees and not (unaffordable and _costs_too_much(state, gas, fees, call.value)):
        _sign(rules, draft, call, number, gas, fees, None, urgent=record.urgent)
    elif not nonce.delivery.reported_stuck:
        draft.deliver(number, reported_stuck=True)
        message = f"{call.name} is stuck: the fee ceiling or balance allows no higher bid"
        draft.do(Report("tx.stuck", message, "error", {"nonce": number}))


def _sign(
    rules: Rules,
    draft: Draft,
    call: Call[object],
    number: int,
    gas: int,
    fees: Fees,
    request: Request | None,
    *,
    urgent: bool,
) -> None:
    """The only way to the signer, so that no bytes are signed without a permit."""
    if not (rules.is_void(call) or rules.permit(call)):
        if request:
            draft.fail(request, "refused", NO_PERMIT)
    elif draft.now >= draft.state.signer_rests_until:
        transaction = Transaction(rules.chain_id, number, call.to, call.data, call.value, gas, fees)
        signing = Signing(transaction, call.name, urgent, request)
        draft.set(signing={**draft.state.signing, number: signing})
        draft.do(Sign(transaction))


def _answer_settled(draft: Draft) -> None:
    """Nothing signed can be mined once the count has passed it, whether or not it has a receipt."""
    state = draft.state
    if not state.settling or state.signing or state.at_stage("pending") or _unsigned(state):
        return
    if state.at_stage("spent") and state.confirmed_at <= state.count_changed_at:
        return  # with no receipt, the count is believed at a second look
    fresh = {
        asker
        for asker, asked_at in state.settling.items()
        if not state.nonces or state.confirmed_at >= asked_at
    }
    draft.set(settling={asker: at for asker, at in state.settling.items() if asker not in fresh})
    for asker in sorted(fresh):
        draft.do(Succeed(asker, state.head.number))
