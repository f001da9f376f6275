# pragma version 0.4.3
# A stand-in for the GoodAfterTime handler, with no price checker. Its keeper names the price.

import _orders as orders

struct Settings:
    sell_token: address
    buy_token: address
    receiver: address
    sell_amount: uint256
    least_balance: uint256
    start: uint256
    end: uint256
    allows_partial_fills: bool
    price_checker_payload: Bytes[32]
    app_data: bytes32


@external
@view
def getTradeableOrder(
    owner: address, context: bytes32, static_input: Bytes[512], offchain_input: Bytes[32]
) -> orders.Order:
    settings: Settings = abi_decode(static_input, Settings)
    if block.timestamp < settings.start:
        raw_revert(abi_encode(settings.start, "too early", method_id=method_id("PollTryAtEpoch(uint256,string)")))
    orders.require(orders.balance_of(owner) >= settings.least_balance, "balance insufficient")
    buy_amount: uint256 = abi_decode(offchain_input, uint256)
    order: orders.Order = orders.sell(
        [settings.sell_token, settings.buy_token, settings.receiver],
        [settings.sell_amount, buy_amount], settings.end, settings.app_data,
    )
    order.partially_fillable = settings.allows_partial_fills
    return order
