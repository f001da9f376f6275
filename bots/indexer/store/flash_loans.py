"""The orders that Aave's adapters settle. The chain proves each; the orderbook adds its terms."""

from collections.abc import Mapping, Sequence

from attrs import frozen

from botkit import now
from botkit.abi import from_hex, to_hex
from botkit.reads import Absent, Found, Lookup, Unavailable
from bots.indexer.cow.orders import valid_to_of
from bots.indexer.facts import FlashLoan
from bots.indexer.policies import BookOrder, Moment
from bots.indexer.policies.lifecycle import may_be_forgotten
from bots.indexer.policies.listings import next_lookup_of_unknown
from bots.indexer.store import requests
from bots.indexer.store.changes import Changes
from bots.indexer.store.orders import RETRY_SECONDS
from bots.indexer.store.tables import flash_loan_orders


@frozen
class _NewLoan:
    order_uid: str
    adapter: str
    type: str | None
    sell_token: str
    buy_token: str
    executed_sell_amount: int
    executed_buy_amount: int
    fee_amount: int
    tx_hash: str
    block_number: int
    block_timestamp: int
    valid_to: int
    retry_at: int
    source: str = "aave"
    enrichment_attempts: int = 0


@frozen
class _Type:
    order_uid: str
    type: str | None


@frozen
class _LookupState:
    order_uid: str
    adapter: str
    enrichment_attempts: int
    retry_at: int | None


@frozen
class _Terms:
    order_uid: str
    receiver: str | None
    kind: str
    sell_amount_intended: int
    buy_amount_intended: int
    enriched_at: int
    retry_at: None = None


def add(changes: Changes, loans: Sequence[FlashLoan]) -> None:
    """Store flash loans. One that is stored already only gains its type, if that was unknown."""
    new = [
        _NewLoan(
            order_uid=to_hex(loan.trade.uid),
            adapter=to_hex(loan.adapter.address),
            type=loan.type,
            sell_token=to_hex(loan.trade.sell_token),
            buy_token=to_hex(loan.trade.buy_token),
            executed_sell_amount=loan.trade.sell_amount,
            executed_buy_amount=loan.trade.buy_amount,
            fee_amount=loan.trade.fee_amount,
            tx_hash=to_hex(loan.adapter.log.transaction_hash),
            block_number=loan.adapter.log.block_number,
            block_timestamp=loan.adapter.time,
            valid_to=valid_to_of(loan.trade.uid),
            retry_at=min(loan.adapter.time, int(now())),
        )
        for loan in loans
    ]
    changes.rows.insert(flash_loan_orders, new)
    typed = [_Type(loan.order_uid, loan.type) for loan in new if loan.type]
    changes.rows.update(flash_loan_orders, typed)


def answer(changes: Changes, lookups: Mapping[bytes, Lookup[BookOrder]], asked: Moment) -> None:
    """Store the terms that the orderbook gave, and schedule another lookup for the rest."""
    rows, time = changes.rows, int(now())
    terms, retries, forgotten = list[_Terms](), list[_LookupState](), []
    for loan in rows.among(_LookupState, flash_loan_orders.c.order_uid, map(to_hex, lookups)):
        uid, attempts = loan.order_uid, loan.enrichment_attempts
        valid_to = valid_to_of(from_hex(uid))
        match lookups[from_hex(uid)]:
            case Found(order):
                receiver = to_hex(order.receiver) if order.receiver else None
                amounts = order.sell_amount, order.buy_amount
                terms.append(_Terms(uid, receiver, order.kind, *amounts, changes.head.time))
            case Absent() if may_be_forgotten(valid_to, asked, rows.chain.window_seconds):
                forgotten.append(requests.ListingRequest(loan.adapter, valid_to, back_to=0))
                retries.append(_LookupState(uid, loan.adapter, attempts + 1, None))
            case Absent():
                again_at = next_lookup_of_unknown(attempts + 1, time)
                retries.append(_LookupState(uid, loan.adapter, attempts + 1, again_at))
            case Unavailable():
                retries.append(_LookupState(uid, loan.adapter, attempts, time + RETRY_SECONDS))
    rows.update(flash_loan_orders, terms)
    rows.update(flash_loan_orders, retries)
    requests.for_listings(rows, forgotten)
