# pragma version 0.4.3
# A stand-in for the PerpetualSwap handler, which only ever sells its first token.

import _orders as orders

struct Settings:
    tokens: address[2]
    bucket_seconds: uint256
    half_spread_bps: uint256
    app_data: bytes32


@external
@view
def getTradeableOrder(
    owner: address, context: bytes32, static_input: Bytes[512], offchain_input: Bytes[32]
) -> orders.Order:
    settings: Settings = abi_decode(slice(static_input, 0, 160), Settings)
    held: uint256 = orders.balance_of(owner)
    orders.require(held > 0, "not funded")
    return orders.sell(
        [settings.tokens[0], settings.tokens[1], empty(address)],
        [held, 1], orders.end_of_bucket(settings.bucket_seconds), settings.app_data,
    )
