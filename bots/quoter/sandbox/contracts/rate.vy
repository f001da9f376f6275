# pragma version 0.4.3
# A stand-in for RateRatifierV1.

import _offers as offers
import _ticks as ticks
import _v1 as v1

initializes: v1
exports: v1.__interface__

NAME: constant(String[20]) = "RateRatifierV1Offer"
TERM: constant(String[4]) = "rate"


@external
def setIsRootRatifiedWithSig(
    maker: address, root: bytes32, height: uint256, ratified: bool, nonce: uint128, deadline: uint256,
    v: uint8, r: bytes32, s: bytes32,
) -> bytes32:
    return v1.set_by_signature(NAME, TERM, maker, root, height, ratified, nonce, deadline, v, r, s)


@external
@view
def isRatified(offer: offers.Offer, data: Bytes[864], taker: address) -> bytes32:
    root: bytes32 = empty(bytes32)
    index: uint256 = 0
    proof: DynArray[bytes32, 20] = []
    rate: uint256 = 0
    allowed_taker: address = empty(address)
    root, index, proof, rate, allowed_taker = abi_decode(
        data, (bytes32, uint256, DynArray[bytes32, 20], uint256, address)
    )
    v1.check_taker(allowed_taker, taker)
    self._check_price(offer, rate)
    v1.check_root(offer.maker, v1.leaf(NAME, TERM, offer, rate, allowed_taker), root, index, proof)
    return offers.RATIFIED


@view
def _check_price(offer: offers.Offer, rate: uint256):
    if offer.tick > ticks.MAX_TICK:
        raw_revert(method_id("TickOutOfRange()"))
    ttm: uint256 = offer.market.maturity - min(block.timestamp, offer.market.maturity)
    if ttm > 0 and rate > (max_value(uint256) - ticks.WAD) // ttm:
        raw_revert(abi_encode(convert(17, uint256), method_id=method_id("Panic(uint256)")))
    growth: uint256 = ticks.WAD + rate * ttm
    price: uint256 = ticks.price(offer.tick)
    most: uint256 = ticks.WAD * ticks.WAD // growth
    least: uint256 = (ticks.WAD * ticks.WAD - 1) // growth + 1
    if (price > most if offer.buy else price < least):
        raw_revert(method_id("WorsePrice()"))
