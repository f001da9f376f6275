"""What a `Sender` keeps in the journal. These field names are a stored format."""

from attrs import field, frozen

from botkit.abi import Call, keccak, words
from botkit.chain.transactions.signing import Transaction


def intent_of(call: Call[object] | Transaction) -> bytes:
    """What a transaction does, whatever its nonce and fees."""
    return keccak(call.to, words(call.value), call.data)


@frozen
class Spending:
    """What mined transactions have cost.

    Attributes:
        transactions: How many were mined, those that reverted included.
        gas: The gas that they used.
        fee_wei: What they paid, with any rollup's L1 fee.
    """

    transactions: int = 0
    gas: int = 0
    fee_wei: int = 0

    def plus(self, other: "Spending", times: int = 1) -> "Spending":
        """This, with `other` added `times` times. -1 subtracts it."""
        return Spending(
            self.transactions + times * other.transactions,
            self.gas + times * other.gas,
            self.fee_wei + times * other.fee_wei,
        )


@frozen
class Signed:
    """One transaction that was signed."""

    hash: bytes
    intent: bytes
    name: str


@frozen
class Mined:
    """A block by which a nonce was spent. `hash` is the transaction's, if it was ours."""

    block_number: int
    seen_at: float
    cost: Spending
    block_hash: bytes = b""
    hash: bytes = b""


@frozen
class NonceRecord:
    """Everything signed with one nonce, since any of those may be mined.

    Attributes:
        transaction: The newest of `signed`. `raw` is its signed bytes.
        promised: It was reported as mined before a reorg undid it. It is sent again even though
            nobody waits for it.
        perishable: It was asked for with a deadline or `simulate`, so it is bid up only while its
            asker waits.
    """

    transaction: Transaction
    raw: bytes = field(repr=False)
    signed: tuple[Signed, ...]
    urgent: bool
    mined: Mined | None = None
    promised: bool = False
    perishable: bool = False

    @property
    def nonce(self) -> int:
        return self.transaction.nonce

    @property
    def newest(self) -> Signed:
        return self.signed[-1]

    @property
    def call(self) -> Call[object]:
        """What its newest transaction does."""
        newest = self.transaction
        return Call(newest.to, newest.data, self.newest.name, bytes, newest.value)


@frozen
class LastKnown:
    """Enough to sign a cancel in a new process, even if no read succeeds."""

    mined_count: int
    base_fee_wei: int | None
    tip_wei: int | None
