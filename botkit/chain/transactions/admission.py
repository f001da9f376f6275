"""When a new request is signed, and with which nonce.

Cancels come first. Each takes the lowest nonce that no other cancel holds, outbidding any ordinary
transaction there, and all go out together. A cancel waits a moment for fresh reads, and then goes
by what was last known: it needs only a nonce, and a node that takes a broadcast.
"""

from itertools import count
from math import inf

from botkit.chain.transactions.actions import TakeReadings
from botkit.chain.transactions.draft import Draft, ask_for_estimate, ask_for_signature
from botkit.chain.transactions.fees import Fees, bid, urgent_bid
from botkit.chain.transactions.funds import objection_to, urgent_ceiling
from botkit.chain.transactions.records import intent_of
from botkit.chain.transactions.state import Reading, Request, Rules, State

_READ_PATIENCE_SECONDS = 2
_ESTIMATE_PATIENCE_SECONDS = 10
_READINGS_SECONDS = 5
_MOST_USED_NONCES = 8  # a node that calls every nonce used is not followed for ever
_PRICES: tuple[Reading, ...] = ("tip", "l1_fee", "balance")


def unestimated_gas(rules: Rules) -> int:
    """A generous gas limit for a cancel that has none and no estimate. Unused gas is not paid."""
    return 5 * rules.fees.cancel_gas


def leave_used_nonces(rules: Rules, draft: Draft) -> None:
    """Give a cancel a new nonce if a node said that its own was used, though no read shows that.

    A provider's reads may be far behind the pool that takes its broadcasts.
    """
    pending = draft.state.at_stage("pending")
    used = [nonce for nonce in pending if nonce.delivery.verdict == "too late"]
    for nonce in used if len(used) <= _MOST_USED_NONCES else ():
        if draft.now >= nonce.delivery.since + rules.fees.bump_after_seconds:
            for request in draft.state.requests:
                is_waiting = request.urgent and request.nonce == nonce.record.nonce
                if is_waiting and not _was_seen_mined(draft.state, request):
                    draft.change(request, nonce=None)


def _was_seen_mined(state: State, request: Request) -> bool:
    """Whether a nonce that a cancel has left behind has turned out to be spent by that cancel."""
    return any(
        (signed.hash, signed.intent) == (mined.hash, request.intent)
        for nonce in state.at_stage("mined")
        if (mined := nonce.record.mined) and mined.seen_at > request.asked_at
        for signed in nonce.record.signed
    )


def next_in_line(rules: Rules, state: State) -> list[Request]:
    """The ordinary requests for which there is room in flight."""
    taken = {nonce.record.nonce for nonce in state.at_stage("pending")} | state.signing.keys()
    return state.unsigned_requests[: max(0, rules.in_flight - len(taken))]


def ask_for_readings(draft: Draft, cancels: list[Request], ordinary: list[Request]) -> None:
    """Have prices and the balance read, if the last readings are too old for what waits."""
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
    """The time after which readings must be taken: the balance must follow the last one mined."""
    return max(request.asked_at, state.count_changed_at if state.nonces else -inf)


def _has_gas(draft: Draft, request: Request) -> bool:
    """Whether the request has a gas limit, and any simulation that it needs. If not, ask for it."""
    if request.gas and not (request.simulate and request.estimated_at == -inf):
        return True
    ask_for_estimate(draft, request)
    return False


def admit_cancel(rules: Rules, draft: Draft, request: Request) -> None:
    """Sign a cancel at the lowest nonce where it can outbid what is there, once it has gas."""
    state, waited = draft.state, draft.now - request.asked_at
    if not _has_gas(draft, request):
        if waited >= _ESTIMATE_PATIENCE_SECONDS and request.estimating:
            draft.change(request, gas=unestimated_gas(rules))
        return
    priced = all(reading in state.read_at for reading in _PRICES)
    informed = priced and state.looked_at >= request.asked_at
    if state.mined_count is None or not (informed or waited >= _READ_PATIENCE_SECONDS):
        return
    if _join_same_cancel(draft, request):
        return
    assert request.gas
    pending = {nonce.record.nonce: nonce.record for nonce in state.at_stage("pending")}
    for number in count(state.mined_count):
        record, signing = pending.get(number), state.signing.get(number)
        if (record and (record.urgent or record.promised)) or (signing and signing.urgent):
            continue
        old = record.transaction.fees if record else None
        ceiling = urgent_ceiling(rules, state, number, request.gas, request.call.value)
        if fees := urgent_bid(*_prices_for(state, request), ceiling, old):
            ask_for_signature(
                rules, draft, request.call, number, request.gas, fees, request, urgent=True
            )
        if fees or not record:
            return


def _join_same_cancel(draft: Draft, request: Request) -> bool:
    """Have a cancel wait for an equal one that is out, as after a restart. True if there is one."""
    state = draft.state
    out = [nonce for nonce in state.at_stage("pending") if nonce.delivery.verdict != "too late"]
    for transaction in (
        *(signing.transaction for signing in state.signing.values() if signing.urgent),
        *(nonce.record.transaction for nonce in out if nonce.record.urgent),
    ):
        if intent_of(transaction) == request.intent:
            if transaction.nonce not in state.signing:
                draft.change(request, nonce=transaction.nonce)
            return True
    return False


def admit_ordinary(rules: Rules, draft: Draft, request: Request) -> None:
    """Sign an ordinary request at the next free nonce, or refuse it, once the reads are fresh."""
    state, since = draft.state, _fresh_since(draft.state, request)
    if not _has_gas(draft, request) or state.looked_at < request.asked_at:
        return
    if "balance" not in state.readings or state.mined_count is None:
        return
    priced = all(state.read_at.get(reading, -inf) >= since for reading in _PRICES)
    if not priced and draft.now < since + _READ_PATIENCE_SECONDS:
        return
    if any(signing.request for signing in state.signing.values()):
        return  # one at a time, so that one which fails leaves no gap
    assert request.gas
    taken = {*state.nonces, *state.signing}
    number = next(free for free in count(state.mined_count) if free not in taken)
    fees = bid(*_prices_for(state, request), rules.fees.ceiling(urgent=False)) or Fees(0, 0)
    if objection := objection_to(rules, state, number, request.gas, fees, request.call.value):
        draft.fail(request, "refused", objection)
    else:
        ask_for_signature(
            rules, draft, request.call, number, request.gas, fees, request, urgent=False
        )


def _prices_for(state: State, request: Request) -> tuple[int, int]:
    """The base fee, and the request's own tip or else the node's."""
    base_fee, tip = state.prices
    return base_fee, tip if request.tip_wei is None else request.tip_wei
