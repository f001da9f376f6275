"""Finds the maker's trees in the Mempool's logs, which have them before the API does."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

from attrs import frozen

from botkit import in_thread
from botkit.abi import decode
from botkit.chain import Block, LogFilter, Rpc
from bots.quoter.midnight import payload
from bots.quoter.midnight.contracts import ECRECOVER, MEMPOOL, MEMPOOL_TOPICS, SETTER, Ratifier
from bots.quoter.midnight.offers import Offer
from bots.quoter.midnight.trees import proven_root
from bots.quoter.policies import Group, Maker, Publication

PUBLICATIONS = LogFilter([MEMPOOL], MEMPOOL_TOPICS)


@frozen
class Mempool:
    """The Mempool's logs, as far as they concern one maker and one loan token."""

    rpc: Rpc
    maker: Maker
    loan_token: bytes

    async def lifetime_start(self, head: Block) -> int:
        """The number of a block that is older than every offer still unexpired at `head`."""
        # One second more, since several blocks share a timestamp.
        return (await self.rpc.block_at(head.timestamp - self.maker.lifetime_seconds - 1)).number

    async def trees(self, blocks: range, head: Block) -> list[Publication]:
        """The maker's trees that these blocks logged, and that have not expired by `head`."""
        trees = defaultdict[tuple[bytes, bytes], list[Offer]](list)
        for log in await self.rpc.logs_between(blocks[0], blocks[-1], [PUBLICATIONS]):
            for root, offer in await in_thread(self._proven, log.data, abandon=True):
                if offer.expiry >= head.timestamp:
                    trees[root, offer.ratifier].append(offer)
        # Anyone can log a Setter tree in the maker's name. A cancelled one that the maker signed is
        # kept, so that the API's listing of its groups is not taken for live offers.
        ratified = await self._ratified([root for root, by in trees if by == SETTER], head)
        return [
            _publication(root, offers)
            for (root, ratifier), offers in trees.items()
            if ratifier == ECRECOVER or root in ratified
        ]

    async def _ratified(self, roots: Sequence[bytes], since: Block) -> set[bytes]:
        if not roots:
            return set()
        # A new head, since a long scan outlasts the state that a full node keeps.
        batch = self.rpc.batch(await self.rpc.head(at_least=since.number), multicall=True)
        setter = Ratifier(SETTER, self.maker.address)
        answers = {root: batch.call(setter.accepts(root)) for root in roots}
        await batch.send()
        return {root for root, answer in answers.items() if answer.value}

    def _proven(self, log_data: bytes) -> list[tuple[bytes, Offer]]:
        maker = self.maker.address
        with suppress(ValueError):  # anyone can log anything
            data = payload.inflate(decode("bytes", log_data)[0])
            return [
                (root, item.offer)
                for item in (payload.decode_items(data) if maker in data else ())
                if (item.offer.maker, item.offer.market.loan_token) == (maker, self.loan_token)
                and item.offer.ratifier in (ECRECOVER, SETTER)
                and (root := proven_root(item, signed=item.offer.ratifier == ECRECOVER))
            ]
        return []


def _publication(root: bytes, offers: Sequence[Offer]) -> Publication:
    by_group = defaultdict[bytes, list[Offer]](list)
    for offer in offers:
        by_group[offer.group].append(offer)
    groups = tuple(
        Group(
            group_id,
            buy=any(offer.buy for offer in members),
            ticks=tuple(sorted({offer.tick for offer in members})),
            cap=max(offer.max_assets or offer.max_units for offer in members),
            in_units=not any(offer.max_assets for offer in members),
        )
        for group_id, members in by_group.items()
    )
    return Publication(
        key=root,
        kind="unknown",
        markets=tuple(dict.fromkeys(offer.market.id for offer in offers)),
        groups=groups,
        expiry=max(offer.expiry for offer in offers),
        ratifier=offers[0].ratifier,
    )
