"""Offers, their hashes, and the groups in which they share a cap."""

from collections.abc import Sequence
from functools import cached_property

from attrs import evolve, frozen

from botkit.abi import ZERO_ADDRESS, keccak, sized, words
from bots.quoter.midnight.deployments import RATIFIERS, RatifierKind
from bots.quoter.midnight.market import COLLATERAL_TYPE, MARKET_ABI, MARKET_TYPE, Market
from bots.quoter.midnight.rates import best_tick

OFFER_ABI = (
    f"({MARKET_ABI},bool,address,uint256,uint256,uint256,bytes32,address,bytes,address,address,"
    "bool,uint128,uint128,uint256)"
)
_LEAF_TYPE = (
    b"%s(Market market,bool buy,address maker,uint256 start,uint256 expiry,%s,"
    b"bytes32 group,address callback,bytes callbackData,address receiverIfMakerIsSeller,"
    b"address ratifier,bool reduceOnly,uint128 maxUnits,uint128 maxAssets,uint256 continuousFeeCap)"
)
OFFER_TYPE = _LEAF_TYPE % (b"Offer", b"uint256 tick")
_PRICE_TYPE = _LEAF_TYPE % (b"PriceRatifierV1Offer", b"uint256 tick,address allowedTaker")
_RATE_TYPE = _LEAF_TYPE % (b"RateRatifierV1Offer", b"uint256 rate,address allowedTaker")
_OFFER_HASH, _PRICE_HASH, _RATE_HASH = (
    keccak(leaf_type, COLLATERAL_TYPE, MARKET_TYPE)
    for leaf_type in (OFFER_TYPE, _PRICE_TYPE, _RATE_TYPE)
)
NO_GROUP = bytes(32)
_HEAD_BYTES = 15 * 32


@frozen(kw_only=True)
class Offer:
    """An offer to buy or sell units of a market. To `buy` is to lend.

    Exactly one of `max_units` and `max_assets` is not zero.

    `rate` and `allowed_taker` are not in Midnight's struct, but in the leaves of the V1 ratifiers.
    An offer has a `rate` if and only if its ratifier is Rate. Its `tick` then binds nobody: a
    taker may put any other in its place that is within the rate.
    """

    market: Market
    buy: bool
    maker: bytes
    start: int
    expiry: int
    tick: int
    group: bytes = NO_GROUP
    callback: bytes = ZERO_ADDRESS
    callback_data: bytes = b""
    receiver: bytes = ZERO_ADDRESS
    ratifier: bytes
    reduce_only: bool = False
    max_units: int = 0
    max_assets: int = 0
    continuous_fee_cap: int = 0
    rate: int | None = None
    allowed_taker: bytes = ZERO_ADDRESS

    @property
    def kind(self) -> RatifierKind:
        """Its ratifier's kind. One that is not Morpho's is taken to hash as Ecrecover does."""
        return RATIFIERS.get(self.ratifier, RatifierKind.ECRECOVER)

    @cached_property
    def hash(self) -> bytes:
        """Its leaf in a Merkle tree, as its own ratifier hashes it."""
        return self.leaf(self.kind)

    def leaf(self, kind: RatifierKind) -> bytes:
        """Its EIP-712 struct hash. Raises `ValueError` if that would leave out one of its terms."""
        if (self.rate is not None) != (kind is RatifierKind.RATE):
            raise ValueError("an offer has a rate if and only if its ratifier is Rate")
        if self.rate is not None:
            type_hash, terms = _RATE_HASH, words(self.rate, self.allowed_taker)
        elif kind is RatifierKind.PRICE:
            type_hash, terms = _PRICE_HASH, words(self.tick, self.allowed_taker)
        elif self.allowed_taker == ZERO_ADDRESS:
            type_hash, terms = _OFFER_HASH, words(self.tick)
        else:
            raise ValueError("only a V1 ratifier can restrict an offer to one taker")
        hashes = self.market.struct_hash, keccak(self.callback_data)
        return keccak(type_hash, self._words(*hashes, terms))

    def tick_at(self, time: int, spacing: int) -> int:
        """The best tick at which it can be taken then. Only a Rate offer's changes: it rises."""
        if self.rate is None:
            return self.tick
        return best_tick(self.rate, self.market.maturity - time, spacing, buy=self.buy)

    @property
    def encoded(self) -> bytes:
        """The ABI encoding of the struct, without the offset that leads to it."""
        market = self.market.encoded
        head = self._words(_HEAD_BYTES, _HEAD_BYTES + len(market), words(self.tick))
        return head + market + sized(self.callback_data)

    def _words(self, market: int | bytes, callback_data: int | bytes, terms: bytes) -> bytes:
        head = words(market, self.buy, self.maker, self.start, self.expiry)
        tail = words(
            self.group,
            self.callback,
            callback_data,
            self.receiver,
            self.ratifier,
            self.reduce_only,
            self.max_units,
            self.max_assets,
            self.continuous_fee_cap,
        )
        return head + terms + tail


def group_id(offers: Sequence[Offer]) -> bytes:
    """The id that the API expects of a group of these offers."""
    bare = (offer if offer.group == NO_GROUP else evolve(offer, group=NO_GROUP) for offer in offers)
    return keccak(*sorted(offer.hash for offer in bare))


def grouped(offers: Sequence[Offer]) -> list[Offer]:
    """The same offers, as one group."""
    group = group_id(offers)
    return [evolve(offer, group=group) for offer in offers]
