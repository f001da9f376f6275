"""The journal's record of each nonce: everything signed with it, since any of those may mine."""

from attrs import evolve, field, frozen

from botkit.abi import Call, keccak, words
from botkit.chain.journal import Journal
from botkit.chain.signing import Transaction
from botkit.chain.values import Receipt
from botkit.events import emit
from botkit.runtime import now


def intent_of(call: Call[object] | Transaction) -> bytes:
    """What a transaction does, whatever its nonce and fees."""
    return keccak(call.to, words(call.value), call.data)


@frozen
class Spending:
    """What mined transactions have cost."""

    transactions: int = 0
    gas: int = 0
    fee_wei: int = 0


@frozen
class Signed:
    hash: bytes
    intent: bytes
    name: str


@frozen
class Mined:
    block_number: int
    seen_at: float
    cost: Spending


@frozen
class NonceRecord:
    """`transaction` and `raw` are the newest of `signed`."""

    transaction: Transaction
    raw: bytes = field(repr=False)
    signed: tuple[Signed, ...]
    urgent: bool
    mined: Mined | None = None

    @property
    def nonce(self) -> int:
        return self.transaction.nonce

    @property
    def newest(self) -> Signed:
        return self.signed[-1]


def pending_transactions(journal: Journal) -> dict[int, str]:
    """The name of each signed call that may still be mined, by nonce."""
    return {record.nonce: record.newest.name for record in Nonces(journal).unmined()}


def spending(journal: Journal) -> Spending:
    """The cost of everything that a `Sender` has seen mined in this journal's life."""
    return Nonces(journal).spent()


class Nonces:
    """A `Sender`'s part of a journal."""

    def __init__(self, journal: Journal) -> None:
        self._records = journal.section("nonces", NonceRecord)
        self._spending = journal.section("spending", Spending)

    def all(self) -> list[NonceRecord]:
        """Every nonce that is not yet final, in order."""
        return sorted(self._records.values(), key=lambda record: record.nonce)

    def unmined(self) -> list[NonceRecord]:
        """Those of which a transaction may still be mined."""
        return [record for record in self.all() if record.mined is None]

    def spent(self) -> Spending:
        return self._spending.get("total", Spending())

    def add(
        self, transaction: Transaction, raw: bytes, name: str, *, urgent: bool, needs_disk: bool
    ) -> NonceRecord:
        key = str(transaction.nonce)
        signed = Signed(keccak(raw), intent_of(transaction), name)
        earlier = self._records[key].signed if key in self._records else ()
        record = NonceRecord(transaction, raw, (*earlier, signed), urgent)
        (self._records.commit if needs_disk else self._records.note)(key, record)
        return record

    def close(self, record: NonceRecord, receipt: Receipt | None, head: int) -> Signed | None:
        """Note that the nonce is spent, and return which of its transactions did that."""
        cost = Spending(1, receipt.gas_used, receipt.fee_wei) if receipt else Spending()
        mined = Mined(receipt.block_number if receipt else head, now(), cost)
        self._records.note(str(record.nonce), evolve(record, mined=mined))
        self._count(cost, 1)
        winner = next((s for s in record.signed if receipt and s.hash == receipt.hash), None)
        if winner and receipt:
            _report(record.nonce, winner, receipt)
        else:
            message = f"nonce {record.nonce} was spent by a transaction with no receipt of ours"
            emit("tx.unknown", message, "error", nonce=record.nonce)
        return winner

    def reopen(self, record: NonceRecord, mined: Mined) -> None:
        # Its asker was told that it is done, so it must be seen through.
        self._records.note(str(record.nonce), evolve(record, mined=None, urgent=True))
        self._count(mined.cost, -1)
        message = f"a reorg undid {record.newest.name} at nonce {record.nonce}"
        emit("tx.reorged", message, "warning", nonce=record.nonce)

    def forget(self, mined_before: float) -> None:
        for record in self.all():
            if record.mined and record.mined.seen_at < mined_before:
                self._records.forget(str(record.nonce))

    def _count(self, cost: Spending, sign: int) -> None:
        old = self.spent()
        new = Spending(
            old.transactions + sign * cost.transactions,
            old.gas + sign * cost.gas,
            old.fee_wei + sign * cost.fee_wei,
        )
        self._spending.note("total", new)


def _report(nonce: int, winner: Signed, receipt: Receipt) -> None:
    verb = "confirmed" if receipt.succeeded else "reverted"
    emit(
        f"tx.{verb}",
        f"{winner.name} {verb} in block {receipt.block_number}, using {receipt.gas_used:,} gas",
        "info" if receipt.succeeded else "error",
        call=winner.name,
        hash=receipt.hash,
        nonce=nonce,
        block=receipt.block_number,
        gas_used=receipt.gas_used,
        fee_wei=receipt.fee_wei,
    )
