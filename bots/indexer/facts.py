"""What the actors learn, and hand to the Recorder."""

from collections.abc import Mapping, Sequence

from attrs import field, frozen

from botkit.chain import Advance, Log, Rewind
from botkit.reads import Lookup
from bots.indexer.cow.contracts import Trade
from bots.indexer.cow.handlers import Decoded
from bots.indexer.cow.merkle import RootSet
from bots.indexer.cow.params import Params
from bots.indexer.policies import BookOrder, Listing, Moment, PollVerdict, Scan


@frozen
class Created:
    """A generator, from its own log or, with a `proof`, from that of its Merkle root."""

    log: Log
    time: int
    owner: bytes
    params: Params
    decoded: Decoded
    proof: Sequence[bytes] = ()


@frozen
class Root:
    """An owner has set its Merkle root. `leaves` are the generators that the log proves."""

    log: Log
    time: int
    owner: bytes
    set: RootSet
    leaves: Sequence[Created]


@frozen
class Proxy:
    """A contract that acts for a user."""

    log: Log
    time: int
    address: bytes
    user: bytes
    kind: str


@frozen
class Fill:
    """A Trade log, which may be anyone's."""

    log: Log
    trade: Trade


@frozen
class FlashLoan:
    """A trade by one of Aave's adapters."""

    adapter: Proxy
    trade: Trade
    type: str | None


@frozen(kw_only=True)
class Logs:
    """What some whole blocks held. `forgeries` are owners that were shown to be no adapters."""

    created: Sequence[Created] = ()
    roots: Sequence[Root] = ()
    proxies: Sequence[Proxy] = ()
    fills: Sequence[Fill] = ()
    flash_loans: Sequence[FlashLoan] = ()
    forgeries: Sequence[bytes] = ()


@frozen
class Followed:
    """One step along the chain. Unless it was read `with_trades`, a scan owes those."""

    step: Advance
    logs: Logs
    with_trades: bool


@frozen
class Scanned:
    """Logs from behind the cursor. With `through`, the scan has come as far as that block."""

    rewinds: int
    scan: Scan
    logs: Logs = Logs()
    through: int | None = None


@frozen
class Check:
    """What the contract said of one creation at a block. `cabinet` is None if it was not read."""

    creation_id: str
    at: Moment
    authorised: bool
    cabinet: int | None


@frozen
class Checked:
    """With `swept_at`, every removal up to that time is now known."""

    rewinds: int
    checks: Sequence[Check]
    swept_at: int | None = None


@frozen
class Polled:
    """What handlers said at one block, by creation. It goes if a reorg takes that block."""

    rewinds: int
    at: Moment
    verdicts: Mapping[str, PollVerdict]


@frozen
class Answers:
    """Lookups by UID, begun when the head was `asked`.

    `strays` have traded, and no generator is known to yield them.
    """

    rewinds: int
    asked: Moment
    orders: Mapping[bytes, Lookup[BookOrder]]
    strays: Mapping[bytes, Lookup[BookOrder]] = field(factory=dict)
    flash_loans: Mapping[bytes, Lookup[BookOrder]] = field(factory=dict)


@frozen
class OrderbookReply:
    """A reply of the orderbook's.

    `unreadable` has the UID of each item that did not parse, or None if it had none.
    """

    orders: Sequence[BookOrder]
    unreadable: Sequence[bytes | None]


@frozen
class Listed:
    """The next page of a listing, or None if the request failed.

    `serves_others` is whether the orderbook was then seen to serve another owner's listing.
    """

    rewinds: int
    asked: Moment
    listing: Listing
    page: OrderbookReply | None
    serves_others: bool = False


@frozen
class PartsDue:
    """Time has passed, so more parts of long TWAPs are to be written."""


@frozen
class RecheckDue:
    """An operator has asked for a recheck."""


Reading = Scanned | Checked | Polled | Answers | Listed
"""These hold only if there has been no rollback since they were asked for, as `rewinds` tells."""
Fact = Followed | Rewind | Reading | PartsDue | RecheckDue
