"""Merkle trees of offers, and the proofs that ratifiers ask for."""

from collections.abc import Sequence
from functools import cache
from typing import Self

from attrs import field, frozen

from botkit.abi import ZERO_ADDRESS, decode, keccak, recover, words
from bots.quoter.midnight.market import COLLATERAL_TYPE, MARKET_TYPE, Market
from bots.quoter.midnight.offers import OFFER_TYPE, Offer

MAX_HEIGHT = 20
_NO_MARKET = Market(0, ZERO_ADDRESS, ZERO_ADDRESS, (), 0, 0, ZERO_ADDRESS, ZERO_ADDRESS)
EMPTY_LEAF = Offer(
    market=_NO_MARKET,
    buy=False,
    maker=ZERO_ADDRESS,
    start=0,
    expiry=0,
    tick=0,
    ratifier=ZERO_ADDRESS,
).hash
_DOMAIN_TYPE = keccak(b"EIP712Domain(uint256 chainId,address verifyingContract)")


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


@frozen
class Tree:
    """Offers of one maker, ratifier and chain. `levels` runs from the leaves to the root."""

    offers: tuple[Offer, ...]
    levels: tuple[tuple[bytes, ...], ...] = field(repr=False)

    @classmethod
    def of(cls, offers: Sequence[Offer]) -> Self:
        leaves = [offer.hash for offer in offers]
        if not 0 < len(set(leaves)) == len(leaves) <= 2**MAX_HEIGHT:
            raise ValueError("a tree needs offers, each of them different")
        width = 1 << (len(leaves) - 1).bit_length()
        levels = [(*leaves, *[EMPTY_LEAF] * (width - len(leaves)))]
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

    def proof(self, index: int) -> list[bytes]:
        return [level[(index >> depth) ^ 1] for depth, level in enumerate(self.levels[:-1])]

    def items(self, signature: bytes | None) -> list[Item]:
        """Takeable offers: for Ecrecover with the 65 bytes r, s, v; for the Setter with None."""
        head = words(signature[64]) + signature[:64] + self.root if signature else self.root
        proof_at = words(len(head) + 64, self.height)
        return [
            Item(offer, b"".join([head, words(index), proof_at, *self.proof(index)]))
            for index, offer in enumerate(self.offers)
        ]


def proven_root(item: Item, *, signed: bool) -> bytes | None:
    """The root that this item proves its offer is under and, if `signed`, that its maker signed."""
    types = ("uint8,bytes32,bytes32," if signed else "") + "bytes32,uint256,bytes32[]"
    if len(item.ratifier_data) > 32 * (7 + MAX_HEIGHT):
        return None
    try:
        *signature, root, index, proof = decode(types, item.ratifier_data)
    except ValueError:
        return None
    node = item.offer.hash
    for depth, sibling in enumerate(proof):
        node = keccak(sibling, node) if index >> depth & 1 else keccak(node, sibling)
    if signed:
        v, r, s = signature
        if recover(_digest(root, len(proof), item.offer), r + s + bytes([v])) != item.offer.maker:
            return None
    return node if node == root else None
