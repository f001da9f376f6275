"""Finds offers of the maker's that the journal does not have."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import aclosing, suppress

import trio
from attrs import define, field

from botkit import Outage, emit, in_thread, now
from botkit.abi import decode, short, to_hex
from botkit.chain import Block, LogFilter, Rpc
from bots.quoter.api import ListedGroup
from bots.quoter.config import Config
from bots.quoter.ledger import Ledger
from bots.quoter.midnight import payload
from bots.quoter.midnight.contracts import ECRECOVER, MEMPOOL, MEMPOOL_TOPICS, SETTER, Ratifier
from bots.quoter.midnight.offers import Offer
from bots.quoter.midnight.trees import proven_root
from bots.quoter.policies import Group, Publication

_BLOCK_SECONDS = 2
_LOG_BLOCKS = 1000


def as_publication(listed: ListedGroup) -> Publication:
    group = listed.group
    return Publication(
        key=group.id, kind="unknown", markets=listed.markets, groups=(group,), expiry=listed.expiry
    )


@define
class Discovery:
    """What it finds is journalled as `unknown`, since only the chain can say when it is gone."""

    config: Config
    rpc: Rpc
    ledger: Ledger
    _began_at: float = field(factory=now, init=False)
    _must_scan: bool = field(init=False)

    def __attrs_post_init__(self) -> None:
        self._must_scan = all(each.kind == "adopted" for each in self.ledger.all())

    def note_listed(self, groups: Iterable[ListedGroup]) -> None:
        known = self.ledger.group_ids()
        for listed in groups:
            ours = listed.loan_token == self.config.contracts.loan_asset_address
            if ours and listed.group.id not in known:
                self._note(as_publication(listed))

    async def scan_once(self) -> None:
        """After the loss of a journal, find what its bot published, as the API may not have yet."""
        if not self._must_scan:
            return
        await self.scan(await self._after_old_transactions())
        self._must_scan = False

    async def scan(self, head: Block) -> None:
        """Journal the trees of the maker's that the Mempool logged in the last offer lifetime."""
        known = self.ledger.group_ids()
        for found in await self._logged(head):
            if not known.issuperset(group.id for group in found.groups):
                self._note(found)

    async def _after_old_transactions(self) -> Block:
        """A block that holds all that was sent before this process began. One may be a publish."""
        maker = self.config.maker
        while (head := await self.rpc.head(max_age_seconds=60)).timestamp < int(self._began_at):
            await trio.sleep(0.25)
        batch = self.rpc.batch(head)
        pending = batch.nonce(maker.address, pending=True)
        mined = batch.nonce(maker.address)
        await batch.send()
        # After a lifetime, whatever a stuck one holds has expired.
        if pending.value > mined.value and now() - self._began_at < maker.lifetime_seconds:
            raise Outage("the maker has a pending transaction that is not in the journal")
        self.ledger.saw_block(head.number)
        return head

    async def _logged(self, head: Block) -> list[Publication]:
        trees = defaultdict[tuple[bytes, bytes], list[Offer]](list)
        first = max(0, head.number - self.config.maker.lifetime_seconds // _BLOCK_SECONDS - 1)
        ranges = self.rpc.logs(
            first, head.number, LogFilter([MEMPOOL], MEMPOOL_TOPICS), blocks=_LOG_BLOCKS
        )
        async with aclosing(ranges):
            async for logs in ranges:
                for log in logs:
                    for root, offer in await in_thread(self._proven, log.data, abandon=True):
                        if offer.expiry >= head.timestamp:
                            trees[root, offer.ratifier].append(offer)
        batch, maker = self.rpc.batch(head), self.config.maker.address
        accepted = [batch.call(Ratifier(ratifier, maker).accepts(root)) for root, ratifier in trees]
        await batch.send()
        # Anyone can log a Setter tree in the maker's name. A cancelled one that the maker signed is
        # kept, so that the API's listing of its groups is not taken for live offers.
        return [
            _tree_publication(root, offers)
            for ((root, ratifier), offers), answer in zip(trees.items(), accepted, strict=True)
            if answer.value or ratifier == ECRECOVER
        ]

    def _proven(self, log_data: bytes) -> list[tuple[bytes, Offer]]:
        maker, token = self.config.maker.address, self.config.contracts.loan_asset_address
        with suppress(ValueError):  # anyone can log anything
            data = payload.inflate(decode("bytes", log_data)[0])
            return [
                (root, item.offer)
                for item in (payload.decode_items(data) if maker in data else ())
                if (item.offer.maker, item.offer.market.loan_token) == (maker, token)
                and item.offer.ratifier in (ECRECOVER, SETTER)
                and (root := proven_root(item, signed=item.offer.ratifier == ECRECOVER))
            ]
        return []

    def _note(self, found: Publication) -> None:
        self.ledger.note(found)
        message = f"found offers of the maker's that this bot did not make: {short(found.key)}"
        groups = [to_hex(group.id) for group in found.groups]
        emit("offers.unknown", message, "warning", groups=groups, expiry=found.expiry)


def _tree_publication(root: bytes, offers: Sequence[Offer]) -> Publication:
    members = defaultdict[bytes, list[Offer]](list)
    for offer in offers:
        members[offer.group].append(offer)
    groups = tuple(
        Group(
            group,
            buy=any(offer.buy for offer in each),
            ticks=tuple(sorted({offer.tick for offer in each})),
            cap=max(offer.max_assets or offer.max_units for offer in each),
            in_units=not any(offer.max_assets for offer in each),
        )
        for group, each in members.items()
    )
    return Publication(
        key=root,
        kind="unknown",
        markets=tuple(dict.fromkeys(offer.market.id for offer in offers)),
        groups=groups,
        expiry=max(offer.expiry for offer in offers),
        ratifier=offers[0].ratifier,
    )
