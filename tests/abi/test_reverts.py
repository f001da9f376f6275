"""Decoding the reason for a revert, and printing it safely."""

import pytest
from attrs import evolve
from hypothesis import given
from hypothesis import strategies as st

from botkit.abi import Abi, Contract, Revert, encode, selector, words

BARE = Contract(bytes(20))
DESK = Contract(
    bytes(20), Abi.load(["function best()", "error TooLittle(uint256 amountOut, bytes signature)"])
)


def error_data(signature, *values):
    return BARE.call(signature, *values).data


@pytest.mark.parametrize(
    ("data", "name", "shown"),
    [
        (error_data("Error(string)", "too late"), "Error", "Error('too late')"),
        (error_data("Panic(uint)", 0x12), "Panic", "Panic(0x12): division by zero"),
        (error_data("Panic(uint)", 7), "Panic", "Panic(7)"),
        (
            error_data("TooLittle(uint,bytes)", 3, bytes([0xEE] * 65)),
            "TooLittle",
            "TooLittle(3, 0xeeeeeeee...)",
        ),
        (error_data("TooLittle(uint,bytes)", 3, b"")[:40], None, "unknown error 0x"),
        (selector("Error(string)") + words(32, 2**200), None, "unknown error 0x08c379a0"),
        (b"", None, "no reason given"),
    ],
)
def test_a_revert_is_decoded(data, name, shown):
    revert = evolve(DESK.call("best"), value=1).revert(data)
    assert (revert.name, revert.data) == (name, data)
    assert str(revert).startswith(shown)


def test_a_reverts_arguments_are_data():
    custom = error_data("TooLittle(uint,bytes)", 3, b"")
    assert DESK.call("best").revert(custom).args.amount_out == 3
    assert BARE.call("best()").revert(custom) == Revert(None, (), custom)
    assert BARE.call("best()").revert(error_data("Error(string)", "a\nb")).message == "a\nb"


@given(st.binary() | st.text().map(str.encode) | st.just("\x1b[2J\n\u202e".encode() * 10_000))
def test_any_reason_prints_as_one_short_plain_line(reason):
    revert = BARE.call("f()").revert(selector("Error(string)") + encode("bytes", reason))
    assert revert.name == "Error"
    for text in (str(revert), repr(revert)):
        assert text.isascii()
        assert text.isprintable()
        assert len(text) < 200
