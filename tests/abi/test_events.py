"""Selecting a contract's logs by their events, and decoding them."""

import pytest
from attrs import evolve, frozen

from botkit.abi import Abi, Contract, keccak, sized, words
from botkit.chain import Log, LogFilter
from botkit.testing import simulated
from tests.support.till import ABI, ALICE, BOB, CAROL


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
