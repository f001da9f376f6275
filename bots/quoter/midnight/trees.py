"""Merkle trees of offers, and the proofs that ratifiers ask for."""

from collections.abc import Sequence
from functools import cache
from typing import Self

from attrs import evolve, field, frozen

from botkit.abi import ZERO_ADDRESS, keccak, recover, words
from bots.quoter.midnight.deployments import RatifierKind
from bots.quoter.midnight.market import COLLATERAL_TYPE, MARKET_TYPE, Market
from bots.quoter.midnight.offers import OFFER_TYPE, Offer
from bots.quoter.midnight.proofs import MAX_HEIGHT, Proof

_NO_MARKET = Market(0, ZERO_ADDRESS, ZERO_ADDRESS, (), 0, 0, ZERO_ADDRESS, ZERO_ADDRESS)
_DOMAIN_TYPE = keccak(b"EIP712Domain(uint256 chainId,address verifyingContract)")


@cache
def padding_leaf(kind: RatifierKind) -> bytes:
    """The leaf of the offer whose every field is zero."""
    nothing = Offer(
        market=_NO_MARKET,
        buy=False,
        maker=ZERO_ADDRESS,
        start=0,
        expiry=0,
        tick=0,
        ratifier=ZERO_ADDRESS,
        rate=0 if kind is RatifierKind.RATE else None,
    )
    return nothing.leaf(kind)


@cache
def tree_type_hash(height: int) -> bytes:
    tree = b"OfferTree(Offer" + b"[2]" * height + b" offerTree)"
    return keccak(tree, COLLATERAL_TYPE, MARKET_TYPE, OFFER_TYPE)


def _digest(root: bytes, height: int, offer: Offer) -> bytes:
    domain = keccak(_DOMAIN_TYPE, words(offer.market.chain_id, offer.ratifier))
    return keccak(b"\x19\x01", domain, keccak(tree_type_hash(height), root))


@frozen
class Item:
    """An offer, with what its ratifier needs to see. Anyone who has one can take it."""

    offer: Offer
    ratifier_data: bytes = field(default=b"", repr=False)

    @classmethod
    def received(cls, offer: Offer, ratifier_data: bytes) -> Self:
        """From Midnight's struct, to which a V1 offer's rate and allowed taker are added."""
        if offer.kind.is_v1 and (proof := Proof.decode(offer.kind, ratifier_data)):
            offer = evolve(offer, rate=proof.rate, allowed_taker=proof.allowed_taker)
        return cls(offer, ratifier_data)

    def at(self, tick: int) -> Self:
        """As a taker presents it to take at this tick, which only a Rate offer allows."""
        return evolve(self, offer=evolve(self.offer, tick=tick))


@frozen
class Tree:
    """Offers of one maker, ratifier and chain. `levels` runs from the leaves to the root."""

    offers: tuple[Offer, ...]
    levels: tuple[tuple[bytes, ...], ...] = field(repr=False)

    @classmethod
    def of(cls, offers: Sequence[Offer]) -> Self:
        """The tree of these offers, in this order, as their ratifier hashes them."""
        leaves = [offer.hash for offer in offers]
        if not 0 < len(set(leaves)) == len(leaves) <= 2**MAX_HEIGHT:
            raise ValueError("a tree needs offers, each of them different")
        width = 1 << (len(leaves) - 1).bit_length()
        levels = [(*leaves, *[padding_leaf(offers[0].kind)] * (width - len(leaves)))]
        while len(below := levels[-1]) > 1:
            levels.append(tuple(map(keccak, below[::2], below[1::2])))
        return cls(tuple(offers), tuple(levels))

    @property
    def root(self) -> bytes:
        return self.levels[-1][0]

    @property
    def height(self) -> int:
        return len(self.levels) - 1

    @property
    def digest(self) -> bytes:
        """What the maker signs for the Ecrecover ratifier."""
        return _digest(self.root, self.height, self.offers[0])

    def proof(self, index: int) -> tuple[bytes, ...]:
        """A leaf's siblings, from the bottom up."""
        return tuple(level[(index >> depth) ^ 1] for depth, level in enumerate(self.levels[:-1]))

    def items(self, signature: bytes | None) -> list[Item]:
        """Takeable offers: for Ecrecover with the 65 bytes r, s, v, and for the rest with None."""
        kind, root = self.offers[0].kind, self.root
        proofs = (
            Proof(root, index, self.proof(index), signature or b"", offer.rate, offer.allowed_taker)
            for index, offer in enumerate(self.offers)
        )
        pairs = zip(self.offers, proofs, strict=True)
        return [Item(offer, proof.encode(kind)) for offer, proof in pairs]

    def drafts(self) -> list[Item]:
        """What the API needs to validate it. Nobody can take them before the root is ratified."""
        if self.offers[0].kind.is_v1:  # their group ids depend on what only their proofs carry
            return self.items(None)
        return [Item(offer) for offer in self.offers]


@frozen
class Claim:
    """What a proof shows: that an offer is under `root` and, with Ecrecover, who signed that."""

    root: bytes
    signer: bytes | None


def proven_claim(item: Item) -> Claim | None:
    """What an item proves, or None if its proof or its signature is unsound."""
    offer = item.offer
    proof = Proof.decode(offer.kind, item.ratifier_data)
    if not (proof and proof.holds(offer.hash)):
        return None
    if not proof.signature:
        return Claim(proof.root, None)
    signer = recover(_digest(proof.root, len(proof.siblings), offer), proof.signature)
    return Claim(proof.root, signer) if signer else None


def proven_root(item: Item) -> bytes | None:
    """The root that an item is under, if it needs no signature or has its own maker's."""
    claim = proven_claim(item)
    return claim.root if claim and claim.signer in (None, item.offer.maker) else None
