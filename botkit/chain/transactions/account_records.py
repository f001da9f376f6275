"""One account's part of a journal."""

from botkit.abi import to_hex
from botkit.chain.journal import Journal
from botkit.chain.transactions.records import LastKnown, NonceRecord, Spending


def pending_transactions(journal: Journal) -> dict[int, str]:
    """The name of each signed call that may still be mined, by nonce.

    Where several accounts share the journal, names with the same nonce are joined by commas.
    """
    names: dict[int, list[str]] = {}
    accounts = journal.section("accounts", LastKnown)
    for key, record in journal.section("nonces", NonceRecord).items():
        last_known = accounts.get(key.rpartition(":")[0])
        spent = last_known is not None and record.nonce < last_known.mined_count
        if record.mined is None and not spent:
            names.setdefault(record.nonce, []).append(record.newest.name)
    return {nonce: ", ".join(names[nonce]) for nonce in sorted(names)}


def lost_transactions(journal: Journal) -> set[bytes]:
    """The hashes of signed calls whose nonce was spent on something else.

    After a reorg that may include one that had a receipt, since only a cancel is sent again.
    """
    lost = set[bytes]()
    for record in journal.section("nonces", NonceRecord).values():
        if record.mined:
            done = {signed.intent for signed in record.signed if signed.hash == record.mined.hash}
            lost.update(signed.hash for signed in record.signed if signed.intent not in done)
    return lost


def spending(journal: Journal) -> Spending:
    """The cost of everything that any `Sender` has seen mined in this journal's life."""
    total = Spending()
    for spent in journal.section("spending", Spending).values():
        total = total.plus(spent)
    return total


class AccountRecords:
    """The records of one address on one chain. It sees no other's."""

    def __init__(self, journal: Journal, chain_id: int, address: bytes) -> None:
        self._account = f"{chain_id}:{to_hex(address)}"
        self._nonces = journal.section("nonces", NonceRecord)
        self._spending = journal.section("spending", Spending)
        self._last_known = journal.section("accounts", LastKnown)

    def records(self) -> list[NonceRecord]:
        return [record for key, record in self._nonces.items() if key == self._key(record.nonce)]

    def last_known(self) -> LastKnown | None:
        return self._last_known.get(self._account)

    def commit(self, record: NonceRecord) -> None:
        """Put a record on disk, or raise `JournalError`."""
        self._nonces.commit(self._key(record.nonce), record)

    def note(self, record: NonceRecord) -> None:
        """Keep a record, on disk if possible, and count any change in what its nonce cost."""
        before = self._nonces.get(self._key(record.nonce))
        self._nonces.note(self._key(record.nonce), record)
        change = _cost(record).plus(_cost(before), -1)
        if change != Spending():
            total = self._spending.get(self._account, Spending())
            self._spending.note(self._account, total.plus(change))

    def remember(self, last_known: LastKnown) -> None:
        self._last_known.note(self._account, last_known)

    def forget(self, nonce: int) -> None:
        self._nonces.forget(self._key(nonce))

    def _key(self, nonce: int) -> str:
        return f"{self._account}:{nonce}"


def _cost(record: NonceRecord | None) -> Spending:
    return record.mined.cost if record and record.mined else Spending()
