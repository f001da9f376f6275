"""CoW's formats, against outputs recorded from its SDK, its contracts and its live services."""

import pytest

from botkit.abi import decode, from_hex, keccak, to_hex, words
from botkit.testing import Node, Reverted
from bots.indexer.cow import contracts
from bots.indexer.cow.contracts import Trade
from bots.indexer.cow.handlers import HANDLERS, decode_input
from bots.indexer.cow.orders import Order, domain_separator
from bots.indexer.cow.params import Params, signed_params
from bots.indexer.cow.polls import read_poll
from bots.indexer.cow.twap import Twap
from bots.indexer.orderbook import _order
from bots.indexer.policies.generators import sole_order
from bots.indexer.sandbox import venue
from tests.support import shared, vectors

pytestmark = pytest.mark.vectors


def params_of(json):
    return Params(*(from_hex(json[name]) for name in ("handler", "salt", "staticInput")))


def order_of(json):
    addresses = (
        from_hex(json[k] or "0x" + "00" * 20) for k in ("sellToken", "buyToken", "receiver")
    )
    kind, sell, buy = (
        keccak(json[k].encode()) for k in ("kind", "sellTokenBalance", "buyTokenBalance")
    )
    amounts = (int(json[k]) for k in ("sellAmount", "buyAmount", "validTo"))
    rest = (
        from_hex(json["appData"]),
        int(json["feeAmount"]),
        kind,
        json["partiallyFillable"],
        sell,
        buy,
    )
    return Order(*addresses, *amounts, *rest)


def twap_of(decoded, start):
    return Twap.of({k: from_hex(v) if v[:2] == "0x" else int(v) for k, v in decoded.items()}, start)


def test_created_logs():
    for case in vectors("cow/created-logs")["cases"]:
        params = Params.at(from_hex(case["log"]["data"]))
        assert from_hex(case["log"]["topics"][0]) == contracts.ORDER_CREATED
        assert (params, to_hex(params.hash)) == (params_of(case["params"]), case["hash"])
        decoded = decode_input(case["chainId"], params)
        found = decoded.order_type, decoded.to_json(), decoded.invalid
        assert found == (case["orderType"], case["decoded"], bool(case["decodeError"])), case[
            "name"
        ]


def test_order_uids():
    for case in vectors("cow/order-uids")["cases"]:
        assert to_hex(domain_separator(case["chainId"])) == case["domainSeparator"]
        assert (
            to_hex(order_of(case["order"]).uid(case["chainId"], from_hex(case["owner"])))
            == case["uid"]
        )


def test_twap_parts():
    for case in vectors("cow/twap-parts")["cases"]:
        fields = decode_input(case["chainId"], params_of(case["params"])).fields
        twap = Twap.of(fields, int(case["cabinet"]))
        assert twap.invalid == case["invalid"]
        if "largest n" in case["name"]:
            assert twap.count == case["parts"][-1]["index"] + 1
        elif "no context" not in case["name"]:
            assert twap.count == len(case["parts"])
        for part in case["parts"]:
            order = twap.part(part["index"])
            uid = to_hex(order.uid(case["chainId"], from_hex(case["owner"])))
            assert twap.opens(part["index"]) == part["start"]
            assert order.valid_to == part["validTo"]
            assert uid == part["uid"]


def test_polls():
    polls = vectors("cow/polls")
    for case in polls["cases"]:
        owner, params = from_hex(case["owner"]), params_of(case["params"])
        if "revertData" in case:
            refusal = read_poll(False, from_hex(case["revertData"]))
            args = [str(each) for each in (refusal.number, refusal.reason) if each is not None]
            assert (refusal.name, args) == (case["error"], list(case["args"].values())), case[
                "name"
            ]
            continue
        order = read_poll(True, from_hex(case["returnData"]))
        assert order == order_of(case["order"])
        assert to_hex(order.uid(polls["chainId"], owner)) == case["uid"]
        assert signed_params(from_hex(case["signature"])) == params
        if case["offchainInput"] == "0x" and not case["proof"]:
            assert to_hex(contracts.poll(owner, params).data) == case["calldata"]
        if (decoded := decode_input(polls["chainId"], params)).order_type == "StopLoss":
            assert sole_order("StopLoss", decoded.fields, owner) == order


def test_events_and_calls():
    recorded = vectors("cow/events-and-calls")
    topics = {
        "COWShedBuilt": contracts.SHED_BUILT,
        "Trade": contracts.TRADE,
        "Settlement": contracts.SETTLED,
    }
    for event in (each for each in recorded["events"] if each["event"] in topics):
        data, args = from_hex(event["log"]["data"]), event["args"]
        assert from_hex(event["log"]["topics"][0]) == topics[event["event"]]
        if event["event"] == "Trade":
            trade = Trade.from_log(data)
            assert to_hex(trade.uid) == args["orderUid"]
            assert str(trade.buy_amount) == args["buyAmount"]
        elif event["event"] == "COWShedBuilt":
            assert [*map(to_hex, decode("address,address", data))] == [args["user"], args["shed"]]
    for each in recorded["calls"]:
        build = contracts.is_authorised if each["function"] == "singleOrders" else contracts.cabinet
        call = build(from_hex(each["owner"]), from_hex(each["hash"]))
        assert to_hex(call.data) == each["calldata"]
        assert call.parse(from_hex(each["returnData"])) == int(each["value"])


def at_time(chain_id, time):
    node = Node(chain_id, block_seconds=1, genesis_time=time - 1)
    for address, code in venue.stand_ins().items():
        node.edit(address, code=code)
    return node


def test_the_stand_ins_answer_twap_polls_as_the_real_contracts_did():
    polls, checked = vectors("cow/polls"), 0
    for case in polls["cases"]:
        owner, params = from_hex(case["owner"]), params_of(case["params"])
        fields = decode_input(polls["chainId"], params).fields
        is_twap = (
            params.handler == HANDLERS["TWAP"] and fields and fields["t0"] and not case["proof"]
        )
        if not is_twap or case.get("error", "Error") not in ("OrderNotValid", "Error"):
            continue
        node = at_time(polls["chainId"], case["timestamp"])
        # The stand-in chooses a signature's format by its owner's last bit.
        owner = owner[:-1] + bytes([case.get("signatureFormat") == "forwarder"])
        log = node.transact(owner, venue.create(params)).result.logs[0]
        assert log[1:] == ((contracts.ORDER_CREATED, words(owner)), words(32) + params.encoded)
        try:
            answer = node.read(contracts.poll(owner, params))
        except Reverted as refusal:
            answer = refusal.data
        assert to_hex(answer) == (case.get("returnData") or case["revertData"]), case["name"]
        checked += 1
    assert checked >= 3


def test_real_orders_and_uids():
    real = shared("cow/vectors/real-world.json")
    for row in real["logs"]:
        params = Params.at(from_hex(row["log"]["data"]))
        assert to_hex(params.hash) == row["hash"]
        assert decode_input(row["chainId"], params).to_json() == row["decoded"]
    for row in real["twaps"]:
        twap, owner = twap_of(row["decoded"], row["start"]), from_hex(row["owner"])
        uids = [to_hex(twap.part(index).uid(row["chainId"], owner)) for index in range(twap.count)]
        assert set(row["uids"]) <= set(uids)
    for row in real["orders"]:
        json, parsed = row["order"], _order(row["order"])
        order, signed = order_of(json), signed_params(parsed.signature)
        assert order.uid(row["chainId"], from_hex(json["owner"])) == parsed.uid
        assert (signed and to_hex(signed.hash)) == (
            row["signedParams"] and row["signedParams"]["hash"]
        )
        assert parsed.executed.fee == int(json["executedSurplusFee"] or 0)
