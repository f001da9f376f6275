"""Offers, their hashes, and the groups in which they share a cap."""

from collections.abc import Sequence
from functools import cached_property

from attrs import evolve, frozen

from botkit.abi import ZERO_ADDRESS, keccak, sized, words
from bots.quoter.midnight.market import COLLATERAL_TYPE, MARKET_ABI, MARKET_TYPE, Market

OFFER_ABI = (
    f"({MARKET_ABI},bool,address,uint256,uint256,uint256,bytes32,address,bytes,address,address,"
    "bool,uint128,uint128,uint256)"
)
OFFER_TYPE = (
    b"Offer(Market market,bool buy,address maker,uint256 start,uint256 expiry,uint256 tick,"
    b"bytes32 group,address callback,bytes callbackData,address receiverIfMakerIsSeller,"
    b"address ratifier,bool reduceOnly,uint128 maxUnits,uint128 maxAssets,uint256 continuousFeeCap)"
)
NO_GROUP = bytes(32)
_TYPE_HASH = keccak(OFFER_TYPE, COLLATERAL_TYPE, MARKET_TYPE)
_HEAD_BYTES = 15 * 32


@frozen(kw_only=True)
class Offer:
    """To `buy` is to lend. Exactly one of `max_units` and `max_assets` is not zero."""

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

    @cached_property
    def hash(self) -> bytes:
        """The EIP-712 struct hash, which is the offer's leaf in a tree."""
        return keccak(_TYPE_HASH, self._words(self.market.struct_hash, keccak(self.callback_data)))

    @property
    def encoded(self) -> bytes:
        """The ABI encoding of the struct, without the offset that leads to it."""
        market = self.market.encoded
        head = self._words(_HEAD_BYTES, _HEAD_BYTES + len(market))
        return head + market + sized(self.callback_data)

    def _words(self, market: int | bytes, callback_data: int | bytes) -> bytes:
        return words(
            market,
            self.buy,
            self.maker,
            self.start,
            self.expiry,
            self.tick,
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


def group_id(offers: Sequence[Offer]) -> bytes:
    """The id that the API expects of a group of these offers."""
    bare = (each if each.group == NO_GROUP else evolve(each, group=NO_GROUP) for each in offers)
    return keccak(*sorted(each.hash for each in bare))


def grouped(offers: Sequence[Offer]) -> list[Offer]:
    """The same offers, as one group."""
    group = group_id(offers)
    return [evolve(offer, group=group) for offer in offers]
