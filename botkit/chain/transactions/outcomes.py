"""What became of a nonce that the chain has passed: its receipt, its block, and any reorg."""

from math import inf

from attrs import evolve

from botkit.chain.transactions import facts
from botkit.chain.transactions.actions import EmitEvent, Forget, Note, PollNow, Succeed
from botkit.chain.transactions.draft import Draft
from botkit.chain.transactions.records import Mined, NonceRecord, Signed, Spending
from botkit.chain.transactions.state import (
    NEXT_STAGE,
    Delivery,
    Failure,
    Finding,
    Nonce,
    Request,
    Rules,
)
from botkit.chain.values import Block, Receipt

_RECEIPT_GRACE_SECONDS = 30


def advance_stage(draft: Draft, number: int, finding: Finding) -> bool:
    """Move a nonce on by `NEXT_STAGE`. Returns False if the table has no such move."""
    nonce = draft.state.nonces[number]
    if stage := NEXT_STAGE.get((nonce.stage, finding)):
        draft.put(evolve(nonce, stage=stage, no_receipt_since=None))
    return stage is not None


def reopen(draft: Draft, number: int) -> None:
    """Make a nonce pending again, as the account's count has fallen back to it."""
    record = draft.state.nonces[number].record
    if record.mined:
        _report_reorg(draft, record)
        record = _unmined(record)
        draft.do(Note(record))
    draft.put(Nonce(record, "pending", Delivery(draft.now)))


def _unmined(record: NonceRecord) -> NonceRecord:
    """The record after a reorg. If its asker has had a receipt, it is `promised`."""
    return evolve(
        record, mined=None, promised=bool(record.mined and record.mined.cost.transactions)
    )


def _report_reorg(draft: Draft, record: NonceRecord) -> None:
    message = f"a reorg undid {record.newest.name} at nonce {record.nonce}"
    draft.do(EmitEvent("tx.reorged", message, "warning", {"nonce": record.nonce}))


def block_checked(rules: Rules, draft: Draft, fact: facts.BlockChecked) -> None:
    """Seek every receipt again if a watched block is gone, or else forget the final nonces."""
    records = [nonce.record for nonce in draft.state.at_stage("mined")]
    blocks = {record.nonce: record.mined for record in records if record.mined}
    hashes = {mined.block_hash for mined in blocks.values() if mined.block_number == fact.number}
    if hashes - {fact.hash}:
        # The fork may be anywhere before that block, so every receipt is sought again.
        for record in records:
            advance_stage(draft, record.nonce, "block gone")
            draft.do(Note(_unmined(record)))  # so that a restart does not trust its block
        draft.do(PollNow())
    elif hashes:
        for number, mined in blocks.items():
            old = draft.now >= mined.seen_at + rules.final_seconds
            if old and mined.block_number <= fact.number:
                advance_stage(draft, number, "block old")
                draft.do(Forget(number))
        nonces = draft.state.nonces.items()
        draft.set(nonces={number: nonce for number, nonce in nonces if nonce.stage != "final"})


def receipt_sought(draft: Draft, fact: facts.ReceiptSought) -> None:
    """Close a spent nonce by its receipt, or without one once the search has gone on too long."""
    nonce = draft.state.nonces.get(fact.nonce)
    if not nonce or nonce.stage != "spent":
        return
    signatures = [signed.intent for signed in nonce.record.signed].count(nonce.record.newest.intent)
    never_ours = nonce.delivery.verdict == "too late" and signatures == 1
    if fact.receipt:
        advance_stage(draft, fact.nonce, "receipt")
    elif never_ours and nonce.record.urgent:
        advance_stage(draft, fact.nonce, "no receipt")
        for request in draft.state.requests:
            if request.nonce == fact.nonce and request.urgent:
                draft.change(request, nonce=None)
    elif nonce.no_receipt_since is None:
        draft.put(evolve(nonce, no_receipt_since=draft.now))
        return
    elif draft.now < nonce.no_receipt_since + _RECEIPT_GRACE_SECONDS:
        return
    else:
        advance_stage(draft, fact.nonce, "no receipt")
    _close(draft, nonce.record, fact.receipt, fact.head)


def _close(draft: Draft, record: NonceRecord, receipt: Receipt | None, head: Block) -> None:
    """Record what spent a nonce, and answer its askers. With no receipt, it was not ours."""
    by_hash = {signed.hash: signed for signed in record.signed}
    winner = by_hash.get(receipt.hash) if receipt else None
    if receipt:
        cost = Spending(1, receipt.gas_used, receipt.fee_wei)
        mined = Mined(receipt.block_number, draft.now, cost, receipt.block_hash, receipt.hash)
    else:
        mined = Mined(head.number, draft.now, Spending(), head.hash)
    before = record.mined
    if before and (before.hash == mined.hash or not before.block_hash):
        # The same transaction in another block; or a record of format 1, which has no hashes.
        moved = evolve(mined, cost=mined.cost if receipt else before.cost)
        return _keep(draft, evolve(record, mined=moved))
    if before:
        _report_reorg(draft, record)
    draft.do(_closing_event(record.nonce, winner, receipt))

    waiting = [request for request in draft.state.requests if request.nonce == record.nonce]
    for request in waiting:
        _answer(draft, request, winner, receipt)
    was_promised = record.promised or bool(before and before.hash)
    lost = winner.intent != record.newest.intent if winner else was_promised
    # Only a cancel is sent again. Anything else might then land after the cancel that undoes it.
    later = (other.record for number, other in draft.state.nonces.items() if number > record.nonce)
    sent_again = any(other.newest.intent == record.newest.intent for other in later)
    if record.urgent and lost and not (sent_again or any(request.urgent for request in waiting)):
        gas = record.transaction.gas
        owed = Request(asker=None, call=record.call, urgent=True, gas=gas, asked_at=-inf)
        draft.set(requests=(*draft.state.requests, owed))
    return _keep(draft, evolve(record, mined=mined))


def _keep(draft: Draft, record: NonceRecord) -> None:
    draft.put(evolve(draft.state.nonces[record.nonce], record=record))
    draft.do(Note(record))


def _answer(draft: Draft, request: Request, winner: Signed | None, receipt: Receipt | None) -> None:
    if not (winner and receipt):
        failure = Failure("nonce", "lost its nonce to a transaction with no receipt")
        draft.fail(request, "unknown", failure)
    elif winner.intent != request.intent and request.urgent:
        draft.change(request, nonce=None)
    elif winner.intent != request.intent:
        failure = request.given_up or Failure("nonce", f"was replaced by {winner.name}")
        draft.fail(request, "replaced", failure)
    elif not receipt.succeeded:
        draft.fail(request, "reverted", Failure("revert", "reverted"))
    else:
        draft.drop(request)
        if request.asker is not None:
            draft.do(Succeed(request.asker, receipt))


def _closing_event(nonce: int, winner: Signed | None, receipt: Receipt | None) -> EmitEvent:
    if not (winner and receipt):
        message = f"nonce {nonce} was spent by a transaction with no receipt of ours"
        return EmitEvent("tx.unknown", message, "error", {"nonce": nonce})
    verb = "confirmed" if receipt.succeeded else "reverted"
    message = (
        f"{winner.name} {verb} in block {receipt.block_number}, using {receipt.gas_used:,} gas"
    )
    fields = {"call": winner.name, "hash": receipt.hash, "nonce": nonce}
    fields |= {"block": receipt.block_number, "gas_used": receipt.gas_used}
    fields |= {"fee_wei": receipt.fee_wei}
    return EmitEvent(f"tx.{verb}", message, "info" if receipt.succeeded else "error", fields)
