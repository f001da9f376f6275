# pragma version 0.4.3
# A stand-in for the events of GPv2Settlement. The caller is the solver.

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


@external
def settle(sell_token: address, buy_token: address, sold: uint256, bought: uint256, uid: Bytes[56]):
    log Trade(
        owner=convert(slice(uid, 32, 20), address), sell_token=sell_token, buy_token=buy_token,
        sell_amount=sold, buy_amount=bought, fee_amount=0, order_uid=uid,
    )
    log Settlement(solver=msg.sender)
