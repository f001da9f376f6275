# pragma version 0.4.3
# A stand-in for the TradeAboveThreshold handler. Every owner holds 1000 of each token.

import _orders as orders

struct Settings:
    tokens: address[3]
    bucket_seconds: uint256
    threshold: uint256
    app_data: bytes32

BALANCE: constant(uint256) = 1000


@external
@view
def getTradeableOrder(owner: address, hash: bytes32, static_input: Bytes[512]) -> orders.Order:
    settings: Settings = abi_decode(slice(static_input, 0, 192), Settings)
    if BALANCE < settings.threshold:
        raw_revert(abi_encode("balance insufficient", method_id=method_id("PollTryNextBlock(string)")))
    valid_to: uint256 = (block.timestamp // settings.bucket_seconds + 1) * settings.bucket_seconds
    return orders.sell(settings.tokens, [BALANCE, 1], valid_to, settings.app_data)
