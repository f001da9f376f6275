# pragma version 0.4.3
# What the Price and Rate ratifiers share: their leaves, and a flag and a nonce for each root.

import _offers as offers

struct Ratification:
    ratified: bool
    nonce: uint128

event SetIsRootRatified:
    caller: indexed(address)
    maker: indexed(address)
    root: indexed(bytes32)
    ratified: bool

event SetIsRootRatifiedWithSig:
    caller: address
    signer: indexed(address)
    maker: indexed(address)
    root: indexed(bytes32)
    height: uint256
    ratified: bool
    signature_nonce: uint128
    previous_nonce: uint128

MIDNIGHT: public(constant(address)) = offers.MIDNIGHT
ROOT_SET: constant(bytes32) = keccak256("morpho.midnight.setIsRootRatifiedSuccess")

ratification: public(HashMap[address, HashMap[bytes32, Ratification]])


@external
@view
def isRootRatified(maker: address, root: bytes32) -> bool:
    return self.ratification[maker][root].ratified


@external
def setIsRootRatified(maker: address, root: bytes32, ratified: bool) -> bytes32:
    offers.check_agent(maker, msg.sender)
    self.ratification[maker][root].ratified = ratified
    log SetIsRootRatified(caller=msg.sender, maker=maker, root=root, ratified=ratified)
    return ROOT_SET


def set_by_signature(
    name: String[20], term: String[4], maker: address, root: bytes32, height: uint256, ratified: bool,
    nonce: uint128, deadline: uint256, v: uint8, r: bytes32, s: bytes32,
) -> bytes32:
    offers.check_agent(maker, msg.sender)
    if block.timestamp > deadline:
        raw_revert(method_id("DeadlineExpired()"))
    if height > 20:
        raw_revert(method_id("TreeTooHigh()"))
    type_hash: bytes32 = keccak256(concat(
        "SetIsRootRatified(address maker,", name, slice(offers.PAIRS, 0, 3 * height),
        " offerTree,bool newIsRootRatified,uint128 nonce,uint256 deadline)",
        offers.COLLATERAL_TYPE, offers.MARKET_TYPE, self._leaf_type(name, term),
    ))
    signed: bytes32 = keccak256(abi_encode(type_hash, maker, root, ratified, nonce, deadline))
    signer: address = ecrecover(keccak256(concat(b"\x19\x01", offers.domain(), signed)), v, r, s)
    if signer == empty(address):
        raw_revert(method_id("InvalidSignature()"))
    offers.check_agent(maker, signer)
    before: Ratification = self.ratification[maker][root]
    if nonce == before.nonce:
        self.ratification[maker][root] = Ratification(ratified=ratified, nonce=nonce + 1)
    elif nonce > before.nonce:
        raw_revert(method_id("InvalidNonce()"))
    elif ratified != before.ratified:
        raw_revert(method_id("RatifiedStatusChanged()"))
    log SetIsRootRatifiedWithSig(
        caller=msg.sender, signer=signer, maker=maker, root=root, height=height, ratified=ratified,
        signature_nonce=nonce, previous_nonce=before.nonce,
    )
    return ROOT_SET


@pure
def check_taker(allowed_taker: address, taker: address):
    if allowed_taker != empty(address) and allowed_taker != taker:
        raw_revert(method_id("UnauthorizedTaker()"))


@view
def check_root(maker: address, leaf: bytes32, root: bytes32, index: uint256, proof: DynArray[bytes32, 20]):
    offers.check_proof(leaf, root, index, proof)
    if not self.ratification[maker][root].ratified:
        raw_revert(method_id("NotRatified()"))


@pure
def leaf(name: String[20], term: String[4], o: offers.Offer, tick_or_rate: uint256, allowed_taker: address) -> bytes32:
    return keccak256(abi_encode(
        keccak256(concat(self._leaf_type(name, term), offers.COLLATERAL_TYPE, offers.MARKET_TYPE)),
        offers.market_hash(o.market), o.buy, o.maker, o.start, o.expiry, tick_or_rate, allowed_taker,
        o.group, o.callback, keccak256(o.callback_data), o.receiver, o.ratifier, o.reduce_only,
        o.max_units, o.max_assets, o.continuous_fee_cap,
    ))


@pure
def _leaf_type(name: String[20], term: String[4]) -> String[320]:
    return concat(
        name, "(Market market,bool buy,address maker,uint256 start,uint256 expiry,uint256 ", term,
        ",address allowedTaker,bytes32 group,address callback,bytes callbackData,address receiverIfMakerIsSeller,address ratifier,bool reduceOnly,uint128 maxUnits,uint128 maxAssets,uint256 continuousFeeCap)",
    )
