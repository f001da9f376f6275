"""What a `Sender` knows, as frozen values, and the life of one nonce.

Only the chain ends a transaction's life. A nonce is at one of these stages:

    pending  signed and journalled; it is broadcast again and again, and bid up while it waits
    spent    the account's count has passed it, and which transaction did that is not known yet
    mined    its receipt is in a canonical block, whose hash is watched
    final    that block was still there after `final_seconds`, and the nonce is forgotten

`NEXT_STAGE` has every move between them.
"""

from collections.abc import Iterable, Mapping, Sequence
from math import inf
from typing import Literal

from attrs import field, frozen

from botkit.abi import Call, Revert
from botkit.chain.transactions.fees import GWEI, FeePolicy
from botkit.chain.transactions.permits import Permit
from botkit.chain.transactions.records import LastKnown, NonceRecord, intent_of
from botkit.chain.transactions.signing import Transaction

Stage = Literal["pending", "spent", "mined", "final"]
Finding = Literal["count passed", "count fell", "receipt", "no receipt", "block gone", "block old"]
Verdict = Literal["accepted", "underpriced", "too late", "refused", "unreachable"]
Cause = Literal[
    "revert", "deadline", "permit", "funds", "ceiling", "journal", "signer", "node", "nonce"
]
Reading = Literal["tip", "l1_fee", "balance", "mined_count"]

NEXT_STAGE: Mapping[tuple[Stage, Finding], Stage] = {
    ("pending", "count passed"): "spent",
    ("spent", "receipt"): "mined",
    ("spent", "no receipt"): "mined",  # for half a minute: someone else used the key
    ("spent", "count fell"): "pending",
    ("mined", "count fell"): "pending",  # a reorg undid it
    ("mined", "block gone"): "spent",  # a reorg may have given the nonce to another transaction
    ("mined", "block old"): "final",
}

# For a cancel that must be signed before any price was ever read. Bumps make up a shortfall.
_GUESSED_BASE_FEE_WEI = GWEI
_GUESSED_TIP_WEI = GWEI // 1000


@frozen(kw_only=True)
class Rules:
    """What one account may sign."""

    chain_id: int
    address: bytes
    permits: Sequence[Permit]
    fees: FeePolicy
    in_flight: int
    final_seconds: float

    @property
    def void(self) -> Call[object]:
        """An empty transfer to itself, which spends a nonce and does nothing else."""
        return Call(self.address, b"", "void", bytes)

    def is_void(self, call: Call[object]) -> bool:
        return (call.to, call.data, call.value) == (self.address, b"", 0)

    def allows(self, call: Call[object]) -> bool:
        """Whether any permit covers the call."""
        return any(permit.covers(call) for permit in self.permits)


@frozen
class Failure:
    """Why a request came to nothing. `why` follows the call's name in a sentence."""

    cause: Cause
    why: str
    revert: Revert | None = None


@frozen(kw_only=True)
class Request:
    """A call to be mined. `asker` is None for a cancel that is sent again after a reorg.

    `estimated_at` is when a node last said that it would succeed. Once it is `given_up`, its nonce
    is voided.
    """

    asker: int | None
    call: Call[object]
    urgent: bool
    gas: int | None
    asked_at: float
    tip_wei: int | None = None
    deadline: float = inf
    simulate: bool = False
    nonce: int | None = None
    estimating: bool = False
    estimate_asked_at: float = -inf
    estimated_at: float = -inf
    given_up: Failure | None = None

    @property
    def intent(self) -> bytes:
        return intent_of(self.call)

    @property
    def perishable(self) -> bool:
        return self.simulate or self.deadline < inf


@frozen
class Signing:
    """A transaction that is with the signer. `request` is None for a bump or a void."""

    transaction: Transaction
    name: str
    urgent: bool
    request: Request | None


@frozen
class Delivery:
    """How a nonce's newest transaction is faring with the nodes. A restart forgets this.

    `verdict` is the best that any node gave, first at `since`, and `since_block` is the first head
    seen after that. `due_at` is when to broadcast again.
    """

    since: float
    due_at: float = -inf
    may_have_arrived: bool = True
    verdict: Verdict | None = None
    since_block: int | None = None
    announced: bool = True
    reported_stuck: bool = False


@frozen
class Nonce:
    """One nonce in use: its stored record, its stage, and how its broadcast is going.

    `no_receipt_since` is when a node first had no receipt for it, though it was spent.
    """

    record: NonceRecord
    stage: Stage
    delivery: Delivery
    no_receipt_since: float | None = None


@frozen
class Head:
    """The newest block known, and the place among the URLs of the endpoint that is followed."""

    number: int
    timestamp: float
    source: int = 0


@frozen(kw_only=True)
class State:
    """One account, as its Sender last knew it.

    Each `_at` is when the newest read of its kind began, so that a read made since some moment can
    be told from one that was already on its way.
    """

    nonces: Mapping[int, Nonce] = field(factory=dict)
    requests: tuple[Request, ...] = ()
    signing: Mapping[int, Signing] = field(factory=dict)
    settling: Mapping[int, float] = field(factory=dict)  # when each asker asked
    head: Head = Head(0, -inf)
    mined_count: int | None = None
    count_changed_at: float = -inf
    looked_at: float = -inf
    confirmed_at: float = -inf  # the last look that was not behind `head`
    base_fee_wei: int | None = None
    readings: Mapping[Reading, int] = field(factory=dict)
    read_at: Mapping[Reading, float] = field(factory=dict)
    balance_is_stale: bool = False  # its last read failed
    readings_asked_at: float = -inf
    signer_rests_until: float = -inf

    @classmethod
    def recovered(
        cls, records: Iterable[NonceRecord], last_known: LastKnown | None, now: float
    ) -> "State":
        """The state that a journal's records give, before any read."""
        records = sorted(records, key=lambda record: record.nonce)
        mined = [record.mined for record in records if record.mined]
        counts = [record.nonce + 1 for record in records if record.mined]
        counts += [last_known.mined_count] if last_known else [first.nonce for first in records[:1]]
        count, tip = max(counts, default=None), last_known.tip_wei if last_known else None

        def stage(record: NonceRecord) -> Stage:
            if record.mined:
                return "mined"
            return "spent" if record.nonce < (count or 0) else "pending"

        return cls(
            nonces={
                record.nonce: Nonce(record, stage(record), Delivery(now)) for record in records
            },
            head=max(
                (Head(block.block_number, block.seen_at) for block in mined),
                key=lambda head: head.number,
                default=Head(0, -inf),
            ),
            mined_count=count,
            count_changed_at=now,
            base_fee_wei=last_known.base_fee_wei if last_known else None,
            readings={} if tip is None else {"tip": tip},
        )

    def at_stage(self, stage: Stage) -> list[Nonce]:
        """The nonces at this stage, lowest first."""
        found = [nonce for nonce in self.nonces.values() if nonce.stage == stage]
        return sorted(found, key=lambda nonce: nonce.record.nonce)

    def request_for(self, number: int) -> Request | None:
        """The request that waits for a nonce, if any does."""
        return next((request for request in self.requests if request.nonce == number), None)

    @property
    def unsigned_requests(self) -> list[Request]:
        """The requests that have no nonce and are not with the signer, oldest first."""
        with_signer = {id(signing.request) for signing in self.signing.values()}
        waiting = [request for request in self.requests if request.nonce is None]
        return [request for request in waiting if id(request) not in with_signer]

    @property
    def busy(self) -> bool:
        """Whether there is more to do than to watch for reorgs."""
        waiting = self.requests or self.settling or self.signing
        return bool(waiting) or any(nonce.stage != "mined" for nonce in self.nonces.values())

    @property
    def prices(self) -> tuple[int, int]:
        """The base fee and the tip, as last known or else guessed."""
        base_fee = _GUESSED_BASE_FEE_WEI if self.base_fee_wei is None else self.base_fee_wei
        return base_fee, self.readings.get("tip", _GUESSED_TIP_WEI)

    @property
    def l1_fee_wei(self) -> int:
        return self.readings.get("l1_fee", 0)
