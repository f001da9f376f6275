"""Finds the maker's trees in the Mempool's logs, which have them before the API does."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress

from attrs import define, field, frozen

from botkit import in_thread
from botkit.abi import Call, decode, words
from botkit.chain import Block, LogFilter, Rpc
from bots.quoter.config import Essentials
from bots.quoter.midnight import payload
from bots.quoter.midnight.contracts import MEMPOOL_TOPICS, ROOT_TOPICS, Ratifier
from bots.quoter.midnight.deployments import Deployment
from bots.quoter.midnight.offers import Offer
from bots.quoter.midnight.trees import Claim, proven_claim
from bots.quoter.policies import Group, Publication


def mempool_filter(deployment: Deployment) -> LogFilter:
    """Selects payloads, and roots that are ratified or withdrawn, in one filter to save calls."""
    emitters = [deployment.mempool, deployment.setter, deployment.price, deployment.rate]
    return LogFilter(emitters, MEMPOOL_TOPICS + ROOT_TOPICS)


@frozen
class _Candidate:
    """A tree in the maker's name. Anyone can log one, so it must be checked on chain."""

    ratifier: bytes
    claim: Claim


@define
class Mempool:
    """The Mempool's logs, as far as they concern one maker.

    It sees offers of all four ratifiers, in the configured loan token or in `every_token`.
    """

    config: Essentials
    rpc: Rpc
    every_token: bool = False
    _roots_set: set[tuple[bytes, bytes]] = field(factory=set, init=False)
    """Each ratifier and root whose flag was set or cleared for the maker in a block it has read."""

    async def lifetime_start(self, head: Block) -> int:
        """The number of a block that is older than every offer still unexpired at `head`."""
        # One second more, since several blocks share a timestamp.
        oldest = head.timestamp - self.config.maker.lifetime_seconds - 1
        return (await self.rpc.block_at(oldest)).number

    async def trees(self, blocks: range, head: Block) -> list[Publication]:
        """The maker's trees that these blocks logged, and that have not expired by `head`.

        Cancelled ones are included: the API still lists their groups, and a withdrawn root can be
        ratified again. Ask for the newest blocks first, where such a root's withdrawal is.
        """
        deployment, maker = self.config.chain.deployment, self.config.maker.address
        trees = defaultdict[_Candidate, dict[bytes, Offer]](dict)
        for log in await self.rpc.logs_between(blocks[0], blocks[-1], [mempool_filter(deployment)]):
            if log.address == deployment.mempool:
                for claim, offer in await in_thread(self._proven, log.data, abandon=True):
                    if offer.expiry >= head.timestamp:
                        trees[_Candidate(offer.ratifier, claim)][offer.hash] = offer
            elif len(log.topics) == 4 and log.topics[2] == words(maker):
                self._roots_set.add((log.address, log.topics[3]))
        return [
            _publication(tree.claim.root, list(trees[tree].values()))
            for tree in await self._genuine(trees, head)
        ]

    async def _genuine(self, trees: Collection[_Candidate], since: Block) -> list[_Candidate]:
        questions = {tree: call for tree in trees if (call := self._question(tree))}
        if not questions:
            return list(trees)
        # A new head, since a long scan outlasts the state that a full node keeps.
        batch = self.rpc.batch(await self.rpc.head(at_least=since.number), multicall=True)
        answers = {tree: batch.call(call) for tree, call in questions.items()}
        await batch.send()
        return [tree for tree in trees if tree not in answers or answers[tree].value]

    def _question(self, tree: _Candidate) -> Call[bool] | None:
        """The read that says whether the maker vouches for a tree, unless that is known."""
        maker, root, signer = self.config.maker.address, tree.claim.root, tree.claim.signer
        if signer == maker or (tree.ratifier, root) in self._roots_set:
            return None
        if signer:
            return self.config.midnight.is_authorized(signer)
        return Ratifier(tree.ratifier, maker).accepts(root)

    def _proven(self, log_data: bytes) -> list[tuple[Claim, Offer]]:
        with suppress(ValueError):  # anyone can log anything
            data = payload.inflate(decode("bytes", log_data)[0])
            return [
                (claim, item.offer)
                for item in (
                    payload.decode_items(data) if self.config.maker.address in data else ()
                )
                if self._concerns(item.offer) and (claim := proven_claim(item))
            ]
        return []

    def _concerns(self, offer: Offer) -> bool:
        config = self.config
        return (
            offer.maker == config.maker.address
            and offer.ratifier in config.chain.deployment.ratifiers
            and (self.every_token or offer.market.loan_token == config.contracts.loan_asset_address)
        )


def _publication(root: bytes, offers: Sequence[Offer]) -> Publication:
    by_group = defaultdict[bytes, list[Offer]](list)
    for offer in offers:
        by_group[offer.group].append(offer)
    groups = tuple(
        Group(
            group_id,
            buy=any(offer.buy for offer in members),
            ticks=tuple(sorted({_riskiest_tick(offer) for offer in members})),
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


def _riskiest_tick(offer: Offer) -> int:
    """The tick at which an offer asks the most of the maker. A Rate offer's taker has a choice."""
    if offer.rate is not None and offer.buy and offer.max_assets:
        return 0  # the lower the tick, the more credit those assets buy
    return offer.tick_at(offer.expiry if offer.buy else offer.start, spacing=1)
