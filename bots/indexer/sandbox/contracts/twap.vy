# pragma version 0.4.3
# A stand-in for the TWAP handler.

import _orders as orders

struct Twap:
    tokens: address[3]
    amounts: uint256[2]
    t0: uint256
    n: uint256
    t: uint256
    span: uint256
    app_data: bytes32

interface Cabinet:
    def cabinet(owner: address, hash: bytes32) -> uint256: view


@external
@view
def getTradeableOrder(
    owner: address, context: bytes32, static_input: Bytes[512], offchain_input: Bytes[32]
) -> orders.Order:
    twap: Twap = abi_decode(slice(static_input, 0, 320), Twap)
    if twap.t0 == 0:
        twap.t0 = staticcall Cabinet(orders.COMPOSABLE_COW).cabinet(owner, context)
    orders.require(twap.tokens[0] != twap.tokens[1], "same token")
    orders.require(empty(address) not in [twap.tokens[0], twap.tokens[1]], "invalid token")
    orders.require(twap.amounts[0] > 0, "invalid part sell amount")
    orders.require(twap.amounts[1] > 0, "invalid min part limit")
    orders.require(twap.t0 < 2**32 - 1, "invalid start time")
    orders.require(twap.n > 1 and twap.n < 2**32, "invalid num parts")
    orders.require(twap.t > 0 and twap.t <= 365 * 86400, "invalid frequency")
    orders.require(twap.span <= twap.t, "invalid span")
    orders.require(block.timestamp >= twap.t0, "before twap start")
    orders.require(block.timestamp < twap.t0 + twap.n * twap.t, "after twap finish")
    opens: uint256 = block.timestamp - (block.timestamp - twap.t0) % twap.t
    valid_to: uint256 = opens + (twap.span if twap.span > 0 else twap.t) - 1
    orders.require(block.timestamp <= valid_to, "not within span")
    return orders.sell(twap.tokens, twap.amounts, valid_to, twap.app_data)
