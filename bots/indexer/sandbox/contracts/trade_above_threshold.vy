# pragma version 0.4.3
# A stand-in for the TradeAboveThreshold handler.

import _orders as orders

struct Settings:
    tokens: address[3]
    bucket_seconds: uint256
    threshold: uint256
    app_data: bytes32


@external
@view
def getTradeableOrder(
    owner: address, context: bytes32, static_input: Bytes[512], offchain_input: Bytes[32]
) -> orders.Order:
    settings: Settings = abi_decode(slice(static_input, 0, 192), Settings)
    held: uint256 = orders.balance_of(owner)
    orders.try_next_block_unless(held >= settings.threshold, "balance insufficient")
    valid_to: uint256 = orders.end_of_bucket(settings.bucket_seconds)
    return orders.sell(settings.tokens, [held, 1], valid_to, settings.app_data)
