# pragma version 0.4.3
# A stand-in for PriceRatifierV1.

import _offers as offers
import _v1 as v1

initializes: v1
exports: v1.__interface__

NAME: constant(String[20]) = "PriceRatifierV1Offer"
TERM: constant(String[4]) = "tick"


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
    allowed_taker: address = empty(address)
    root, index, proof, allowed_taker = abi_decode(
        data, (bytes32, uint256, DynArray[bytes32, 20], address)
    )
    v1.check_taker(allowed_taker, taker)
    v1.check_root(offer.maker, v1.leaf(NAME, TERM, offer, offer.tick, allowed_taker), root, index, proof)
    return offers.RATIFIED
