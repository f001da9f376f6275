"""What a `Sender` does next, in order. `admission` has new requests, and `pending` signed ones."""

from botkit.chain.transactions.actions import Succeed
from botkit.chain.transactions.admission import (
    admit_cancel,
    admit_ordinary,
    ask_for_readings,
    leave_used_nonces,
    next_in_line,
)
from botkit.chain.transactions.draft import Draft
from botkit.chain.transactions.pending import bump_or_broadcast, fill_gap
from botkit.chain.transactions.state import Failure, Rules

_TOO_LATE = Failure("deadline", "was not mined by its deadline")


def decide(rules: Rules, draft: Draft) -> None:
    """Add to the draft whatever is due."""
    _give_up_past_deadline(draft)
    leave_used_nonces(rules, draft)
    cancels = [request for request in draft.state.unsigned_requests if request.urgent]
    ordinary = [] if cancels else next_in_line(rules, draft.state)
    ask_for_readings(draft, cancels, ordinary)
    for request in cancels:
        admit_cancel(rules, draft, request)
    for request in ordinary:
        admit_ordinary(rules, draft, request)
    fill_gap(rules, draft)
    queued = True  # whether every lower nonce is in a pool, so that a higher bid could help
    for nonce in draft.state.at_stage("pending"):
        bump_or_broadcast(rules, draft, nonce, queued=queued)
        queued = queued and nonce.delivery.verdict == "accepted"
    _answer_settled(draft)


def _give_up_past_deadline(draft: Draft) -> None:
    """Refuse each late request that is not signed yet, and mark the others to be voided."""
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


def _answer_settled(draft: Draft) -> None:
    """Answer each `Settle`, once no signed transaction can still be mined.

    That holds when the account's count has passed them all, whether or not they have receipts.
    """
    state = draft.state
    if not state.settling or state.signing or state.at_stage("pending") or state.unsigned_requests:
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
