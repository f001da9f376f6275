# pragma version 0.4.3
# CoW's order, and what its handlers share.

struct Order:
    sell_token: address
    buy_token: address
    receiver: address
    sell_amount: uint256
    buy_amount: uint256
    valid_to: uint32
    app_data: bytes32
    fee_amount: uint256
    kind: bytes32
    partially_fillable: bool
    sell_token_balance: bytes32
    buy_token_balance: bytes32

interface Token:
    def balanceOf(owner: address) -> uint256: view

SELL_TOKEN: constant(address) = 0x5e5E5e5e5E5e5E5E5e5E5E5e5e5E5E5E5e5E5E5e
COMPOSABLE_COW: constant(address) = 0xfdaFc9d1902f4e0b84f65F49f244b32b31013b74


@pure
def sell(tokens: address[3], amounts: uint256[2], valid_to: uint256, app_data: bytes32) -> Order:
    assert valid_to < 2**32, "SafeCast: value doesn't fit in 32 bits"
    return Order(
        sell_token=tokens[0], buy_token=tokens[1], receiver=tokens[2], sell_amount=amounts[0],
        buy_amount=amounts[1], valid_to=convert(valid_to, uint32), app_data=app_data, fee_amount=0,
        kind=keccak256("sell"), partially_fillable=False,
        sell_token_balance=keccak256("erc20"), buy_token_balance=keccak256("erc20"),
    )


@pure
def require(holds: bool, reason: String[32]):
    if not holds:
        raw_revert(abi_encode(reason, method_id=method_id("OrderNotValid(string)")))


@pure
def try_next_block_unless(holds: bool, reason: String[32]):
    if not holds:
        raw_revert(abi_encode(reason, method_id=method_id("PollTryNextBlock(string)")))


@view
def balance_of(owner: address) -> uint256:
    return staticcall Token(SELL_TOKEN).balanceOf(owner)


@view
def end_of_bucket(seconds: uint256) -> uint256:
    return (block.timestamp // seconds + 1) * seconds
