from eth_account import Account
from hypothesis import given
from hypothesis import strategies as st

from botkit.chain import (
    Fees,
    LocalSigner,
    Transaction,
)
from botkit.config import Secret
from botkit.testing import simulate
from botkit.testing.strategies import amounts
from tests.support.sending import TARGET


@given(amounts(most=2**64 - 1), st.binary(max_size=80), amounts())
def test_transactions_are_serialized_as_eth_account_would(nonce, data, value):
    key = "0x" + "22" * 32
    ours = Transaction(8453, nonce, TARGET, data, value, 21_000, Fees(7, 0))
    theirs = {"chainId": 8453, "nonce": nonce, "to": TARGET, "data": data, "value": value}
    theirs |= {"gas": 21_000, "maxFeePerGas": 7, "maxPriorityFeePerGas": 0}
    raw = simulate(LocalSigner(Secret(key)).sign_transaction, ours)
    assert raw == Account.sign_transaction(theirs, key).raw_transaction
