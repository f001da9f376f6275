"""What each of a `Sender`'s recent transactions cost, for a bot that keeps accounts."""

from attrs import field, frozen

from botkit.chain.journal import Journal
from botkit.chain.transactions.records import NonceRecord, Spending


@frozen
class TransactionCost:
    """A transaction that a `Sender` saw mined at `seen_at`.

    `data` is its calldata, or empty if the one that was mined is not the last call signed.
    """

    hash: bytes
    name: str
    data: bytes = field(repr=False)
    seen_at: float
    cost: Spending


def transaction_costs(journal: Journal) -> dict[int, TransactionCost | None]:
    """By nonce, for a journal that one account uses. None while a nonce has no receipt.

    A reorg may change these. The journal forgets each once it is final, so look every few minutes.
    """
    records = journal.section("nonces", NonceRecord).values()
    return {record.nonce: _cost(record) for record in records}


def _cost(record: NonceRecord) -> TransactionCost | None:
    if not (mined := record.mined) or not mined.cost.transactions:
        return None
    winner = next((signed for signed in record.signed if signed.hash == mined.hash), record.newest)
    data = record.transaction.data if winner.intent == record.newest.intent else b""
    return TransactionCost(winner.hash, winner.name, data, mined.seen_at, mined.cost)
