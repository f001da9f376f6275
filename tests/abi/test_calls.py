"""Building calls from signatures and from an ABI, and reading their results."""

from dataclasses import dataclass
from typing import NamedTuple

import pytest
from attrs import frozen

from botkit.abi import Abi, Contract, encode, selector, words

ALICE, BOB = bytes([0xA1] * 20), bytes([0xB0] * 20)
BARE = Contract(ALICE)
LEG = "(address tokenIn, uint128 amountIn)"
DESK = Contract(
    ALICE,
    Abi.load(
        [
            "function transferFrom(address from, address _to, uint256 value) returns (bool)",
            f"function swap({LEG}[] legs, bytes32 salt)",
            f"function best() view returns ({LEG} leg)",
            f"function route() view returns (uint256 totalFee, {LEG} first, {LEG}[] rest)",
            "function pair() view returns (address, uint128)",
            "function mint(uint256)",
            "function mint(uint256, address)",
        ]
    ),
)


@frozen
class Leg:
    amount_in: int  # not in the ABI's order
    token_in: bytes


class TupleLeg(NamedTuple):
    amount_in: int
    token_in: bytes


@dataclass
class DataLeg:
    amountIn: int
    tokenIn: bytes


@frozen
class Route:
    rest: tuple[Leg, ...]
    first: "Leg"
    note: str = "none"


@pytest.mark.parametrize(
    "spelling",
    [
        "transfer(address,uint256)",
        "transfer(address,uint)",
        " transfer ( address , uint256 ) ",
        "transfer(address payable to, uint amount)",
        "function transfer(address to, uint256 amount) external returns (bool)",
    ],
)
def test_a_signature_is_normalised(spelling):
    assert selector(spelling).hex() == "a9059cbb"
    assert BARE.call(spelling, BOB, 7).data == selector(spelling) + words(BOB, 7)


def test_aliases_are_normalised_at_any_depth():
    spelled = "f(tuple(uint a, (int, byte)[ 2 ] b)[] calldata all)"
    assert selector(spelled) == selector("f((uint256,(int256,bytes1)[2])[])")


@pytest.mark.parametrize(
    "text",
    [
        *("totalSupply", "", "(uint256)", "f(", "f())", "f(uint256,)", "f(,)", "f(uint256) g"),
        *("f(uint7)", "f(uint264)", "f(uint08)", "f(bytes33)", "f(bytes0)", "f(Uint256)"),
        *("f(MarketParams)", "f(address uint256)", "f(uint 256)", "f(uint[0])", "f(uint[01])"),
        *("f(())", "f(tuple)", "token.f()", "f\N{CYRILLIC SMALL LETTER A}()"),
    ],
)
def test_what_is_no_signature_is_refused(text):
    with pytest.raises(ValueError, match=r"cannot read|not an ABI type"):
        selector(text)
    with pytest.raises(ValueError, match=r"cannot read|not an ABI type"):
        BARE.call(text)


def test_returns_without_into_gives_the_values():
    assert BARE.call("f()", returns="uint").parse(words(5)) == 5
    assert BARE.call("f()", returns="uint,bool").parse(words(5, 1)) == (5, True)
    assert BARE.call("f() returns (uint a, bool isOk)").parse(words(5, 1)).is_ok is True
    assert BARE.call("f()").parse(words(5)) is None


def test_with_returns_into_gets_the_values_in_order():
    assert BARE.call("f()", returns="uint,address", into=Leg).parse(words(5, BOB)) == Leg(5, BOB)
    assert BARE.call("f()", returns="(uint,uint)", into=list).parse(words(5, 6)) == [5, 6]


def test_arguments_go_by_position_or_by_either_spelling_of_their_names():
    expected = BARE.call("transferFrom(address,address,uint256)", ALICE, BOB, 7)
    assert DESK.call("transferFrom", ALICE, BOB, 7) == expected
    assert DESK.call("transferFrom", value=7, to=BOB, from_=ALICE) == expected
    assert DESK.call("transferFrom", ALICE, value=7, _to=BOB) == expected


def test_an_overload_is_chosen_by_its_signature():
    assert DESK.call("mint(uint, address)", 1, BOB).data[:4] == selector("mint(uint256,address)")
    assert DESK.selector("mint(uint)") == selector("mint(uint256)")
    with pytest.raises(ValueError, match=r"one of mint\(uint256\), mint\(uint256,address\)"):
        DESK.call("mint", 1)
    with pytest.raises(ValueError, match=r"no function mint\(bool\); did you mean mint\(uint256"):
        DESK.call("mint(bool)", True)
    with pytest.raises(ValueError, match="no function transfer_from; did you mean transferFrom"):
        DESK.call("transfer_from")


@pytest.mark.parametrize(
    "leg",
    [
        (BOB, 5),
        Leg(5, BOB),
        TupleLeg(5, BOB),
        DataLeg(5, BOB),
        {"amountIn": 5, "token_in": BOB},
        DESK.call("best").parse(words(BOB, 5)),
    ],
)
def test_a_struct_is_passed_by_its_fields_names(leg):
    expected = encode("(address,uint128)[],bytes32", [(BOB, 5)], bytes(32))
    assert DESK.call("swap", [leg], bytes(32)).data[4:] == expected


@pytest.mark.parametrize("record", [Leg, TupleLeg, DataLeg])
def test_a_struct_is_read_by_its_fields_names(record):
    assert DESK.call("best", into=record).parse(words(BOB, 5)) == record(5, BOB)


def test_results_are_named_tuples_or_nested_classes():
    data = encode(f"uint,{LEG},{LEG}[]", 9, (ALICE, 1), [(BOB, 2)])
    route = DESK.call("route").parse(data)
    assert (route.total_fee, route.first.token_in, route.rest[0].amount_in) == (9, ALICE, 2)
    assert DESK.call("route", into=Route).parse(data) == Route((Leg(2, BOB),), Leg(1, ALICE))


def test_a_class_that_the_results_cannot_fill_is_refused_before_any_read():
    with pytest.raises(TypeError, match=r"route has nothing for Leg\.amount_in; it has totalFee"):
        DESK.call("route", into=Leg)


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        (([(BOB, 1), (BOB, 2**128)], bytes(32)), "legs[1].amountIn is out of range for uint128"),
        (([(BOB, -1)], bytes(32)), "legs[0].amountIn is out of range for uint128"),
        (([(BOB, 1.0)], bytes(32)), "legs[0].amountIn must be an int for uint128, not float"),
        (([(BOB, True)], bytes(32)), "legs[0].amountIn must be an int for uint128, not bool"),
        (([(BOB[1:], 1)], bytes(32)), "legs[0].tokenIn must be 20 bytes for address, not 19"),
        (([(BOB,)], bytes(32)), "legs[0] must have 2 fields, not 1"),
        (([{"tokenIn": BOB}], bytes(32)), "legs[0] lacks amountIn"),
        (([], BOB), "salt must be 32 bytes for bytes32, not 20"),
        (([], "0xsecret"), "salt must be bytes for bytes32, not str"),
    ],
)
def test_a_bad_argument_is_named_and_not_quoted(arguments, problem):
    with pytest.raises(ValueError, match="swap") as raised:
        DESK.call("swap", *arguments)
    assert str(raised.value) == f"swap: argument {problem}"


@pytest.mark.parametrize(
    ("args", "named", "problem"),
    [
        ((ALICE, BOB), {}, "argument value is missing"),
        ((ALICE, BOB, 1, 2), {}, "takes 3 arguments, not 4"),
        ((ALICE, BOB, 1), {"to": BOB}, "argument to is given twice"),
        ((ALICE, BOB), {"amount": 1}, "has no argument amount"),
    ],
)
def test_the_wrong_arguments_are_shown_beside_the_right_ones(args, named, problem):
    with pytest.raises(TypeError) as raised:
        DESK.call("transferFrom", *args, **named)
    assert str(raised.value) == f"transferFrom(address from, address _to, uint256 value): {problem}"


@pytest.mark.parametrize(
    "parameter",
    [
        {"type": "Set.Data storage"},
        {"type": "mapping(address => uint256) storage"},
        {"type": "Set.Kind[]", "internalType": "enum Set.Kind[]"},
        {"type": "tuple", "components": [{"type": "IERC20", "internalType": "contract IERC20"}]},
    ],
    ids=lambda parameter: parameter["type"],
)
def test_a_librarys_abi_loads_and_only_what_cannot_be_encoded_is_refused(parameter):
    insert = {"type": "function", "name": "insert", "inputs": [parameter]}
    library = Contract(bytes(20), Abi.load([insert, "function size() returns (uint256)"]))
    assert library.call("size").data == selector("size()")
    with pytest.raises(ValueError, match="insert has a type that only a library"):
        library.call("insert", 1)
