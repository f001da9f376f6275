"""The hand-packed fast paths agree with eth-abi."""

import eth_abi
import pytest
from eth_abi.exceptions import DecodingError, EncodingError
from hypothesis import given
from hypothesis import strategies as st

from botkit.abi import checksummed, decode, encode, from_hex, to_hex
from botkit.testing.strategies import addresses, amounts

TYPES = st.lists(
    st.sampled_from(["address", "bytes32", "bool", "uint8", "uint128", "uint256"]), max_size=4
)
WORDS = (amounts() | st.integers(0, 300) | addresses().map(int.from_bytes)).map(
    lambda n: n.to_bytes(32)
)
VALUES = amounts() | st.integers(-2, 300) | st.booleans() | addresses() | st.binary(max_size=33)


@given(TYPES, st.lists(WORDS, max_size=5).map(b"".join))
def test_decode(types, data):
    try:
        theirs = eth_abi.decode(types, data)
    except DecodingError:
        with pytest.raises(ValueError, match="not an encoding"):
            decode(",".join(types), data)
    else:
        expected = [from_hex(each) if isinstance(each, str) else each for each in theirs]
        found = decode(",".join(types), data)
        assert [(type(each), each) for each in found] == [(type(each), each) for each in expected]


@given(TYPES, st.data())
def test_encode(types, data):
    values = [data.draw(VALUES) for _ in types]
    try:
        theirs = eth_abi.encode(types, values)
    except EncodingError:
        with pytest.raises(EncodingError):
            encode(",".join(types), *values)
    else:
        assert encode(",".join(types), *values) == theirs


def test_checksums():
    address = "0xAdedD8ab6dE832766Fedf0FaC4992E5C4D3EA18A"
    assert (checksummed(from_hex(address)), to_hex(from_hex(address))) == (address, address.lower())
