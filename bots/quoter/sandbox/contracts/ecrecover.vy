# pragma version 0.4.3
# A stand-in for the Ecrecover ratifier.

import _offers as offers

event CancelRoot:
    caller: indexed(address)
    maker: indexed(address)
    root: indexed(bytes32)

MIDNIGHT: public(constant(address)) = offers.MIDNIGHT

isRootCanceled: public(HashMap[address, HashMap[bytes32, bool]])


@external
def cancelRoot(maker: address, root: bytes32):
    offers.check_agent(maker, msg.sender)
    self.isRootCanceled[maker][root] = True
    log CancelRoot(caller=msg.sender, maker=maker, root=root)


@external
@view
def isRatified(offer: offers.Offer, data: Bytes[864], taker: address) -> bytes32:
    v: uint8 = 0
    r: bytes32 = empty(bytes32)
    s: bytes32 = empty(bytes32)
    root: bytes32 = empty(bytes32)
    index: uint256 = 0
    proof: DynArray[bytes32, 20] = []
    v, r, s, root, index, proof = abi_decode(
        data, (uint8, bytes32, bytes32, bytes32, uint256, DynArray[bytes32, 20])
    )
    offers.check_proof(offers.leaf(offer), root, index, proof)
    if self.isRootCanceled[offer.maker][root]:
        raw_revert(method_id("RootCanceled()"))
    tree_type: bytes32 = keccak256(concat(
        "OfferTree(Offer", slice(offers.PAIRS, 0, 3 * len(proof)), " offerTree)",
        offers.COLLATERAL_TYPE, offers.MARKET_TYPE, offers.OFFER_TYPE,
    ))
    digest: bytes32 = keccak256(concat(b"\x19\x01", offers.domain(), keccak256(concat(tree_type, root))))
    offers.check_agent(offer.maker, ecrecover(digest, v, r, s))
    return offers.RATIFIED
