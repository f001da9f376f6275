# pragma version 0.4.3
# A stand-in for the StopLoss handler. It asks no oracle: the price is always 1.

import _orders as orders

struct Settings:
    tokens: address[2]
    amounts: uint256[2]
    app_data: bytes32
    receiver: address
    is_sell_order: bool
    is_partially_fillable: bool
    valid_to: uint256
    oracles: address[2]
    strike: int256
    oldest_price_seconds: uint256


@external
@view
def getTradeableOrder(
    owner: address, context: bytes32, static_input: Bytes[512], offchain_input: Bytes[32]
) -> orders.Order:
    settings: Settings = abi_decode(slice(static_input, 0, 416), Settings)
    orders.require(block.timestamp <= settings.valid_to, "order expired")
    orders.try_next_block_unless(settings.strike >= 1, "strike not reached")
    order: orders.Order = orders.sell(
        [settings.tokens[0], settings.tokens[1], settings.receiver],
        settings.amounts, settings.valid_to, settings.app_data,
    )
    order.partially_fillable = settings.is_partially_fillable
    if not settings.is_sell_order:
        order.kind = keccak256("buy")
    return order
