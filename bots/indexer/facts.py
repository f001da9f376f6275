"""What the actors learn, and hand to the Recorder."""

from collections.abc import Mapping, Sequence

from attrs import frozen

from botkit.chain import Advance, Block, Log, Mark
from botkit.reads import Lookup
from bots.indexer.cow.contracts import Trade
from bots.indexer.cow.handlers import Decoded
from bots.indexer.cow.params import Params
from bots.indexer.policies import BookOrder, Moment, PollVerdict


@frozen
class Created:
    log: Log
    block: Block
    owner: bytes
    params: Params
    decoded: Decoded


@frozen
class Proxy:
    """A contract that acts for a user."""

    log: Log
    address: bytes
    user: bytes
    kind: str


@frozen
class FlashLoan:
    block: Block
    adapter: Proxy
    trade: Trade
    type: str | None


@frozen
class Logged:
    """What one step along the chain held."""

    step: Advance
    created: Sequence[Created]
    proxies: Sequence[Proxy]
    flash_loans: Sequence[FlashLoan]


@frozen
class Checked:
    """What the contract said of one creation of a generator. `cabinet` is None if not read."""

    creation_id: str
    authorised: bool
    cabinet: int | None


@frozen
class Polled:
    """Facts that hold at one block, and go if a reorg takes it."""

    at: Mark
    rewinds: int
    checks: Sequence[Checked] = ()
    verdicts: Mapping[str, PollVerdict] | None = None  # by creation
    block_seconds: float = 0  # as measured; it comes with verdicts


@frozen
class Asked:
    """When a request to the orderbook began. `rewinds` tells if a reorg has come since."""

    head: Moment
    rewinds: int


@frozen
class Answers:
    asked: Asked
    orders: Mapping[bytes, Lookup[BookOrder]]
    flash_loans: Mapping[bytes, Lookup[BookOrder]]


@frozen
class History:
    """One page of an owner's orders, for those of its generators that had come this far."""

    asked: Asked
    generator_ids: Sequence[str]
    orders: Sequence[BookOrder]
    next_offset: int | None


@frozen
class Tick:
    """Time has passed, so more parts may be due."""


Fact = Logged | Polled | Answers | History | Tick
