# pragma version 0.4.3
# A stand-in for GPv2Settlement, which moves no tokens. The caller is the solver.

struct Fill:
    sell_token: address
    buy_token: address
    sold: uint256
    bought: uint256
    uid: Bytes[56]
    counted: uint256  # what is sold or, for an order to buy, what is bought
    limit: uint256

event Trade:
    owner: indexed(address)
    sell_token: address
    buy_token: address
    sell_amount: uint256
    buy_amount: uint256
    fee_amount: uint256
    order_uid: Bytes[56]

event Settlement:
    solver: indexed(address)

filledAmount: public(HashMap[Bytes[56], uint256])


@external
def settle(fills: DynArray[Fill, 3], target: address, data: Bytes[1200], order_hash: bytes32):
    """
    @notice It first makes a call. That deploys an adapter, or stands for the check of a signature:
            it must then answer with the order that has `order_hash`.
    """
    if target != empty(address):
        answer: Bytes[384] = raw_call(target, data, max_outsize=384)
        assert order_hash in [empty(bytes32), keccak256(answer)], "GPv2: invalid eip1271 signature"
    for fill: Fill in fills:
        assert convert(slice(fill.uid, 52, 4), uint256) >= block.timestamp, "GPv2: order expired"
        filled: uint256 = self.filledAmount[fill.uid] + fill.counted
        assert filled <= fill.limit, "GPv2: order filled"
        self.filledAmount[fill.uid] = filled
        log Trade(
            owner=convert(slice(fill.uid, 32, 20), address), sell_token=fill.sell_token,
            buy_token=fill.buy_token, sell_amount=fill.sold, buy_amount=fill.bought, fee_amount=0,
            order_uid=fill.uid,
        )
    log Settlement(solver=msg.sender)
