"""Finds offers of the maker's that the ledger does not have."""

from collections.abc import Iterable

import trio
from attrs import define, field

from botkit import Outage, emit, now
from botkit.abi import short, to_hex
from botkit.chain import Block, Rpc
from botkit.reads import ProviderError
from bots.quoter.clients.api import ListedGroup
from bots.quoter.clients.chain import OLDEST_HEAD_SECONDS
from bots.quoter.clients.mempool import Mempool
from bots.quoter.config import Essentials
from bots.quoter.display import clock
from bots.quoter.ledger import Ledger
from bots.quoter.policies import Publication

_BLOCKS_AT_ONCE = 2000  # bounds the logs held in memory, and the work that a failure loses
_FEWEST_BLOCKS = 16
_MOST_BLOCKS_PER_SECOND = 10
_LONG_EXPIRED_SECONDS = 600  # more than a clock is off by, and less than the ledger remembers


class IncompleteScan(Outage):
    """Some of the last offer lifetime's logs could not be read, so offers may have been missed."""

    def __init__(self, unseen: str, cause: Outage) -> None:
        super().__init__(f"could not see the Mempool's logs {unseen}: {cause}")


@define
class Discovery:
    """Finds the maker's offers in the API's listing and in the Mempool's logs.

    Any that the ledger lacks are noted there as `unknown`, and count as live until the chain shows
    otherwise. Logs are searched for offers in the configured loan token, or in `every_token`.
    """

    config: Essentials
    rpc: Rpc
    ledger: Ledger
    every_token: bool = field(default=False, kw_only=True)
    _mempool: Mempool = field(init=False)
    _began_at: float = field(factory=now, init=False)
    _caught_up: bool = field(default=False, init=False)
    _head: Block | None = field(default=None, init=False)  # where the scan began
    _unseen: range = field(default=range(0), init=False)

    def __attrs_post_init__(self) -> None:
        self._mempool = Mempool(self.config, self.rpc, self.every_token)

    @property
    def may_have_missed_offers(self) -> bool:
        """Whether a lost journal's offers could be live, and the search for them is not over."""
        return not (self._caught_up or self.ledger.has_published or now() > self._expired_at)

    @property
    def _expired_at(self) -> int:
        """When all that was published before this process began has expired."""
        return int(self._began_at) + self.config.maker.lifetime_seconds

    def note_listed(self, groups: Iterable[ListedGroup]) -> None:
        """Take in the API's listing of the maker's groups.

        An API that lags may list groups that expired long ago. The ledger would forget those at
        once, and they would be found again in every cycle, so they are passed over.
        """
        token = self.config.contracts.loan_asset_address
        recent = (listed for listed in groups if listed.expiry > now() - _LONG_EXPIRED_SECONDS)
        self._note(listed.publication for listed in recent if listed.loan_token == token)

    async def catch_up(self) -> None:
        """If the journal has no tree of the bot's, search for offers from a journal that was lost.

        Raises an `Outage` until the logs of a whole offer lifetime have been read, or a lifetime
        has passed since this process began. Each attempt goes on where the last one failed.
        """
        if self._caught_up or self.ledger.has_published:
            return
        head = await self._head_since_start()
        if head.timestamp <= self._expired_at:
            try:
                if not self._head:
                    await self._require_nothing_pending(head)
                    first = await self._mempool.lifetime_start(head)
                    self._head, self._unseen = head, range(first, head.number + 1)
                while self._unseen:
                    await self._scan_newest(_BLOCKS_AT_ONCE, self._head)
            except Outage as outage:
                raise Outage(
                    f"the journal is empty, and earlier offers cannot be ruled out: {outage};"
                    f" waiting for the node to show them, or until {clock(self._expired_at)},"
                    " when they will have expired"
                ) from outage
        self.ledger.saw_block(head.number)
        self._caught_up = True

    async def scan(self) -> None:
        """Find all that the node can show of the last offer lifetime.

        If that is not the whole of it, what was found is noted, and `IncompleteScan` is raised.
        """
        lifetime, start_failure = self.config.maker.lifetime_seconds, None
        try:
            head = await self._head_since_start()
        except Outage as outage:
            raise IncompleteScan(f"of the last {lifetime} s", outage) from None
        try:
            first = await self._mempool.lifetime_start(head)
        except Outage as outage:  # without old headers, newer logs are still worth having
            first, start_failure = max(0, head.number - lifetime * _MOST_BLOCKS_PER_SECOND), outage
        self._unseen, blocks = range(first, head.number + 1), _BLOCKS_AT_ONCE
        while self._unseen:
            try:
                await self._scan_newest(blocks, head)
            except Outage as outage:
                blocks = min(blocks, len(self._unseen)) // 2
                pruned = isinstance(outage, ProviderError) and outage.kind == "pruned"
                if not pruned or blocks < _FEWEST_BLOCKS:
                    unseen = f"of the last {lifetime} s before block {self._unseen.stop:,}"
                    raise IncompleteScan(unseen, outage) from None
        if start_failure:
            raise IncompleteScan(f"before block {first:,}", start_failure)

    async def _scan_newest(self, blocks: int, head: Block) -> None:
        """Scan the newest unseen blocks, whose logs a pruned node has and a lagging API lacks."""
        self._note(await self._mempool.trees(self._unseen[-blocks:], head))
        self._unseen = self._unseen[:-blocks]

    async def _head_since_start(self) -> Block:
        """A block that holds whatever was mined before this process began."""
        while True:  # bounded: a node that stands still soon has a head that is too old
            head = await self.rpc.head(max_age_seconds=OLDEST_HEAD_SECONDS)
            if head.timestamp >= int(self._began_at):
                return head
            await trio.sleep(0.25)

    async def _require_nothing_pending(self, head: Block) -> None:
        batch, maker = self.rpc.batch(head), self.config.maker.address
        pending, mined = batch.nonce(maker, pending=True), batch.nonce(maker)
        await batch.send()
        if pending.value > mined.value:
            raise Outage("the maker has a pending transaction that is not in the journal")

    def _note(self, publications: Iterable[Publication]) -> None:
        known = self.ledger.group_ids()
        for found in publications:
            if not known.issuperset(group.id for group in found.groups):
                self.ledger.note(found)
                what = f"found offers of the maker's that this bot did not make: {short(found.key)}"
                groups = [to_hex(group.id) for group in found.groups]
                emit("offers.unknown", what, "warning", groups=groups, expiry=found.expiry)
