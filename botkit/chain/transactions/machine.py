"""A `Sender`'s state machine: `step` takes in one fact, and then decides what to do.

This module takes facts in. `outcomes` follows a spent nonce by the table in `state`, and
`decisions` says what to sign and broadcast.
"""

from math import inf
from typing import assert_never

from botkit.abi import keccak, short
from botkit.chain.transactions import facts
from botkit.chain.transactions.actions import Action, Commit, EmitEvent, Note, PollNow
from botkit.chain.transactions.admission import unestimated_gas
from botkit.chain.transactions.decisions import decide
from botkit.chain.transactions.draft import NO_PERMIT, Draft
from botkit.chain.transactions.outcomes import advance_stage, block_checked, receipt_sought, reopen
from botkit.chain.transactions.records import LastKnown, NonceRecord, Signed, intent_of
from botkit.chain.transactions.signing import Transaction
from botkit.chain.transactions.state import Delivery, Head, Nonce, Request, Rules, Signing, State

_SIGNER_REST_SECONDS = 2
_UNREACHABLE_SECONDS = 2
_NEWER_CHAIN_SECONDS = 60
_LEADER_SECONDS = 3
_VERDICTS_WORST_FIRST = (None, "unreachable", "too late", "refused", "underpriced", "accepted")


def step(rules: Rules, state: State, fact: facts.Fact, now: float) -> tuple[State, list[Action]]:
    """The state after `fact`, and what to do about it, in order."""
    draft = Draft(state, now)
    match fact:
        case facts.SendRequested():
            _send_requested(rules, draft, fact)
        case facts.SettleRequested(asker):
            draft.set(settling={**state.settling, asker: now})
            draft.do(PollNow())
        case facts.AskerLeft(asker):
            _asker_left(draft, asker)
        case facts.GasEstimated():
            _gas_estimated(rules, draft, fact)
        case facts.HeadSeen():
            _head_seen(draft, fact)
        case facts.ReadingTaken():
            _reading_taken(draft, fact)
        case facts.SignatureMade():
            _signature_made(rules, draft, fact)
        case facts.Journalled(record):
            _adopt(draft, record)
        case facts.NotSigned():
            _not_signed(draft, fact)
        case facts.BroadcastAnswered():
            _broadcast_answered(draft, fact)
        case facts.ReceiptSought():
            receipt_sought(draft, fact)
        case facts.BlockChecked():
            block_checked(rules, draft, fact)
        case facts.TimePassed():
            pass
        case _:
            assert_never(fact)
    decide(rules, draft)
    return draft.state, draft.actions


# Askers


def _send_requested(rules: Rules, draft: Draft, fact: facts.SendRequested) -> None:
    request = Request(
        asker=fact.asker,
        call=fact.call,
        urgent=fact.urgent,
        gas=fact.gas or None,
        asked_at=draft.now,
        tip_wei=fact.tip_wei,
        deadline=draft.now + fact.deadline_seconds,
        simulate=fact.simulate,
    )
    if rules.allows(fact.call):
        draft.set(requests=(*draft.state.requests, request))
        draft.do(PollNow())
    else:
        draft.fail(request, "refused", NO_PERMIT)


def _asker_left(draft: Draft, asker: int) -> None:
    state = draft.state
    draft.set(
        requests=tuple(request for request in state.requests if request.asker != asker),
        settling={other: since for other, since in state.settling.items() if other != asker},
    )
    for number, signing in state.signing.items():
        if signing.request and signing.request.asker == asker:
            draft.stop_signing(number)


def _gas_estimated(rules: Rules, draft: Draft, fact: facts.GasEstimated) -> None:
    requests = draft.state.requests
    request = next((request for request in requests if request.asker == fact.asker), None)
    if not request:
        return
    result = fact.result
    if any(signing.request is request for signing in draft.state.signing.values()):
        return  # a cancel that did not wait for it
    if isinstance(result, int):
        draft.change(request, estimating=False, estimated_at=draft.now, gas=request.gas or result)
    elif request.nonce is not None:
        given_up = result if result.cause == "revert" and request.simulate else None
        draft.change(request, estimating=False, given_up=request.given_up or given_up)
    elif not request.urgent or (result.cause == "revert" and not request.gas):
        draft.fail(request, "refused", result)
    else:
        draft.change(request, estimating=False, gas=request.gas or unestimated_gas(rules))


# The signer and the journal


def _signing_of(draft: Draft, transaction: Transaction) -> Signing | None:
    """The signing that this transaction belongs to, or None if it is no longer wanted."""
    signing = draft.state.signing.get(transaction.nonce)
    return signing if signing and signing.transaction == transaction else None


def _signature_made(rules: Rules, draft: Draft, fact: facts.SignatureMade) -> None:
    if not (signing := _signing_of(draft, fact.transaction)):
        return
    before = draft.state.nonces.get(fact.transaction.nonce)
    signed = Signed(keccak(fact.raw), intent_of(fact.transaction), signing.name)
    origin = signing.request or (before.record if before else None)
    record = NonceRecord(
        fact.transaction,
        fact.raw,
        (*(before.record.signed if before else ()), signed),
        signing.urgent,
        promised=bool(before and before.record.promised),
        perishable=bool(origin and origin.perishable),
    )
    if record.urgent or rules.is_void(record.call):  # these must go out on a full disk too
        draft.do(Note(record))
        _adopt(draft, record)
    else:
        draft.do(Commit(record))


def _adopt(draft: Draft, record: NonceRecord) -> None:
    signing = draft.state.signing[record.nonce]
    draft.stop_signing(record.nonce)
    _announce(draft, record.nonce)
    draft.put(
        Nonce(record, "pending", Delivery(draft.now, may_have_arrived=False, announced=False))
    )
    if signing.request:
        draft.change(signing.request, nonce=record.nonce)


def _not_signed(draft: Draft, fact: facts.NotSigned) -> None:
    if not (signing := _signing_of(draft, fact.transaction)):
        return
    draft.stop_signing(fact.transaction.nonce)
    if signing.request and not signing.urgent:
        draft.fail(signing.request, "refused", fact.failure)
    else:
        draft.set(signer_rests_until=draft.now + _SIGNER_REST_SECONDS)
        message = f"{signing.name} {fact.failure.why}; it is tried again"
        draft.do(EmitEvent("tx.unsigned", message, "error", {"nonce": fact.transaction.nonce}))


# The nodes


def _broadcast_answered(draft: Draft, fact: facts.BroadcastAnswered) -> None:
    nonce = draft.state.nonces.get(fact.nonce)
    if not nonce or nonce.stage == "mined" or nonce.record.newest.hash != fact.hash:
        return
    _announce(draft, fact.nonce)
    # After a broadcast whose fate is unknown, it may be this very transaction that spent the nonce.
    doubtful = fact.verdict == "too late" and nonce.delivery.may_have_arrived
    verdict = "refused" if doubtful and nonce.delivery.verdict != "too late" else fact.verdict
    if fact.verdict != "too late":
        draft.change_delivery(fact.nonce, may_have_arrived=True)
    if _VERDICTS_WORST_FIRST.index(verdict) > _VERDICTS_WORST_FIRST.index(nonce.delivery.verdict):
        draft.change_delivery(fact.nonce, verdict=verdict, since=draft.now, since_block=None)
        if fact.verdict == "accepted":
            _offer_again(draft, fact.nonce + 1)
            draft.do(PollNow())
        elif nonce.delivery.verdict is None:
            message = f"{nonce.record.newest.name} may or may not have reached the node: {fact.why}"
            fields = {"nonce": fact.nonce, **fact.details}
            draft.do(EmitEvent("tx.unacknowledged", message, "warning", fields))
    if draft.state.nonces[fact.nonce].delivery.verdict == "unreachable":
        draft.change_delivery(
            fact.nonce, due_at=min(nonce.delivery.due_at, draft.now + _UNREACHABLE_SECONDS)
        )


def _offer_again(draft: Draft, number: int) -> None:
    """Broadcast a refused transaction again now, as the nonce before it is accepted or mined."""
    nonce = draft.state.nonces.get(number)
    if nonce and nonce.stage == "pending" and nonce.delivery.verdict == "refused":
        draft.change_delivery(number, due_at=-inf)


def _announce(draft: Draft, number: int) -> None:
    """Emit `tx.sent` once for a transaction: when a node answers, or it is replaced or mined."""
    nonce = draft.state.nonces.get(number)
    if not nonce or nonce.delivery.announced:
        return
    draft.change_delivery(number, announced=True)
    signed, fees = nonce.record.newest, nonce.record.transaction.fees
    fields: dict[str, object] = {"call": signed.name, "hash": signed.hash, "nonce": number}
    earlier = nonce.record.signed[-2:-1]
    fields |= {"replaces": earlier[0].name if earlier else None}
    fields |= {"max_fee_wei": fees.max_fee_wei, "tip_wei": fees.tip_wei}
    message = f"{signed.name} sent as {short(signed.hash)} with nonce {number}"
    draft.do(EmitEvent("tx.sent", message, "info", fields))


def _reading_taken(draft: Draft, fact: facts.ReadingTaken) -> None:
    state = draft.state
    draft.set(read_at={**state.read_at, fact.reading: fact.began_at})
    if fact.reading == "balance":
        draft.set(balance_is_stale=fact.value is None)
    if fact.value is None:
        return
    if fact.reading != "mined_count":
        draft.set(readings={**state.readings, fact.reading: fact.value})
    elif state.mined_count is None or fact.value > state.mined_count:
        # This count names no block, so a lower one may only be a lagging node's.
        _set_mined_count(draft, fact.value)


# The chain


def _head_seen(draft: Draft, fact: facts.HeadSeen) -> None:
    state, head = draft.state, fact.head
    draft.set(looked_at=max(state.looked_at, fact.began_at))
    much_newer = head.timestamp > state.head.timestamp + _NEWER_CHAIN_SECONDS
    if head.number < state.head.number and not much_newer:
        return  # this node lags
    # Nodes differ a little all the time. The first URL is followed unless it is silent or behind.
    leader_is_well = (
        draft.now <= state.confirmed_at + _LEADER_SECONDS
        and head.timestamp <= state.head.timestamp + _LEADER_SECONDS
    )
    if fact.source > state.head.source and leader_is_well:
        return
    draft.set(
        head=Head(head.number, head.timestamp, fact.source),
        confirmed_at=max(state.confirmed_at, fact.began_at),
        base_fee_wei=head.base_fee_wei or state.base_fee_wei or 0,
    )
    _set_mined_count(draft, fact.mined_count)
    for nonce in draft.state.at_stage("pending"):
        if nonce.delivery.since_block is None and fact.began_at >= nonce.delivery.since:
            draft.change_delivery(nonce.record.nonce, since_block=head.number)


def _set_mined_count(draft: Draft, count: int) -> None:
    state = draft.state
    if count == state.mined_count:
        return
    draft.set(mined_count=count, count_changed_at=draft.now)
    draft.do(Note(LastKnown(count, state.base_fee_wei, state.readings.get("tip"))))
    for number in state.signing:
        if number < count:
            draft.stop_signing(number)
    for number in sorted(state.nonces):
        if number < count and advance_stage(draft, number, "count passed"):
            _announce(draft, number)
        elif number >= count and advance_stage(draft, number, "count fell"):
            reopen(draft, number)
    _offer_again(draft, count)
