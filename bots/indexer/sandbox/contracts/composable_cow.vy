# pragma version 0.4.3
# A stand-in for ComposableCoW: any factory gives the block's time. An owner whose address is odd
# signs as a forwarder, and any other as a Safe.

import _orders as orders

struct Params:
    handler: address
    salt: bytes32
    static_input: Bytes[512]

struct Payload:
    proof: DynArray[bytes32, 8]
    params: Params
    offchain_input: Bytes[32]

struct Proofs:
    location: uint256
    data: Bytes[8192]

interface Handler:
    def getTradeableOrder(
        owner: address, context: bytes32, static_input: Bytes[512], offchain_input: Bytes[32]
    ) -> orders.Order: view

event ConditionalOrderCreated:
    owner: indexed(address)
    params: Params

event MerkleRootSet:
    owner: indexed(address)
    root: bytes32
    proofs: Proofs

ORDER_TYPE: constant(bytes32) = 0xd5a25ba2e97094ad7d83dc28a6572da797d6b3e7fc6663bd93efb789fc17e489

roots: public(HashMap[address, bytes32])
singleOrders: public(HashMap[address, HashMap[bytes32, bool]])
cabinet: public(HashMap[address, HashMap[bytes32, uint256]])


@external
def create(params: Params, dispatch: bool):
    self._create(params, dispatch)


@external
def createWithContext(params: Params, factory: address, data: Bytes[32], dispatch: bool):
    self.cabinet[msg.sender][self._create(params, dispatch)] = block.timestamp


@external
def setRoot(root: bytes32, proofs: Proofs):
    self.roots[msg.sender] = root
    log MerkleRootSet(owner=msg.sender, root=root, proofs=proofs)


@external
def setRootWithContext(root: bytes32, proofs: Proofs, factory: address, data: Bytes[32]):
    self.roots[msg.sender] = root
    self.cabinet[msg.sender][empty(bytes32)] = block.timestamp
    log MerkleRootSet(owner=msg.sender, root=root, proofs=proofs)


@external
def remove(hash: bytes32):
    self.singleOrders[msg.sender][hash] = False
    self.cabinet[msg.sender][hash] = 0


@external
@view
def getTradeableOrderWithSignature(
    owner: address, params: Params, offchain_input: Bytes[32], proof: DynArray[bytes32, 8]
) -> (orders.Order, Bytes[1800]):
    context: bytes32 = self._authorise(owner, keccak256(abi_encode(params)), proof)
    order: orders.Order = staticcall Handler(params.handler).getTradeableOrder(
        owner, context, params.static_input, offchain_input
    )
    payload: Payload = Payload(proof=proof, params=params, offchain_input=offchain_input)
    if convert(owner, uint256) % 2 == 1:
        return order, abi_encode(order, payload)
    domain: bytes32 = keccak256(abi_encode(
        keccak256("EIP712Domain(string name,string version,uint256 chainId,address verifyingContract)"),
        keccak256("Gnosis Protocol"), keccak256("v2"), chain.id, 0x9008D19f58AAbD9eD0D60971565AA8510560ab41,
    ))
    return order, abi_encode(domain, ORDER_TYPE, abi_encode(order), abi_encode(payload), method_id=0x5fd7e97d)


@view
def _authorise(owner: address, hash: bytes32, proof: DynArray[bytes32, 8]) -> bytes32:
    if len(proof) == 0:
        if not self.singleOrders[owner][hash]:
            raw_revert(method_id("SingleOrderNotAuthed()"))
        return hash
    node: bytes32 = keccak256(hash)
    for sibling: bytes32 in proof:
        is_first: bool = convert(node, uint256) < convert(sibling, uint256)
        node = keccak256(concat(node, sibling) if is_first else concat(sibling, node))
    if node != self.roots[owner]:
        raw_revert(method_id("ProofNotAuthed()"))
    return empty(bytes32)


def _create(params: Params, dispatch: bool) -> bytes32:
    assert params.handler != empty(address)
    hash: bytes32 = keccak256(abi_encode(params))
    self.singleOrders[msg.sender][hash] = True
    if dispatch:
        log ConditionalOrderCreated(owner=msg.sender, params=params)
    return hash
