# pragma version 0.4.3
# What an Aave adapter is made for.

struct Terms:
    user: address
    receiver: address
    sell_token: address
    buy_token: address
    sell_amount: uint256
    buy_amount: uint256
    kind: bytes32
    valid_to: uint256
    loan_amount: uint256
    loan_fee_amount: uint256
    hook_sell_amount: uint256
    hook_buy_amount: uint256
