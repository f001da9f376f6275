# pragma version 0.4.3
# A stand-in for ComposableCoW: single orders only, and any factory gives the block's time. An
# owner whose address is odd signs as a forwarder, and any other as a Safe.

import _orders as orders

struct Params:
    handler: address
    salt: bytes32
    static_input: Bytes[512]

struct Payload:
    proof: DynArray[bytes32, 1]
    params: Params
    offchain_input: Bytes[32]

interface Handler:
    def getTradeableOrder(owner: address, hash: bytes32, static_input: Bytes[512]) -> orders.Order: view

event ConditionalOrderCreated:
    owner: indexed(address)
    params: Params

ORDER_TYPE: constant(bytes32) = 0xd5a25ba2e97094ad7d83dc28a6572da797d6b3e7fc6663bd93efb789fc17e489

singleOrders: public(HashMap[address, HashMap[bytes32, bool]])
cabinet: public(HashMap[address, HashMap[bytes32, uint256]])


@external
def create(params: Params, dispatch: bool):
    self._create(params, dispatch)


@external
def createWithContext(params: Params, factory: address, data: Bytes[32], dispatch: bool):
    self.cabinet[msg.sender][self._create(params, dispatch)] = block.timestamp


@external
def remove(hash: bytes32):
    self.singleOrders[msg.sender][hash] = False
    self.cabinet[msg.sender][hash] = 0


@external
@view
def getTradeableOrderWithSignature(
    owner: address, params: Params, offchain_input: Bytes[32], proof: DynArray[bytes32, 1]
) -> (orders.Order, Bytes[1600]):
    hash: bytes32 = keccak256(abi_encode(params))
    if not self.singleOrders[owner][hash]:
        raw_revert(method_id("SingleOrderNotAuthed()"))
    order: orders.Order = staticcall Handler(params.handler).getTradeableOrder(owner, hash, params.static_input)
    payload: Payload = Payload(proof=proof, params=params, offchain_input=offchain_input)
    if convert(owner, uint256) % 2 == 1:
        return order, abi_encode(order, payload)
    domain: bytes32 = keccak256(abi_encode(
        keccak256("EIP712Domain(string name,string version,uint256 chainId,address verifyingContract)"),
        keccak256("Gnosis Protocol"), keccak256("v2"), chain.id, 0x9008D19f58AAbD9eD0D60971565AA8510560ab41,
    ))
    return order, abi_encode(domain, ORDER_TYPE, abi_encode(order), abi_encode(payload), method_id=0x5fd7e97d)


def _create(params: Params, dispatch: bool) -> bytes32:
    assert params.handler != empty(address)
    hash: bytes32 = keccak256(abi_encode(params))
    self.singleOrders[msg.sender][hash] = True
    if dispatch:
        log ConditionalOrderCreated(owner=msg.sender, params=params)
    return hash
