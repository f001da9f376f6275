"""The encoder and decoder agree with eth-abi, and refuse hostile data."""

import subprocess
import sys

import eth_abi
import pytest
from eth_abi.exceptions import DecodingError, EncodingError
from eth_abi.tools import get_abi_strategy
from hypothesis import given
from hypothesis import strategies as st

from botkit.abi import checksummed, decode, encode, from_hex, sized, to_hex, words
from botkit.testing.strategies import addresses, amounts

ELEMENTARY = st.sampled_from(
    [
        *("address", "bool", "bytes", "string", "bytes1", "bytes20", "bytes32", "function"),
        *("uint8", "uint128", "uint256", "int8", "int24", "int256"),
    ]
)
TYPES = st.recursive(
    ELEMENTARY,
    lambda inner: (
        st.builds("{}[{}]".format, inner, st.sampled_from(["", "", "1", "2"]))
        | st.lists(inner, min_size=1, max_size=3).map(lambda members: f"({','.join(members)})")
    ),
    max_leaves=4,
)
ODD_WORDS = (st.integers(0, 12).map(lambda n: 32 * n) | st.integers(0, 300) | amounts()).map(words)
ODD_VALUES = (
    amounts()
    | st.integers(-300, 300)
    | st.booleans()
    | addresses()
    | st.binary(max_size=33)
    | st.text(max_size=3)
    | st.sampled_from([None, 1.0, [], (1,)])
)


@st.composite
def typed_values(draw):
    types = draw(st.lists(TYPES, max_size=3))
    strategies = [get_abi_strategy(name.replace("function", "bytes24")) for name in types]
    return types, [draw(strategy) for strategy in strategies]


def addresses_as_text(ours, theirs):
    """eth-abi gives an address as text, and botkit as bytes."""
    if isinstance(ours, tuple):
        return tuple(addresses_as_text(*pair) for pair in zip(ours, theirs, strict=True))
    if isinstance(ours, bytes) and isinstance(theirs, str) and len(ours) == 20:
        return checksummed(ours) if theirs != theirs.lower() else to_hex(ours)
    return ours


def assert_decodes_alike(types, data):
    ours, theirs = decode(",".join(types), data), eth_abi.decode(types, data)
    assert repr(addresses_as_text(ours, theirs)) == repr(theirs)  # by repr, so that 1 is not True


@given(typed_values())
def test_any_value_encodes_and_decodes_as_in_eth_abi(case):
    types, values = case
    encoded = encode(",".join(types), *values)
    assert encoded == eth_abi.encode(types, values)
    assert_decodes_alike(types, encoded)


def test_damaged_data_is_refused_or_decodes_as_in_eth_abi():
    outcomes = set()

    @given(typed_values(), st.data())
    def check(case, data):
        types, values = case
        encoded = eth_abi.encode(types, values)
        at = 32 * data.draw(st.integers(0, len(encoded) // 32))
        damaged = encoded[:at] + data.draw(ODD_WORDS | st.just(b"")) + encoded[at + 32 :]
        try:
            decode(",".join(types), damaged)
        except ValueError:
            outcomes.add("refused")
        else:
            assert_decodes_alike(types, damaged)
            outcomes.add("decoded" if at < len(encoded) else "only extended")

    check()
    assert outcomes >= {"refused", "decoded"}


@given(ELEMENTARY, st.lists(ODD_WORDS, max_size=4).map(b"".join))
def test_a_lone_value_is_refused_only_if_eth_abi_refuses_it(name, data):
    try:
        eth_abi.decode([name], data)
    except (DecodingError, OverflowError, UnicodeDecodeError):
        with pytest.raises(ValueError, match="not an encoding"):
            decode(name, data)
    else:
        assert_decodes_alike([name], data)


@given(ELEMENTARY, ODD_VALUES)
def test_a_value_is_refused_if_eth_abi_refuses_it(name, value):
    try:
        theirs = eth_abi.encode([name], [value])
    except EncodingError:
        with pytest.raises(ValueError, match="encode: argument 0"):
            encode(name, value)
    else:
        assert encode(name, value) == theirs


@given(st.sampled_from(["fixed168x10", "ufixed128x18"]), st.data())
def test_decimals(name, data):
    value = data.draw(get_abi_strategy(name))
    assert encode(name, value) == eth_abi.encode([name], [value])
    assert decode(name, encode(name, value)) == (value,)


def all_pointing_at(inner, count):
    return words(count, *[32 * count] * count) + inner


def nested_overlap(depth, count):
    """A few kilobytes that stand for `count ** depth` values."""
    inner = words(0)
    for _ in range(depth):
        inner = all_pointing_at(inner, count)
    return words(32) + inner


HOSTILE = {
    "a huge array": ("uint256[]", words(32, 2**255)),
    "a huge array of arrays": ("bytes[]", words(32, 2**32)),
    "a huge fixed array": ("uint256[99999999999]", words(1)),
    "a huge fixed array of arrays": ("bytes[99999999999]", words(32, 32)),
    "huge bytes": ("bytes", words(32, 2**256 - 1)),
    "a huge offset": ("string", words(2**256 - 1)),
    "an offset to itself": ("uint256[][]", words(32, 1, 0)),
    "one string many times": ("bytes[]", words(32) + all_pointing_at(sized(bytes(10**6)), 10**4)),
    "overlap upon overlap": ("uint256" + "[]" * 9, nested_overlap(8, 100)),
}


@pytest.mark.parametrize("name", HOSTILE)
def test_hostile_data_is_refused_and_not_quoted(name):
    types, data = HOSTILE[name]
    with pytest.raises(ValueError, match="not an encoding") as raised:
        decode(types, data)
    assert (str(raised.value), raised.value.__context__) == (f"not an encoding of ({types})", None)


def test_parts_may_come_in_any_order():
    assert decode("bytes,bytes", words(128, 64) + sized(b"b") + sized(b"a")) == (b"a", b"b")


def test_checksums():
    address = "0xAdedD8ab6dE832766Fedf0FaC4992E5C4D3EA18A"
    assert (checksummed(from_hex(address)), to_hex(from_hex(address))) == (address, address.lower())
    assert encode("address", address) == words(from_hex(address))
    with pytest.raises(ValueError, match="checksum"):
        encode("address", address.replace("Ad", "aD"))


def test_importing_it_does_not_import_the_slow_ethereum_libraries():
    code = "import sys, botkit.abi; print([m for m in sys.modules if m.startswith('eth_')])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"
