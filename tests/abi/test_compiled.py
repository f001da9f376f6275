"""Artifacts, events and filters, against contracts that a compiler made."""

import json

import pytest
import vyper
from attrs import evolve, frozen
from vyper.cli.vyper_json import compile_json

from botkit.abi import Abi, Contract, encode, from_hex, keccak, sized, words
from botkit.chain import Log, LogFilter
from botkit.reads import ProviderError
from botkit.testing import simulated
from tests.support.meddling import per_call
from tests.support.rpc import error

ALICE, BOB, CAROL = (bytes([byte] * 20) for byte in (0xA1, 0xB0, 0xCA))
SOURCE = """
event Paid:
    amount: uint256
    payer: indexed(address)
    memo: String[20]
    onBehalf: indexed(address)
    tag: indexed(String[20])

event Refunded:
    payer: indexed(address)

owner: public(address)

@deploy
def __init__(firstOwner: address):
    self.owner = firstOwner

@external
def pay(amount: uint256, onBehalf: address, tag: String[20]):
    log Paid(amount=amount, payer=msg.sender, memo="thanks", onBehalf=onBehalf, tag=tag)
    log Refunded(payer=msg.sender)

@external
@payable
def tip() -> uint256:
    assert msg.sender == self.owner, "not the owner"
    return msg.value
"""
VYPER = vyper.compile_code(SOURCE, output_formats=["abi", "bytecode"])
ENTRIES, CODE = VYPER["abi"], VYPER["bytecode"]
SOLC = {"abi": ENTRIES, "evm": {"bytecode": {"object": CODE[2:]}}}
ARTIFACTS = {
    "hardhat": {"_format": "hh-sol-artifact-1", "abi": ENTRIES, "bytecode": CODE},
    "foundry": {"abi": ENTRIES, "bytecode": {"object": CODE, "linkReferences": {}}},
    "solc standard": {"contracts": {"a.sol": {"Till": SOLC}}, "sources": {}},
    "solc combined": {"contracts": {"a.sol:Till": {"abi": json.dumps(ENTRIES), "bin": CODE[2:]}}},
    "vyper combined": {"Till.vy": VYPER, "version": "0.4.3"},
    "vyper standard": compile_json(
        {
            "language": "Vyper",
            "sources": {"Till.vy": {"content": SOURCE}},
            "settings": {"outputSelection": {"*": ["abi", "evm.bytecode.object"]}},
        }
    ),
}
ABI = Abi.load(VYPER)


@pytest.fixture
def till(node):
    return Contract(node.deploy(ABI.creation_code(first_owner=ALICE)), ABI)


@pytest.mark.parametrize("name", ARTIFACTS)
def test_an_artifact_loads_from_a_file_from_text_and_from_json(node, tmp_path, name):
    text = json.dumps(ARTIFACTS[name])
    (path := tmp_path / "Till.json").write_text(text)
    for source in (path, str(path), text, ARTIFACTS[name]):
        abi = Abi.load(source)
        till = Contract(node.deploy(abi.creation_code(BOB)), abi)
        assert node.read(till.call("owner")) == BOB


def test_one_of_several_contracts_is_chosen_by_name():
    output = {"contracts": {"a.sol": {"Till": SOLC, "Other": {"abi": []}}}}
    assert Abi.load(output, "Till").creation_code(BOB) == from_hex(CODE) + words(BOB)
    for wanted in (None, "Nothing"):
        with pytest.raises(ValueError, match=r"one of a\.sol:Till, a\.sol:Other"):
            Abi.load(output, wanted)


@pytest.mark.parametrize(
    ("source", "problem"),
    [
        ({"name": "a package"}, "neither an ABI nor an artifact"),
        ([{"type": "function"}], "entry 0 of the ABI is malformed"),
        ([{"name": "f", "inputs": [{"type": "uint7"}]}], "entry 0 of the ABI: 'uint7' is not"),
        ([{"type": "error", "name": "\x1b[2J"}], r"'\\x1b\[2J' is not a name"),
        (ENTRIES, "came without creation code"),
        ({"abi": [], "bytecode": "0x"}, "came without creation code"),
        ({"abi": [], "bytecode": "0x73__$ab$__"}, "needs libraries"),
    ],
)
def test_what_cannot_be_loaded_or_deployed_says_why(source, problem):
    with pytest.raises(ValueError, match=problem):
        Abi.load(source).creation_code()


@pytest.mark.parametrize(
    ("indexed", "amounts"),
    [
        ({}, [1, 2, 3]),
        ({"payer": ALICE}, [1, 2]),
        ({"on_behalf": CAROL}, [2, 3]),
        ({"payer": ALICE, "onBehalf": CAROL}, [2]),
        ({"on_behalf": {BOB, ALICE}}, [1]),
        ({"tag": ["rent", "tax"]}, [1, 3]),
    ],
)
@simulated
async def test_a_filter_selects_by_indexed_arguments(node, rpc, till, indexed, amounts):
    node.transact(ALICE, till.call("pay", 1, BOB, "rent"))
    node.transact(ALICE, till.call("pay", 2, CAROL, "food"))
    node.transact(BOB, till.call("pay", 3, CAROL, "tax"))
    paid = till.event("Paid")
    wanted = LogFilter.of(paid, **indexed)
    logs = await rpc.logs_between(0, node.head.number, [wanted])
    assert [paid.decode(log).amount for log in logs] == amounts
    every_log = await rpc.logs_between(0, node.head.number, [LogFilter([till.address])])
    assert [log for log in every_log if wanted.matches(log)] == logs


@simulated
async def test_logs_decode_to_their_fields_in_the_events_order(node, rpc, till):
    @frozen
    class Payment:
        on_behalf: bytes
        amount: int

    node.transact(ALICE, till.call("pay", 5, BOB, "rent"))
    paid, refunded = till.event("Paid"), till.event("Refunded")
    both = LogFilter.of(paid, refunded, payer=ALICE)
    payment, refund = await rpc.logs_between(0, node.head.number, [both])
    assert paid.decode(payment) == (5, ALICE, "thanks", BOB, keccak(b"rent"))
    assert till.event("Paid", into=Payment).decode(payment) == Payment(BOB, 5)
    assert (paid.decode(refund), refunded.decode(refund).payer) == (None, ALICE)
    strangers = evolve(payment, address=CAROL)
    assert (paid.decode(strangers), ABI.event("Paid").decode(strangers).amount) == (None, 5)
    assert paid.decode(evolve(payment, data=payment.data[:-32])) is None


def log_of(topics, data=b""):
    return Log(ALICE, tuple(topics), data, 1, bytes(32), bytes(32), 0, 0)


def test_a_log_of_the_same_topic_and_another_layout_is_not_the_event():
    erc20 = "Transfer(address indexed from, address indexed to, uint256 value)"
    erc721 = "Transfer(address indexed from, address indexed to, uint256 indexed tokenId)"
    abi = Abi.load([f"event {erc20}", f"event {erc721}"])
    coin, nft = abi.event(erc20), abi.event(erc721)
    topics = [coin.topic, words(ALICE), words(BOB)]
    coin_log, nft_log = log_of(topics, words(7)), log_of([*topics, words(7)])
    assert (coin.decode(coin_log).value, nft.decode(nft_log).token_id) == (7, 7)
    assert (coin.decode(nft_log), nft.decode(coin_log)) == (None, None)
    assert coin.decode(log_of(topics, words(7, 8))) is None
    assert coin.decode(log_of([coin.topic, words(2**160), words(BOB)], words(7))) is None
    with pytest.raises(ValueError, match="overloaded"):
        abi.event("Transfer")


def test_anonymous_and_empty_events():
    abi = Abi.load(["event Note(address indexed who, int8 indexed n) anonymous", "event Paused()"])
    note, paused = abi.event("Note"), abi.event("Paused")
    log = log_of([words(BOB), b"\xff" * 32])
    assert (note.decode(log), note.decode(log_of([]))) == ((BOB, -1), None)
    assert LogFilter.of(note, n=-1).to_json()["topics"] == [None, ["0x" + "ff" * 32]]
    assert [LogFilter.of(note, who=who).matches(log) for who in (BOB, ALICE)] == [True, False]
    assert paused.decode(log_of([keccak(b"Paused()")]))


def test_an_indexed_struct_is_hashed_in_place():
    event = Abi.load(["event E((string name, uint8[] sizes) indexed key)"]).event("E")
    topic = keccak(sized(b"ab")[32:], words(1, 2))
    assert LogFilter.of(event, key=("ab", [1, 2])).later_topics == ((topic,),)
    assert event.decode(log_of([event.topic, topic])).key == topic


def test_a_filter_that_would_select_other_logs_is_refused():
    abi = Abi.load(["event A(uint indexed x, uint y)", "event B(uint indexed y, uint indexed x)"])
    a, b = abi.event("A"), abi.event("B")
    with pytest.raises(TypeError, match="A has no indexed argument y; it has x"):
        LogFilter.of(a, y=1)
    with pytest.raises(ValueError, match="A: argument x has no values"):
        LogFilter.of(a, x=[])
    with pytest.raises(ValueError, match="order their topics differently"):
        LogFilter.of(a, b, x=1)
    for other in (Contract(BOB, abi).event("B"), a):
        with pytest.raises(ValueError, match="contracts differ"):
            LogFilter.of(Contract(ALICE, abi).event("A"), other)


@pytest.mark.parametrize("multicall", [False, True])
@simulated
async def test_a_read_can_name_its_sender(node, rpc, till, multicall):
    node.edit(ALICE, balance=9)
    batch = rpc.batch(multicall=multicall)
    tip = batch.call(evolve(till.call("tip"), value=9), sender=ALICE)
    owner = batch.call(till.call("owner"))
    refusals = [batch.outcome(till.call("tip"), sender=sender) for sender in (BOB, None)]
    refusals.append(batch.estimate(till.call("tip"), BOB))
    await batch.send()
    assert (tip.value, owner.value) == (9, ALICE)
    assert [refusal.value.revert.message for refusal in refusals] == ["not the owner"] * 3


@simulated
async def test_a_vague_error_is_not_explained_by_a_call_from_another_sender(provider, rpc, till):
    def fail_alices(call):
        is_alices = call["method"] == "eth_call" and "from" in call["params"][0]
        return error("something odd") if is_alices else None

    per_call(provider, fail_alices)
    batch = rpc.batch()
    batch.outcome(till.call("tip"), sender=ALICE)
    with pytest.raises(ProviderError) as raised:
        await batch.send()
    assert raised.value.kind == "rpc"


@simulated
async def test_a_failed_read_gives_the_contracts_reason_and_not_the_nodes_words(provider, rpc):
    data = "0x08c379a0" + encode("string", "too\nlate").hex()
    refusal = {"error": {"code": 3, "message": "reverted, at /v2/SECRET", "data": data}}
    per_call(provider, lambda call: refusal if call["method"] == "eth_call" else None)
    batch = rpc.batch()
    batch.call(Contract(ALICE).call("f()"))
    with pytest.raises(ProviderError) as raised:
        await batch.send()
    assert (raised.value.kind, raised.value.revert.message) == ("reverted", "too\nlate")
    assert str(raised.value) == r"f on 0xa1a1a1a1… reverted: Error('too\nlate')"
