# pragma version 0.4.3
# A stand-in for the Setter ratifier.

import _offers as offers

event SetIsRootRatified:
    caller: indexed(address)
    maker: indexed(address)
    root: indexed(bytes32)
    ratified: bool

MIDNIGHT: public(constant(address)) = offers.MIDNIGHT

isRootRatified: public(HashMap[address, HashMap[bytes32, bool]])


@external
def setIsRootRatified(maker: address, root: bytes32, ratified: bool):
    offers.check_agent(maker, msg.sender)
    self.isRootRatified[maker][root] = ratified
    log SetIsRootRatified(caller=msg.sender, maker=maker, root=root, ratified=ratified)


@external
@view
def isRatified(offer: offers.Offer, data: Bytes[864], taker: address) -> bytes32:
    root: bytes32 = empty(bytes32)
    index: uint256 = 0
    proof: DynArray[bytes32, 20] = []
    root, index, proof = abi_decode(data, (bytes32, uint256, DynArray[bytes32, 20]))
    offers.check_proof(offers.leaf(offer), root, index, proof)
    if not self.isRootRatified[offer.maker][root]:
        raw_revert(method_id("NotRatified()"))
    return offers.RATIFIED
