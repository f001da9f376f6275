# pragma version 0.4.3
# Midnight's structs, and the hashes and proofs that the ratifiers check.

struct Collateral:
    token: address
    lltv: uint256
    liquidation_cursor: uint256
    oracle: address

struct Market:
    chain_id: uint256
    midnight: address
    loan_token: address
    collaterals: DynArray[Collateral, 4]
    maturity: uint256
    rcf_threshold: uint256
    enter_gate: address
    liquidator_gate: address

struct Offer:
    market: Market
    buy: bool
    maker: address
    start: uint256
    expiry: uint256
    tick: uint256
    group: bytes32
    callback: address
    callback_data: Bytes[64]
    receiver: address
    ratifier: address
    reduce_only: bool
    max_units: uint128
    max_assets: uint128
    continuous_fee_cap: uint256

interface Authorizer:
    def isAuthorized(maker: address, agent: address) -> bool: view

# Base's. On another chain it is replaced in the bytecode, as a constructor would set it.
MIDNIGHT: constant(address) = 0xAdedD8ab6dE832766Fedf0FaC4992E5C4D3EA18A
RATIFIED: constant(bytes32) = keccak256("morpho.midnight.callbackSuccess")
PAIRS: constant(String[60]) = "[2][2][2][2][2][2][2][2][2][2][2][2][2][2][2][2][2][2][2][2]"
COLLATERAL_TYPE: constant(String[85]) = "CollateralParams(address token,uint256 lltv,uint256 liquidationCursor,address oracle)"
MARKET_TYPE: constant(String[200]) = "Market(uint256 chainId,address midnight,address loanToken,CollateralParams[] collateralParams,uint256 maturity,uint256 rcfThreshold,address enterGate,address liquidatorGate)"
OFFER_TYPE: constant(String[300]) = "Offer(Market market,bool buy,address maker,uint256 start,uint256 expiry,uint256 tick,bytes32 group,address callback,bytes callbackData,address receiverIfMakerIsSeller,address ratifier,bool reduceOnly,uint128 maxUnits,uint128 maxAssets,uint256 continuousFeeCap)"


@pure
def market_hash(m: Market) -> bytes32:
    hashes: DynArray[bytes32, 4] = []
    for c: Collateral in m.collaterals:
        hashes.append(keccak256(abi_encode(keccak256(COLLATERAL_TYPE), c)))
    collaterals: bytes32 = keccak256(slice(abi_encode(hashes), 64, 32 * len(hashes)))
    return keccak256(abi_encode(
        keccak256(concat(MARKET_TYPE, COLLATERAL_TYPE)), m.chain_id, m.midnight, m.loan_token,
        collaterals, m.maturity, m.rcf_threshold, m.enter_gate, m.liquidator_gate,
    ))


@pure
def leaf(o: Offer) -> bytes32:
    return keccak256(abi_encode(
        keccak256(concat(OFFER_TYPE, COLLATERAL_TYPE, MARKET_TYPE)), self.market_hash(o.market),
        o.buy, o.maker, o.start, o.expiry, o.tick, o.group, o.callback, keccak256(o.callback_data),
        o.receiver, o.ratifier, o.reduce_only, o.max_units, o.max_assets, o.continuous_fee_cap,
    ))


@pure
def check_proof(leaf: bytes32, root: bytes32, index: uint256, proof: DynArray[bytes32, 20]):
    if index >> len(proof) != 0:
        raw_revert(method_id("LeafIndexOutOfRange()"))
    node: bytes32 = leaf
    path: uint256 = index
    for sibling: bytes32 in proof:
        node = keccak256(concat(sibling, node) if path % 2 == 1 else concat(node, sibling))
        path //= 2
    if node != root:
        raw_revert(method_id("InvalidProof()"))


@view
def domain() -> bytes32:
    return keccak256(abi_encode(
        keccak256("EIP712Domain(uint256 chainId,address verifyingContract)"), chain.id, self
    ))


@view
def check_agent(maker: address, agent: address):
    if agent != maker and not staticcall Authorizer(MIDNIGHT).isAuthorized(maker, agent):
        raw_revert(method_id("Unauthorized()"))
